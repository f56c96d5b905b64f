//! Smooths the VAD's output by a frame-synchronous Viterbi search over two states, speech and silence.
//!
//! With two states the whole search is one number: the margin of the best path that has left the current state over
//! the path that stays. Once that margin exceeds the switch penalty and the new state has lasted its minimum duration,
//! every surviving path passes through the transition, so it is final.

use super::VadSettings;
use crate::dsp::HOP_TIME;
use crate::types::Time;

/// The limit on the evidence of a single hop.
const MAX_HOP_LOG_ODDS: f32 = 2.0;

pub struct SpeechHmm {
    settings: VadSettings,
    is_speech: bool,
    /// The margin, in log-odds, of the best path that has left the current state.
    margin: f32,
    /// How long ago that path left the current state.
    transition_age: Time,
}

fn log_odds(probability: f32) -> f32 {
    (probability.max(1e-4) / (1.0 - probability).max(1e-4)).ln()
}

impl SpeechHmm {
    pub fn new(settings: VadSettings) -> Self {
        Self { settings, is_speech: false, margin: 0.0, transition_age: Time::ZERO }
    }

    pub fn force_speech(&mut self) {
        *self = Self { is_speech: true, ..Self::new(self.settings) };
    }

    /// Returns the age of the transition that will become final if the current evidence continues.
    pub fn get_pending_transition_age(&self) -> Option<Time> {
        (self.margin > 0.0).then_some(self.transition_age)
    }

    /// Advances by one hop. If a transition becomes final, returns how long ago it occurred.
    pub fn push(&mut self, speech_probability: f32) -> Option<Time> {
        let speech_evidence = (log_odds(speech_probability) - log_odds(self.settings.threshold.to_fraction()))
            .clamp(-MAX_HOP_LOG_ODDS, MAX_HOP_LOG_ODDS);
        let transition_evidence = if self.is_speech { -speech_evidence } else { speech_evidence };
        let min_duration =
            if self.is_speech { self.settings.pause_ms.to_time() } else { self.settings.min_speech_ms.to_time() };
        let penalty = self.settings.switch_penalty.get() as f32;
        // A path may also switch back, with the same penalty, so the margin never exceeds two penalties.
        self.margin = (self.margin + transition_evidence).clamp(0.0, 2.0 * penalty + MAX_HOP_LOG_ODDS);
        self.transition_age = if self.margin > 0.0 { self.transition_age + HOP_TIME } else { Time::ZERO };
        let is_final = transition_evidence > 0.0 && self.margin > penalty && self.transition_age >= min_duration;
        if !is_final {
            return None;
        }
        self.is_speech = !self.is_speech;
        self.margin = 0.0;
        Some(std::mem::take(&mut self.transition_age))
    }
}
