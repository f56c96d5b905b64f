//! A text corpus as word ids, with vocabulary selection and multiwords.

use std::cmp::Reverse;
use std::path::PathBuf;

use foldhash::HashMap;

use super::files::{self, LmError};
use super::ngram::{SymbolTable, WordId};
use super::normalize::normalize_text;

#[derive(Clone, Default)]
pub struct Corpus {
    pub(super) symbols: SymbolTable,
    /// The words of all sentences. Every sentence ends with `</s>`.
    pub(super) tokens: Vec<WordId>,
}

/// The limits on a model's vocabulary. The words that they exclude are mapped to `<unk>`.
pub struct VocabularyLimits {
    pub min_count: usize,
    pub max_words: usize,
    /// The words of this corpus are kept whatever their count, in addition to `max_words`.
    pub required_words: Corpus,
}

impl Corpus {
    /// Reads plain or gzip files with one sentence on each line. A file with no words is an error.
    pub fn read(paths: &[PathBuf]) -> Result<Self, LmError> {
        let mut corpus = Self::default();
        for path in paths {
            let previous_length = corpus.tokens.len();
            for line in files::read_text(path, files::MAX_TEXT_BYTES)?.lines() {
                corpus.push(line.split_whitespace());
            }
            if corpus.tokens.len() == previous_length {
                return Err(LmError::File(path.clone(), "has no words; give text with one sentence a line".into()));
            }
        }
        Ok(corpus)
    }

    /// Appends a sentence, unless it is empty. Any `<s>` or `</s>` among `words` is dropped.
    pub fn push(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) {
        let ids = words.into_iter().map(|word| self.symbols.intern_word(word.as_ref()));
        self.tokens.extend(ids.filter(|&id| id != WordId::START && id != WordId::END));
        if self.tokens.last().is_some_and(|&last| last != WordId::END) {
            self.tokens.push(WordId::END);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Iterates over the sentences, each with its `</s>`.
    pub(super) fn sentences(&self) -> impl Iterator<Item = &[WordId]> {
        self.tokens.split_inclusive(|&id| id == WordId::END)
    }

    /// Returns the corpus with every word normalized, as the decoder does before a lookup.
    pub fn to_normalized(&self) -> Self {
        let spoken_forms: Vec<_> = self
            .symbols
            .iter()
            .map(|(id, word)| if id.is_special() { vec![word.into()] } else { normalize_text(word) })
            .collect();
        let mut normalized = Self::default();
        for sentence in self.sentences() {
            normalized.push(sentence.iter().flat_map(|id| &spoken_forms[id.index()]));
        }
        normalized
    }

    /// Keeps the most frequent words within `limits`, and maps the others to `<unk>`.
    pub fn limit_vocabulary(&mut self, limits: &VocabularyLimits) {
        let mut counts = vec![0; self.symbols.len()];
        for id in &self.tokens {
            counts[id.index()] += 1;
        }
        let mut symbols = limits.required_words.symbols.clone();
        let mut candidates: Vec<_> = self
            .symbols
            .iter()
            .filter(|&(id, word)| counts[id.index()] >= limits.min_count && symbols.get_id(word).is_none())
            .collect();
        candidates.sort_by_key(|&(id, word)| (Reverse(counts[id.index()]), word));
        for (_, word) in candidates.into_iter().take(limits.max_words) {
            symbols.intern_word(word);
        }
        let id_map = self.map_ids_to(&symbols);
        for id in &mut self.tokens {
            *id = id_map[id.index()];
        }
        self.symbols = symbols;
    }

    /// Merges each of the `multiword_count` most frequent bigrams into one word, such as `you_know`.
    pub fn add_multiwords(&mut self, multiword_count: usize) {
        let mut counts = HashMap::<[WordId; 2], usize>::default();
        for &bigram in self.tokens.array_windows() {
            if !bigram.iter().any(|id| id.is_special()) {
                *counts.entry(bigram).or_default() += 1;
            }
        }
        let mut ranked: Vec<_> = counts.into_iter().collect();
        ranked.sort_unstable_by_key(|&(bigram, count)| (Reverse(count), bigram));
        ranked.truncate(multiword_count);
        let multiwords: Vec<_> =
            ranked.iter().map(|(bigram, _)| bigram.map(|id| self.symbols.get_word(id)).join("_")).collect();
        self.merge_multiwords(multiwords.iter().map(String::as_str));
    }

    /// Merges, from left to right, the bigrams that are multiwords among `words`.
    /// Returns the number of original words in each resulting token.
    pub(super) fn merge_multiwords<'a>(&mut self, words: impl Iterator<Item = &'a str>) -> Vec<u8> {
        let mut multiword_ids = HashMap::default();
        for word in words {
            for (offset, _) in word.match_indices('_') {
                let get_part_id = |part| self.symbols.get_id(part).filter(|id| !id.is_special());
                if let Some(bigram) = get_part_id(&word[..offset]).zip(get_part_id(&word[offset + 1..])) {
                    multiword_ids.insert(bigram, self.symbols.intern_word(word));
                }
            }
        }
        let mut merged_tokens = Vec::new();
        let mut word_counts = Vec::new();
        let mut remaining = self.tokens.iter().copied().peekable();
        while let Some(first) = remaining.next() {
            if let Some(&multiword) = remaining.peek().and_then(|&second| multiword_ids.get(&(first, second))) {
                remaining.next();
                merged_tokens.push(multiword);
                word_counts.push(2);
            } else {
                merged_tokens.push(first);
                word_counts.push(1);
            }
        }
        self.tokens = merged_tokens;
        word_counts
    }

    /// Returns, for each word id of the corpus, the word's id in `target`, or else `<unk>`.
    pub(super) fn map_ids_to(&self, target: &SymbolTable) -> Vec<WordId> {
        self.symbols.words().map(|word| target.get_id(word).unwrap_or(WordId::UNKNOWN)).collect()
    }
}
