//! The stored JSON form of events. Users' databases hold it, so no name here may change without a migration.

use serde::{Deserialize, Serialize};

use crate::recognizer::LoadState;
use crate::transcript::{
    EndReason, Event, EventPayload, MeetingState, RetractReason, StorageState, Utterance, UtteranceState,
};
use crate::types::{Alternative, ChannelCondition, DeviceState, SourceLayout, SpeakerId, Time, Word};

pub fn format_event(event: &Event) -> String {
    let record = EventRecord { payload: event.payload.clone().into(), seq: event.seq, room: event.room.clone() };
    serde_json::to_string(&record).expect("events serialise")
}

/// Returns `None` for damaged JSON. The parser's own message is dropped, since it could quote what was said.
pub fn parse_event(json: &[u8]) -> Option<Event> {
    let EventRecord { payload, seq, room } = serde_json::from_slice(json).ok()?;
    Some(Event { payload: payload.into(), seq, room })
}

pub fn format_utterances(utterances: &[Utterance]) -> String {
    let records: Vec<UtteranceRecord> = utterances.iter().cloned().map(Into::into).collect();
    serde_json::to_string(&records).expect("utterances serialise")
}

pub fn parse_utterances(json: &[u8]) -> Option<Vec<Utterance>> {
    let records: Vec<UtteranceRecord> = serde_json::from_slice(json).ok()?;
    Some(records.into_iter().map(Into::into).collect())
}

