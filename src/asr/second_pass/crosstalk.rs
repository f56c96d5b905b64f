//! Detects the words that are cross-talk from another speaker. It needs only two separated signals, from any layout.
//!
//! Cross-talk is a second copy of one sound, so its waveform correlates with the interferer's. The waveforms of two
//! people who say the same words do not correlate.

use std::ops::Range;

use ndarray::{Array1, s};

use super::signal::SeparatedSignal;
use crate::types::{Time, Turn, Word};

/// The correlation above which a word is cross-talk if the interferer's hypothesis has it too.
const SHARED_WORD_CORRELATION_THRESHOLD: f32 = 0.35;
/// The same threshold for a word below `LOW_CONFIDENCE_THRESHOLD` that overlaps any word of the interferer.
const LOW_CONFIDENCE_CORRELATION_THRESHOLD: f32 = 0.5;
/// The same threshold for any word that overlaps a word of the interferer.
const ANY_WORD_CORRELATION_THRESHOLD: f32 = 0.8;
const LOW_CONFIDENCE_THRESHOLD: f32 = 0.6;
/// The target is inactive where its mask weight is less than this fraction of the interferer's.
const INACTIVE_WEIGHT_RATIO: f32 = 0.1;
/// The target owns a sound if its mask weight is above this multiple of the interferer's, for an interferer that
/// started before or after it. Their product is below 1, so that two copies of a word are never both removed.
const EARLIER_INTERFERER_WEIGHT_RATIO: f32 = 2.0;
const LATER_INTERFERER_WEIGHT_RATIO: f32 = 0.25;
/// The largest delay between the copies of a sound in two signals.
const MAX_LAG_SAMPLES: usize = 160;
/// Added on each side of a word, whose times are accurate only to an encoder frame or two.
const WORD_MARGIN: Time = Time::from_millis(120);
/// An overlap of up to this duration is only the padding of two consecutive turns.
const MAX_PADDING_OVERLAP: Time = Time::from_millis(264);
/// The duration of the blocks in which `may_leak_into` correlates two signals.
const CORRELATION_BLOCK: Time = Time::from_millis(600);

/// A speaker whose turn overlaps the target speaker's.
pub struct Interferer {
    /// It covers only the overlap.
    pub signal: SeparatedSignal,
    /// Whether this turn started before the target's. With equal evidence, the later turn loses the word.
    pub started_first: bool,
}

/// Returns the part of `span` in which `turn` interferes, unless that is only padding.
pub fn find_overlap(turn: &Turn, span: &Range<Time>) -> Option<Range<Time>> {
    let overlap = turn.id.start.max(span.start)..turn.end.min(span.end);
    (overlap.end - overlap.start > MAX_PADDING_OVERLAP).then_some(overlap)
}

/// Returns the first differences of `signal` in `span`. They whiten the spectrum, or two low hums would correlate.
fn preemphasize_signal(signal: &SeparatedSignal, span: &Range<Time>) -> Array1<f32> {
    let clip = signal.as_clip().slice(span.clone());
    clip.audio.array_windows().map(|[previous, current]| current - previous).collect()
}

impl Interferer {
    /// Returns whether any part of `target` could be this interferer's cross-talk, so that its words are needed.
    pub fn may_leak_into(&self, target: &SeparatedSignal) -> bool {
        let span = self.signal.span();
        (0..)
            .map(|index| span.start + CORRELATION_BLOCK * index)
            .take_while(|start| *start < span.end)
            .map(|start| start..(start + CORRELATION_BLOCK).min(span.end))
            .any(|block| self.compute_correlation(target, &block) > SHARED_WORD_CORRELATION_THRESHOLD)
    }

