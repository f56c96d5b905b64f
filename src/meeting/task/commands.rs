//! How a meeting's task carries out each command.

use std::sync::Arc;
use std::time::Instant;

use super::{MeetingTask, OpenStream};
use crate::config::UPLOADS_ROOM;
use crate::diarization::TrackerUpdate;
use crate::export::Document;
use crate::meeting::clock::MeetingClock;
use crate::meeting::command::{Command, EditOutcome};
use crate::meeting::outbox::OutboxItem;
use crate::meeting::terms::ContextUpdate;
use crate::meeting::{MeetingPhase, MeetingRecorder, StopReason, edits, recovery};
use crate::recognizer::{SpeakerHistory, StreamHandle, StreamOptions};
use crate::storage::MeetingMetadata;
use crate::transcript::{Edit, EditError, EndReason, EventPayload, MeetingState};
use crate::types::Time;

impl MeetingTask {
    pub fn handle_command(&mut self, command: Command, now: Instant) {
        match command {
            Command::OpenStream { options, wall_clock_start, recorder, reply } if self.phase.is_active() => {
                let stream = self.open_stream(*options, wall_clock_start, recorder);
                let _ = reply.send((stream, self.get_context_update()));
            }
            Command::Announce(payload) if self.phase.is_active() => self.announce(payload, now),
            Command::Stop(reason) if self.phase == MeetingPhase::Running => {
                self.clock.stop_wall_clock(now);
                if reason == StopReason::Suspend {
                    self.update_tracker(TrackerUpdate::Suspend, now);
                }
                self.enter_phase(MeetingPhase::Stopping(reason), now);
            }
            Command::Close if self.phase.is_active() => self.close_unfinished(now),
            Command::Resume { time, is_off_record } => self.resume(time, is_off_record, now),
            Command::SetFailure { failure, cancels_stream } if self.phase.is_active() => {
                self.update_metadata().failure = Some(failure);
                if cancels_stream {
                    self.cancel_stream();
                }
            }
            Command::OpenStream { .. }
            | Command::Announce(_)
            | Command::Stop(_)
            | Command::Close
            | Command::SetFailure { .. } => {}
            Command::SetTitle(title) => self.update_metadata().title = title,
            Command::UpdateTerms(update, reply) => {
                update.apply(&mut self.update_metadata().terms);
                let _ = reply.send(self.get_context_update());
            }
            Command::Edit(edit, reply) => _ = reply.send(self.apply_edit(edit, now)),
            Command::Subscribe { after_seq, reply } => {
                let missed_events = self.transcript.log.get_events_after(after_seq);
                self.outbox.push(OutboxItem::Subscription { missed_events, reply }, self.persistence.version, now);
            }
            Command::SetRememberedVoices(voices) => self.update_tracker(TrackerUpdate::RememberedVoices(voices), now),
            Command::CreateVoiceprints(speaker, reply) => _ = reply.send(self.create_voiceprints(speaker)),
            Command::ListRememberableSpeakers(reply) => _ = reply.send(self.list_rememberable_speakers()),
            Command::GetDocument(reply) => {
                _ = reply.send(Document::new(&self.metadata.id, self.metadata.title.clone(), &self.transcript));
            }
            Command::WaitForStorage(reply) => self.outbox.push(OutboxItem::Reply(reply), self.persistence.version, now),
            Command::Flush(reply) => {
                if !self.persistence.is_saved() && self.phase != MeetingPhase::Deleted {
                    self.begin_write(now);
                }
                let _ = reply.send(());
            }
            Command::Detach(reply) => {
                self.cancel_stream();
                self.enter_phase(MeetingPhase::Deleted, now);
                let _ = reply.send(self.stream.take().and_then(|stream| stream.recorder));
            }
        }
    }

    fn open_stream(
        &mut self,
        mut options: StreamOptions,
        wall_clock_start: Option<Instant>,
        recorder: Option<MeetingRecorder>,
    ) -> StreamHandle {
        let last_speaker = self.transcript.get_last_speaker();
        options.speaker_history = Some(SpeakerHistory { last_speaker, checkpoint: self.checkpoint.speakers.clone() });
        options.needs_voiceprints = self.dependencies.storage.directory.is_some();
        self.status.send_modify(|status| status.expected_duration = options.expected_duration);
        let (handle, events) = self.dependencies.recognizer.open_stream(options);
        self.clock.start(handle.control(), wall_clock_start);
        self.stream = Some(OpenStream { control: handle.control(), events, recorder });
        handle
    }

    fn cancel_stream(&self) {
        if let Some(stream) = &self.stream {
            stream.control.cancel();
        }
    }

    fn get_context_update(&self) -> Option<ContextUpdate> {
        let control = self.stream.as_ref()?.control.clone();
        Some(ContextUpdate { control, metadata: self.metadata.clone(), version: self.persistence.version })
    }

    fn apply_edit(&mut self, edit: Edit, now: Instant) -> Result<EditOutcome, EditError> {
        let context = &self.dependencies.default_context;
        let applied = edits::apply_edit(&mut self.transcript, edit, &self.metadata.terms.vocabulary, context)?;
        let utterance = applied.events.iter().rev().find_map(|event| event.utterance()).cloned();
        self.enqueue_events(applied.events, now);
        self.sync_manual_labels(now);
        let context_update = applied.new_vocabulary.and_then(|vocabulary| {
            self.update_metadata().terms.vocabulary = vocabulary;
            self.get_context_update()
        });
        let recorder = self.stream.as_ref().and_then(|stream| stream.recorder.clone());
        Ok(EditOutcome { utterance, context_update, erased_span: applied.erased_span, recorder })
    }

    /// Goes on with a meeting that the last run of the daemon left unfinished, at `time` on its clock.
    fn resume(&mut self, time: Time, is_off_record: bool, now: Instant) {
        self.restore_checkpoint(now);
        self.announce_state(MeetingState::Resumed, now);
        self.announce(EventPayload::Gap { start: self.metadata.duration, end: time }, now);
        if !is_off_record {
            self.announce(EventPayload::Record { is_off_record, time }, now);
        }
        self.clock = MeetingClock::stopped_at(time);
    }

    fn close_unfinished(&mut self, now: Instant) {
        self.restore_checkpoint(now);
        if self.metadata.room == UPLOADS_ROOM {
            self.update_metadata().failure = Some(recovery::UPLOAD_INTERRUPTED.into());
        }
        let was_ending = recovery::has_ending_event(self.transcript.log.payloads());
        self.end(if was_ending { EndReason::Normal } else { EndReason::Shutdown }, now);
    }

    /// Makes finals of the stable partials that were stored, and resets the alerts of the last run.
    fn restore_checkpoint(&mut self, now: Instant) {
        let finals = self.transcript.finalize_partials(std::mem::take(&mut self.checkpoint.partials));
        self.enqueue_events(finals, now);
        for payload in recovery::get_state_resets(self.transcript.log.payloads()) {
            self.announce(payload, now);
        }
    }

    fn update_metadata(&mut self) -> &mut MeetingMetadata {
        self.persistence.version += 1;
        Arc::make_mut(&mut self.metadata)
    }
}
