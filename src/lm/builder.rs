//! Builds a model node by node, for ARPA parsing, training, interpolation and pruning.

use foldhash::{HashMap, HashMapExt};

use super::ngram::{Ngram, NgramState, Node, ROOT, SymbolTable, WordId, to_log_prob, to_probability};

/// Rounding can leave zero or negative mass to a context that has an n-gram for nearly every word.
const MIN_LEFTOVER_MASS: f64 = 1e-9;

pub struct NgramBuilder {
    /// The model so far, which cannot score yet. Every word must have a unigram before `finish`.
    pub model: Ngram,
}

impl NgramBuilder {
    pub fn new(symbols: SymbolTable, order: usize, capacity: usize) -> Self {
        let mut nodes = Vec::with_capacity(capacity + 1);
        nodes.push(Node::default());
        Self { model: Ngram { symbols, nodes, children: HashMap::with_capacity(capacity), order } }
    }

    /// Returns the node index of `word` after `context`. A new node has a `log_prob` of NaN.
    pub fn get_or_insert_node(&mut self, context: usize, word: WordId) -> usize {
        let Ngram { nodes, children, .. } = &mut self.model;
        *children.entry((context as u32, word)).or_insert_with(|| {
            let order = nodes[context].order + 1;
            nodes.push(Node { context: context as u32, word, order, log_prob: f32::NAN, ..Node::default() });
            nodes.len() as u32 - 1
        }) as usize
    }

    /// Lowers the model's order to that of its longest n-gram.
    pub fn trim_order(&mut self) {
        self.model.order = self.model.nodes.iter().map(|node| usize::from(node.order)).max().unwrap_or(1);
    }

    /// Links each n-gram to its suffix. An n-gram that exists only as a context gets its backed-off probability.
    pub fn link_suffixes(&mut self) {
        let model = &mut self.model;
        for index in model.group_nodes_by_order().into_iter().skip(1).flatten() {
            let node = model.nodes[index];
            let context = model.nodes[node.context as usize];
            let (backoff, suffix) = model.find_longest_match(context.suffix as usize, node.word);
            model.nodes[index].suffix = suffix as u32;
            if node.log_prob.is_nan() {
                model.nodes[index].log_prob = (context.backoff + backoff + model.nodes[suffix].log_prob).min(0.0);
            }
        }
    }

    /// Sets the back-off weights so that the probabilities of every context sum to one. Requires the suffix links.
    pub fn compute_backoff_weights(&mut self) {
        let model = &mut self.model;
        let mut leftovers = vec![LeftoverMass::FULL; model.nodes.len()];
        for [contexts, ngrams] in model.group_nodes_by_order().array_windows() {
            for &index in ngrams {
                leftovers[model.nodes[index].context as usize].subtract_ngram(model, index);
            }
            for &context in contexts {
                model.nodes[context].backoff = to_log_prob(leftovers[context].to_backoff_weight());
            }
        }
    }

    /// Computes the state after each n-gram, and returns the model. Requires the suffix links.
    pub fn finish(self) -> Ngram {
        let mut model = self.model;
        // A node is a state only if it can affect a later score.
        let mut is_state: Vec<bool> = model.nodes.iter().map(|node| node.backoff != 0.0).collect();
        for node in &model.nodes {
            is_state[node.context as usize] = true;
        }
        for index in 0..model.nodes.len() {
            let mut state = index;
            while state != ROOT && !is_state[state] {
                state = model.nodes[state].suffix as usize;
            }
            model.nodes[index].next_state = NgramState(state as u32);
        }
        model
    }
}

/// The probability mass of the words for which a context has no n-gram.
#[derive(Clone, Copy)]
pub struct LeftoverMass {
    pub in_context: f64,
    pub in_lower_order: f64,
}

impl LeftoverMass {
    pub const FULL: Self = Self { in_context: 1.0, in_lower_order: 1.0 };

    /// Subtracts the probabilities of the context's n-gram at node `index`.
    pub fn subtract_ngram(&mut self, model: &Ngram, index: usize) {
        let node = &model.nodes[index];
        self.in_context -= to_probability(node.log_prob);
        self.in_lower_order -= to_probability(model.get_lower_order_log_prob(node));
    }

    /// Returns the linear back-off weight that normalizes the context.
    pub fn to_backoff_weight(self) -> f64 {
        self.in_context.max(MIN_LEFTOVER_MASS) / self.in_lower_order.max(MIN_LEFTOVER_MASS)
    }
}
