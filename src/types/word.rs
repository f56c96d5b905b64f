//! A recognised word, with its times, confidence and alternatives.

use std::ops::Range;

use super::Time;

/// How far the start of a word may move between two hypotheses.
const MAX_START_SHIFT: Time = Time::from_millis(320);
const UNCLEAR_TEXT: &str = "[unclear]";

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    pub text: String,
    pub start: Time,
    pub end: Time,
    pub confidence: f32,
    /// Whether later partials are sure to keep the word as it is.
    pub stable: bool,
    pub alternatives: Vec<Alternative>,
}

/// Another hypothesis for a word. Empty text means that nothing was said.
#[derive(Clone, Debug, PartialEq)]
pub struct Alternative {
    pub text: String,
    pub confidence: f32,
}

fn round_confidence(confidence: f32) -> f32 {
    (confidence * 1000.0).round() / 1000.0
}

impl Alternative {
    pub fn new(text: String, confidence: f32) -> Self {
        Self { text, confidence: round_confidence(confidence) }
    }
}

impl Word {
    pub fn new(text: &str, Range { start, end }: Range<Time>, confidence: f32) -> Self {
        let confidence = round_confidence(confidence);
        Self { text: text.into(), start, end, confidence, stable: true, alternatives: Vec::new() }
    }

    /// Creates the placeholder for speech that could not be recognised.
    pub fn unclear(span: Range<Time>) -> Self {
        Self::new(UNCLEAR_TEXT, span, 0.0)
    }

    pub fn is_unclear(&self) -> bool {
        self.text == UNCLEAR_TEXT
    }

    /// Returns the text without the punctuation around it.
    pub fn strip_punctuation(&self) -> &str {
        self.text.trim_matches(|character| ".,?!:;\"…¿¡".contains(character))
    }

    /// Compares the texts, ignoring case and punctuation.
    pub fn has_same_text(&self, other: &Word) -> bool {
        fn normalize(text: &str) -> impl Iterator<Item = char> {
            text.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase)
        }
        normalize(&self.text).eq(normalize(&other.text))
    }

    /// Returns whether `other`, from another hypothesis, is the same spoken word.
    pub fn is_same_occurrence(&self, other: &Word) -> bool {
        self.has_same_text(other) && self.start.distance(other.start) <= MAX_START_SHIFT
    }

    /// Returns how many words at the start of `hypothesis` come no later than this one.
    pub fn count_covered_words(&self, hypothesis: &[Word]) -> usize {
        let occurrences = hypothesis.iter().enumerate().filter(|(_, other)| self.is_same_occurrence(other));
        match occurrences.min_by_key(|(_, other)| other.start.distance(self.start)) {
            Some((index, _)) => index + 1,
            None => hypothesis.partition_point(|other| other.midpoint() < self.end),
        }
    }

    pub fn ends_sentence(&self) -> bool {
        self.text.ends_with(['.', '?', '!', '…'])
    }

    pub fn midpoint(&self) -> Time {
        self.start.midpoint(self.end)
    }
}

/// Returns the mean confidence of `words`, or zero if there are none.
pub fn mean_confidence(words: &[Word]) -> f32 {
    words.iter().map(|word| word.confidence).sum::<f32>() / words.len().max(1) as f32
}

pub fn join_words(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// Parses words that are written as `text@start-end`, with the times in milliseconds.
#[cfg(test)]
pub fn parse_words(script: &str) -> Vec<Word> {
    let parse_word = |entry: &str| {
        let (text, span) = entry.split_once('@').unwrap();
        let (start, end) = span.split_once('-').unwrap();
        let [start, end] = [start, end].map(|millis| Time::from_millis(millis.parse().unwrap()));
        Word::new(text, start..end, 0.9)
    };
    script.split_whitespace().map(parse_word).collect()
}
