//! Speaker change detection, which compares the built-in embeddings before and after a point in time.

use std::ops::Range;

use crate::diarization::embedding::{FrameEmbeddings, ScoreNormalizer, SimilarityMode};
use crate::types::Time;

/// Adjacent spans split a word or a sentence at random, so they need a larger distance than phrases do.
const THRESHOLD_FACTOR: f32 = 2.0;
/// The end of an open turn that is compared with the rest of it, and the score that makes it a speaker change.
const ONLINE_TAIL_DURATION: Time = Time::from_millis(1800);
const ONLINE_SCORE_THRESHOLD: f32 = 0.45;

/// Returns a score that is positive if the parts of `span` before and after `time` seem to have two speakers.
pub fn compute_change_score(frames: &FrameEmbeddings, span: Range<Time>, time: Time) -> f32 {
    let [before, after] = [span.start..time, time..span.end].map(|side| frames.pool([side]));
    let mut normalizer = ScoreNormalizer::default();
    normalizer.observe_speech(&before);
    normalizer.observe_speech(&after);
    let margin = normalizer.compute_margin(&before, &after, SimilarityMode::SamePosition, THRESHOLD_FACTOR);
    -margin / before.compute_variance(&after)
}

/// Returns whether the end of `frames`, which are from an open turn, clearly has another speaker than the rest.
pub fn has_recent_speaker_change(frames: &FrameEmbeddings) -> bool {
    let time = frames.end() - ONLINE_TAIL_DURATION;
    time > frames.start && compute_change_score(frames, frames.start..frames.end(), time) > ONLINE_SCORE_THRESHOLD
}
