//! Hotword boosting: a character trie of the vocabulary entries and key phrases, which the beam search traverses.
//!
//! A hypothesis gets a hotword's *boost* when it completes the hotword. During a partial match it has a *lookahead*,
//! which protects it from pruning but is not part of its score. Both are natural logs.

use foldhash::HashMap;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::phonetic::PhoneticMatcher;
use crate::lm::{Ngram, NgramState, VocabularyEntry, normalize_text};
use crate::types::Word;

/// A hotword's boost is `BASE_BOOST`, plus `BOOST_PER_CHAR` for each of up to `MAX_BOOSTED_CHARS` characters.
const BASE_BOOST: f32 = 1.0;
const BOOST_PER_CHAR: f32 = 0.7;
const MAX_BOOSTED_CHARS: usize = 10;
/// In a list with more hotwords, each has a lower prior probability, and so a lower boost.
const SHORT_LIST_SIZE: f32 = 200.0;
/// The lookahead grows linearly along a hotword, from this fraction of the boost to all of it.
const INITIAL_LOOKAHEAD_FRACTION: f32 = 0.5;
/// A common word has a higher log10 probability in the general n-gram. The model knows it, and needs little boost.
const COMMON_LOG10_THRESHOLD: f32 = -4.5;
/// The threshold for a common phrase is this much lower for each word after the first.
const COMMON_LOG10_ALLOWANCE_PER_WORD: f32 = 1.0;
const COMMON_PHRASE_WEIGHT: f32 = 0.15;
/// A key phrase was extracted from a document, and no user has confirmed it.
const KEY_PHRASE_WEIGHT: f32 = 0.6;
/// The weight of a hotword that is followed by `'s`.
const POSSESSIVE_WEIGHT: f32 = 0.5;

type NodeId = u32;

/// The node after a mismatch. It has no children, boost or lookahead.
const DEAD_NODE: NodeId = 0;
const ROOT_NODE: NodeId = 1;

/// The trie nodes of a hypothesis's partial matches, which began at its last word or at earlier ones.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct TrieCursors([NodeId; 3]);

impl TrieCursors {
    pub const AT_ROOT: Self = Self([ROOT_NODE, DEAD_NODE, DEAD_NODE]);
}

#[derive(Clone, Default)]
struct TrieNode {
    lookahead: f32,
    /// Zero unless a hotword ends at this node.
    boost: f32,
    /// The spelling of the hotword that ends at this node, or `None` if the model's spelling is kept.
    spelling: Option<Box<str>>,
}

pub struct HotwordTrie {
    nodes: Vec<TrieNode>,
    edges: HashMap<(NodeId, char), NodeId>,
    max_boost: f32,
    phonetic_matcher: PhoneticMatcher,
}

/// A hotword that covers the first `word_count` words of a slice.
pub struct HotwordMatch<'a> {
    pub word_count: usize,
    pub spelling: &'a str,
}

/// One normalized text under which a hotword is inserted.
#[derive(PartialEq)]
struct Variant {
    key: String,
    /// Whether the user gave it as a pronunciation, after `=`.
    is_pronunciation: bool,
}

impl Variant {
    fn new(text: &str, is_pronunciation: bool) -> Self {
        let normalized: String = normalize_chars(text).collect();
        Self { key: normalized.split_whitespace().collect::<Vec<_>>().join(" "), is_pronunciation }
    }
}

/// Returns `text` in lowercase, without diacritics or punctuation. Hyphens and slashes become spaces, and apostrophes
/// are kept.
pub fn normalize_chars(text: &str) -> impl Iterator<Item = char> {
    let lowercase = text.nfd().filter(|character| !is_combining_mark(*character)).flat_map(char::to_lowercase);
    lowercase.filter_map(|character| match character {
        ' ' | '-' | '/' => Some(' '),
        '\'' | '’' => Some('\''),
        _ => character.is_alphanumeric().then_some(character),
    })
}

