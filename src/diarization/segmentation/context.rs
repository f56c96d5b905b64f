//! The speech before a clip, which lets the segmentation model judge whether the clip starts with the same speaker.

use super::{get_span, split_clauses};
use crate::asr::decode::Clip;
use crate::types::{Time, Word};

const MAX_CONTEXT_DURATION: Time = Time::from_millis(4000);
/// The audio that is kept after the last word.
const TRAILING_DURATION: Time = Time::from_millis(100);

/// The end of one track's speech so far, without the silence between its clips.
#[derive(Clone, Default)]
pub struct PrecedingSpeech {
    audio: Vec<f32>,
    /// How much of the end of `audio` is the last clause.
    pub(in crate::diarization) last_clause_duration: Time,
}

impl PrecedingSpeech {
    pub fn append(&mut self, clip: Clip, words: &[Word]) {
        if words.is_empty() {
            return;
        }
        let last_clause = get_span(split_clauses(words).pop().expect("there are words"));
        let speech = clip.slice(clip.start..last_clause.end + TRAILING_DURATION);
        self.audio.extend(speech.audio);
        self.audio.drain(..self.audio.len().saturating_sub(MAX_CONTEXT_DURATION.samples()));
        self.last_clause_duration = (speech.end() - last_clause.start).min(MAX_CONTEXT_DURATION);
    }

    /// Returns this speech followed by `clip`, and the start that keeps the times of `clip`.
    pub(in crate::diarization) fn prepend_to(&self, clip: Clip) -> (Vec<f32>, Time) {
        let context = &self.audio[self.audio.len().saturating_sub(clip.start.samples())..];
        ([context, clip.audio].concat(), clip.start - Time::from_samples(context.len()))
    }
}
