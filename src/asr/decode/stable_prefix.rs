//! Merges the successive partial hypotheses of an open turn into a caption whose stable prefix never changes.

use crate::types::{Time, Word};

/// A word on which successive hypotheses disagree becomes stable anyway, after this additional delay.
const DISAGREEMENT_TIMEOUT: Time = Time::from_millis(700);
/// An empty final falls back to the caption if that has this many words. Noise often gives one or two.
const MIN_FALLBACK_WORDS: usize = 3;

#[derive(Default)]
pub struct StablePrefix {
    words: Vec<Word>,
    stable_count: usize,
}

impl StablePrefix {
    pub fn words(&self) -> &[Word] {
        &self.words
    }

    pub fn stable_words(&self) -> &[Word] {
        &self.words[..self.stable_count]
    }

    /// Replaces the unstable words by those of `hypothesis` that follow the stable prefix.
    ///
    /// Words that end by `stable_before` may become stable. Returns whether any text or `stable` flag changed.
    pub fn update(&mut self, mut hypothesis: Vec<Word>, stable_before: Time) -> bool {
        let covered_count = self.stable_words().last().map_or(0, |last| last.count_covered_words(&hypothesis));
        let mut tail = hypothesis.split_off(covered_count);
        let previous_tail = self.words.split_off(self.stable_count);
        let has_new_words = !tail.is_empty();
        // The model sometimes returns nothing for clear speech, which must not erase the caption.
        if !has_new_words {
            tail = previous_tail.clone();
        }
        let mut is_prefix_stable = true;
        for word in &mut tail {
            let is_confirmed = has_new_words && previous_tail.iter().any(|previous| previous.is_same_occurrence(word));
            let delay = if is_confirmed { Time::ZERO } else { DISAGREEMENT_TIMEOUT };
            is_prefix_stable &= word.end + delay <= stable_before;
            word.stable = is_prefix_stable;
            if is_prefix_stable {
                self.stable_count += 1;
            }
        }
        let has_changed = tail.len() != previous_tail.len()
            || tail.iter().zip(&previous_tail).any(|(new, old)| new.text != old.text || new.stable != old.stable);
        self.words.extend(tail);
        has_changed
    }

    /// Returns the words of the final: those of `hypothesis`, for the whole turn, that start before `turn_end`.
    ///
    /// If `hypothesis` is empty and the caption has at least `MIN_FALLBACK_WORDS`, the caption is used instead.
    pub fn finish(&self, hypothesis: &[Word], turn_end: Time) -> Vec<Word> {
        let words =
            if hypothesis.is_empty() && self.words.len() >= MIN_FALLBACK_WORDS { &self.words } else { hypothesis };
        words.iter().filter(|word| word.start < turn_end).map(|word| Word { stable: true, ..word.clone() }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{join_words, parse_words};

    #[test]
    fn confirmed_words_become_stable_and_an_empty_hypothesis_changes_nothing() {
        let mut prefix = StablePrefix::default();
        let stable_before = Time::from_millis(500);
        prefix.update(parse_words("We@0-200 agree@200-500"), stable_before);
        assert_eq!(prefix.stable_words(), []);
        prefix.update(parse_words("We@0-200 agreed@200-500 to@500-600"), stable_before);
        assert_eq!(join_words(prefix.stable_words()), "We");
        assert!(!prefix.update(Vec::new(), stable_before));
        prefix.update(parse_words("He@0-200 agreed@200-500 too@500-700"), stable_before);
        assert_eq!(join_words(prefix.words()), "We agreed too");
        assert_eq!(prefix.stable_count, 2);
    }

    #[test]
    fn random_hypotheses_never_change_a_stable_word() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut prefix = StablePrefix::default();
        for step in 1..200u64 {
            let generate_word =
                |index: u64| format!("{}@{}-{} ", rng.char('a'..='c'), index * 200 + rng.u64(..100), index * 200 + 200);
            let script: String =
                (step.saturating_sub(30)..step).filter(|index| (index + step) % 7 > 0).map(generate_word).collect();
            let previous_stable_words = prefix.stable_words().to_vec();
            prefix.update(parse_words(&script), Time::from_millis(step * 200) - Time::from_millis(1000));
            assert!(prefix.stable_words().starts_with(&previous_stable_words));
        }
        assert!(prefix.stable_count > 100 && prefix.words().len() - prefix.stable_count < 15);
    }
}
