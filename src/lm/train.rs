//! Interpolated modified Kneser-Ney estimation (Chen and Goodman), with KenLM's conventions.

use super::builder::NgramBuilder;
use super::corpus::Corpus;
use super::ngram::{LOG_ZERO, MAX_ORDER, Ngram, Node, ROOT, WordId, to_log_prob};

/// The discounts for counts of 0, 1, 2, and 3 or more.
type Discounts = [f64; 4];
/// The number of n-grams with counts of 0 to 4, and 5 or more.
type CountsOfCounts = [f64; 6];

const FALLBACK_DISCOUNTS: Discounts = [0.0, 0.5, 1.0, 1.5];

pub struct TrainingResult {
    pub model: Ngram,
    /// The orders for which the corpus was too small or too repetitive to estimate discounts.
    pub fallback_orders: Vec<usize>,
}

/// Sums over the n-grams of one context.
#[derive(Clone, Copy, Default)]
struct ContextTotals {
    count: f64,
    discount: f64,
}

impl ContextTotals {
    /// Returns the interpolation weight of the lower order.
    fn to_backoff_weight(self) -> f64 {
        if self.count > 0.0 { self.discount / self.count } else { 1.0 }
    }
}

/// Trains a model of `order` on `corpus`. Panics unless `order` is from 1 to `MAX_ORDER`.
pub fn train_model(corpus: &Corpus, order: usize) -> TrainingResult {
    assert!((1..=MAX_ORDER).contains(&order));
    let NgramCounter { mut builder, counts } = NgramCounter::from_corpus(corpus, order);
    let nodes = &mut builder.model.nodes;

    let mut counts_of_counts = vec![CountsOfCounts::default(); order + 1];
    for (node, &count) in nodes.iter().zip(&counts) {
        counts_of_counts[usize::from(node.order)][count.min(5) as usize] += 1.0;
    }
    let discounts: Vec<_> = counts_of_counts.iter().map(estimate_discounts).collect();
    let get_discount = |node: &Node, count: u32| {
        discounts[usize::from(node.order)].unwrap_or(FALLBACK_DISCOUNTS)[count.min(3) as usize]
    };

    let mut totals = vec![ContextTotals::default(); nodes.len()];
    for (node, &count) in nodes.iter().zip(&counts).skip(1) {
        let context = &mut totals[node.context as usize];
        context.count += f64::from(count);
        context.discount += get_discount(node, count);
    }

    // Unigrams are interpolated with the uniform distribution over all words but `<s>`.
    // A suffix always has a lower index than its n-gram, so its probability is ready.
    let mut probabilities = vec![1.0 / (corpus.symbols.len() - 1) as f64; nodes.len()];
    for (index, node) in nodes.iter_mut().enumerate().skip(1) {
        let count = counts[index];
        let context = totals[node.context as usize];
        let discounted = (f64::from(count) - get_discount(node, count)) / context.count.max(1.0);
        probabilities[index] = discounted + context.to_backoff_weight() * probabilities[node.suffix as usize];
        node.log_prob = if node.word == WordId::START { LOG_ZERO } else { to_log_prob(probabilities[index]) };
        node.backoff = to_log_prob(totals[index].to_backoff_weight());
    }
    // Every sentence may be shorter than `order`, and other ARPA readers reject an empty section.
    builder.trim_order();
    let unestimated_orders = (1..=builder.model.order).filter(|&order| discounts[order].is_none()).collect();
    TrainingResult { model: builder.finish(), fallback_orders: unestimated_orders }
}

/// Returns `None` if an estimate is not between zero and its count.
fn estimate_discounts(counts_of_counts: &CountsOfCounts) -> Option<Discounts> {
    let y = counts_of_counts[1] / (counts_of_counts[1] + 2.0 * counts_of_counts[2]);
    let estimate_discount = |count: usize| {
        let discount = count as f64 - (count + 1) as f64 * y * counts_of_counts[count + 1] / counts_of_counts[count];
        (discount > 0.0 && discount < count as f64).then_some(discount)
    };
    Some([0.0, estimate_discount(1)?, estimate_discount(2)?, estimate_discount(3)?])
}

struct NgramCounter {
    builder: NgramBuilder,
    /// The adjusted count of each node: its occurrences if it has the highest order or starts with `<s>`, and
    /// otherwise its continuation count, the number of distinct words that precede it.
    counts: Vec<u32>,
}

impl NgramCounter {
    fn from_corpus(corpus: &Corpus, order: usize) -> Self {
        let mut counter = Self { builder: NgramBuilder::new(corpus.symbols.clone(), order, 0), counts: vec![0] };
        for (word, _) in corpus.symbols.iter() {
            counter.get_or_insert_ngram(ROOT, word);
        }
        let start_context = if order == 1 { ROOT } else { counter.get_or_insert_ngram(ROOT, WordId::START) };
        for sentence in corpus.sentences() {
            let mut context = start_context;
            for &word in sentence {
                let index = counter.get_or_insert_ngram(context, word);
                counter.counts[index] += 1;
                let node = &counter.builder.model.nodes[index];
                context = if usize::from(node.order) == order { node.suffix as usize } else { index };
            }
        }
        counter
    }

    /// Returns the node index of `word` after `context`. A new n-gram is inserted after its suffix, and increments the
    /// suffix's continuation count.
    fn get_or_insert_ngram(&mut self, context: usize, word: WordId) -> usize {
        if let Some(index) = self.builder.model.find_child(context, word) {
            return index;
        }
        let suffix = if context == ROOT {
            ROOT
        } else {
            self.get_or_insert_ngram(self.builder.model.nodes[context].suffix as usize, word)
        };
        let index = self.builder.get_or_insert_node(context, word);
        self.builder.model.nodes[index].suffix = suffix as u32;
        self.counts[suffix] += 1;
        self.counts.push(0);
        index
    }
}
