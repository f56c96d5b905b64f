//! Decides when a meeting is written, and tracks how much of it is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::outbox::STORE_TIMEOUT;
use crate::storage::WriteResult;
use crate::transcript::{EventLog, PendingSave};

/// How often a changed checkpoint is written, which bounds the stable words that a crash can lose.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);
/// How often a silent meeting's duration is written.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

struct WriteInFlight {
    result: Receiver<WriteResult>,
    pending_save: PendingSave,
    version: u64,
}

pub struct Persistence {
    /// Counts the changes that clients must not see before they are stored.
    pub version: u64,
    pub saved_version: u64,
    /// Whether the stable partials or the speakers have changed since the last write began.
    pub is_checkpoint_stale: bool,
    /// While it is set, nothing waits for the disk. The backlog is the transcript itself, so it takes no more memory.
    pub error: Option<Arc<str>>,
    in_flight: Option<WriteInFlight>,
    last_write_start: Instant,
}

impl Persistence {
    pub fn new(now: Instant) -> Self {
        Self {
            version: 0,
            saved_version: 0,
            is_checkpoint_stale: false,
            error: None,
            in_flight: None,
            last_write_start: now,
        }
    }

    pub fn is_saved(&self) -> bool {
        self.saved_version == self.version && self.in_flight.is_none() && self.error.is_none()
    }

    /// Returns when the next write is due, unless one is in flight or none is needed.
    pub fn get_next_write_time(&self, is_active: bool) -> Option<Instant> {
        let interval = if self.in_flight.is_some() {
            return None;
        } else if self.error.is_some() {
            RETRY_INTERVAL
        } else if self.version > self.saved_version {
            Duration::ZERO
        } else if !is_active {
            return None;
        } else if self.is_checkpoint_stale {
            CHECKPOINT_INTERVAL
        } else {
            HEARTBEAT_INTERVAL
        };
        Some(self.last_write_start + interval)
    }

    /// The result of a write that is still in flight is ignored from here on, since the new one repeats it.
    pub fn begin_write(&mut self, result: Receiver<WriteResult>, pending_save: PendingSave, now: Instant) {
        self.in_flight = Some(WriteInFlight { result, pending_save, version: self.version });
        self.is_checkpoint_stale = false;
        self.last_write_start = now;
    }

    /// Returns the channel on which the result of the write in flight comes.
    pub fn get_pending_result(&self) -> Option<&Receiver<WriteResult>> {
        self.in_flight.as_ref().map(|write| &write.result)
    }

    /// Notes the result of the write in flight. An event may wait for two writes, so only a success within half of
    /// [`STORE_TIMEOUT`] clears `error`. A disk that is always slow would otherwise make the state alternate.
    pub fn finish_write(&mut self, result: &WriteResult, log: &mut EventLog, now: Instant) {
        let write = self.in_flight.take().expect("a write is in flight");
        if let Err(error) = result {
            self.error = Some(error.to_string().into());
            return;
        }
        log.confirm_save(write.pending_save);
        self.saved_version = write.version;
        if now < self.last_write_start + STORE_TIMEOUT / 2 {
            self.error = None;
        }
    }
}