/// Inserts a space before each capital that follows a lowercase letter, and before each digit that follows a letter.
fn split_camel_case(spelling: &str) -> String {
    let mut text = String::new();
    let mut previous = ' ';
    for character in spelling.chars() {
        if (previous.is_lowercase() && character.is_uppercase()) || (previous.is_alphabetic() && character.is_numeric())
        {
            text.push(' ');
        }
        text.push(character);
        previous = character;
    }
    text
}

/// Returns the ways in which the model may transcribe `spelling`, followed by the user's `pronunciations`.
fn generate_variants(spelling: &str, pronunciations: &[String]) -> Vec<Variant> {
    let verbalized = spelling.replace('#', " sharp").replace('+', " plus").replace('&', " and ");
    let mut variants = Vec::new();
    // Normalization drops those symbols, so the written form of "C#" would match every "C".
    if verbalized == spelling {
        variants.push(Variant::new(spelling, false));
        variants.push(Variant::new(&split_camel_case(spelling), false));
        variants.push(Variant::new(&spelling.replace('-', ""), false));
    }
    variants.push(Variant::new(&normalize_text(&verbalized).join(" "), false));
    variants.extend(pronunciations.iter().map(|pronunciation| Variant::new(pronunciation, true)));
    variants.dedup();
    variants
}

/// Returns whether `key` is frequent in general speech, as are "will", "we work" and any number.
fn is_common_phrase(key: &str, general_lm: &Ngram) -> bool {
    if !key.contains(char::is_alphabetic) {
        return true;
    }
    let mut log10_probability = -COMMON_LOG10_ALLOWANCE_PER_WORD;
    let mut state = NgramState::default();
    for word in key.split(' ') {
        let Some(word_id) = general_lm.get_word_id(word) else { return false };
        let (word_log10_probability, next_state) = general_lm.score_word(state, word_id);
        log10_probability = log10_probability + word_log10_probability + COMMON_LOG10_ALLOWANCE_PER_WORD;
        state = next_state;
    }
    log10_probability > COMMON_LOG10_THRESHOLD
}

impl Default for HotwordTrie {
    fn default() -> Self {
        Self {
            // `DEAD_NODE` and `ROOT_NODE`.
            nodes: vec![TrieNode::default(); 2],
            edges: HashMap::default(),
            max_boost: 0.0,
            phonetic_matcher: PhoneticMatcher::default(),
        }
    }
}

impl HotwordTrie {
    /// Builds the trie of the vocabulary `entries` and the documents' `key_phrases`. `general_lm` determines which of
    /// them are common phrases.
    pub fn new(entries: &[VocabularyEntry], key_phrases: &[String], general_lm: &Ngram) -> Self {
        let list_size_penalty = ((entries.len() + key_phrases.len()) as f32 / SHORT_LIST_SIZE).max(1.0).ln();
        let mut trie = Self { phonetic_matcher: PhoneticMatcher::new(list_size_penalty), ..Self::default() };
        let mut add_hotword = |spelling: &str, pronunciations: &[String], source_weight: f32| {
            for Variant { key, is_pronunciation } in generate_variants(spelling, pronunciations) {
                let is_common = is_common_phrase(&key, general_lm);
                let full_boost = BASE_BOOST + BOOST_PER_CHAR * key.chars().count().min(MAX_BOOSTED_CHARS) as f32;
                let frequency_weight = if is_common { COMMON_PHRASE_WEIGHT } else { 1.0 };
                let boost = (full_boost - list_size_penalty).max(0.0) * source_weight * frequency_weight;
                // A common phrase keeps the model's spelling: the entry "Mark" must not capitalize every "mark".
                let spelling = (is_pronunciation || !is_common).then_some(spelling);
                if let Some(spelling) = spelling {
                    trie.phonetic_matcher.insert(&key, spelling);
                }
                trie.insert(&key, boost, spelling.map(String::from));
                let possessive_spelling = spelling.map(|spelling| format!("{spelling}'s"));
                trie.insert(&format!("{key}'s"), POSSESSIVE_WEIGHT * boost, possessive_spelling);
            }
        };
        for entry in entries {
            add_hotword(&entry.spelling, &entry.sounds_like, 1.0);
        }
        for key_phrase in key_phrases {
            add_hotword(key_phrase, &[], KEY_PHRASE_WEIGHT);
        }
        trie
    }

