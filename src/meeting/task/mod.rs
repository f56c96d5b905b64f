//! The task that owns one meeting. It never waits for the disk or for a client.
//!
//! Only [`MeetingTask::run`] reads the clock. The other methods take the time as `now`, so tests can drive them.

mod commands;
mod speakers;

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, never, select_biased};
use tokio::sync::watch;

use super::clock::MeetingClock;
use super::command::Command;
use super::outbox::{Outbox, OutboxItem, STORE_TIMEOUT};
use super::persistence::Persistence;
use super::registry::MeetingDependencies;
use super::{MeetingPhase, MeetingRecorder, MeetingStatus, StopReason};
use crate::recognizer::{StreamControl, StreamEvent};
use crate::storage::{Checkpoint, MeetingMetadata, MeetingUpdate, StoredMeeting, Write, WriteResult};
use crate::threads::catch_panic;
use crate::transcript::{EndReason, Event, EventPayload, MeetingState, StorageState, Transcript, WireEvent};
use crate::types::Time;
use speakers::SpeakerState;

struct OpenStream {
    control: StreamControl,
    events: Receiver<StreamEvent>,
    recorder: Option<MeetingRecorder>,
}

pub struct MeetingTask {
    dependencies: MeetingDependencies,
    phase: MeetingPhase,
    /// Its `duration` is as it was loaded; `clock` has the current one.
    metadata: Arc<MeetingMetadata>,
    clock: MeetingClock,
    transcript: Transcript,
    /// Its `partials` are those that were loaded, until they become finals.
    checkpoint: Checkpoint,
    /// Whether `checkpoint.speakers` must be part of the next write.
    has_unsaved_speakers: bool,
    speakers: SpeakerState,
    stream: Option<OpenStream>,
    persistence: Persistence,
    outbox: Outbox,
    status: watch::Sender<MeetingStatus>,
}

impl MeetingTask {
    /// Creates the task of a meeting that was loaded from the database.
    pub fn load(
        dependencies: MeetingDependencies,
        stored: StoredMeeting,
        observer: Option<Sender<Arc<WireEvent>>>,
        now: Instant,
    ) -> Self {
        let StoredMeeting { metadata, events, checkpoint } = stored;
        let status = MeetingStatus {
            phase: if metadata.has_ended { MeetingPhase::Ended } else { MeetingPhase::Running },
            storage_error: None,
            is_in_database: true,
            is_saved: true,
            last_speech_end: Time::ZERO,
            expected_duration: None,
            embeddings_expire_at: None,
            clock: MeetingClock::stopped_at(metadata.duration),
            metadata: Arc::new(metadata),
        };
        Self {
            phase: status.phase,
            metadata: status.metadata.clone(),
            clock: status.clock.clone(),
            transcript: Transcript::new(status.metadata.room.clone(), dependencies.sequence_counter.clone(), events),
            checkpoint,
            has_unsaved_speakers: false,
            speakers: SpeakerState::default(),
            stream: None,
            persistence: Persistence::new(now),
            outbox: Outbox::new(observer),
            status: watch::Sender::new(status),
            dependencies,
        }
    }

    /// Turns the task of an empty meeting into that of a new one, which is not in the database yet.
    pub fn announce_start(&mut self, now: Instant) {
        self.status.send_modify(|status| (status.is_in_database, status.is_saved) = (false, false));
        self.announce_state(MeetingState::Started, now);
    }

    pub fn watch_status(&self) -> watch::Receiver<MeetingStatus> {
        self.status.subscribe()
    }

    /// Runs until all handles have been dropped.
    pub fn run(mut self, commands: &Receiver<Command>) {
        let no_results = never();
        let no_events = never();
        loop {
            self.advance(Instant::now());
            let timer = self.get_next_deadline().map_or_else(never, crossbeam_channel::at);
            let write_results = self.persistence.get_pending_result().unwrap_or(&no_results).clone();
            let stream_events = self.stream.as_ref().map_or(&no_events, |stream| &stream.events).clone();
            select_biased! {
                recv(write_results) -> result => self.handle_write_result(&result.expect("every write is acknowledged"), Instant::now()),
                recv(commands) -> command => match command {
                    Ok(command) => self.run_isolated(|task, now| task.handle_command(command, now)),
                    Err(_) => return,
                },
                recv(stream_events) -> event => {
                    let event = event.expect("the stream's control keeps its sender");
                    // What a room has announced before it closed the stream must come before the end.
                    if matches!(event, StreamEvent::Ended { .. }) {
                        for command in commands.try_iter() {
                            self.run_isolated(|task, now| task.handle_command(command, now));
                        }
                    }
                    self.run_isolated(|task, now| task.handle_stream_event(event, now));
                }
                recv(timer) -> _ => {}
            }
        }
    }

    fn run_isolated(&mut self, step: impl FnOnce(&mut Self, Instant)) {
        if catch_panic(|| step(self, Instant::now())).is_none() {
            self.announce(EventPayload::Fault, Instant::now());
        }
    }

    pub fn handle_stream_event(&mut self, event: StreamEvent, now: Instant) {
        match event {
            _ if !self.phase.is_active() => {}
            StreamEvent::SpeakersUpdated(speakers) => self.store_checkpoint_speakers(speakers),
            StreamEvent::SpeakersFinished(tracker) => self.store_finished_tracker(tracker, now),
            StreamEvent::Ended { duration } => {
                self.clock = MeetingClock::stopped_at(self.clock.get_time(now).max(duration));
                self.stream = None;
                match self.phase {
                    MeetingPhase::Stopping(StopReason::Suspend) => {
                        self.persistence.version += 1;
                        self.enter_phase(MeetingPhase::Suspended, now);
                    }
                    MeetingPhase::Stopping(StopReason::End(reason)) => self.end(reason, now),
                    _ => self.end(EndReason::Normal, now),
                }
            }
            event => {
                // A reassigned final gets its segment only with its revision.
                let is_revision = matches!(event, StreamEvent::Revised { .. });
                let events = self.transcript.apply(event);
                self.enqueue_events(events, now);
                if is_revision {
                    self.sync_manual_labels(now);
                }
            }
        }
    }

