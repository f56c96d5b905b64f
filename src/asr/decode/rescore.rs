//! Lattice rescoring with a general n-gram, the documents' topic n-gram, the stream's unigram cache, and a pause and
//! duration model. All scores and costs are natural logs.

use std::f32::consts::LN_10;

use foldhash::HashMap;

use super::lattice::{Lattice, Link};
use super::vad_scores::VadScores;
use super::{AdaptationState, Language};
use crate::asr::model::FRAME_DURATION;
use crate::lm::{Ngram, NgramState, WordId, normalize_text};
use crate::types::Word;

const GENERAL_LM_WEIGHT: f32 = 0.04;
/// The typical cost of a word is added back, so that the general n-gram does not favor short hypotheses.
const TYPICAL_WORD_COST: f32 = 5.0;
/// The cost of an out-of-vocabulary word, and the highest cost of any word.
const OOV_COST: f32 = 12.0;
/// The interpolation weights of the topic n-gram and of the unigram cache.
const TOPIC_INTERPOLATION_WEIGHT: f32 = 0.1;
const CACHE_INTERPOLATION_WEIGHT: f32 = 0.1;
/// The weight of the log-likelihood ratio between the interpolated model and the general n-gram.
const ADAPTATION_WEIGHT: f32 = 0.3;
/// A word gains where its mean VAD score is above `NEUTRAL_VAD_SCORE`, and loses where it is below.
const NEUTRAL_VAD_SCORE: f32 = 0.65;
const VAD_WEIGHT_PER_WORD: f32 = 3.0;
const VAD_WEIGHT_PER_SECOND: f32 = 8.0;
/// A word's duration is log-normal around `BASE_WORD_SECONDS` plus `SECONDS_PER_CHAR` for each character.
const BASE_WORD_SECONDS: f32 = 0.06;
const SECONDS_PER_CHAR: f32 = 0.055;
const LOG_DURATION_VARIANCE: f32 = 0.2;
const DURATION_WEIGHT: f32 = 0.075;
/// The pruning beam is this much wider before rescoring than after it.
const EXTRA_PRUNING_BEAM: f32 = 3.0;
/// A hypothesis with fewer words is taken to be in the stream's language, whatever its words are.
const MIN_LANGUAGE_CHECK_WORDS: usize = 4;

pub struct Rescorer {
    /// `None` selects the built-in n-gram.
    custom_general_lm: Option<Ngram>,
    general_lm_language: Language,
    topic_lm: Option<Ngram>,
}

/// A normalized word, looked up in each language model.
struct LmWord {
    general_id: Option<WordId>,
    topic_id: Option<WordId>,
    cache_probability: f32,
}

#[derive(Clone, Copy, PartialEq)]
struct LmStates {
    general: NgramState,
    topic: NgramState,
}

/// The copy of a lattice node for one combination of language model states.
struct ExpandedNode {
    states: LmStates,
    node: usize,
}

/// Returns the pause and duration score of `word`.
fn score_timing(word: &Word, vad_scores: &VadScores) -> f32 {
    let seconds = (word.end - word.start).seconds() as f32;
    let vad_margin = vad_scores.compute_mean_score(word.start..word.end + FRAME_DURATION) - NEUTRAL_VAD_SCORE;
    let pause_score = (VAD_WEIGHT_PER_WORD + VAD_WEIGHT_PER_SECOND * seconds) * vad_margin;
    let expected_seconds = BASE_WORD_SECONDS + SECONDS_PER_CHAR * word.text.chars().count() as f32;
    let duration_ratio = seconds.max(0.04) / expected_seconds;
    let duration_score = DURATION_WEIGHT * (1.0 - duration_ratio.ln().powi(2) / LOG_DURATION_VARIANCE);
    pause_score + duration_score
}

