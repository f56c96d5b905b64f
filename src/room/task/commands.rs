//! How a room's task carries out each command.

use std::sync::atomic::Ordering;
use std::time::Instant;

use jiff::ZonedDateTime;

use super::{Availability, REPLAY_ONLY, RoomPhase, RoomTask};
use crate::audio::AudioFormat;
use crate::config::StartMode;
use crate::meeting::{Grant, MeetingHandle, NewMeeting, ServiceError, StopReason};
use crate::room::command::{Command, Reply};
use crate::room::remote_source::{ConnectionId, RECONNECT_TIMEOUT};
use crate::room::{IngestMessage, ReplayOptions, RoomKind, RunningReplay};
use crate::storage::{MeetingMetadata, RoomRecord};
use crate::transcript::EndReason;
use crate::types::Time;

impl RoomTask {
    pub fn handle_command(&mut self, command: Command, now: Instant) {
        self.check_meeting_end(now);
        match command {
            Command::Open(reply) => _ = reply.send(self.open(now)),
            Command::Resume { meeting, time, reply } => _ = reply.send(self.resume_meeting(meeting, time, now)),
            Command::Replay(options, reply) => _ = reply.send(self.start_replay(*options, now)),
            Command::StartMeeting { title, reply } => _ = reply.send(self.start_meeting(title, now, now)),
            Command::EndMeeting(reply) => {
                self.stop_meeting(StopReason::End(EndReason::Normal), now);
                let meeting = self.phase.active_meeting().map(|meeting| meeting.handle.clone());
                let _ = reply.send(meeting.ok_or(ServiceError::Conflict("no meeting is running in this room")));
            }
            Command::ClearMeeting { id, reply } => _ = reply.send(self.clear_meeting(&id)),
            Command::SetOffRecord { is_off_record, requested_at, reply } => {
                self.set_off_record(is_off_record, requested_at, now);
                self.update_record(reply, now, |record| record.is_off_record = is_off_record);
            }
            Command::SetScreenToken(token, reply) => {
                self.replace_screen_grant(token.as_deref());
                self.update_record(reply, now, |record| record.screen_token = token);
            }
            Command::UpdateTerms(_, reply) if self.spec.kind == RoomKind::Replay => _ = reply.send(Err(REPLAY_ONLY)),
            Command::UpdateTerms(update, reply) => {
                self.update_record(reply, now, |record| update.apply(&mut record.next_meeting_terms))
            }
            Command::Connect { feed_id, format, reply } => _ = reply.send(self.connect_remote(feed_id, format, now)),
            Command::Ingest { connection, message, arrived_at, reply } => {
                if matches!(message, IngestMessage::Audio(_)) {
                    self.note_remote_activity(now);
                }
                let _ = reply.send(self.sources.receive(connection, message, arrived_at));
            }
            Command::Stop(reason, reply) => {
                self.availability = Availability::Stopped;
                self.stop_meeting(reason, now);
                self.sources.close_all(now);
                self.store.save(None);
                let _ = reply.send(Ok(()));
            }
        }
    }

    fn open(&mut self, now: Instant) -> Result<(), ServiceError> {
        if self.availability == Availability::Recovering {
            self.availability = Availability::Open;
        }
        let starts_now = self.spec.kind == RoomKind::Devices && self.spec.config.meetings.start == StartMode::Now;
        if starts_now && self.phase.active_meeting().is_none() {
            self.start_meeting(None, now, now)?;
        }
        Ok(())
    }

    fn resume_meeting(&mut self, meeting: MeetingHandle, time: Time, now: Instant) -> Result<(), ServiceError> {
        self.check_can_start()?;
        tracing::info!("{}: going on with meeting {}", self.spec.name, meeting.id());
        meeting.resume(time, self.store.record.is_off_record);
        // A dynamic room's source gets as long to come back as after a network outage.
        let auto_end_after = (self.spec.kind == RoomKind::Dynamic).then_some(now + RECONNECT_TIMEOUT);
        self.attach_meeting(meeting, time, now)?.auto_end_after = auto_end_after;
        Ok(())
    }

    fn start_replay(&mut self, options: ReplayOptions, now: Instant) -> Result<RunningReplay, ServiceError> {
        let metadata = MeetingMetadata::new(&self.spec.name, &ZonedDateTime::now());
        let meeting = self.meetings.create(NewMeeting { observer: Some(options.observer.clone()), ..metadata.into() });
        let is_muted = self.is_muted.clone();
        Ok(self.attach_meeting(meeting, Time::ZERO, now)?.play_file(options, is_muted))
    }

    fn clear_meeting(&mut self, id: &str) -> Result<(), ServiceError> {
        if self.phase.active_meeting().is_some_and(|meeting| meeting.handle.id() == id) {
            return Err(ServiceError::Conflict("the meeting is still running; end it first"));
        }
        if matches!(&self.phase, RoomPhase::Ended { meeting, .. } if meeting.id() == id) {
            self.enter_phase(RoomPhase::Idle);
        }
        Ok(())
    }

    fn connect_remote(
        &mut self,
        feed_id: String,
        format: AudioFormat,
        now: Instant,
    ) -> Result<(ConnectionId, u64), ServiceError> {
        if self.availability == Availability::Stopped {
            return Err(ServiceError::STOPPING);
        } else if self.spec.kind == RoomKind::Replay {
            return Err(ServiceError::Conflict("a replay takes no other audio"));
        }
        self.keep_until = now;
        let (connection, received_bytes) = self.sources.connect_remote(feed_id, format, now)?;
        if connection.number == 1 && self.spec.starts_on_connection() {
            match self.phase {
                RoomPhase::Running(_) => {}
                RoomPhase::Ending(..) => self.has_deferred_start = true,
                RoomPhase::Idle | RoomPhase::Ended { .. } => _ = self.start_meeting(None, now, now)?,
            }
        }
        self.note_remote_activity(now);
        Ok((connection, received_bytes))
    }

    pub(super) fn set_off_record(&mut self, is_off_record: bool, requested_at: Instant, now: Instant) {
        self.is_muted.store(is_off_record, Ordering::Relaxed);
        self.sources.off_record_spans.set_off_record(is_off_record, if is_off_record { requested_at } else { now });
        if is_off_record != self.store.record.is_off_record
            && let Some(meeting) = self.phase.active_meeting()
        {
            meeting.announce_off_record(is_off_record, now);
        }
    }

    fn replace_screen_grant(&self, new_token: Option<&str>) {
        if let Some(old_token) = &self.store.record.screen_token {
            self.meetings.grants.revoke(old_token);
        }
        if let Some(new_token) = new_token {
            self.meetings.grants.insert(new_token, Grant::Screen { room: self.spec.name.clone() });
        }
    }

    fn update_record(&mut self, reply: Reply<()>, now: Instant, update: impl FnOnce(&mut RoomRecord)) {
        self.store.update(now, update);
        self.publish_status();
        self.store.save(Some(reply));
    }
}
