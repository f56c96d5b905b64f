//! The output of source separation.

use std::ops::Range;

use super::crosstalk::Interferer;
use crate::asr::decode::Clip;
use crate::dsp::HOP;
use crate::types::Time;

/// One speaker's signal over a part of a segment.
pub struct SeparatedSignal {
    pub start: Time,
    pub audio: Vec<f32>,
    /// For each hop, the fraction of the mixture that is this speaker's, from 0 to 1. Empty if no mask was estimated.
    pub mask_weights: Vec<f32>,
}

/// The signals of a segment's own speaker and of those who speak at the same time.
pub struct Separation {
    pub target: SeparatedSignal,
    pub interferers: Vec<Interferer>,
}

impl SeparatedSignal {
    pub fn as_clip(&self) -> Clip<'_> {
        Clip { audio: &self.audio, start: self.start }
    }

    pub fn span(&self) -> Range<Time> {
        self.as_clip().span()
    }

    pub fn sum_mask_weights(&self, span: &Range<Time>) -> f32 {
        let to_hop_index = |time: Time| ((time - self.start).samples() / HOP).min(self.mask_weights.len());
        self.mask_weights[to_hop_index(span.start)..to_hop_index(span.end)].iter().sum()
    }
}

impl Separation {
    /// Creates a separation that has only the target's `audio`, with no mask weights and no interferers.
    pub fn without_masks(start: Time, audio: Vec<f32>) -> Self {
        Self { target: SeparatedSignal { start, audio, mask_weights: Vec::new() }, interferers: Vec::new() }
    }
}
