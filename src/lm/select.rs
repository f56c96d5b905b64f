//! Data selection: picks the sentences of a large corpus that are most similar to a domain.

use super::corpus::Corpus;
use super::ngram::{Ngram, WordId, to_log_prob, to_probability};
use super::perplexity::score_tokens;
use super::train::train_model;

/// Returns `fraction` of the sentences of `pool`, in their original order: those whose perplexity falls most when
/// `domain` is interpolated with `general`. Ranking by perplexity under `domain` alone would select little but "yeah".
pub fn select_sentences(pool: &Corpus, domain: &Ngram, general: Option<&Ngram>, fraction: f64) -> Vec<String> {
    let mut corpus = pool.clone();
    corpus.merge_multiwords(general.into_iter().chain([domain]).flat_map(|model| model.symbols.words()));
    let general_log_probs = match general {
        Some(model) => iter_log_probs(model, &corpus).collect(),
        None => compute_cross_validated_log_probs(&corpus),
    };
    // The interpolation also bounds what one word that `domain` lacks can cost its sentence.
    let mut token_gains = iter_log_probs(domain, &corpus)
        .zip(general_log_probs)
        .map(|(in_domain, in_general)| to_log_prob(0.5 + 0.5 * to_probability(in_domain - in_general)));
    let mean_gains: Vec<f32> = corpus
        .sentences()
        .map(|sentence| token_gains.by_ref().take(sentence.len()).sum::<f32>() / sentence.len() as f32)
        .collect();

    let mut ranked: Vec<_> = pool.sentences().enumerate().collect();
    ranked.sort_by(|&(a, _), &(b, _)| mean_gains[b].total_cmp(&mean_gains[a]));
    ranked.truncate((ranked.len() as f64 * fraction).round().max(1.0) as usize);
    ranked.sort_unstable_by_key(|&(index, _)| index);
    ranked.into_iter().map(|(_, sentence)| format_sentence(pool, sentence)).collect()
}

/// Joins the words of `sentence`, without its `</s>`.
fn format_sentence(corpus: &Corpus, sentence: &[WordId]) -> String {
    sentence[..sentence.len() - 1].iter().map(|&id| corpus.symbols.get_word(id)).collect::<Vec<_>>().join(" ")
}

fn iter_log_probs(model: &Ngram, corpus: &Corpus) -> impl Iterator<Item = f32> {
    score_tokens(model, corpus).map(|score| score.log_prob)
}

/// Scores `pool` as its own general text: the odd sentences with a bigram model of the even ones, and vice versa.
fn compute_cross_validated_log_probs(pool: &Corpus) -> Vec<f32> {
    let halves = [0, 1].map(|parity| Corpus {
        symbols: pool.symbols.clone(),
        tokens: pool.sentences().skip(parity).step_by(2).flatten().copied().collect(),
    });
    let models = [1, 0].map(|other_parity| train_model(&halves[other_parity], 2).model);
    let mut half_log_probs = [0, 1].map(|parity| iter_log_probs(&models[parity], &halves[parity]));
    let mut log_probs = Vec::with_capacity(pool.tokens.len());
    for (index, sentence) in pool.sentences().enumerate() {
        log_probs.extend(half_log_probs[index % 2].by_ref().take(sentence.len()));
    }
    log_probs
}
