//! Segments the beam of one array track into turns, by VAD gated with the activity from the track's direction.

use super::MAX_INACTIVE_PROBABILITY;
use crate::array::BeamOutput;
use crate::types::{SourceNotice, Time, TrackId, TurnEvent};
use crate::vad::{TurnSegmenter, VadSettings, VoiceActivityDetector};

/// The activity that opens a turn.
const OPEN_THRESHOLD: f32 = 2.0;
/// The activity that keeps a turn open.
const SUSTAIN_THRESHOLD: f32 = 0.8;
/// Above this activity, the speech probability is at least `VAD_OVERRIDE_PROBABILITY`.
const VAD_OVERRIDE_THRESHOLD: f32 = 5.0;
const VAD_OVERRIDE_PROBABILITY: f32 = 0.6;
const HANGOVER_HOPS: usize = 6;
/// A longer turn on an unconfirmed track is a reflection of another talker.
const MAX_UNCONFIRMED_DURATION: Time = Time::from_millis(3000);
/// A shorter turn lies wholly within the tracker's history, so the track to which it is reassigned covers all of it.
const MAX_WITHDRAWABLE_DURATION: Time = Time::from_millis(1200);

pub struct BeamSegmenter {
    vad: VoiceActivityDetector,
    pub segmenter: TurnSegmenter,
    /// The activity over the last third of a second. All tracks decay at one rate, so the last talker stays highest.
    pub smoothed_activity: f32,
    hops_since_active: usize,
    pub is_confirmed: bool,
    /// The open turn's events, which are deferred until the track is confirmed.
    deferred_events: Vec<TurnEvent>,
    /// The activity summed over the hops in which the far end of a call was active.
    activity_with_far_end: f32,
    /// The activity summed over the other hops.
    activity_without_far_end: f32,
}

/// The state of a track relative to the other tracks.
#[derive(Clone, Copy)]
pub struct TrackContext {
    pub is_dominant: bool,
    pub is_far_end_active: bool,
    pub is_loudspeaker: bool,
}

impl BeamSegmenter {
    pub fn new(settings: VadSettings, track: TrackId, start: Time) -> Self {
        Self {
            vad: VoiceActivityDetector::default(),
            segmenter: TurnSegmenter::new(settings, track, start),
            smoothed_activity: 0.0,
            hops_since_active: usize::MAX,
            is_confirmed: false,
            deferred_events: Vec::new(),
            activity_with_far_end: 0.0,
            activity_without_far_end: 0.0,
        }
    }

    /// Returns the activity that coincided with the far end, or `None` unless that is nearly all of the activity.
    pub fn get_echo_score(&self) -> Option<f32> {
        (self.activity_with_far_end >= 4.0 * self.activity_without_far_end).then_some(self.activity_with_far_end)
    }

    pub fn push(&mut self, beam: &BeamOutput, context: TrackContext, events: &mut Vec<TurnEvent>) {
        if beam.was_reassigned && self.segmenter.open_turn_duration() < MAX_WITHDRAWABLE_DURATION {
            if self.is_confirmed
                && let Some(turn) = self.segmenter.open_turn()
            {
                events.push(TurnEvent::Notice(SourceNotice::TurnWithdrawn(turn)));
            }
            self.discard_turn();
        }
        let has_open_turn = self.segmenter.has_open_turn();
        self.is_confirmed = beam.is_confirmed;
        self.smoothed_activity += 0.05 * (beam.activity.max(0.0) - self.smoothed_activity);
        self.hops_since_active = self.hops_since_active.saturating_add(1);
        let threshold = if has_open_turn { SUSTAIN_THRESHOLD } else { OPEN_THRESHOLD };
        if beam.activity > threshold {
            self.hops_since_active = 0;
            if context.is_far_end_active {
                self.activity_with_far_end += beam.activity;
            } else {
                self.activity_without_far_end += beam.activity;
            }
        }
        // There are no onsets between syllables, so an open turn has a hangover. The dominant track's turn stays open
        // until the VAD detects silence.
        let is_active = self.hops_since_active == 0
            || has_open_turn && (context.is_dominant || self.hops_since_active < HANGOVER_HOPS);
        let is_echo = context.is_loudspeaker && context.is_far_end_active;
        let mut speech_probability = self.vad.push(&beam.samples);
        if beam.activity > VAD_OVERRIDE_THRESHOLD {
            speech_probability = speech_probability.max(VAD_OVERRIDE_PROBABILITY);
        }
        if !is_active || is_echo {
            speech_probability = speech_probability.min(MAX_INACTIVE_PROBABILITY);
        }
        self.segmenter.push(&beam.samples, speech_probability, &mut self.deferred_events);
        self.release_deferred_events(events);
    }

    pub fn finish(&mut self, events: &mut Vec<TurnEvent>) {
        self.segmenter.finish(&mut self.deferred_events);
        self.release_deferred_events(events);
    }

    fn discard_turn(&mut self) {
        self.segmenter.finish(&mut self.deferred_events);
        self.deferred_events.clear();
    }

    /// Moves the deferred events to `events` if the track is confirmed. Otherwise discards a closed or overlong turn.
    fn release_deferred_events(&mut self, events: &mut Vec<TurnEvent>) {
        if self.is_confirmed {
            events.append(&mut self.deferred_events);
            return;
        }
        match self.deferred_events.last() {
            Some(TurnEvent::Closed(_)) => self.deferred_events.clear(),
            Some(TurnEvent::AudioAppended { .. }) if self.segmenter.open_turn_duration() > MAX_UNCONFIRMED_DURATION => {
                self.discard_turn()
            }
            _ => {}
        }
    }
}
