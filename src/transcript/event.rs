//! The events of a transcript. `wire.rs` has their form for clients, and `storage` their stored form.

use crate::recognizer::LoadState;
use crate::types::{ChannelCondition, DeviceState, SourceLayout, SpeakerId, Time, Word};

#[derive(Clone, Debug)]
pub struct Event {
    pub payload: EventPayload,
    pub seq: u64,
    pub room: String,
}

/// `docs/api.md` describes each of these.
#[derive(Clone, Debug)]
pub enum EventPayload {
    Meeting {
        meeting_id: String,
        state: MeetingState,
    },
    Utterance(Utterance),
    /// The speaker has this name, and the labels in `merges` were the same person.
    Speaker {
        speaker: SpeakerId,
        name: Option<String>,
        merges: Vec<SpeakerId>,
    },
    Layout {
        source: usize,
        layout: SourceLayout,
    },
    Channel {
        source: usize,
        channel: usize,
        condition: ChannelCondition,
    },
    Clipping {
        source: usize,
        channel: usize,
    },
    Retract {
        id: u64,
        reason: RetractReason,
    },
    /// The finals with these ids get no revision.
    Overload {
        ids: Vec<u64>,
    },
    Gap {
        start: Time,
        end: Time,
    },
    Record {
        is_off_record: bool,
        time: Time,
    },
    Device {
        source: usize,
        state: DeviceState,
    },
    Storage {
        state: StorageState,
    },
    Load {
        state: LoadState,
    },
    Fault,
    /// The audio has stopped for good, and the last revisions are under way.
    Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MeetingState {
    Started,
    /// The meeting goes on after a crash or a restart of the service.
    Resumed,
    Ended(EndReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndReason {
    Normal,
    /// The daemon was stopped in mid-meeting.
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageState {
    Ok,
    Failing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetractReason {
    NoSpeech,
    Crosstalk,
    Edited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UtteranceState {
    Partial,
    Final,
    Revised,
    Edited,
}

/// One line of the transcript: words of one speaker. It always has at least one word.
#[derive(Clone, Debug)]
pub struct Utterance {
    pub id: u64,
    pub revision: u32,
    pub state: UtteranceState,
    pub speaker: SpeakerId,
    pub name: Option<String>,
    /// The speaker's direction from the array, in degrees.
    pub bearing: Option<u16>,
    pub start: Time,
    pub end: Time,
    pub text: String,
    pub words: Vec<Word>,
    /// The ids of the utterances that were joined into this one.
    pub replaces: Vec<u64>,
}

impl Utterance {
    /// Returns the speaker's name, or else "Speaker 2", for people to read.
    pub fn get_display_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("Speaker {}", self.speaker.0))
    }

    /// Returns the speaker's name, or else "S2", for programs to read.
    pub fn get_name_or_label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.speaker.to_string())
    }
}

impl Event {
    pub fn utterance(&self) -> Option<&Utterance> {
        if let EventPayload::Utterance(utterance) = &self.payload { Some(utterance) } else { None }
    }

    /// Returns whether this is a partial. All other events are stored.
    pub fn is_partial(&self) -> bool {
        self.utterance().is_some_and(|utterance| utterance.state == UtteranceState::Partial)
    }

    /// Returns whether the event holds a person's correction or deletion of an utterance.
    pub fn is_edit(&self) -> bool {
        matches!(
            self.payload,
            EventPayload::Utterance(Utterance { state: UtteranceState::Edited, .. })
                | EventPayload::Retract { reason: RetractReason::Edited, .. }
        )
    }
}
