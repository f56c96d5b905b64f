//! Contextual biasing: the settings, hotwords and language models with which a clip is decoded.

use std::sync::Arc;

use super::DecodeSettings;
use super::hotwords::HotwordTrie;
use super::rescore::Rescorer;
use crate::documents::Documents;
use crate::lm::{LmError, Ngram, Vocabulary, VocabularyEntry, parse_entries};

/// What the user has supplied about the words to expect. Clones share the hotwords and the language models.
#[derive(Clone)]
pub struct BiasingContext {
    pub settings: DecodeSettings,
    entries: Arc<[VocabularyEntry]>,
    key_phrases: Arc<[String]>,
    pub(super) hotwords: Arc<HotwordTrie>,
    pub(super) rescorer: Arc<Rescorer>,
}

impl BiasingContext {
    /// Reads the vocabulary, the documents and the n-gram that `settings` name.
    pub fn load(settings: &DecodeSettings) -> Result<Self, LmError> {
        let vocabulary = settings.vocabulary.as_deref().map(Vocabulary::read).transpose()?.unwrap_or_default();
        let documents = Documents::read(&settings.documents)?;
        let general_lm = settings.ngram.as_deref().map(Ngram::read).transpose()?;
        let rescorer = Arc::new(Rescorer::new(general_lm, settings.ngram_language, documents.topic));
        let entries = [vocabulary.entries, parse_entries(settings.attendees.clone())].concat();
        Ok(Self::new(settings.clone(), entries, documents.key_phrases, rescorer))
    }

    /// Returns a copy that has one stream's own vocabulary `entries` and `key_phrases` as well.
    pub fn with_terms(&self, entries: Vec<VocabularyEntry>, key_phrases: Vec<String>) -> Self {
        if entries.is_empty() && key_phrases.is_empty() {
            return self.clone();
        }
        let entries = [&self.entries[..], &entries].concat();
        let key_phrases = [&self.key_phrases[..], &key_phrases].concat();
        Self::new(self.settings.clone(), entries, key_phrases, self.rescorer.clone())
    }

    /// Returns whether every word of `text` is in the vocabulary of the general n-gram.
    pub fn is_familiar(&self, text: &str) -> bool {
        self.rescorer.has_all_words(text)
    }

    fn new(
        settings: DecodeSettings,
        entries: Vec<VocabularyEntry>,
        key_phrases: Vec<String>,
        rescorer: Arc<Rescorer>,
    ) -> Self {
        // An empty trie does not need the built-in n-gram, which is loaded on first use.
        let hotwords = if entries.is_empty() && key_phrases.is_empty() {
            HotwordTrie::default()
        } else {
            HotwordTrie::new(&entries, &key_phrases, rescorer.general_lm())
        };
        Self { settings, entries: entries.into(), key_phrases: key_phrases.into(), hotwords: hotwords.into(), rescorer }
    }
}
