//! Applies a person's edit to a transcript, and works out its consequences for the vocabulary and the recording.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::terms::{find_new_names, trim_punctuation};
use crate::asr::decode::BiasingContext;
use crate::lm::{Vocabulary, parse_entries};
use crate::transcript::{Edit, EditError, Event, Transcript, Utterance, UtteranceState};
use crate::types::Time;

/// Audio that is erased on each side of a deleted utterance, since word times are approximate.
const ERASE_MARGIN: Time = Time::from_millis(300);

pub struct AppliedEdit {
    pub events: Vec<Arc<Event>>,
    /// The meeting's vocabulary, if the edit changes it.
    pub new_vocabulary: Option<String>,
    /// The part of the recording to erase, if an utterance was deleted.
    pub erased_span: Option<Range<Time>>,
}

/// `context` tells which words are unknown to the language model.
pub fn apply_edit(
    transcript: &mut Transcript,
    edit: Edit,
    vocabulary: &str,
    context: &BiasingContext,
) -> Result<AppliedEdit, EditError> {
    let old = match edit {
        Edit::Utterance { id, .. } | Edit::Restore { id, .. } => transcript.log.get_utterance(id).cloned(),
        _ => None,
    };
    let new_names = match (&edit, &old) {
        (Edit::Name { name, .. }, _) => vec![name.clone()],
        (Edit::Utterance { text: Some(text), .. }, Some(old)) => find_new_names(context, &old.words, text),
        _ => Vec::new(),
    };
    let events = transcript.edit(edit)?;
    let deleted = old.as_ref().filter(|old| transcript.log.get_utterance(old.id).is_none());

    // A correction's names join the vocabulary, so they leave it with the words that brought them.
    let stale_entries = match &old {
        Some(old) if deleted.is_some() || old.state == UtteranceState::Edited => {
            find_stale_entries(vocabulary, old, transcript)
        }
        _ => Vec::new(),
    };
    let new_entries: Vec<String> = parse_entries(new_names).into_iter().map(|entry| entry.spelling).collect();
    let changes_vocabulary = !new_entries.is_empty() || !stale_entries.is_empty();
    Ok(AppliedEdit {
        events,
        new_vocabulary: changes_vocabulary.then(|| update_vocabulary(vocabulary, &stale_entries, &new_entries)),
        erased_span: deleted.map(|deleted| get_erased_span(deleted, transcript)),
    })
}

/// The new entries are left out if they would make the vocabulary invalid, as by exceeding its size limit.
fn update_vocabulary(vocabulary: &str, stale_entries: &[&str], new_entries: &[String]) -> String {
    let kept: Vec<&str> = vocabulary.lines().filter(|line| !stale_entries.contains(line)).collect();
    let mut extended = kept.clone();
    for entry in new_entries {
        if !extended.contains(&entry.as_str()) {
            extended.push(entry);
        }
    }
    let extended = extended.join("\n");
    if Vocabulary::parse(&extended).is_ok() { extended } else { kept.join("\n") }
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(trim_punctuation)
}

/// Returns the lines of `vocabulary` that are a word of `old`, and no longer a word or a name in `transcript`.
fn find_stale_entries<'a>(vocabulary: &'a str, old: &Utterance, transcript: &Transcript) -> Vec<&'a str> {
    let old_words: HashSet<&str> = split_words(&old.text).collect();
    let is_in_use = |entry: &str| {
        let mut texts =
            transcript.log.utterances().flat_map(|utterance| utterance.name.iter().chain([&utterance.text]));
        texts.any(|text| split_words(text).any(|word| word == entry))
    };
    vocabulary.lines().filter(|line| !line.is_empty() && old_words.contains(line) && !is_in_use(line)).collect()
}

/// Returns the span of `deleted` with a margin, which stops at the utterances before and after it.
fn get_erased_span(deleted: &Utterance, transcript: &Transcript) -> Range<Time> {
    let mut span = deleted.start - ERASE_MARGIN..deleted.end + ERASE_MARGIN;
    for other in transcript.log.utterances() {
        if other.end <= deleted.start {
            span.start = span.start.max(other.end);
        } else if other.start >= deleted.end {
            span.end = span.end.min(other.start);
        }
    }
    span
}
