//! The changes that a person can make to a transcript, and how typed text gets its word times.

use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::types::{SpeakerId, Time, Word};

pub enum Edit {
    /// Changes the text, the speaker or both. Text without words deletes the utterance.
    Utterance {
        id: u64,
        revision: u32,
        text: Option<String>,
        speaker: Option<SpeakerChoice>,
    },
    /// Gives all of `utterances` to one speaker, or changes none of them.
    Move {
        utterances: Vec<UtteranceVersion>,
        speaker: SpeakerChoice,
    },
    /// Makes a new utterance of the words from `word_index` on, for `speaker` if there is one.
    Split {
        utterance: UtteranceVersion,
        word_index: usize,
        speaker: Option<SpeakerChoice>,
    },
    /// Adds the words of `other` to `utterance`, which replaces it.
    Join {
        utterance: UtteranceVersion,
        other: UtteranceVersion,
    },
    /// Sets exactly these words.
    Restore {
        id: u64,
        revision: u32,
        words: Vec<Word>,
        speaker: Option<SpeakerChoice>,
    },
    /// Adds an utterance under a new id.
    Insert {
        words: Vec<Word>,
        speaker: SpeakerId,
        bearing: Option<u16>,
    },
    /// An empty `name` removes the name.
    Name {
        speaker: SpeakerId,
        name: String,
    },
    Merge {
        from: SpeakerId,
        into: SpeakerId,
    },
    /// Ends the merge of `speaker`, and gives them the utterances in `ids` that still exist.
    Unmerge {
        speaker: SpeakerId,
        ids: Vec<u64>,
    },
}

/// An utterance as the author of an edit saw it.
#[derive(Clone, Copy)]
pub struct UtteranceVersion {
    pub id: u64,
    pub revision: u32,
}

#[derive(Clone, Copy)]
pub enum SpeakerChoice {
    /// A label that the meeting does not have yet adds a speaker.
    Label(SpeakerId),
    /// The next unused label.
    New,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EditError {
    #[error("there is no utterance {0}; a revision may have replaced it")]
    UnknownUtterance(u64),
    #[error("there is no speaker {0} in this meeting")]
    UnknownSpeaker(SpeakerId),
    #[error("utterance {0} is still being spoken; edit it once it is final")]
    StillPartial(u64),
    #[error(
        "utterance {id} has changed: it is at revision {current}, but the request has revision {requested}; reload it and retry"
    )]
    RevisionConflict { id: u64, current: u32, requested: u32 },
    #[error("word is {word_index}, but must be above 0 and below the utterance's word count of {word_count}")]
    InvalidSplit { word_index: usize, word_count: usize },
    #[error("utterance {0} cannot be joined with itself")]
    InvalidJoin(u64),
}

/// Returns typed or pasted text with single spaces, and without the characters that would break a line or a document.
pub fn normalize_line(text: &str) -> String {
    let is_separator = |character: char| character.is_whitespace() || character.is_control();
    let visible = text.replace(['\u{feff}', '\u{200b}', '\u{fffe}', '\u{ffff}'], "");
    visible.split(is_separator).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Returns the words of `text` with times from `old`, which must not be empty. Unchanged words keep their times, and
/// new ones share the time of those that they replace. All have confidence 1, since a person has checked them.
pub fn align_text(old: &[Word], text: &str) -> Vec<Word> {
    let old_texts: Vec<&str> = old.iter().map(|word| word.text.as_str()).collect();
    let new_texts: Vec<&str> = text.split_whitespace().collect();
    let mut words: Vec<Word> = Vec::new();
    for operation in capture_diff_slices(Algorithm::Myers, &old_texts, &new_texts) {
        let (tag, old_range, new_range) = operation.as_tag_tuple();
        let replaced = &old[old_range.clone()];
        if tag == DiffTag::Equal {
            words.extend(replaced.iter().map(|word| Word::new(&word.text, word.start..word.end, 1.0)));
            continue;
        }
        let previous_end = words.last().map_or(old[0].start, |word| word.end);
        let start = replaced.first().map_or(previous_end, |word| word.start);
        let next_start = old.get(old_range.end).map_or(start, |word| word.start);
        let end = replaced.last().map_or(next_start, |word| word.end);
        let word_duration = Time::from_samples((end - start).samples() / new_range.len().max(1));
        for (index, text) in new_texts[new_range].iter().enumerate() {
            words.push(Word::new(text, start + word_duration * index..start + word_duration * (index + 1), 1.0));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{join_words, parse_words};

    #[test]
    fn any_text_gets_times_that_are_in_order_and_inside_the_utterance() {
        let old = parse_words("a@100-200 b@300-400 c@400-700 d@900-1000");
        let corrected = align_text(&old, "a x d");
        assert_eq!(
            (corrected[1].start, corrected[1].end, corrected[2].start),
            (old[1].start, old[2].end, old[3].start)
        );
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let text = (0..rng.usize(1..8)).map(|_| rng.char('a'..='f').to_string()).collect::<Vec<_>>().join(" ");
            let new = align_text(&old, &text);
            let times = new.iter().flat_map(|word| [word.start, word.end]);
            assert!([old[0].start].into_iter().chain(times).chain([old[3].end]).is_sorted(), "{new:?}");
            assert_eq!(join_words(&new), text);
        }
    }
}
