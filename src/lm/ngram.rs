//! An immutable back-off n-gram model: a trie of n-grams, each linked to its longest suffix.

use foldhash::HashMap;

pub const MAX_ORDER: usize = 10;
/// The log10 probability that stands for zero in ARPA files.
pub(super) const LOG_ZERO: f32 = -99.0;
/// The node index of the empty n-gram.
pub(super) const ROOT: usize = 0;

/// The id of a word in one model. Other models number their words differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WordId(pub(super) u32);

impl WordId {
    /// The id of `<unk>` in every model.
    pub const UNKNOWN: Self = Self(0);
    /// The id of `<s>` in every model.
    pub(super) const START: Self = Self(1);
    /// The id of `</s>` in every model.
    pub const END: Self = Self(2);
    const SPECIAL_TOKENS: [&str; 3] = ["<unk>", "<s>", "</s>"];

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    /// Returns whether this is `<unk>`, `<s>` or `</s>`.
    pub(super) fn is_special(self) -> bool {
        self <= Self::END
    }
}

/// The part of the word history that can still affect a score, so hypotheses with equal states can be recombined.
/// The default is the empty history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NgramState(pub(super) u32);

/// A two-way map between words and their ids.
#[derive(Clone)]
pub(super) struct SymbolTable {
    words: Vec<Box<str>>,
    ids: HashMap<Box<str>, WordId>,
}

impl Default for SymbolTable {
    fn default() -> Self {
        let mut symbols = Self { words: Vec::new(), ids: HashMap::default() };
        for token in WordId::SPECIAL_TOKENS {
            symbols.intern_word(token);
        }
        symbols
    }
}

impl SymbolTable {
    /// Returns the id of `word`, which is added if it is new.
    pub fn intern_word(&mut self, word: &str) -> WordId {
        self.get_id(word).unwrap_or_else(|| {
            let id = WordId(self.words.len() as u32);
            self.words.push(word.into());
            self.ids.insert(word.into(), id);
            id
        })
    }

    pub fn get_id(&self, word: &str) -> Option<WordId> {
        self.ids.get(word).copied()
    }

    pub fn get_word(&self, id: WordId) -> &str {
        &self.words[id.index()]
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(|word| &**word)
    }

    pub fn iter(&self) -> impl Iterator<Item = (WordId, &str)> {
        self.words().enumerate().map(|(index, word)| (WordId(index as u32), word))
    }
}

/// One n-gram. Its index is higher than that of its context.
#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    /// The node of the n-gram without its last word.
    pub context: u32,
    pub word: WordId,
    /// The node of the longest proper suffix that the model has.
    pub suffix: u32,
    pub next_state: NgramState,
    pub log_prob: f32,
    /// The log10 back-off weight of the n-gram as a context.
    pub backoff: f32,
    pub order: u8,
}

#[derive(Clone)]
pub struct Ngram {
    pub(super) symbols: SymbolTable,
    pub(super) nodes: Vec<Node>,
    /// Maps a context node and a word to the node of their n-gram.
    pub(super) children: HashMap<(u32, WordId), u32>,
    pub(super) order: usize,
}

impl Ngram {
    /// Returns `None` if `word` is out of vocabulary (OOV).
    pub fn get_word_id(&self, word: &str) -> Option<WordId> {
        self.symbols.get_id(word)
    }

    /// Returns the state after `<s>`.
    pub fn get_start_state(&self) -> NgramState {
        self.score_word(NgramState::default(), WordId::START).1
    }

    /// Returns the log10 probability of `word` in `state`, and the state after it.
    pub fn score_word(&self, state: NgramState, word: WordId) -> (f32, NgramState) {
        let (backoff, index) = self.find_longest_match(state.0 as usize, word);
        (backoff + self.nodes[index].log_prob, self.nodes[index].next_state)
    }

    pub fn order(&self) -> usize {
        self.order
    }

    /// Returns the number of n-grams of each order, starting with the unigrams.
    pub fn count_ngrams(&self) -> Vec<usize> {
        let mut counts = vec![0; self.order];
        for node in &self.nodes[1..] {
            counts[usize::from(node.order) - 1] += 1;
        }
        counts
    }

    pub(super) fn find_child(&self, context: usize, word: WordId) -> Option<usize> {
        self.children.get(&(context as u32, word)).map(|&index| index as usize)
    }

    /// Backs off from `context` until an n-gram predicts `word`. Returns the sum of the back-off weights, and its node.
    pub(super) fn find_longest_match(&self, mut context: usize, word: WordId) -> (f32, usize) {
        let mut backoff = 0.0;
        loop {
            if let Some(index) = self.find_child(context, word) {
                return (backoff, index);
            }
            assert!(context != ROOT, "the word id has no unigram, so it belongs to another model");
            backoff += self.nodes[context].backoff;
            context = self.nodes[context].suffix as usize;
        }
    }

    /// Returns the log10 probability of the word of `node` in the next lower-order context.
    pub(super) fn get_lower_order_log_prob(&self, node: &Node) -> f32 {
        self.score_word(NgramState(self.nodes[node.context as usize].suffix), node.word).0
    }

    /// Returns the node indices of each order, starting with the unigrams.
    pub(super) fn group_nodes_by_order(&self) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.order];
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            groups[usize::from(node.order) - 1].push(index);
        }
        groups
    }
}

impl std::fmt::Debug for Ngram {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Ngram{:?}", self.count_ngrams())
    }
}

pub(super) fn to_probability(log_prob: f32) -> f64 {
    (f64::from(log_prob) * std::f64::consts::LN_10).exp()
}

/// Returns the log10 of `probability`, floored at `LOG_ZERO`.
pub(super) fn to_log_prob(probability: f64) -> f32 {
    (probability as f32).log10().max(LOG_ZERO)
}
