//! The thread that owns the write connection. It commits all queued writes together, and acknowledges each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rusqlite::{Connection, TransactionBehavior};

use super::connection::{BUSY_TIMEOUT, DatabaseFile};
use super::{StorageError, Write};
use crate::threads::spawn_thread;

/// Far above the number of meetings and rooms, of which each has about one write queued.
const QUEUE_CAPACITY: usize = 4096;
/// How often the truncation of the WAL is tried again while a reader prevents it.
const TRUNCATE_RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The writes of one failed commit share its error.
pub type WriteResult = Result<(), Arc<StorageError>>;
type Acknowledgement = Box<dyn FnOnce(WriteResult) + Send>;

/// A request without a write closes the database.
struct Request {
    write: Option<Write>,
    acknowledge: Acknowledgement,
}

#[derive(Clone)]
pub struct StorageWriter {
    requests: Sender<Request>,
}

impl StorageWriter {
    pub(super) fn start(connection: Connection, file: Option<DatabaseFile>) -> Self {
        let (requests, queue) = crossbeam_channel::bounded(QUEUE_CAPACITY);
        // A crash may have come between a deletion and the truncation of the WAL.
        let thread =
            WriterThread { connection, wal_has_deleted_text: file.is_some(), file, pending_deletions: Vec::new() };
        spawn_thread("storage-writer", move || thread.run(&queue));
        Self { requests }
    }

    /// Queues `write` without blocking. The result comes once it is synced to the disk, or has failed as a whole.
    pub fn submit(&self, write: Write) -> Receiver<WriteResult> {
        self.send_for_result(Some(write))
    }

    /// Like [`Self::submit`], but passes the result to `acknowledge`, which must not block.
    pub fn submit_with(&self, write: Write, acknowledge: impl FnOnce(WriteResult) + Send + 'static) {
        self.send(Request { write: Some(write), acknowledge: Box::new(acknowledge) });
    }

    /// Queues `write` and waits for its result.
    pub fn execute(&self, write: Write) -> WriteResult {
        self.submit(write).recv().expect("every request is acknowledged")
    }

    pub(super) fn close(&self) -> WriteResult {
        self.send_for_result(None).recv().expect("every request is acknowledged")
    }

    fn send_for_result(&self, write: Option<Write>) -> Receiver<WriteResult> {
        let (sender, result) = crossbeam_channel::bounded(1);
        self.send(Request { write, acknowledge: Box::new(move |result| _ = sender.send(result)) });
        result
    }

    fn send(&self, request: Request) {
        if let Err(refused) = self.requests.try_send(request) {
            (refused.into_inner().acknowledge)(Err(StorageError::WriterUnavailable.into()));
        }
    }
}

struct WriterThread {
    connection: Connection,
    file: Option<DatabaseFile>,
    /// `secure_delete` zeroes the pages in the database, but older copies stay in the WAL until it is truncated.
    wal_has_deleted_text: bool,
    /// Erasures, which are acknowledged once the WAL is truncated or their deadline has passed.
    pending_deletions: Vec<(Instant, Acknowledgement)>,
}

impl WriterThread {
    fn run(mut self, queue: &Receiver<Request>) {
        let acknowledge_close = loop {
            let timeout = if self.wal_has_deleted_text { TRUNCATE_RETRY_INTERVAL } else { Duration::MAX };
            let first = match queue.recv_timeout(timeout) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let mut writes = Vec::new();
            let mut acknowledge_close = None;
            for Request { write, acknowledge } in first.into_iter().chain(queue.try_iter()) {
                match write {
                    Some(write) => writes.push((write, acknowledge)),
                    None => acknowledge_close = Some(acknowledge),
                }
            }
            self.process_writes(writes);
            self.erase_deleted_text();
            if let Some(acknowledge) = acknowledge_close {
                break acknowledge;
            }
        };
        // The last connection truncates the WAL as it closes, but another program may have the database open.
        let result = self.truncate_wal(BUSY_TIMEOUT).map_err(Arc::new);
        drop(self.connection);
        for acknowledge in
            self.pending_deletions.into_iter().map(|(_, acknowledge)| acknowledge).chain([acknowledge_close])
        {
            acknowledge(result.clone());
        }
        for request in queue {
            (request.acknowledge)(Err(StorageError::WriterUnavailable.into()));
        }
    }

    fn process_writes(&mut self, writes: Vec<(Write, Acknowledgement)>) {
        if writes.is_empty() {
            return;
        }
        let result = self.commit(writes.iter().map(|(write, _)| write));
        // One write that cannot succeed must not fail the others.
        if writes.len() > 1 && result.as_ref().is_err_and(|error| !error.is_busy()) {
            for write in writes {
                self.process_writes(vec![write]);
            }
            return;
        }
        let result = result.map_err(Arc::new);
        self.erase_deleted_text();
        for (write, acknowledge) in writes {
            if result.is_ok() && write.is_erasure() {
                self.pending_deletions.push((Instant::now() + BUSY_TIMEOUT, acknowledge));
            } else {
                acknowledge(result.clone());
            }
        }
    }

    fn commit<'a>(&mut self, writes: impl Iterator<Item = &'a Write>) -> Result<(), StorageError> {
        self.file.as_ref().map_or(Ok(()), DatabaseFile::check_present)?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for write in writes {
            self.wal_has_deleted_text |= write.execute(&transaction)?;
        }
        Ok(transaction.commit()?)
    }

    /// Truncates the WAL if that is needed and no reader prevents it. It does not wait, since all writes would.
    fn erase_deleted_text(&mut self) {
        let result =
            if self.wal_has_deleted_text { self.truncate_wal(Duration::ZERO).map_err(Arc::new) } else { Ok(()) };
        let now = Instant::now();
        for (_, acknowledge) in
            self.pending_deletions.extract_if(.., |(deadline, _)| result.is_ok() || now >= *deadline)
        {
            acknowledge(result.clone());
        }
    }

    fn truncate_wal(&mut self, timeout: Duration) -> Result<(), StorageError> {
        self.connection.busy_timeout(timeout)?;
        let is_busy = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        if is_busy? {
            return Err(StorageError::WalInUse);
        }
        self.wal_has_deleted_text = false;
        Ok(())
    }
}
