//! The commands of a room's task, and their replies. [`super::RoomHandle`] documents each.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::Sender;
use tokio::sync::oneshot;

use super::IngestMessage;
use super::remote_source::{ConnectionId, IngestResult};
use crate::audio::{AudioError, AudioFile, AudioFormat};
use crate::frontend::FrontEnd;
use crate::meeting::{MeetingHandle, ServiceError, StopReason, TermsUpdate};
use crate::transcript::WireEvent;
use crate::types::Time;

pub type Reply<T> = Sender<Result<T, ServiceError>>;

pub enum Command {
    Open(Reply<()>),
    Resume {
        meeting: MeetingHandle,
        time: Time,
        reply: Reply<()>,
    },
    Replay(Box<ReplayOptions>, Reply<RunningReplay>),
    StartMeeting {
        title: Option<String>,
        reply: Reply<MeetingHandle>,
    },
    EndMeeting(Reply<MeetingHandle>),
    ClearMeeting {
        id: String,
        reply: Reply<()>,
    },
    SetOffRecord {
        is_off_record: bool,
        requested_at: Instant,
        reply: Reply<()>,
    },
    SetScreenToken(Option<String>, Reply<()>),
    UpdateTerms(TermsUpdate, Reply<()>),
    /// The reply has the bytes that the feed has delivered so far.
    Connect {
        feed_id: String,
        format: AudioFormat,
        reply: Reply<(ConnectionId, u64)>,
    },
    Ingest {
        connection: ConnectionId,
        message: IngestMessage,
        arrived_at: Instant,
        reply: oneshot::Sender<IngestResult>,
    },
    Stop(StopReason, Reply<()>),
}

pub struct ReplayOptions {
    pub file: AudioFile,
    pub front_end: FrontEnd,
    /// As a multiple of real time.
    pub speed: f64,
    /// Gets every event of the meeting.
    pub observer: Sender<Arc<WireEvent>>,
}

pub struct RunningReplay {
    pub meeting: MeetingHandle,
    pub player: JoinHandle<Result<(), AudioError>>,
}
