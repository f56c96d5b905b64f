//! Minimum Bayes risk (MBR) decoding: the words of a lattice with the lowest expected WER, with their confidences and
//! alternatives.
//!
//! All paths are aligned with one hypothesis at once, by an edit distance recursion over the lattice (Xu, Povey, Mangu
//! and Zhu, 2011). That gives a confusion network, whose best candidates are the next hypothesis.

use foldhash::HashMap;
use ndarray::Array2;

use super::lattice::Lattice;
use crate::lm::normalize_text;
use crate::nn::float;
use crate::types::{Alternative, Word};

const MAX_ITERATIONS: usize = 4;
/// Makes an additional word align with the adjacent epsilon slot, instead of being inserted between two slots.
const INSERTION_TIE_BREAK: f32 = 1e-3;
/// The label of silence.
const EPSILON: Label = 0;
const MIN_ALTERNATIVE_POSTERIOR: f32 = 0.03;
const MAX_ALTERNATIVES: usize = 3;
/// The priority of a surface form on the best path, whose case and punctuation are consistent from word to word.
const BEST_PATH_PRIORITY: f32 = 1000.0;

// The coefficients of the logistic regression in `calibrate_confidence`.
const CONFIDENCE_BIAS: f32 = 0.65;
const POSTERIOR_COEFFICIENT: f32 = 0.34;
const MIN_TOKEN_PROBABILITY_COEFFICIENT: f32 = 0.31;
const MEAN_POSTERIOR_COEFFICIENT: f32 = 0.25;
const LENGTH_COEFFICIENT: f32 = -0.66;
const DURATION_COEFFICIENT: f32 = 0.76;

/// Identifies a normalized word within one lattice.
type Label = usize;

/// The competing words at one position of the confusion network.
type Slot<'a> = Vec<Candidate<'a>>;

#[derive(Clone)]
struct Candidate<'a> {
    label: Label,
    posterior: f32,
    /// `None` for `EPSILON`.
    surface_form: Option<SurfaceForm<'a>>,
}

/// One written form of a label. The form with the highest priority is output.
#[derive(Clone, Copy)]
struct SurfaceForm<'a> {
    word: &'a Word,
    priority: f32,
}

#[derive(Clone, Copy)]
struct LabeledLink {
    label: Label,
    /// The fraction of the forward probability of the link's end node that comes through the link.
    forward_fraction: f32,
}

#[derive(Clone, Copy)]
enum EditOperation {
    /// The link's word is aligned with a slot, as a match or a substitution.
    Alignment,
    /// The link's word takes no slot.
    Insertion,
    /// The slot gets no word.
    Deletion,
}

struct LatticeAligner<'a> {
    lattice: &'a Lattice,
    /// Parallel to `lattice.links`.
    labeled_links: Vec<LabeledLink>,
    /// The word indices of the lattice's best path.
    best_path: Vec<usize>,
}

pub fn decode_consensus(lattice: &Lattice) -> Vec<Word> {
    let aligner = LatticeAligner::new(lattice);
    let mut hypothesis = aligner.get_best_path_labels();
    let mut slots = Vec::new();
    for _ in 0..MAX_ITERATIONS {
        let with_epsilons: Vec<Label> =
            hypothesis.iter().flat_map(|&label| [EPSILON, label]).chain([EPSILON]).collect();
        slots = aligner.build_confusion_network(&with_epsilons);
        for slot in &mut slots {
            slot.sort_by(|a, b| b.posterior.total_cmp(&a.posterior));
        }
        slots.retain(|slot| slot.first().is_some_and(|best| best.label != EPSILON));
        let next_hypothesis: Vec<Label> = slots.iter().map(|slot| slot[0].label).collect();
        if next_hypothesis == hypothesis {
            break;
        }
        hypothesis = next_hypothesis;
    }
    let mean_posterior = slots.iter().map(|slot| slot[0].posterior).sum::<f32>() / slots.len().max(1) as f32;
    slots.iter().filter_map(|slot| build_word(slot, mean_posterior)).collect()
}

