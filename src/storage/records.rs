//! What is stored of meetings and rooms, beside the events.

use jiff::{Timestamp, ZonedDateTime};

use super::generate_token;
use crate::transcript::{Event, Utterance};
use crate::types::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct MeetingMetadata {
    pub id: String,
    pub room: String,
    pub title: Option<String>,
    pub started: Timestamp,
    pub duration: Time,
    pub has_ended: bool,
    /// Why an upload was not transcribed to its end.
    pub failure: Option<String>,
    pub viewer_token: String,
    pub terms: CustomTerms,
}

impl MeetingMetadata {
    /// The id is the local time of the start, to the minute. It is not unique yet.
    pub fn new(room: &str, started: &ZonedDateTime) -> Self {
        Self {
            id: started.strftime("%Y-%m-%d-%H%M").to_string(),
            room: room.into(),
            title: None,
            started: Timestamp::from_millisecond(started.timestamp().as_millisecond()).unwrap_or_default(),
            duration: Time::ZERO,
            has_ended: false,
            failure: None,
            viewer_token: generate_token(),
            terms: CustomTerms::default(),
        }
    }
}

/// The terms that one meeting adds to its room's vocabulary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CustomTerms {
    /// One entry a line, as in a vocabulary file.
    pub vocabulary: String,
    /// The key phrases of the agendas, one a line.
    pub agenda: String,
}

/// The state of a room that outlasts its meetings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RoomRecord {
    pub is_off_record: bool,
    pub screen_token: Option<String>,
    pub next_meeting_terms: CustomTerms,
}

/// What a meeting that has not ended needs to go on after a restart.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    pub is_dynamic_room: bool,
    /// The open utterances, cut down to their stable words.
    pub partials: Vec<Utterance>,
    /// The speaker tracker's state. In a write, `None` leaves the stored one as it is.
    pub speakers: Option<Vec<u8>>,
}

pub struct StoredMeeting {
    pub metadata: MeetingMetadata,
    /// In the order of their `seq`.
    pub events: Vec<Event>,
    pub checkpoint: Checkpoint,
}