#[derive(Serialize, Deserialize)]
struct EventRecord {
    #[serde(flatten)]
    payload: PayloadRecord,
    seq: u64,
    room: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum PayloadRecord {
    Meeting {
        meeting: String,
        state: MeetingStateRecord,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_shutdown: bool,
    },
    Utterance(UtteranceRecord),
    Speaker {
        speaker: SpeakerId,
        #[serde(skip_serializing_if = "Option::is_none")]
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
        #[serde(with = "RetractReasonRecord")]
        reason: RetractReason,
    },
    Overload {
        ids: Vec<u64>,
    },
    Gap {
        start: Time,
        end: Time,
    },
    Record {
        off: bool,
        at: Time,
    },
    Device {
        source: usize,
        state: DeviceState,
    },
    Storage {
        #[serde(with = "StorageStateRecord")]
        state: StorageState,
    },
    Load {
        #[serde(with = "LoadStateRecord")]
        state: LoadState,
    },
    Fault,
    Ending,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MeetingStateRecord {
    Started,
    Resumed,
    Ended,
}

// With `remote`, renaming a variant of the domain type fails to compile, and cannot change the stored name unnoticed.
#[derive(Serialize, Deserialize)]
#[serde(remote = "RetractReason", rename_all = "snake_case")]
enum RetractReasonRecord {
    NoSpeech,
    Crosstalk,
    Edited,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StorageState", rename_all = "lowercase")]
enum StorageStateRecord {
    Ok,
    Failing,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "LoadState", rename_all = "lowercase")]
enum LoadStateRecord {
    Normal,
    Behind,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "UtteranceState", rename_all = "lowercase")]
enum UtteranceStateRecord {
    Partial,
    Final,
    Revised,
    Edited,
}

#[derive(Serialize, Deserialize)]
struct UtteranceRecord {
    id: u64,
    revision: u32,
    #[serde(with = "UtteranceStateRecord")]
    state: UtteranceState,
    speaker: SpeakerId,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bearing: Option<u16>,
    start: Time,
    end: Time,
    text: String,
    words: Vec<WordRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaces: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct WordRecord {
    text: String,
    start: Time,
    end: Time,
    confidence: f32,
    stable: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    alternatives: Vec<AlternativeRecord>,
}

#[derive(Serialize, Deserialize)]
struct AlternativeRecord {
    text: String,
    confidence: f32,
}

impl From<EventPayload> for PayloadRecord {
    fn from(payload: EventPayload) -> Self {
        match payload {
            EventPayload::Meeting { meeting_id, state } => Self::Meeting {
                meeting: meeting_id,
                state: match state {
                    MeetingState::Started => MeetingStateRecord::Started,
                    MeetingState::Resumed => MeetingStateRecord::Resumed,
                    MeetingState::Ended(_) => MeetingStateRecord::Ended,
                },
                is_shutdown: state == MeetingState::Ended(EndReason::Shutdown),
            },
            EventPayload::Utterance(utterance) => Self::Utterance(utterance.into()),
            EventPayload::Speaker { speaker, name, merges } => Self::Speaker { speaker, name, merges },
            EventPayload::Layout { source, layout } => Self::Layout { source, layout },
            EventPayload::Channel { source, channel, condition } => Self::Channel { source, channel, condition },
            EventPayload::Clipping { source, channel } => Self::Clipping { source, channel },
            EventPayload::Retract { id, reason } => Self::Retract { id, reason },
            EventPayload::Overload { ids } => Self::Overload { ids },
            EventPayload::Gap { start, end } => Self::Gap { start, end },
            EventPayload::Record { is_off_record, time } => Self::Record { off: is_off_record, at: time },
            EventPayload::Device { source, state } => Self::Device { source, state },
            EventPayload::Storage { state } => Self::Storage { state },
            EventPayload::Load { state } => Self::Load { state },
            EventPayload::Fault => Self::Fault,
            EventPayload::Ending => Self::Ending,
        }
    }
}

impl From<PayloadRecord> for EventPayload {
    fn from(record: PayloadRecord) -> Self {
        match record {
            PayloadRecord::Meeting { meeting, state, is_shutdown } => Self::Meeting {
                meeting_id: meeting,
                state: match state {
                    MeetingStateRecord::Started => MeetingState::Started,
                    MeetingStateRecord::Resumed => MeetingState::Resumed,
                    MeetingStateRecord::Ended if is_shutdown => MeetingState::Ended(EndReason::Shutdown),
                    MeetingStateRecord::Ended => MeetingState::Ended(EndReason::Normal),
                },
            },
            PayloadRecord::Utterance(utterance) => Self::Utterance(utterance.into()),
            PayloadRecord::Speaker { speaker, name, merges } => Self::Speaker { speaker, name, merges },
            PayloadRecord::Layout { source, layout } => Self::Layout { source, layout },
            PayloadRecord::Channel { source, channel, condition } => Self::Channel { source, channel, condition },
            PayloadRecord::Clipping { source, channel } => Self::Clipping { source, channel },
            PayloadRecord::Retract { id, reason } => Self::Retract { id, reason },
            PayloadRecord::Overload { ids } => Self::Overload { ids },
            PayloadRecord::Gap { start, end } => Self::Gap { start, end },
            PayloadRecord::Record { off, at } => Self::Record { is_off_record: off, time: at },
            PayloadRecord::Device { source, state } => Self::Device { source, state },
            PayloadRecord::Storage { state } => Self::Storage { state },
            PayloadRecord::Load { state } => Self::Load { state },
            PayloadRecord::Fault => Self::Fault,
            PayloadRecord::Ending => Self::Ending,
        }
    }
}

impl From<Utterance> for UtteranceRecord {
    fn from(
        Utterance { id, revision, state, speaker, name, bearing, start, end, text, words, replaces }: Utterance,
    ) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { id, revision, state, speaker, name, bearing, start, end, text, words, replaces }
    }
}

impl From<UtteranceRecord> for Utterance {
    fn from(record: UtteranceRecord) -> Self {
        let UtteranceRecord { id, revision, state, speaker, name, bearing, start, end, text, words, replaces } = record;
        let words = words.into_iter().map(Into::into).collect();
        Self { id, revision, state, speaker, name, bearing, start, end, text, words, replaces }
    }
}

impl From<Word> for WordRecord {
    fn from(Word { text, start, end, confidence, stable, alternatives }: Word) -> Self {
        let convert = |Alternative { text, confidence }| AlternativeRecord { text, confidence };
        Self { text, start, end, confidence, stable, alternatives: alternatives.into_iter().map(convert).collect() }
    }
}

impl From<WordRecord> for Word {
    fn from(WordRecord { text, start, end, confidence, stable, alternatives }: WordRecord) -> Self {
        let convert = |AlternativeRecord { text, confidence }| Alternative { text, confidence };
        Self { text, start, end, confidence, stable, alternatives: alternatives.into_iter().map(convert).collect() }
    }
}
