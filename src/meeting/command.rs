//! The commands of a meeting's task, and their replies. [`super::MeetingHandle`] documents each.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use tokio::sync::broadcast;

use super::terms::ContextUpdate;
use super::{MeetingRecorder, TermsUpdate};
use crate::diarization::{RememberedVoice, Voiceprint};
use crate::export::Document;
use crate::recognizer::{StreamHandle, StreamOptions};
use crate::transcript::{Edit, EditError, EndReason, EventPayload, Utterance, WireEvent};
use crate::types::{SpeakerId, Time};

pub type Reply<T> = Sender<T>;

pub enum Command {
    OpenStream {
        options: Box<StreamOptions>,
        wall_clock_start: Option<Instant>,
        recorder: Option<MeetingRecorder>,
        reply: Reply<(StreamHandle, Option<ContextUpdate>)>,
    },
    Announce(EventPayload),
    Stop(StopReason),
    /// Ends a meeting that the last run of the daemon left unfinished.
    Close,
    Resume {
        time: Time,
        is_off_record: bool,
    },
    SetFailure {
        failure: String,
        cancels_stream: bool,
    },
    SetTitle(Option<String>),
    UpdateTerms(TermsUpdate, Reply<Option<ContextUpdate>>),
    Edit(Edit, Reply<Result<EditOutcome, EditError>>),
    Subscribe {
        after_seq: u64,
        reply: Reply<Subscription>,
    },
    SetRememberedVoices(Arc<[RememberedVoice]>),
    CreateVoiceprints(SpeakerId, Reply<Vec<Voiceprint>>),
    ListRememberableSpeakers(Reply<Vec<SpeakerId>>),
    GetDocument(Reply<Document>),
    WaitForStorage(Reply<()>),
    Flush(Reply<()>),
    /// Enters [`super::MeetingPhase::Deleted`].
    Detach(Reply<Option<MeetingRecorder>>),
}

/// What becomes of a meeting once its stream has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    End(EndReason),
    Suspend,
}

/// What is left to do after an edit. It involves the disk or much computation, so the caller does it, not the task.
pub struct EditOutcome {
    /// The last utterance that the edit itself changed or added.
    pub utterance: Option<Utterance>,
    pub context_update: Option<ContextUpdate>,
    /// The part of the recording to erase, and the recorder if it is still writing.
    pub erased_span: Option<Range<Time>>,
    pub recorder: Option<MeetingRecorder>,
}

pub struct Subscription {
    /// The current state of all that has changed after the requested `seq`.
    pub missed_events: Vec<Arc<WireEvent>>,
    /// Exactly the events that follow those. A receiver that lags must subscribe again.
    pub live_events: broadcast::Receiver<Arc<WireEvent>>,
}
