//! The interface to a room's task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crossbeam_channel::Sender;
use tokio::sync::watch;

use super::command::{Command, Reply};
use super::status::RoomSpec;
use super::{IngestConnection, ReplayOptions, RoomKind, RoomStatus, RunningReplay};
use crate::audio::AudioFormat;
use crate::meeting::{MeetingHandle, ServiceError, StopReason, TermsUpdate};
use crate::storage::generate_token;
use crate::threads::call_task;
use crate::types::Time;

/// A method that returns a `Result` waits for the task, so async code must call it on a blocking thread.
#[derive(Clone)]
pub struct RoomHandle {
    pub(super) spec: Arc<RoomSpec>,
    pub(super) commands: Sender<Command>,
    pub(super) status: watch::Receiver<RoomStatus>,
    /// The audio callbacks read it before they write a sample.
    pub(super) is_muted: Arc<AtomicBool>,
}

impl RoomHandle {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn kind(&self) -> RoomKind {
        self.spec.kind
    }

    /// Returns the setting `speakers.names`.
    pub fn get_attendees(&self) -> &[String] {
        &self.spec.config.speakers.names
    }

    pub fn records_audio(&self) -> bool {
        self.spec.config.meetings.record
    }

    pub fn is_off_record(&self) -> bool {
        self.is_muted.load(Ordering::Relaxed)
    }

    pub fn get_status(&self) -> RoomStatus {
        let status = self.status.borrow().clone();
        // The task learns of the meeting's end only at its next poll.
        if status.meeting.as_ref().is_some_and(MeetingHandle::is_active) {
            status
        } else {
            status.into_inactive(&self.spec)
        }
    }

    /// The receiver is closed when the room is removed.
    pub fn watch_status(&self) -> watch::Receiver<RoomStatus> {
        self.status.clone()
    }

    /// Lets the room start meetings by itself, as `meetings.start` says. Any [`Self::resume_meeting`] comes first.
    pub fn open(&self) -> Result<(), ServiceError> {
        self.call(Command::Open)
    }

    /// Goes on with a meeting that the last run of the daemon left unfinished, at `time` on its clock.
    pub fn resume_meeting(&self, meeting: MeetingHandle, time: Time) -> Result<(), ServiceError> {
        self.call(|reply| Command::Resume { meeting, time, reply })
    }

    /// Starts the one meeting of a [`RoomKind::Replay`].
    pub fn start_replay(&self, options: ReplayOptions) -> Result<RunningReplay, ServiceError> {
        let replay = self.call(|reply| Command::Replay(Box::new(options), reply))?;
        replay.meeting.wait_for_storage()?;
        Ok(replay)
    }

    pub fn start_meeting(&self, title: Option<String>) -> Result<MeetingHandle, ServiceError> {
        let meeting = self.call(|reply| Command::StartMeeting { title, reply })?;
        meeting.wait_for_storage()?;
        Ok(meeting)
    }

    /// Stops the audio. The meeting that is returned ends after its last revision.
    pub fn end_meeting(&self) -> Result<MeetingHandle, ServiceError> {
        self.call(Command::EndMeeting)
    }

    /// Takes the meeting `id` off the room's screens, if it is there. That fails while it is running.
    pub fn clear_meeting(&self, id: &str) -> Result<(), ServiceError> {
        self.call(|reply| Command::ClearMeeting { id: id.into(), reply })
    }

    /// Mutes all sources at once. It never blocks, and [`Self::set_off_record`] must follow.
    pub fn mute(&self) {
        self.is_muted.store(true, Ordering::Relaxed);
    }

    /// Remote audio that was captured after `requested_at` counts as off the record.
    pub fn set_off_record(&self, is_off_record: bool, requested_at: Instant) -> Result<(), ServiceError> {
        self.call(|reply| Command::SetOffRecord { is_off_record, requested_at, reply })
    }

    /// Revokes the screen's link, and generates a new one.
    pub fn renew_screen_token(&self) -> Result<(), ServiceError> {
        self.call(|reply| Command::SetScreenToken(Some(generate_token()), reply))
    }

    pub fn revoke_screen_token(&self) -> Result<(), ServiceError> {
        self.call(|reply| Command::SetScreenToken(None, reply))
    }

    pub fn update_next_meeting_terms(&self, update: TermsUpdate) -> Result<(), ServiceError> {
        self.call(|reply| Command::UpdateTerms(update, reply))
    }

    /// Stops the running meeting for `reason`, and starts no more.
    pub(super) fn stop(&self, reason: StopReason) {
        // It fails only if the room has been removed.
        let _ = self.call(|reply| Command::Stop(reason, reply));
    }

    pub(super) fn connect(&self, feed_id: &str, format: AudioFormat) -> Result<IngestConnection, ServiceError> {
        let (id, received_bytes) = self.call(|reply| Command::Connect { feed_id: feed_id.into(), format, reply })?;
        Ok(IngestConnection::new(self.commands.clone(), id, format, received_bytes))
    }

    fn call<T>(&self, create_command: impl FnOnce(Reply<T>) -> Command) -> Result<T, ServiceError> {
        let is_removed = || self.status.has_changed().is_err();
        call_task(&self.commands, create_command)
            .map_err(|_| if is_removed() { ServiceError::NotFound("room") } else { ServiceError::Internal })?
    }
}