    pub fn handle_write_result(&mut self, result: &WriteResult, now: Instant) {
        let was_failing = self.persistence.error.is_some();
        self.persistence.finish_write(result, &mut self.transcript.log, now);
        if result.is_ok() {
            self.status.send_modify(|status| status.is_in_database = true);
        } else {
            self.has_unsaved_speakers = true;
        }
        if was_failing != self.persistence.error.is_some() {
            self.announce_storage_state(now);
        }
    }

    /// Does what is due at `now`: begins a write, releases the outbox and publishes the status.
    pub fn advance(&mut self, now: Instant) {
        self.speakers.drop_if_expired(now);
        let is_deleted = self.phase == MeetingPhase::Deleted;
        let is_overdue =
            self.outbox.get_deadline(self.persistence.saved_version).is_some_and(|deadline| now >= deadline);
        if is_overdue && self.persistence.error.is_none() && !is_deleted {
            self.persistence.error =
                Some(format!("the database has not completed a write within {STORE_TIMEOUT:?}").into());
            self.announce_storage_state(now);
        }
        if self.get_next_write_time().is_some_and(|time| now >= time) {
            self.begin_write(now);
        }
        let waits_for_disk = self.persistence.error.is_none() && !is_deleted;
        let releasable_version = if waits_for_disk { self.persistence.saved_version } else { u64::MAX };
        // Both change under the status's lock, so whoever has seen an event or a phase also sees the other.
        self.status.send_modify(|status| {
            status.storage_error.clone_from(&self.persistence.error);
            status.is_saved = self.persistence.is_saved();
            status.last_speech_end = self.transcript.last_speech_end();
            status.embeddings_expire_at = self.speakers.embeddings_expire_at;
            status.metadata = self.metadata.clone();
            status.clock = self.clock.clone();
            self.outbox.release(releasable_version, &self.transcript.log, &mut status.phase);
        });
    }

    fn get_next_write_time(&self) -> Option<Instant> {
        self.persistence.get_next_write_time(self.phase.is_active()).filter(|_| self.phase != MeetingPhase::Deleted)
    }

    fn get_next_deadline(&self) -> Option<Instant> {
        let outbox_deadline = self.outbox.get_deadline(self.persistence.saved_version);
        [outbox_deadline, self.get_next_write_time(), self.speakers.embeddings_expire_at].into_iter().flatten().min()
    }

    #[cfg(test)]
    pub fn get_pending_result(&self) -> Option<&Receiver<WriteResult>> {
        self.persistence.get_pending_result()
    }

    fn begin_write(&mut self, now: Instant) {
        let (pending_save, added_events, removed_seqs) = self.transcript.log.begin_save();
        let has_ended = self.phase == MeetingPhase::Ended;
        let checkpoint = (!has_ended).then(|| Checkpoint {
            is_dynamic_room: self.checkpoint.is_dynamic_room,
            partials: [self.checkpoint.partials.clone(), self.transcript.get_stable_partials()].concat(),
            speakers: if std::mem::take(&mut self.has_unsaved_speakers) {
                self.checkpoint.speakers.clone()
            } else {
                None
            },
        });
        let metadata = MeetingMetadata { duration: self.clock.get_time(now), has_ended, ..(*self.metadata).clone() };
        let update = MeetingUpdate { metadata, added_events, removed_seqs, checkpoint };
        let result = self.dependencies.storage.writer.submit(Write::UpdateMeeting(Box::new(update)));
        self.persistence.begin_write(result, pending_save, now);
    }

    fn end(&mut self, reason: EndReason, now: Instant) {
        self.checkpoint = Checkpoint::default();
        self.announce_state(MeetingState::Ended(reason), now);
        self.enter_phase(MeetingPhase::Ended, now);
    }

    fn enter_phase(&mut self, phase: MeetingPhase, now: Instant) {
        self.phase = phase;
        self.outbox.push(OutboxItem::Phase(phase), self.persistence.version, now);
    }

    fn announce_storage_state(&mut self, now: Instant) {
        let room = &self.metadata.room;
        let state = if let Some(cause) = &self.persistence.error {
            tracing::error!("{room}: captions go on, but are not being stored ({cause})");
            StorageState::Failing
        } else {
            tracing::info!("{room}: everything is stored again");
            StorageState::Ok
        };
        self.announce(EventPayload::Storage { state }, now);
    }

    fn announce_state(&mut self, state: MeetingState, now: Instant) {
        self.announce(EventPayload::Meeting { meeting_id: self.metadata.id.clone(), state }, now);
    }

    fn announce(&mut self, payload: EventPayload, now: Instant) {
        let event = self.transcript.announce(payload);
        self.enqueue_events(vec![event], now);
    }

    fn enqueue_events(&mut self, events: Vec<Arc<Event>>, now: Instant) {
        if events.iter().any(|event| !event.is_partial()) {
            self.persistence.version += 1;
        } else if !events.is_empty() {
            self.persistence.is_checkpoint_stale = true;
        }
        for event in events {
            self.outbox.push(OutboxItem::Event(event), self.persistence.version, now);
        }
    }
}
