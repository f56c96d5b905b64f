//! Linear interpolation: estimates weights by expectation-maximization (EM) on held-out text, and merges the models.

use super::builder::NgramBuilder;
use super::corpus::Corpus;
use super::ngram::{Ngram, NgramState, ROOT, SymbolTable, WordId, to_log_prob, to_probability};
use super::perplexity::score_tokens;

const MAX_EM_ITERATIONS: usize = 1000;
/// EM has converged once no weight changes by this much.
const CONVERGENCE_TOLERANCE: f64 = 1e-6;
/// This is added to each model's expected count. With a weight of zero, the words that only that model has would
/// become impossible.
const PSEUDO_COUNT: f64 = 1e-3;

/// Interpolates `models` with `weights`, which sum to one, into a model with the n-grams and words of all.
/// A model contributes zero probability to a word that is out of its vocabulary.
pub fn mix_models(models: &[Ngram], weights: &[f64]) -> Ngram {
    let order = models.iter().map(Ngram::order).max().expect("`models` is not empty");
    let capacity = models.iter().map(|model| model.nodes.len()).max().unwrap_or(0);
    let mut builder = NgramBuilder::new(SymbolTable::default(), order, capacity);
    for model in models {
        let merged_ids: Vec<_> = model.symbols.words().map(|word| builder.model.symbols.intern_word(word)).collect();
        let mut merged_indices = vec![ROOT];
        for node in &model.nodes[1..] {
            let context = merged_indices[node.context as usize];
            merged_indices.push(builder.get_or_insert_node(context, merged_ids[node.word.index()]));
        }
    }
    let mut probabilities = vec![0.0; builder.model.nodes.len()];
    for (model, weight) in models.iter().zip(weights) {
        let model_ids: Vec<_> = builder.model.symbols.words().map(|word| model.get_word_id(word)).collect();
        // The state of `model` after each merged n-gram.
        let mut states = vec![NgramState::default()];
        for (node, probability) in builder.model.nodes.iter().zip(&mut probabilities).skip(1) {
            let id = model_ids[node.word.index()];
            let (log_prob, next_state) = model.score_word(states[node.context as usize], id.unwrap_or(WordId::UNKNOWN));
            if id.is_some() {
                *probability += weight * to_probability(log_prob);
            }
            states.push(next_state);
        }
    }
    for (node, probability) in builder.model.nodes.iter_mut().zip(probabilities) {
        node.log_prob = to_log_prob(probability).min(0.0);
    }
    builder.link_suffixes();
    builder.compute_backoff_weights();
    builder.finish()
}

/// The probabilities that each model assigns to the tokens of a held-out text.
pub struct HeldOutScores {
    model_count: usize,
    sentences: Vec<SentenceScores>,
}

#[derive(Default)]
struct SentenceScores {
    /// A row-major matrix of shape `[token, model]`, without the tokens that are OOV in every model.
    probabilities: Vec<f64>,
    /// The number of words in those tokens. A multiword counts as two.
    word_count: usize,
}

pub struct MixtureFit {
    /// The weights estimated on the whole text.
    pub weights: Vec<f64>,
    /// For each fold, the weights estimated on all other folds.
    pub fold_weights: Vec<Vec<f64>>,
    /// The perplexity of the text with each fold scored by its `fold_weights`. `None` with fewer than two folds.
    pub cross_validated_perplexity: Option<f64>,
}

impl HeldOutScores {
    pub fn new(models: &[Ngram], corpus: &Corpus) -> Self {
        let mut corpus = corpus.clone();
        let word_counts = corpus.merge_multiwords(models.iter().flat_map(|model| model.symbols.words()));
        let mut columns: Vec<_> = models.iter().map(|model| score_tokens(model, &corpus)).collect();
        let mut sentences = Vec::new();
        let mut sentence = SentenceScores::default();
        for (&token, word_count) in corpus.tokens.iter().zip(word_counts) {
            let row: Vec<_> = columns
                .iter_mut()
                .flat_map(Iterator::next)
                .map(|score| if score.is_oov { 0.0 } else { to_probability(score.log_prob) })
                .collect();
            if row.iter().any(|&probability| probability > 0.0) {
                sentence.probabilities.extend(row);
                sentence.word_count += usize::from(word_count);
            }
            if token == WordId::END {
                sentences.push(std::mem::take(&mut sentence));
            }
        }
        Self { model_count: models.len(), sentences }
    }

    /// Estimates the interpolation weights, and cross-validates them on `fold_count` folds.
    /// The folds are contiguous, since neighbouring sentences share a meeting and a topic.
    pub fn fit_weights(&self, fold_count: usize) -> MixtureFit {
        let sentences = &self.sentences;
        let fold_count = fold_count.min(sentences.len());
        let weights = self.run_em(&[sentences]);
        if fold_count < 2 {
            return MixtureFit { weights, fold_weights: Vec::new(), cross_validated_perplexity: None };
        }
        let mut fold_weights = Vec::new();
        let mut total_log_prob = 0.0;
        for fold in 0..fold_count {
            let start = sentences.len() * fold / fold_count;
            let end = sentences.len() * (fold + 1) / fold_count;
            let weights = self.run_em(&[&sentences[..start], &sentences[end..]]);
            let log_probs =
                self.iter_rows(&sentences[start..end]).map(|row| to_log_prob(interpolate_row(row, &weights)));
            total_log_prob += log_probs.map(f64::from).sum::<f64>();
            fold_weights.push(weights);
        }
        let word_count: usize = sentences.iter().map(|sentence| sentence.word_count).sum();
        MixtureFit {
            weights,
            fold_weights,
            cross_validated_perplexity: Some(10f64.powf(-total_log_prob / word_count as f64)),
        }
    }

    fn iter_rows<'a>(&self, sentences: &'a [SentenceScores]) -> impl Iterator<Item = &'a [f64]> {
        sentences.iter().flat_map(|sentence| sentence.probabilities.chunks_exact(self.model_count))
    }

    /// Returns the weights that maximize the likelihood of the sentences in `parts`.
    fn run_em(&self, parts: &[&[SentenceScores]]) -> Vec<f64> {
        let mut weights = vec![1.0 / self.model_count as f64; self.model_count];
        for _ in 0..MAX_EM_ITERATIONS {
            let mut expected_counts = vec![PSEUDO_COUNT; self.model_count];
            for row in parts.iter().flat_map(|part| self.iter_rows(part)) {
                let mixture_probability = interpolate_row(row, &weights).max(f64::MIN_POSITIVE);
                for ((count, probability), weight) in expected_counts.iter_mut().zip(row).zip(&weights) {
                    *count += weight * probability / mixture_probability;
                }
            }
            let total_count: f64 = expected_counts.iter().sum();
            let new_weights: Vec<_> = expected_counts.iter().map(|count| count / total_count).collect();
            let has_converged =
                weights.iter().zip(&new_weights).all(|(old, new)| (old - new).abs() < CONVERGENCE_TOLERANCE);
            weights = new_weights;
            if has_converged {
                break;
            }
        }
        weights
    }
}

fn interpolate_row(probabilities: &[f64], weights: &[f64]) -> f64 {
    probabilities.iter().zip(weights).map(|(probability, weight)| probability * weight).sum()
}
