//! The word lattice of a clip: an acyclic graph of hypotheses, with scores as natural logs.

use std::ops::Range;

use foldhash::HashMap;

use crate::types::{Time, Word};

/// The word insertion bonus. The model deletes words far more often than it inserts them.
pub const WORD_BONUS: f32 = 0.6;
/// A link is pruned if the best path through it has less than this fraction of the best path's probability.
const PRUNING_THRESHOLD: f32 = 1e-4;
/// Symbols that are pronounced as words.
const SPOKEN_SYMBOLS: &str = "%€$£&+@°";

/// An arc between the nodes `from` and `to`.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    /// An index into `Lattice::words`.
    pub word_index: usize,
    pub acoustic_score: f32,
    /// The weighted sum of the hotword boost and the scores that rescoring adds.
    pub lm_score: f32,
}

/// Paths run from node 0 to the last node.
#[derive(Clone, Debug)]
pub struct Lattice {
    pub span: Range<Time>,
    /// A word's confidence is the probability of its least likely token. Bare punctuation stands for silence.
    pub(super) words: Vec<Word>,
    /// Sorted by `to`, which is always greater than `from`.
    pub(super) links: Vec<Link>,
}

/// Returns `ln(exp(a) + exp(b))`.
pub fn log_add(a: f32, b: f32) -> f32 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

impl Lattice {
    pub(super) fn new(span: Range<Time>) -> Self {
        Self { span, words: Vec::new(), links: Vec::new() }
    }

    pub(super) fn get_last_node(&self) -> usize {
        self.links.last().map_or(0, |link| link.to)
    }

    pub(super) fn count_nodes(&self) -> usize {
        self.get_last_node() + 1
    }

    /// Returns whether `link` has a word, rather than silence or bare punctuation.
    pub(super) fn is_spoken(&self, link: &Link) -> bool {
        let text = &self.words[link.word_index].text;
        text.contains(|character: char| character.is_alphanumeric() || SPOKEN_SYMBOLS.contains(character))
    }

    pub(super) fn score_link(&self, link: &Link) -> f32 {
        link.acoustic_score + link.lm_score + if self.is_spoken(link) { WORD_BONUS } else { 0.0 }
    }

    /// Returns, for each node, the log of the summed probability of the paths that lead to it.
    pub(super) fn compute_forward_scores(&self) -> Vec<f32> {
        let mut forward = vec![f32::MIN; self.count_nodes()];
        forward[0] = 0.0;
        for link in &self.links {
            forward[link.to] = log_add(forward[link.to], forward[link.from] + self.score_link(link));
        }
        forward
    }

    /// Removes the dead ends and the links below `PRUNING_THRESHOLD`, and renumbers the nodes.
    ///
    /// `extra_beam` lowers the log threshold, to keep links whose scores a later model may raise.
    pub(super) fn prune_links(&mut self, extra_beam: f32) {
        let mut best_forward = vec![f32::MIN; self.count_nodes()];
        best_forward[0] = 0.0;
        for link in &self.links {
            best_forward[link.to] = best_forward[link.to].max(best_forward[link.from] + self.score_link(link));
        }
        let mut best_backward = vec![f32::MIN; self.count_nodes()];
        best_backward[self.get_last_node()] = 0.0;
        for link in self.links.iter().rev() {
            best_backward[link.from] = best_backward[link.from].max(best_backward[link.to] + self.score_link(link));
        }

        let threshold = best_backward[0] + PRUNING_THRESHOLD.ln() - extra_beam;
        let mut links = std::mem::take(&mut self.links);
        links.retain(|link| best_forward[link.from] + self.score_link(link) + best_backward[link.to] > threshold);
        let mut new_node_ids = HashMap::from_iter([(0, 0)]);
        for link in links {
            if let Some(&from) = new_node_ids.get(&link.from) {
                let next_id = new_node_ids.len();
                let to = *new_node_ids.entry(link.to).or_insert(next_id);
                self.links.push(Link { from, to, ..link });
            }
        }
    }

    /// Returns the indices of the spoken words on the Viterbi path.
    pub(super) fn find_best_path(&self) -> Vec<usize> {
        #[derive(Clone)]
        struct ViterbiEntry<'a> {
            score: f32,
            backpointer: Option<&'a Link>,
        }

        let mut entries = vec![ViterbiEntry { score: f32::MIN, backpointer: None }; self.count_nodes()];
        entries[0].score = 0.0;
        for link in &self.links {
            let score = entries[link.from].score + self.score_link(link);
            if score > entries[link.to].score {
                entries[link.to] = ViterbiEntry { score, backpointer: Some(link) };
            }
        }
        let last_link = entries[self.get_last_node()].backpointer;
        let mut word_indices: Vec<usize> = std::iter::successors(last_link, |link| entries[link.from].backpointer)
            .filter(|link| self.is_spoken(link))
            .map(|link| link.word_index)
            .collect();
        word_indices.reverse();
        word_indices
    }

    pub(super) fn find_best_words(&self) -> Vec<Word> {
        self.find_best_path().into_iter().map(|word_index| self.words[word_index].clone()).collect()
    }

    /// Parses comma-separated links of the form `from>to word probability`. The word `-` is silence, and node `n` is
    /// at `n` seconds.
    #[cfg(test)]
    pub(super) fn from_script(script: &str) -> Self {
        const NODE_INTERVAL: Time = Time::from_millis(1000);
        let mut lattice = Self::new(Time::ZERO..Time::from_millis(9000));
        for (word_index, link) in script.split(", ").enumerate() {
            let [from, to, text, probability] = link.split(['>', ' ']).collect::<Vec<_>>()[..] else {
                panic!("expected `from>to word probability`, got {link:?}")
            };
            let from = from.parse().unwrap();
            let to = to.parse().unwrap();
            let probability: f32 = probability.parse().unwrap();
            lattice.words.push(Word::new(text, NODE_INTERVAL * from..NODE_INTERVAL * to, probability));
            // Cancels the bonus that `score_link` adds.
            let bonus = if text == "-" { 0.0 } else { WORD_BONUS };
            lattice.links.push(Link { from, to, word_index, acoustic_score: probability.ln() - bonus, lm_score: 0.0 });
        }
        lattice
    }
}
