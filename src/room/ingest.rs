//! One connection of a remote source, through which async code passes its audio to the room's task.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use bytes::Bytes;
use crossbeam_channel::Sender;
use tokio::sync::oneshot;

use super::command::Command;
use super::remote_source::{ConnectionId, IngestResult};
use crate::audio::{AudioFormat, POLL_INTERVAL};

/// A longer message is queued in parts, so that it cannot overfill the jitter buffer.
const MAX_PART_SECONDS: usize = 10;

#[derive(Clone)]
pub enum IngestMessage {
    /// Interleaved 16-bit little-endian samples.
    Audio(Bytes),
    /// The bytes at these stream positions, which have yet to come, are silence in place of lost audio.
    Lost(Range<u64>),
    /// The source has left, and does not come back with this feed id.
    End,
}

pub struct IngestConnection {
    commands: Sender<Command>,
    id: ConnectionId,
    format: AudioFormat,
    received_bytes: AtomicU64,
}

impl IngestConnection {
    pub(super) fn new(commands: Sender<Command>, id: ConnectionId, format: AudioFormat, received_bytes: u64) -> Self {
        Self { commands, id, format, received_bytes: received_bytes.into() }
    }

    /// Returns the bytes that the feed has delivered over all its connections.
    pub fn received_bytes(&self) -> u64 {
        self.received_bytes.load(Ordering::Relaxed)
    }

    /// Returns whether this is the feed's first connection to this run of the daemon.
    pub fn is_first(&self) -> bool {
        self.id.number == 1
    }

    /// Waits while the jitter buffer is full. Returns `false` if the feed has ended or has a newer connection.
    pub async fn send(&self, message: IngestMessage) -> bool {
        let IngestMessage::Audio(bytes) = message else { return self.send_part(message).await };
        let part_bytes =
            MAX_PART_SECONDS * self.format.sample_rate as usize * self.format.channel_count * size_of::<i16>();
        for part in bytes.chunks(part_bytes) {
            if !self.send_part(IngestMessage::Audio(bytes.slice_ref(part))).await {
                return false;
            }
        }
        true
    }

    async fn send_part(&self, message: IngestMessage) -> bool {
        loop {
            let (reply, result) = oneshot::channel();
            let command =
                Command::Ingest { connection: self.id, message: message.clone(), arrived_at: Instant::now(), reply };
            let result =
                if self.commands.try_send(command).is_ok() { result.await } else { Ok(IngestResult::QueueFull) };
            match result {
                Ok(IngestResult::Accepted { received_bytes }) => {
                    self.received_bytes.store(received_bytes, Ordering::Relaxed);
                    return true;
                }
                Ok(IngestResult::QueueFull) => tokio::time::sleep(POLL_INTERVAL).await,
                Ok(IngestResult::Closed) | Err(_) => return false,
            }
        }
    }
}
