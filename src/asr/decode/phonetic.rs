//! Phonetic matching, for a hotword that the model spells in its own way, such as "Calico" for "Kaliko".

use foldhash::HashMap;

use crate::types::Word;

/// A shorter phonetic key matches too many words. The limit grows with the length of the hotword list.
const MIN_KEY_CHARS: f32 = 4.0;
/// The model's spelling of a word is kept at this confidence or above.
const WORD_CONFIDENCE_THRESHOLD: f32 = 0.9;
/// The same threshold for a proper noun. It is above 1, so a proper noun can always be respelled.
const PROPER_NOUN_CONFIDENCE_THRESHOLD: f32 = 1.01;
/// Rewrite rules that give the English spellings of a phoneme one symbol, in the order of their application.
#[rustfmt::skip]
const REWRITE_RULES: [(&str, &str); 20] = [
    ("tch", "C"), ("sch", "S"), ("chr", "kr"), ("ch", "C"), ("sh", "S"), ("ph", "f"), ("gh", ""), ("th", "T"),
    ("ce", "se"), ("ci", "si"), ("cy", "si"), ("qu", "kw"), ("c", "k"), ("q", "k"), ("x", "ks"), ("z", "s"),
    ("dg", "j"), ("h", ""), ("'", ""), (" ", ""),
];

#[derive(Default)]
pub struct PhoneticMatcher {
    /// The hotword spelling for each phonetic key, or `None` if several hotwords have that key.
    spellings: HashMap<String, Option<Box<str>>>,
    min_key_chars: usize,
}

/// Returns the consonants of the lowercase `normalized_text`, with an `a` for each run of vowels.
pub fn compute_phonetic_key(normalized_text: &str) -> String {
    let rewritten = REWRITE_RULES.iter().fold(normalized_text.to_owned(), |text, (from, to)| text.replace(from, to));
    let without_silent_e = rewritten.strip_suffix('e').unwrap_or(&rewritten);
    let mut key: Vec<char> =
        without_silent_e.chars().map(|character| if "aeiouy".contains(character) { 'a' } else { character }).collect();
    key.dedup();
    String::from_iter(key)
}

impl PhoneticMatcher {
    /// `list_size_penalty` is the natural log of the factor by which the hotword list is longer than a short one.
    pub fn new(list_size_penalty: f32) -> Self {
        let min_key_chars = (MIN_KEY_CHARS + list_size_penalty / 2.0).round() as usize;
        Self { spellings: HashMap::default(), min_key_chars }
    }

    pub fn insert(&mut self, normalized_text: &str, spelling: &str) {
        let key = compute_phonetic_key(normalized_text);
        let entry = self.spellings.entry(key).or_insert_with(|| Some(spelling.into()));
        if entry.as_deref() != Some(spelling) {
            *entry = None;
        }
    }

    /// Returns the hotword that sounds like `words`, unless the model is confident of its own spelling.
    ///
    /// `normalized_text` is the concatenated text of `words`. If `starts_sentence`, a capital marks no proper noun.
    pub fn find_spelling(&self, words: &[Word], normalized_text: &str, starts_sentence: bool) -> Option<&str> {
        let is_proper_noun = !starts_sentence && words[0].text.starts_with(char::is_uppercase);
        let threshold = if is_proper_noun { PROPER_NOUN_CONFIDENCE_THRESHOLD } else { WORD_CONFIDENCE_THRESHOLD };
        if !words.iter().any(|word| word.confidence < threshold) {
            return None;
        }
        let key = compute_phonetic_key(normalized_text);
        if key.chars().count() < self.min_key_chars {
            return None;
        }
        self.spellings.get(&key)?.as_deref()
    }
}