    /// Inserts `key`. If it is present already, it keeps the higher boost and the first spelling.
    fn insert(&mut self, key: &str, boost: f32, spelling: Option<String>) {
        let key_length = key.chars().count() as f32;
        let mut node_id = ROOT_NODE;
        for (character, depth) in key.chars().zip(1u16..) {
            node_id = *self.edges.entry((node_id, character)).or_insert_with(|| {
                self.nodes.push(TrieNode::default());
                self.nodes.len() as NodeId - 1
            });
            let fraction =
                INITIAL_LOOKAHEAD_FRACTION + (1.0 - INITIAL_LOOKAHEAD_FRACTION) * f32::from(depth) / key_length;
            let node = &mut self.nodes[node_id as usize];
            node.lookahead = node.lookahead.max(boost * fraction);
        }
        if node_id != ROOT_NODE {
            let node = &mut self.nodes[node_id as usize];
            node.boost = node.boost.max(boost);
            if node.spelling.is_none() {
                node.spelling = spelling.map(Into::into);
            }
        }
        self.max_boost = self.max_boost.max(boost);
    }

    pub fn is_empty(&self) -> bool {
        self.edges.is_empty()
    }

    pub fn max_boost(&self) -> f32 {
        self.max_boost
    }

    pub fn phonetic_matcher(&self) -> &PhoneticMatcher {
        &self.phonetic_matcher
    }

    fn get_child(&self, node_id: NodeId, character: char) -> NodeId {
        if node_id == DEAD_NODE {
            return DEAD_NODE;
        }
        self.edges.get(&(node_id, character)).copied().unwrap_or(DEAD_NODE)
    }

    /// Returns the cursors after `token_text`, and the boost of the previous word if the token starts a new one.
    pub fn advance_cursors(&self, cursors: TrieCursors, token_text: &str) -> (TrieCursors, f32) {
        if self.is_empty() {
            return (TrieCursors::AT_ROOT, 0.0);
        }
        let boost = if token_text.starts_with(' ') { self.get_boost(cursors) } else { 0.0 };
        let mut node_ids = cursors.0;
        for character in normalize_chars(token_text) {
            node_ids = node_ids.map(|node_id| self.get_child(node_id, character));
            if character == ' ' {
                // A match may start at each word. It replaces a dead cursor if there is one, since those sort first.
                node_ids.sort_unstable();
                node_ids[0] = ROOT_NODE;
            }
        }
        (TrieCursors(node_ids), boost)
    }

    fn get_nodes(&self, cursors: TrieCursors) -> impl Iterator<Item = &TrieNode> {
        cursors.0.into_iter().map(|node_id| &self.nodes[node_id as usize])
    }

    /// Returns the boost that a hypothesis gets if its word ends at `cursors`.
    pub fn get_boost(&self, cursors: TrieCursors) -> f32 {
        self.get_nodes(cursors).map(|node| node.boost).fold(0.0, f32::max)
    }

    /// Returns the lookahead at `cursors`. It keeps a hypothesis in the search, but never prunes another.
    pub fn get_lookahead(&self, cursors: TrieCursors) -> f32 {
        self.get_nodes(cursors).map(|node| node.lookahead).fold(0.0, f32::max)
    }

    /// Returns the longest hotword with a spelling at the start of `words`. A match never crosses a sentence end.
    pub fn find_longest_match(&self, words: &[Word]) -> Option<HotwordMatch<'_>> {
        let mut node_id = ROOT_NODE;
        let mut longest_match = None;
        for (word, word_count) in words.iter().zip(1..) {
            for character in normalize_chars(&word.text) {
                node_id = self.get_child(node_id, character);
            }
            if let Some(spelling) = &self.nodes[node_id as usize].spelling {
                longest_match = Some(HotwordMatch { word_count, spelling });
            }
            node_id = self.get_child(node_id, ' ');
            if node_id == DEAD_NODE || word.ends_sentence() {
                break;
            }
        }
        longest_match
    }
}