    /// Returns whether `word`, which was decoded from `target`, is this interferer's cross-talk.
    ///
    /// `interferer_words` is the interferer's hypothesis. It is empty if `may_leak_into` was false.
    pub fn is_crosstalk(&self, target: &SeparatedSignal, word: &Word, interferer_words: &[Word]) -> bool {
        let interferer_span = self.signal.span();
        if !interferer_span.contains(&word.midpoint()) {
            return false;
        }
        let span =
            (word.start - WORD_MARGIN).max(interferer_span.start)..(word.end + WORD_MARGIN).min(interferer_span.end);
        let is_target_inactive =
            target.sum_mask_weights(&span) < INACTIVE_WEIGHT_RATIO * self.signal.sum_mask_weights(&span);
        let is_shared_word = interferer_words
            .iter()
            .any(|other| other.has_same_text(word) && other.start.distance(word.start) <= WORD_MARGIN * 2);
        if is_shared_word {
            return is_target_inactive || self.compute_correlation(target, &span) > SHARED_WORD_CORRELATION_THRESHOLD;
        }

        let has_low_confidence = word.confidence < LOW_CONFIDENCE_THRESHOLD;
        if is_target_inactive && has_low_confidence {
            return true;
        }
        let overlaps_interferer_word =
            interferer_words.iter().any(|other| other.start < span.end && span.start < other.end);
        let threshold =
            if has_low_confidence { LOW_CONFIDENCE_CORRELATION_THRESHOLD } else { ANY_WORD_CORRELATION_THRESHOLD };
        overlaps_interferer_word && self.compute_correlation(target, &span) > threshold
    }

    /// Returns the peak of the normalized cross-correlation with `target` in `span`, or zero if the mask weights
    /// assign the sound to the target.
    fn compute_correlation(&self, target: &SeparatedSignal, span: &Range<Time>) -> f32 {
        let weight_ratio =
            if self.started_first { EARLIER_INTERFERER_WEIGHT_RATIO } else { LATER_INTERFERER_WEIGHT_RATIO };
        if target.sum_mask_weights(span) > self.signal.sum_mask_weights(span) * weight_ratio {
            return 0.0;
        }
        let target_samples = preemphasize_signal(target, span);
        let interferer_samples = preemphasize_signal(&self.signal, span);
        let Some(length) = target_samples.len().min(interferer_samples.len()).checked_sub(2 * MAX_LAG_SAMPLES) else {
            return 0.0;
        };
        let target_center = target_samples.slice(s![MAX_LAG_SAMPLES..MAX_LAG_SAMPLES + length]);
        let peak = (0..=2 * MAX_LAG_SAMPLES)
            .map(|offset| target_center.dot(&interferer_samples.slice(s![offset..offset + length])).abs())
            .fold(0.0, f32::max);
        let target_norm = target_center.dot(&target_center).sqrt();
        let interferer_norm = interferer_samples.dot(&interferer_samples).sqrt();
        peak / (target_norm * interferer_norm).max(1e-20)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::parse_words;

    /// Returns one second of the white noise of `seed`, without its first `lag` samples.
    fn generate_noise(seed: u64, lag: usize, mask_weight: f32) -> SeparatedSignal {
        let mut rng = fastrand::Rng::with_seed(seed);
        SeparatedSignal {
            start: Time::ZERO,
            audio: (0..16_000 + lag).map(|_| rng.f32() - 0.5).skip(lag).collect(),
            mask_weights: vec![mask_weight; 63],
        }
    }

    /// Returns whether a word that both hypotheses have is removed from `target`.
    fn is_shared_word_removed(
        target: SeparatedSignal,
        interferer_signal: SeparatedSignal,
        started_first: bool,
    ) -> bool {
        let interferer = Interferer { signal: interferer_signal, started_first };
        let words = parse_words("yes@300-600");
        interferer.may_leak_into(&target) && interferer.is_crosstalk(&target, &words[0], &words)
    }

    #[test]
    fn a_shared_word_is_crosstalk_only_if_the_waveforms_correlate() {
        assert!(is_shared_word_removed(generate_noise(1, 7, 0.1), generate_noise(1, 0, 0.6), true));
        assert!(!is_shared_word_removed(generate_noise(2, 0, 0.1), generate_noise(1, 0, 0.6), true));
    }

    #[test]
    fn at_least_one_of_two_copies_is_kept() {
        let is_removed = |target_weight: f32, interferer_started_first: bool| {
            let target = generate_noise(1, 0, target_weight);
            is_shared_word_removed(target, generate_noise(1, 3, 1.0 - target_weight), interferer_started_first)
        };
        for earlier_weight in (1..20).map(|step| step as f32 / 20.0) {
            let is_earlier_removed = is_removed(earlier_weight, false);
            let is_later_removed = is_removed(1.0 - earlier_weight, true);
            assert!(!(is_earlier_removed && is_later_removed), "earlier_weight = {earlier_weight}");
            assert!(is_later_removed || earlier_weight < 0.35, "earlier_weight = {earlier_weight}");
        }
    }
}
