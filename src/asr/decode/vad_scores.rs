//! The VAD scores of a clip, which locate its speech independently of the acoustic model.

use std::ops::Range;

use super::Clip;
use crate::dsp::{HOP, HOP_TIME, Hop};
use crate::types::Time;
use crate::vad::VoiceActivityDetector;

/// A hop with a higher score counts as speech.
const SPEECH_THRESHOLD: f32 = 0.7;
/// Speech with less than this fraction of the power of the clip's loudest hop is a distant speaker or an echo.
const MIN_NEAR_FIELD_POWER_RATIO: f32 = 3e-4;

#[derive(Default)]
pub struct VadScores {
    start: Time,
    /// One score for each hop, from 0 to 1.
    scores: Vec<f32>,
    /// One flag for each hop.
    near_field_flags: Vec<bool>,
}

/// Returns the power of the first differences of `hop`.
fn compute_preemphasized_power(hop: &Hop) -> f32 {
    hop.array_windows().map(|[previous, current]| (current - previous).powi(2)).sum()
}

impl VadScores {
    pub fn compute(clip: Clip) -> Self {
        let mut detector = VoiceActivityDetector::for_shared_microphone();
        let (hops, _remainder) = clip.audio.as_chunks();
        let powers: Vec<f32> = hops.iter().map(compute_preemphasized_power).collect();
        let power_threshold = MIN_NEAR_FIELD_POWER_RATIO * powers.iter().copied().fold(0.0, f32::max);
        Self {
            start: clip.start,
            scores: hops.iter().map(|hop| detector.push(hop)).collect(),
            near_field_flags: powers.into_iter().map(|power| power > power_threshold).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.scores.is_empty()
    }

    fn get_hop_index(&self, time: Time) -> usize {
        ((time - self.start).samples() / HOP).min(self.scores.len())
    }

    fn get_hop_range(&self, span: Range<Time>) -> Range<usize> {
        self.get_hop_index(span.start)..self.get_hop_index(span.end)
    }

    /// Returns the start time of each hop in `span` that counts as speech.
    pub fn find_speech_hops(&self, span: Range<Time>) -> impl Iterator<Item = Time> {
        let speech_indices = self.get_hop_range(span).filter(|index| self.scores[*index] > SPEECH_THRESHOLD);
        speech_indices.map(|index| self.start + HOP_TIME * index)
    }

    pub fn is_near_field(&self, time: Time) -> bool {
        self.near_field_flags[self.get_hop_index(time)]
    }

    /// Returns the mean score in `span`, or 0.5 if no hop lies in it.
    pub fn compute_mean_score(&self, span: Range<Time>) -> f32 {
        let scores = &self.scores[self.get_hop_range(span)];
        if scores.is_empty() { 0.5 } else { scores.iter().sum::<f32>() / scores.len() as f32 }
    }
}