/// Returns the best candidate of `slot`, which is sorted by descending posterior, with the next ones as alternatives.
fn build_word(slot: &[Candidate], mean_posterior: f32) -> Option<Word> {
    let best = &slot[0];
    let word = best.surface_form?.word;
    let confidence = calibrate_confidence(word, best.posterior, mean_posterior);
    let alternatives = slot[1..]
        .iter()
        .take_while(|candidate| candidate.posterior >= MIN_ALTERNATIVE_POSTERIOR)
        .take(MAX_ALTERNATIVES)
        .map(|candidate| {
            let text = candidate.surface_form.map_or_else(String::new, |form| form.word.text.clone());
            // The alternatives share no more probability than the calibrated confidence leaves.
            let rescaled_posterior = (1.0 - confidence) * candidate.posterior / (1.0 - best.posterior);
            Alternative::new(text, candidate.posterior.min(rescaled_posterior))
        })
        .collect();
    Some(Word { alternatives, ..Word::new(&word.text, word.start..word.end, confidence) })
}

/// Returns the probability that the lattice word `word` is correct. `mean_posterior` is the mean over the clip.
fn calibrate_confidence(word: &Word, posterior: f32, mean_posterior: f32) -> f32 {
    let logit = |probability: f32| ((probability + 1e-3) / (1.001 - probability.min(1.0))).ln();
    let character_count = word.text.chars().count() as f32;
    let seconds = (word.end - word.start).seconds().max(0.04) as f32;
    float::sigmoid(
        CONFIDENCE_BIAS
            + logit(posterior) * POSTERIOR_COEFFICIENT
            + logit(word.confidence) * MIN_TOKEN_PROBABILITY_COEFFICIENT
            + logit(mean_posterior) * MEAN_POSTERIOR_COEFFICIENT
            + character_count.ln() * LENGTH_COEFFICIENT
            + seconds.ln() * DURATION_COEFFICIENT,
    )
}

impl<'a> LatticeAligner<'a> {
    fn new(lattice: &'a Lattice) -> Self {
        let forward = lattice.compute_forward_scores();
        let mut labels_by_normal_form = HashMap::from_iter([(Vec::new(), EPSILON)]);
        let mut labels_by_text = HashMap::default();
        let mut labeled_links = Vec::with_capacity(lattice.links.len());
        for link in &lattice.links {
            let text = &lattice.words[link.word_index].text;
            let label = *labels_by_text.entry(text).or_insert_with(|| {
                let next_label = labels_by_normal_form.len();
                *labels_by_normal_form.entry(normalize_text(text)).or_insert(next_label)
            });
            labeled_links.push(LabeledLink {
                label: if lattice.is_spoken(link) { label } else { EPSILON },
                forward_fraction: (forward[link.from] + lattice.score_link(link) - forward[link.to]).exp(),
            });
        }
        Self { lattice, labeled_links, best_path: lattice.find_best_path() }
    }

    fn get_best_path_labels(&self) -> Vec<Label> {
        let find_link = |&word_index: &usize| self.lattice.links.iter().position(|link| link.word_index == word_index);
        self.best_path.iter().filter_map(find_link).map(|link_index| self.labeled_links[link_index].label).collect()
    }

    /// Runs the forward pass of the edit distance between the lattice and `hypothesis`.
    ///
    /// Returns the backpointers, indexed by link and by the length of a prefix of `hypothesis`.
    fn align_links(&self, hypothesis: &[Label]) -> Array2<EditOperation> {
        let links = &self.lattice.links;
        let prefix_count = hypothesis.len() + 1;
        // The expected edit distance between the paths to a node and a prefix of `hypothesis`.
        let mut distances = Array2::<f32>::zeros((self.lattice.count_nodes(), prefix_count));
        let mut operations = Array2::from_elem((links.len(), prefix_count), EditOperation::Insertion);
        for (slot_index, &label) in hypothesis.iter().enumerate() {
            distances[[0, slot_index + 1]] = distances[[0, slot_index]] + f32::from(label != EPSILON);
        }
        for (link_index, link) in links.iter().enumerate() {
            let LabeledLink { label, forward_fraction } = self.labeled_links[link_index];
            let insertion_cost = f32::from(label != EPSILON) + INSERTION_TIE_BREAK;
            let mut previous_distance = 0.0;
            for prefix_length in 0..prefix_count {
                let mut distance = distances[[link.from, prefix_length]] + insertion_cost;
                let mut operation = EditOperation::Insertion;
                if let Some(slot_index) = prefix_length.checked_sub(1) {
                    let slot_label = hypothesis[slot_index];
                    let alignment_distance = distances[[link.from, slot_index]] + f32::from(label != slot_label);
                    if alignment_distance <= distance {
                        distance = alignment_distance;
                        operation = EditOperation::Alignment;
                    }
                    let deletion_distance = previous_distance + f32::from(slot_label != EPSILON);
                    if deletion_distance < distance {
                        distance = deletion_distance;
                        operation = EditOperation::Deletion;
                    }
                }
                operations[[link_index, prefix_length]] = operation;
                distances[[link.to, prefix_length]] += forward_fraction * distance;
                previous_distance = distance;
            }
        }
        operations
    }

