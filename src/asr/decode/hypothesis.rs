//! A hypothesis of the beam search, and the recombination of two.

use std::ops::Range;

use super::hotwords::TrieCursors;
use super::lattice::log_add;
use crate::asr::model::Token;

const MAX_WORD_CANDIDATES: usize = 12;
/// Hypotheses are recombined if they end in this many equal tokens.
const RECOMBINATION_TOKEN_COUNT: u32 = 2;

/// One candidate for the last word of a hypothesis. It becomes a link of the lattice when the word ends.
#[derive(Clone)]
pub struct WordCandidate {
    pub start_node: usize,
    pub text: String,
    /// In encoder frames.
    pub frames: Range<usize>,
    /// The score of the hypothesis at `start_node`.
    start_score: f32,
    /// The log probability of the tokens and durations since `start_node`.
    pub acoustic_score: f32,
    pub min_token_probability: f32,
}

#[derive(Clone, Default)]
pub struct Hypothesis {
    /// The log probability plus the bonuses and hotword boosts, as a natural log.
    pub score: f32,
    /// A hash of all the tokens, which identifies the predictor state. It is zero before the first token.
    pub history_hash: u64,
    /// A hash of all the tokens but the last.
    pub parent_history_hash: u64,
    /// The last four tokens, with the newest in the low bits.
    recent_tokens: u64,
    /// The positions in the hotword trie that its latest tokens have reached.
    pub cursors: TrieCursors,
    /// Whether it is, or has been recombined with, the greedy path, which is never pruned.
    pub is_greedy: bool,
    /// The number of tokens that it has emitted at the current frame.
    pub frame_token_count: u8,
    /// The candidates for its last word. There are several after a recombination.
    pub word_candidates: Vec<WordCandidate>,
}

impl WordCandidate {
    pub fn new(start_node: usize, start_score: f32) -> Self {
        Self {
            start_node,
            text: String::new(),
            frames: 0..0,
            start_score,
            acoustic_score: 0.0,
            min_token_probability: 1.0,
        }
    }

    fn get_total_score(&self) -> f32 {
        self.start_score + self.acoustic_score
    }
}

impl Hypothesis {
    /// Creates the empty hypothesis from which a search starts.
    pub fn new_initial() -> Self {
        let word_candidates = vec![WordCandidate::new(0, 0.0)];
        Self { is_greedy: true, word_candidates, cursors: TrieCursors::AT_ROOT, ..Self::default() }
    }

    pub fn get_last_token(&self) -> Token {
        self.recent_tokens as Token
    }

    pub fn add_log_probability(&mut self, log_probability: f32) {
        self.score += log_probability;
        for candidate in &mut self.word_candidates {
            candidate.acoustic_score += log_probability;
        }
    }

    /// Appends a non-blank `token`, which has the word piece `text` and covers the encoder `frames`.
    pub fn push_token(&mut self, token: Token, text: &str, probability: f32, frames: Range<usize>) {
        self.parent_history_hash = self.history_hash;
        self.history_hash =
            (self.history_hash.rotate_left(23) ^ (u64::from(token) + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.recent_tokens = self.recent_tokens << Token::BITS | u64::from(token);
        for candidate in &mut self.word_candidates {
            if candidate.text.is_empty() {
                candidate.frames = frames.clone();
            }
            candidate.text.push_str(text.trim_start());
            // The model emits punctuation late, so it counts toward neither the word's end nor its confidence.
            if text.contains(char::is_alphanumeric) {
                candidate.frames.end = frames.end;
                candidate.min_token_probability = candidate.min_token_probability.min(probability);
            }
        }
    }

    pub fn can_recombine(&self, other: &Self) -> bool {
        const SHIFT: u32 = u64::BITS - Token::BITS * RECOMBINATION_TOKEN_COUNT;
        self.recent_tokens << SHIFT == other.recent_tokens << SHIFT && self.cursors == other.cursors
    }

    /// Adds the probability and the word candidates of `other`. The history of the one with the higher score is kept.
    pub fn recombine(&mut self, mut other: Self) {
        if other.score > self.score {
            std::mem::swap(self, &mut other);
        }
        self.score = log_add(self.score, other.score);
        self.is_greedy |= other.is_greedy;
        for candidate in other.word_candidates {
            let duplicate = self
                .word_candidates
                .iter_mut()
                .find(|existing| existing.start_node == candidate.start_node && existing.text == candidate.text);
            match duplicate {
                Some(existing) => existing.acoustic_score = log_add(existing.acoustic_score, candidate.acoustic_score),
                None => self.word_candidates.push(candidate),
            }
        }
        self.word_candidates.sort_by(|a, b| b.get_total_score().total_cmp(&a.get_total_score()));
        self.word_candidates.truncate(MAX_WORD_CANDIDATES);
    }
}
