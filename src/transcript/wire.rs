//! The JSON form of events that clients get. Every name here is public; `docs/api.md` is the reference.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize, Serializer};

use super::{EndReason, Event, EventPayload, MeetingState, RetractReason, StorageState, Utterance, UtteranceState};
use crate::recognizer::LoadState;
use crate::types::{Alternative, ChannelCondition, DeviceState, SourceLayout, SpeakerId, Time, Word};

/// An event on its way to clients.
pub struct WireEvent {
    pub event: Arc<Event>,
    /// Whether the event should be on the disk but is not.
    pub is_unstored: bool,
    json: OnceLock<String>,
}

impl WireEvent {
    pub fn new(event: Arc<Event>, is_unstored: bool) -> Arc<Self> {
        Arc::new(Self { event, is_unstored, json: OnceLock::new() })
    }

    /// Returns the JSON, which is made once for all clients.
    pub fn json(&self) -> &str {
        self.json.get_or_init(|| serde_json::to_string(self).expect("events serialise"))
    }
}

impl Serialize for WireEvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Envelope<'a> {
            #[serde(flatten)]
            payload: WirePayload<'a>,
            seq: u64,
            room: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            stored: Option<bool>,
        }
        let Event { payload, seq, room } = &*self.event;
        Envelope { payload: payload.into(), seq: *seq, room, stored: self.is_unstored.then_some(false) }
            .serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum WirePayload<'a> {
    Meeting {
        meeting: &'a str,
        state: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'static str>,
    },
    Utterance(WireUtterance<'a>),
    Speaker {
        speaker: SpeakerId,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a str>,
        merges: &'a [SpeakerId],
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
        reason: &'static str,
    },
    Overload {
        ids: &'a [u64],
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
        state: &'static str,
    },
    Load {
        state: &'static str,
    },
    Fault,
    Ending,
}

impl<'a> From<&'a EventPayload> for WirePayload<'a> {
    fn from(payload: &'a EventPayload) -> Self {
        match *payload {
            EventPayload::Meeting { ref meeting_id, state } => {
                let (state, reason) = match state {
                    MeetingState::Started => ("started", None),
                    MeetingState::Resumed => ("resumed", None),
                    MeetingState::Ended(EndReason::Normal) => ("ended", None),
                    MeetingState::Ended(EndReason::Shutdown) => ("ended", Some("shutdown")),
                };
                Self::Meeting { meeting: meeting_id, state, reason }
            }
            EventPayload::Utterance(ref utterance) => Self::Utterance(utterance.into()),
            EventPayload::Speaker { speaker, ref name, ref merges } => {
                Self::Speaker { speaker, name: name.as_deref(), merges }
            }
            EventPayload::Layout { source, layout } => Self::Layout { source, layout },
            EventPayload::Channel { source, channel, condition } => Self::Channel { source, channel, condition },
            EventPayload::Clipping { source, channel } => Self::Clipping { source, channel },
            EventPayload::Retract { id, reason } => {
                let reason = match reason {
                    RetractReason::NoSpeech => "no_speech",
                    RetractReason::Crosstalk => "crosstalk",
                    RetractReason::Edited => "edited",
                };
                Self::Retract { id, reason }
            }
            EventPayload::Overload { ref ids } => Self::Overload { ids },
            EventPayload::Gap { start, end } => Self::Gap { start, end },
            EventPayload::Record { is_off_record, time } => Self::Record { off: is_off_record, at: time },
            EventPayload::Device { source, state } => Self::Device { source, state },
            EventPayload::Storage { state: StorageState::Ok } => Self::Storage { state: "ok" },
            EventPayload::Storage { state: StorageState::Failing } => Self::Storage { state: "failing" },
            EventPayload::Load { state: LoadState::Normal } => Self::Load { state: "normal" },
            EventPayload::Load { state: LoadState::Behind } => Self::Load { state: "behind" },
            EventPayload::Fault => Self::Fault,
            EventPayload::Ending => Self::Ending,
        }
    }
}

/// An utterance in an event or in a JSON export.
#[derive(Serialize)]
pub struct WireUtterance<'a> {
    id: u64,
    revision: u32,
    state: &'static str,
    speaker: SpeakerId,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bearing: Option<u16>,
    start: Time,
    end: Time,
    text: &'a str,
    words: Vec<WireWord<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    replaces: &'a [u64],
}

impl<'a> From<&'a Utterance> for WireUtterance<'a> {
    fn from(utterance: &'a Utterance) -> Self {
        Self {
            id: utterance.id,
            revision: utterance.revision,
            state: match utterance.state {
                UtteranceState::Partial => "partial",
                UtteranceState::Final => "final",
                UtteranceState::Revised => "revised",
                UtteranceState::Edited => "edited",
            },
            speaker: utterance.speaker,
            name: utterance.name.as_deref(),
            bearing: utterance.bearing,
            start: utterance.start,
            end: utterance.end,
            text: &utterance.text,
            words: utterance.words.iter().map(WireWord::from).collect(),
            replaces: &utterance.replaces,
        }
    }
}

/// A word in an event, or in a request that restores an utterance.
#[derive(Serialize, Deserialize)]
pub struct WireWord<'a> {
    text: Cow<'a, str>,
    start: Time,
    end: Time,
    confidence: f32,
    stable: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    alternatives: Vec<WireAlternative<'a>>,
}

#[derive(Serialize, Deserialize)]
struct WireAlternative<'a> {
    text: Cow<'a, str>,
    confidence: f32,
}

impl<'a> From<&'a Word> for WireWord<'a> {
    fn from(word: &'a Word) -> Self {
        let convert =
            |other: &'a Alternative| WireAlternative { text: Cow::from(&other.text), confidence: other.confidence };
        Self {
            text: Cow::from(&word.text),
            start: word.start,
            end: word.end,
            confidence: word.confidence,
            stable: word.stable,
            alternatives: word.alternatives.iter().map(convert).collect(),
        }
    }
}

impl From<WireWord<'_>> for Word {
    fn from(word: WireWord) -> Self {
        let convert = |other: WireAlternative| Alternative { text: other.text.into(), confidence: other.confidence };
        Self {
            text: word.text.into(),
            start: word.start,
            end: word.end,
            confidence: word.confidence,
            stable: word.stable,
            alternatives: word.alternatives.into_iter().map(convert).collect(),
        }
    }
}