/// Advances `state` by `word_id`, and returns the word's log probability.
///
/// Resets `state` and returns `None` if there is no model or the word is out of its vocabulary.
fn advance_lm(lm: Option<&Ngram>, state: &mut NgramState, word_id: Option<WordId>) -> Option<f32> {
    let Some((lm, word_id)) = lm.zip(word_id) else {
        *state = NgramState::default();
        return None;
    };
    let (log10_probability, next_state) = lm.score_word(*state, word_id);
    *state = next_state;
    Some(log10_probability * LN_10)
}

impl Rescorer {
    pub fn new(custom_general_lm: Option<Ngram>, general_lm_language: Language, topic_lm: Option<Ngram>) -> Self {
        Self { custom_general_lm, general_lm_language, topic_lm }
    }

    pub fn general_lm(&self) -> &Ngram {
        self.custom_general_lm.as_ref().unwrap_or_else(|| Ngram::builtin())
    }

    /// Returns whether the general n-gram has every normalized word of `text`.
    pub fn has_all_words(&self, text: &str) -> bool {
        normalize_text(text).iter().all(|word| self.general_lm().get_word_id(word).is_some())
    }

    /// Returns whether the general n-gram is for `language` and has `word`.
    pub fn is_in_vocabulary(&self, language: Language, word: &Word) -> bool {
        language == self.general_lm_language && self.has_all_words(&word.text)
    }

    /// Returns whether `lattice` is in the language of the general n-gram, judged by its out-of-vocabulary rate.
    ///
    /// A sentence in another language is not, even if the stream's `language` is that of the n-gram.
    fn is_general_lm_applicable(&self, lattice: &Lattice, language: Option<Language>) -> bool {
        let words = lattice.find_best_words();
        let in_vocabulary_count = words.iter().filter(|word| self.has_all_words(&word.text)).count();
        match language {
            Some(language) => {
                language == self.general_lm_language
                    && (words.len() < MIN_LANGUAGE_CHECK_WORDS || 2 * in_vocabulary_count >= words.len())
            }
            None => 4 * in_vocabulary_count >= 3 * words.len(),
        }
    }

    /// Adds the language model and timing scores to each link's `lm_score`, and prunes the result.
    ///
    /// The lattice is expanded: a node is split until each copy has one state in every n-gram.
    pub fn rescore_lattice(
        &self,
        mut lattice: Lattice,
        language: Option<Language>,
        vad_scores: &VadScores,
        adaptation: &AdaptationState,
    ) -> Lattice {
        lattice.prune_links(EXTRA_PRUNING_BEAM);
        let general_lm = self.is_general_lm_applicable(&lattice, language).then(|| self.general_lm());
        let start_states = LmStates {
            general: general_lm.map_or_else(NgramState::default, Ngram::get_start_state),
            topic: self.topic_lm.as_ref().map_or_else(NgramState::default, Ngram::get_start_state),
        };
        let last_node = lattice.get_last_node();
        let mut lm_words_by_text: HashMap<&str, Vec<LmWord>> = HashMap::default();
        // Indexed by the node of the input lattice.
        let mut expansions = vec![vec![ExpandedNode { states: start_states, node: 0 }]];
        let mut expanded_node_count = 1;
        let mut expanded_links: Vec<Link> = Vec::new();
        for incoming_links in lattice.links.chunk_by(|a, b| a.to == b.to) {
            let mut targets: Vec<ExpandedNode> = Vec::new();
            let first_link_index = expanded_links.len();
            for link in incoming_links {
                let word = &lattice.words[link.word_index];
                let lm_words = lm_words_by_text
                    .entry(&word.text)
                    .or_insert_with(|| self.look_up_word(word, general_lm, adaptation));
                let timing_score = if lm_words.is_empty() { 0.0 } else { score_timing(word, vad_scores) };
                for source in &expansions[link.from] {
                    let mut states = source.states;
                    let word_score: f32 =
                        lm_words.iter().map(|lm_word| self.score_word(general_lm, &mut states, lm_word)).sum();
                    if word.ends_sentence() || link.to == last_node {
                        states = start_states;
                    }
                    let to = match targets.iter().find(|target| target.states == states) {
                        Some(target) => target.node,
                        None => {
                            let node = expanded_node_count;
                            expanded_node_count += 1;
                            targets.push(ExpandedNode { states, node });
                            node
                        }
                    };
                    let lm_score = link.lm_score + timing_score + word_score;
                    expanded_links.push(Link { from: source.node, to, lm_score, ..*link });
                }
            }
            expanded_links[first_link_index..].sort_by_key(|link| link.to);
            expansions.push(targets);
        }
        lattice.links = expanded_links;
        lattice.prune_links(0.0);
        lattice
    }

