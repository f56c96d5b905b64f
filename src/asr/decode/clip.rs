//! A span of one track's audio, and its encoder features.

use std::ops::Range;

use crate::asr::model::{Features, Model};
use crate::dsp;
use crate::types::Time;

/// The number of feature frames at the clip's noise floor that are appended to every clip.
const PADDING_FRAMES: usize = 32;

/// Mono samples at `SAMPLE_RATE`, with the stream time of the first.
#[derive(Clone, Copy)]
pub struct Clip<'a> {
    pub audio: &'a [f32],
    pub start: Time,
}

impl Clip<'_> {
    pub fn end(&self) -> Time {
        self.start + Time::from_samples(self.audio.len())
    }

    pub fn span(&self) -> Range<Time> {
        self.start..self.end()
    }

    /// Returns the intersection of the clip with `span`.
    pub fn slice(&self, span: Range<Time>) -> Self {
        let start = span.start.clamp(self.start, self.end());
        let end = span.end.clamp(self.start, self.end());
        Self { audio: &self.audio[(start - self.start).samples()..(end - self.start).samples()], start }
    }

    /// Returns the mel features of the level-normalized audio, followed by `PADDING_FRAMES` of padding.
    pub(super) fn compute_features(&self, model: &Model) -> Features {
        let mut features = model.mel.compute_features(&dsp::normalize_level(self.audio));
        features.append_noise_floor(PADDING_FRAMES);
        features
    }
}
