//! Measures the perplexity of a model on a corpus.

use super::corpus::Corpus;
use super::ngram::{Ngram, WordId};

#[derive(Debug)]
pub struct Perplexity {
    /// The perplexity over words and sentence ends, excluding out-of-vocabulary (OOV) words.
    pub perplexity: f64,
    pub oov_count: usize,
    /// The number of words and sentence ends, including OOV words.
    pub token_count: usize,
}

pub(super) struct TokenScore {
    /// The log10 probability. For an OOV word it is that of `<unk>`.
    pub log_prob: f32,
    pub is_oov: bool,
}

/// Computes the perplexity of `model` on `corpus`. A multiword counts as two words, so that models with and without
/// multiwords are comparable.
pub fn compute_perplexity(model: &Ngram, corpus: &Corpus) -> Perplexity {
    let mut merged = corpus.clone();
    merged.merge_multiwords(model.symbols.words());
    let mut total_log_prob = 0.0;
    let mut oov_total = 0;
    for score in score_tokens(model, &merged) {
        if score.is_oov {
            oov_total += 1;
        } else {
            total_log_prob += f64::from(score.log_prob);
        }
    }
    let scored_count = corpus.tokens.len() - oov_total;
    Perplexity {
        perplexity: 10f64.powf(-total_log_prob / scored_count as f64),
        oov_count: oov_total,
        token_count: corpus.tokens.len(),
    }
}

/// Scores each token of `corpus`, starting every sentence from `<s>`.
pub(super) fn score_tokens(model: &Ngram, corpus: &Corpus) -> impl Iterator<Item = TokenScore> {
    let id_map = corpus.map_ids_to(&model.symbols);
    let start_state = model.get_start_state();
    corpus.tokens.iter().scan(start_state, move |state, token| {
        let word = id_map[token.index()];
        let (log_prob, next_state) = model.score_word(*state, word);
        *state = if word == WordId::END { start_state } else { next_state };
        Some(TokenScore { log_prob, is_oov: word == WordId::UNKNOWN })
    })
}