    /// Returns an entry for each normalized word of `word`, which may have several (a number) or none (punctuation).
    fn look_up_word(&self, word: &Word, general_lm: Option<&Ngram>, adaptation: &AdaptationState) -> Vec<LmWord> {
        let look_up = |normalized_word: String| LmWord {
            general_id: general_lm.and_then(|lm| lm.get_word_id(&normalized_word)),
            topic_id: self.topic_lm.as_ref().and_then(|lm| lm.get_word_id(&normalized_word)),
            cache_probability: adaptation.get_unigram_probability(&normalized_word),
        };
        normalize_text(&word.text).into_iter().map(look_up).collect()
    }

    /// Returns the weighted language model score of `word`, and advances `states` by it.
    fn score_word(&self, general_lm: Option<&Ngram>, states: &mut LmStates, word: &LmWord) -> f32 {
        let general_score =
            advance_lm(general_lm, &mut states.general, word.general_id).unwrap_or(f32::MIN).max(-OOV_COST);
        let topic_probability =
            advance_lm(self.topic_lm.as_ref(), &mut states.topic, word.topic_id).map_or(0.0, f32::exp);
        let adapted_probability =
            TOPIC_INTERPOLATION_WEIGHT * topic_probability + CACHE_INTERPOLATION_WEIGHT * word.cache_probability;
        if general_lm.is_none() {
            // There is no background probability to compare with, so a word that was seen gets a small fixed bonus.
            return ADAPTATION_WEIGHT * f32::from(adapted_probability > 0.0);
        }
        GENERAL_LM_WEIGHT * (general_score + TYPICAL_WORD_COST)
            + ADAPTATION_WEIGHT * (adapted_probability / general_score.exp()).ln_1p()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{join_words, parse_words};

    /// Returns the text of the best path after rescoring.
    fn rescore_script(script: &str, language_code: Option<&str>, adaptation: &AdaptationState) -> String {
        let rescorer = Rescorer::new(None, "en".parse().unwrap(), None);
        let language = language_code.map(|code| code.parse().unwrap());
        let lattice =
            rescorer.rescore_lattice(Lattice::from_script(script), language, &VadScores::default(), adaptation);
        join_words(&lattice.find_best_words())
    }

    #[test]
    fn general_lm_applies_only_to_its_own_language() {
        let adaptation = AdaptationState::default();
        let english_script = "0>1 The 1, 1>2 remote 1, 2>3 central. 0.52, 2>3 control. 0.48";
        assert_eq!(rescore_script(english_script, Some("en"), &adaptation), "The remote control.");
        assert_eq!(rescore_script(english_script, Some("de"), &adaptation), "The remote central.");
        let german_script = "0>1 Das 1, 1>2 ist 0.52, 1>2 and 0.48, 2>3 schön 1";
        assert_eq!(rescore_script(german_script, None, &adaptation), "Das ist schön");
    }

    #[test]
    fn unigram_cache_favors_a_word_that_the_stream_has_used() {
        let mut adaptation = AdaptationState::default();
        let script = "0>1 ask 1, 1>2 Shivon 0.6, 1>2 Siobhan 0.4";
        assert_eq!(rescore_script(script, Some("en"), &adaptation), "ask Shivon");
        adaptation.count_words(&parse_words("Siobhan@0-500"));
        assert_eq!(rescore_script(script, Some("en"), &adaptation), "ask Siobhan");
    }
}
