//! Groups a document's utterances and omissions into the paragraphs of the formats for people.

use super::Document;
use super::omission::{Omission, OmissionCause};
use crate::transcript::Utterance;
use crate::types::Time;

/// A pause of this length starts a new paragraph, even for the same speaker.
const PARAGRAPH_PAUSE: Time = Time::from_millis(2000);

pub struct Paragraph {
    pub timestamp: String,
    /// `None` for a note on an omission.
    pub speaker_name: Option<String>,
    pub text: String,
}

/// Formats `time` as `HH:MM:SS`, rounded down.
pub fn format_timestamp(time: Time) -> String {
    let seconds = time.millis() / 1000;
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

impl Paragraph {
    /// `utterances` must not be empty.
    pub fn from_utterances(utterances: &[Utterance]) -> Self {
        let texts: Vec<&str> = utterances.iter().map(|utterance| utterance.text.as_str()).collect();
        let first = &utterances[0];
        Self {
            timestamp: format_timestamp(first.start),
            speaker_name: Some(first.get_display_name()),
            text: texts.join(" "),
        }
    }

    fn from_omission(omission: &Omission) -> Self {
        let cause = match omission.cause {
            OmissionCause::AudioLost => "Audio lost",
            OmissionCause::OffRecord => "Off the record",
        };
        let text = match omission.end {
            Some(end) => {
                format!("{cause} until {}", format_timestamp(Time::from_millis(end.millis().next_multiple_of(1000))))
            }
            None => format!("{cause} from here on"),
        };
        Self { timestamp: format_timestamp(omission.start), speaker_name: None, text }
    }
}

/// Returns whether `next` continues the paragraph that `previous` is in.
pub fn continues_speaker(previous: &Utterance, next: &Utterance) -> bool {
    previous.speaker == next.speaker && next.start - previous.end < PARAGRAPH_PAUSE
}

/// Returns a paragraph for each omission, and between them one for each run of utterances that `are_joined`.
pub fn create_paragraphs(document: &Document, are_joined: fn(&Utterance, &Utterance) -> bool) -> Vec<Paragraph> {
    let mut paragraphs = Vec::new();
    let mut remaining = &document.utterances[..];
    for omission in &document.omissions {
        let (before, after) =
            remaining.split_at(remaining.partition_point(|utterance| utterance.start < omission.start));
        paragraphs.extend(before.chunk_by(are_joined).map(Paragraph::from_utterances));
        paragraphs.push(Paragraph::from_omission(omission));
        remaining = after;
    }
    paragraphs.extend(remaining.chunk_by(are_joined).map(Paragraph::from_utterances));
    paragraphs
}
