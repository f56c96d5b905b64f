//! Writes a room's record without waiting for the disk, and retries a write that has failed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::command::Reply;
use crate::meeting::ServiceError;
use crate::storage::{RoomRecord, StorageWriter, Write};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct RecordStore {
    pub record: Arc<RoomRecord>,
    room_name: String,
    writer: StorageWriter,
    state: WriteState,
}

enum WriteState {
    Saved,
    /// The channel tells whether the latest write has succeeded.
    InFlight(Receiver<bool>),
    Unsaved {
        retry_at: Instant,
    },
}

impl RecordStore {
    pub fn new(room_name: String, record: RoomRecord, writer: StorageWriter) -> Self {
        Self { record: Arc::new(record), room_name, writer, state: WriteState::Saved }
    }

    pub fn is_saved(&self) -> bool {
        matches!(self.state, WriteState::Saved)
    }

    /// Changes the record in memory. The next [`Self::save`] or [`Self::poll`] writes it.
    pub fn update(&mut self, now: Instant, update: impl FnOnce(&mut RoomRecord)) {
        let old = self.record.clone();
        update(Arc::make_mut(&mut self.record));
        if self.record != old {
            self.state = WriteState::Unsaved { retry_at: now };
        }
    }

    /// Begins a write unless the record is stored. `reply` gets its result.
    pub fn save(&mut self, reply: Option<Reply<()>>) {
        let send_reply = move |result| _ = reply.map(|reply| reply.send(result));
        if self.is_saved() {
            return send_reply(Ok(()));
        }
        let (success_sender, success) = crossbeam_channel::bounded(1);
        self.state = WriteState::InFlight(success);
        let write = Write::UpdateRoom { name: self.room_name.clone(), record: (*self.record).clone() };
        self.writer.submit_with(write, move |result| {
            let _ = success_sender.send(result.is_ok());
            send_reply(result.map_err(ServiceError::NotStored));
        });
    }

    pub fn poll(&mut self, now: Instant) {
        match &self.state {
            WriteState::InFlight(success) => match success.try_recv() {
                Ok(true) => self.state = WriteState::Saved,
                Ok(false) => self.state = WriteState::Unsaved { retry_at: now + RETRY_INTERVAL },
                Err(_) => {}
            },
            WriteState::Unsaved { retry_at } if now >= *retry_at => self.save(None),
            _ => {}
        }
    }
}
