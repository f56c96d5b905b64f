//! What the second pass learns from a stream: its language, and a unigram cache of its words.

use foldhash::HashMap;

use super::Language;
use crate::lm::normalize_text;
use crate::types::{Time, Word, join_words};

/// A word with a lower confidence is not counted.
const MIN_COUNTED_CONFIDENCE: f32 = 0.85;
/// A pseudo-count that is added to the total, so that the first few words do not get a high probability.
const PRIOR_WORD_COUNT: usize = 300;
const MAX_DISTINCT_WORDS: usize = 100_000;
const MAX_RECENT_TEXT_BYTES: usize = 600;

#[derive(Default)]
pub struct AdaptationState {
    language: Option<Language>,
    pub(super) last_word_end: Option<Time>,
    /// The latest confident sentences, from which `language` is detected.
    recent_text: String,
    /// Keyed by normalized word.
    word_counts: HashMap<String, usize>,
    total_word_count: usize,
}

impl AdaptationState {
    pub fn language(&self) -> Option<Language> {
        self.language
    }

    pub(super) fn get_unigram_probability(&self, normalized_word: &str) -> f32 {
        let smoothed_total = self.total_word_count + PRIOR_WORD_COUNT;
        self.word_counts.get(normalized_word).map_or(0.0, |&count| count as f32 / smoothed_total as f32)
    }

    /// Adds the confident ones among `words` to the unigram cache. It takes no new word beyond `MAX_DISTINCT_WORDS`.
    pub(super) fn count_words(&mut self, words: &[Word]) {
        let confident_words = words.iter().filter(|word| word.confidence >= MIN_COUNTED_CONFIDENCE);
        for normalized_word in confident_words.flat_map(|word| normalize_text(&word.text)) {
            if self.word_counts.len() < MAX_DISTINCT_WORDS || self.word_counts.contains_key(&normalized_word) {
                *self.word_counts.entry(normalized_word).or_default() += 1;
                self.total_word_count += 1;
            }
        }
    }

    /// Appends a confident `sentence` to the recent text and detects the language again.
    ///
    /// If the detection is inconclusive, the previous language stays for as long as its alphabet matches the text.
    pub(super) fn update_language(&mut self, sentence: &[Word]) {
        self.recent_text = format!("{} {}", self.recent_text, join_words(sentence));
        let excess_bytes = self.recent_text.len().saturating_sub(MAX_RECENT_TEXT_BYTES);
        self.recent_text.drain(..self.recent_text.floor_char_boundary(excess_bytes));
        let previous_language = self.language.filter(|language| language.matches_alphabet(&self.recent_text));
        self.language = Language::detect(&self.recent_text).or(previous_language);
    }
}
