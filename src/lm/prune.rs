//! Relative-entropy pruning (Stolcke): removes the n-grams whose backed-off estimate is nearly as good.

use super::builder::{LeftoverMass, NgramBuilder};
use super::ngram::{Ngram, NgramState, ROOT, WordId, to_probability};

#[derive(Clone, Copy)]
pub enum PruneLimit {
    /// Removes each n-gram whose removal raises perplexity by less than this fraction.
    Threshold(f64),
    /// Keeps at most this many n-grams, but always every unigram.
    MaxNgrams(usize),
}

pub fn prune_model(model: &Ngram, limit: PruneLimit) -> Ngram {
    let losses = compute_losses(model);
    let min_loss = match limit {
        PruneLimit::Threshold(threshold) => threshold.ln_1p(),
        PruneLimit::MaxNgrams(max_count) if max_count >= losses.len() - 1 => 0.0,
        PruneLimit::MaxNgrams(max_count) => {
            let mut ngram_losses = losses[1..].to_vec();
            let (_, max_pruned_loss, _) = ngram_losses.select_nth_unstable_by(max_count, |a, b| b.total_cmp(a));
            max_pruned_loss.next_up()
        }
    };
    let kept_count = losses.iter().filter(|&&loss| loss >= min_loss).count();
    let mut builder = NgramBuilder::new(model.symbols.clone(), model.order, kept_count);
    let mut new_indices = vec![ROOT; model.nodes.len()];
    for (index, node) in model.nodes.iter().enumerate().skip(1) {
        if losses[index] >= min_loss {
            new_indices[index] = builder.get_or_insert_node(new_indices[node.context as usize], node.word);
            builder.model.nodes[new_indices[index]].log_prob = node.log_prob;
        }
    }
    builder.trim_order();
    builder.link_suffixes();
    builder.compute_backoff_weights();
    builder.finish()
}

/// Returns, for each node, the relative entropy in nats of removing that n-gram alone.
fn compute_losses(model: &Ngram) -> Vec<f64> {
    let nodes = &model.nodes;
    let mut leftovers = vec![LeftoverMass::FULL; nodes.len()];
    let mut joint_probabilities = vec![1.0; nodes.len()];
    // Sentences start as often as they end, so `<s>` gets the unigram probability of `</s>`.
    let start_log_prob = model.score_word(NgramState::default(), WordId::END).0;
    for (index, node) in nodes.iter().enumerate().skip(1) {
        let log_prob = if node.word == WordId::START { start_log_prob } else { node.log_prob };
        joint_probabilities[index] = joint_probabilities[node.context as usize] * to_probability(log_prob);
        leftovers[node.context as usize].subtract_ngram(model, index);
    }
    let mut losses = vec![0.0f64; nodes.len()];
    for index in model.group_nodes_by_order().into_iter().rev().flatten() {
        let node = &nodes[index];
        let context = node.context as usize;
        let leftover = leftovers[context];
        let probability = to_probability(node.log_prob);
        let lower_order_probability = to_probability(model.get_lower_order_log_prob(node));
        let pruned_leftover = LeftoverMass {
            in_context: leftover.in_context + probability,
            in_lower_order: leftover.in_lower_order + lower_order_probability,
        };
        let pruned_weight = pruned_leftover.to_backoff_weight();
        let ngram_loss = probability * (probability / (pruned_weight * lower_order_probability)).ln();
        let backoff_loss = leftover.in_context * (leftover.to_backoff_weight() / pruned_weight).ln();
        let loss = joint_probabilities[context] * (ngram_loss + backoff_loss);
        losses[index] = if node.order == 1 { f64::INFINITY } else { losses[index].max(loss) };
        // ARPA readers expect the context and the suffix of every n-gram that is kept.
        for required in [context, node.suffix as usize] {
            losses[required] = losses[required].max(losses[index]);
        }
    }
    losses
}
