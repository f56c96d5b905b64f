//! A meeting's own terms: typed as a vocabulary, taken from an agenda, or found in a correction or a prompt.

use std::collections::HashSet;
use std::sync::Arc;

use super::ServiceError;
use crate::asr::decode::BiasingContext;
use crate::documents::Documents;
use crate::lm::{Vocabulary, decode_text};
use crate::recognizer::StreamControl;
use crate::storage::{CustomTerms, MeetingMetadata};
use crate::types::Word;

/// A longer part of a prompt is a sentence, not a term.
const MAX_TERM_WORDS: usize = 3;
const MAX_KEY_PHRASES: usize = 2000;

pub enum TermsUpdate {
    SetVocabulary(String),
    AddKeyPhrases(Vec<String>),
}

impl TermsUpdate {
    /// Checks `text`, which has the format of a vocabulary file.
    pub fn from_vocabulary(text: &str) -> Result<Self, ServiceError> {
        let text = decode_text(text.as_bytes()).and_then(|text| Vocabulary::parse(&text).map(|_| text));
        text.map(Self::SetVocabulary).map_err(|error| ServiceError::Invalid(error.to_string()))
    }

    /// Extracts the key phrases of a document. Also returns a warning if some of its pages could not be read.
    pub fn from_agenda(file_name: &str, contents: &[u8]) -> Result<(Self, Option<String>), ServiceError> {
        let (documents, warning) = Documents::parse(file_name.as_ref(), contents)?;
        Ok((Self::AddKeyPhrases(documents.key_phrases), warning))
    }

    pub fn apply(self, terms: &mut CustomTerms) {
        match self {
            Self::SetVocabulary(text) => terms.vocabulary = text,
            Self::AddKeyPhrases(new_phrases) => {
                let mut seen = HashSet::new();
                let phrases = new_phrases.iter().map(String::as_str).chain(terms.agenda.lines());
                terms.agenda =
                    phrases.filter(|phrase| seen.insert(*phrase)).take(MAX_KEY_PHRASES).collect::<Vec<_>>().join("\n");
            }
        }
    }
}

/// Gives a meeting's terms to its stream. Building the context takes a while, so the task leaves it to the caller.
pub struct ContextUpdate {
    pub control: StreamControl,
    pub metadata: Arc<MeetingMetadata>,
    /// Of two updates that are applied at the same time, the one with the higher version wins.
    pub version: u64,
}

impl ContextUpdate {
    pub fn apply(self) {
        let CustomTerms { vocabulary, agenda } = &self.metadata.terms;
        let entries = Vocabulary::parse(vocabulary).unwrap_or_default().entries;
        let base = self.control.base_context();
        let context = if entries.is_empty() && agenda.is_empty() {
            base.clone()
        } else {
            Arc::new(base.with_terms(entries, agenda.lines().map(String::from).collect()))
        };
        self.control.set_context(context, self.version);
    }
}

pub(super) fn trim_punctuation(word: &str) -> &str {
    word.trim_matches(|character: char| !character.is_alphanumeric())
}

/// Returns the words of `text` that `old_words` lack and that look like names: capitalised inside a sentence, or
/// unknown to the language model.
pub(super) fn find_new_names(context: &BiasingContext, old_words: &[Word], text: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut starts_sentence = true;
    for token in text.split_whitespace() {
        let word = trim_punctuation(token);
        let is_new = word.chars().count() > 2
            && !word.contains(['\'', '’'])
            && old_words.iter().all(|old| trim_punctuation(&old.text) != word);
        if is_new && (!starts_sentence && word.starts_with(char::is_uppercase) || !context.is_familiar(word)) {
            names.push(word.to_owned());
        }
        starts_sentence = token.ends_with(['.', '?', '!', ':']);
    }
    names
}

/// Returns the terms of an API client's prompt, which may be a list of terms or sentences that contain some.
pub fn find_prompt_terms(context: &BiasingContext, prompt: &str) -> Vec<String> {
    let find_terms = |part: &str| {
        if part.split_whitespace().count() <= MAX_TERM_WORDS {
            vec![part.trim().trim_end_matches(['.', '?', '!']).into()]
        } else {
            find_new_names(context, &[], part)
        }
    };
    prompt.split([',', ';', ':', '\n']).flat_map(find_terms).collect()
}