    /// Returns a slot for each label of `hypothesis`, with the posteriors of the words that are aligned with it.
    fn build_confusion_network(&self, hypothesis: &[Label]) -> Vec<Slot<'a>> {
        let operations = self.align_links(hypothesis);
        // The posterior probability that the alignment passes through a node at a prefix of `hypothesis`.
        let mut occupancies = Array2::<f32>::zeros((self.lattice.count_nodes(), hypothesis.len() + 1));
        occupancies[[self.lattice.get_last_node(), hypothesis.len()]] = 1.0;
        let mut slots = vec![Vec::new(); hypothesis.len()];
        for (link_index, link) in self.lattice.links.iter().enumerate().rev() {
            let LabeledLink { label, forward_fraction } = self.labeled_links[link_index];
            let word = &self.lattice.words[link.word_index];
            let path_priority = if self.best_path.contains(&link.word_index) { BEST_PATH_PRIORITY } else { 1.0 };
            let mut posterior = 0.0;
            for prefix_length in (0..=hypothesis.len()).rev() {
                posterior += forward_fraction * occupancies[[link.to, prefix_length]];
                if posterior == 0.0 {
                    continue;
                }
                match operations[[link_index, prefix_length]] {
                    EditOperation::Deletion => add_candidate(&mut slots[prefix_length - 1], EPSILON, posterior, None),
                    EditOperation::Insertion => {
                        occupancies[[link.from, prefix_length]] += posterior;
                        posterior = 0.0;
                    }
                    EditOperation::Alignment => {
                        let form = SurfaceForm { word, priority: path_priority * posterior };
                        let surface_form = (label != EPSILON).then_some(form);
                        add_candidate(&mut slots[prefix_length - 1], label, posterior, surface_form);
                        occupancies[[link.from, prefix_length - 1]] += posterior;
                        posterior = 0.0;
                    }
                }
            }
        }
        // An alignment that reaches the start node with slots left over has deleted those slots.
        let mut deletion_posterior = 0.0;
        for (slot_index, slot) in slots.iter_mut().enumerate().rev() {
            deletion_posterior += occupancies[[0, slot_index + 1]];
            add_candidate(slot, EPSILON, deletion_posterior, None);
        }
        slots
    }
}

/// Adds `posterior` to the candidate for `label` in `slot`, which is created if there is none.
fn add_candidate<'a>(slot: &mut Slot<'a>, label: Label, posterior: f32, surface_form: Option<SurfaceForm<'a>>) {
    match slot.iter_mut().find(|candidate| candidate.label == label) {
        Some(candidate) => {
            candidate.posterior += posterior;
            let forms = candidate.surface_form.into_iter().chain(surface_form);
            candidate.surface_form = forms.max_by(|a, b| a.priority.total_cmp(&b.priority));
        }
        None => slot.push(Candidate { label, posterior, surface_form }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{join_words, parse_words};

    #[test]
    fn consensus_sums_posteriors_across_paths() {
        let lattice =
            Lattice::from_script("0>1 at 0.4, 0>2 by 0.3, 0>3 by 0.3, 1>4 do 1, 2>4 doing 1, 3>4 Doing! 1, 4>5 fine 1");
        assert_eq!(join_words(&lattice.find_best_words()), "at do fine");
        let words = decode_consensus(&lattice);
        let expected_words = parse_words("by@0-1 doing@0-1 fine@0-1");
        assert!(words.iter().zip(&expected_words).all(|(word, expected)| word.has_same_text(expected)));
        assert_eq!(words[0].alternatives[0].text, "at");
        assert!(words[2].alternatives.is_empty() && words[2].confidence > words[0].confidence);
    }

    #[test]
    fn epsilon_beats_a_word_with_a_low_posterior() {
        assert_eq!(decode_consensus(&Lattice::from_script("0>1 - 0.9, 0>1 Yeah 0.1")), []);
    }
}
