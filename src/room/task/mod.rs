//! The task that owns one room, and takes it through its phases.
//!
//! Only [`RoomTask::run`] reads the clock. The other methods take the time as `now`, so tests can drive them.

mod commands;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, select_biased};
use jiff::ZonedDateTime;
use tokio::sync::watch;

use super::active_meeting::ActiveMeeting;
use super::command::Command;
use super::devices::{DeviceChannels, DeviceEvent};
use super::record_store::RecordStore;
use super::sources::SourceManager;
use super::status::RoomSpec;
use super::{RoomActivity, RoomKind, RoomStatus};
use crate::meeting::{Grant, MeetingHandle, MeetingRegistry, NewMeeting, ServiceError, StopReason};
use crate::storage::{MeetingMetadata, RoomRecord};
use crate::threads::catch_panic;
use crate::transcript::EndReason;
use crate::types::Time;

const ACTIVE_POLL_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long an ended meeting stays on the room's screens.
const ENDED_MEETING_TTL: Duration = Duration::from_secs(15 * 60);
/// How long a new dynamic room waits for the connection that has created it.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

const MEETING_RUNNING: ServiceError = ServiceError::Conflict("a meeting is running in this room; end it first");
const REPLAY_ONLY: ServiceError = ServiceError::Conflict("a replay has only its one meeting");

enum RoomPhase {
    Idle,
    Running(ActiveMeeting),
    /// The sources are being closed, and then the last revisions are under way.
    Ending(ActiveMeeting, StopReason),
    /// The meeting is still on the room's screens.
    Ended {
        meeting: MeetingHandle,
        ended_at: Instant,
    },
}

impl RoomPhase {
    fn active_meeting(&mut self) -> Option<&mut ActiveMeeting> {
        match self {
            Self::Running(meeting) | Self::Ending(meeting, _) => Some(meeting),
            Self::Idle | Self::Ended { .. } => None,
        }
    }
}

/// Whether the room may start meetings.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Availability {
    /// Only on request, since a meeting may still have to be resumed.
    Recovering,
    Open,
    Stopped,
}

pub struct RoomTask {
    spec: Arc<RoomSpec>,
    meetings: Arc<MeetingRegistry>,
    phase: RoomPhase,
    availability: Availability,
    sources: SourceManager,
    store: RecordStore,
    is_muted: Arc<AtomicBool>,
    /// Whether a remote source has connected while a meeting was ending, and is to start the next.
    has_deferred_start: bool,
    /// A dynamic room is not removed before this instant.
    keep_until: Instant,
    status: watch::Sender<RoomStatus>,
}

impl RoomTask {
    pub fn new(
        spec: Arc<RoomSpec>,
        meetings: Arc<MeetingRegistry>,
        record: RoomRecord,
        devices: Option<DeviceChannels>,
        is_muted: Arc<AtomicBool>,
        now: Instant,
    ) -> Self {
        let mut sources = SourceManager::new(spec.clone(), devices);
        sources.off_record_spans.set_off_record(record.is_off_record, now);
        is_muted.store(record.is_off_record, Ordering::Relaxed);
        if record.is_off_record {
            tracing::warn!("{} is off the record, and hears nothing until an operator resumes", spec.name);
        }
        if let Some(token) = &record.screen_token {
            meetings.grants.insert(token, Grant::Screen { room: spec.name.clone() });
        }
        let task = Self {
            store: RecordStore::new(spec.name.clone(), record, meetings.storage().writer.clone()),
            spec,
            meetings,
            phase: RoomPhase::Idle,
            availability: Availability::Recovering,
            sources,
            is_muted,
            has_deferred_start: false,
            keep_until: now + FIRST_CONNECTION_TIMEOUT,
            status: watch::Sender::default(),
        };
        task.publish_status();
        task
    }

    pub fn watch_status(&self) -> watch::Receiver<RoomStatus> {
        self.status.subscribe()
    }

    /// Runs until the room is to be removed, or all handles have been dropped.
    pub fn run(&mut self, commands: &Receiver<Command>) {
        let device_events = self.sources.get_device_events();
        while !self.is_removable(Instant::now()) {
            let poll_interval = self.get_poll_interval();
            select_biased! {
                recv(commands) -> command => {
                    let Ok(command) = command else { return };
                    catch_panic(|| self.handle_command(command, Instant::now()));
                }
                recv(device_events) -> event => self.handle_device_event(event.expect("the device thread runs until it is dropped")),
                default(poll_interval) => {}
            }
            catch_panic(|| self.poll(Instant::now()));
        }
        if let Some(token) = &self.store.record.screen_token {
            self.meetings.grants.revoke(token);
        }
    }

    /// A meeting with only local devices needs little polling, since its audio does not pass through this task.
    fn get_poll_interval(&self) -> Duration {
        let has_audio_to_move = match self.phase {
            RoomPhase::Running(_) => false,
            RoomPhase::Ending(..) => true,
            RoomPhase::Idle | RoomPhase::Ended { .. } => !self.sources.are_devices_closed(),
        };
        if has_audio_to_move || self.sources.has_remotes() { ACTIVE_POLL_INTERVAL } else { IDLE_POLL_INTERVAL }
    }

    /// Returns whether this is a dynamic room that has no meeting and no source left.
    pub fn is_removable(&self, now: Instant) -> bool {
        self.spec.kind == RoomKind::Dynamic
            && matches!(self.phase, RoomPhase::Idle)
            && !self.sources.has_remotes()
            && self.store.is_saved()
            && now >= self.keep_until
    }

    pub fn handle_device_event(&mut self, event: DeviceEvent) {
        self.sources.handle_device_event(event, self.phase.active_meeting());
    }

    /// Moves the remote audio, reports the sources' states, and changes the phase if that is due at `now`.
    pub fn poll(&mut self, now: Instant) {
        // The request that has set the flag, at any time since the last poll, may take a while to send its command.
        if self.is_muted.load(Ordering::Relaxed) {
            self.sources.off_record_spans.set_off_record(true, now - ACTIVE_POLL_INTERVAL);
        }
        self.store.poll(now);
        self.check_meeting_end(now);
        if self.phase.active_meeting().is_none() {
            self.poll_without_meeting(now);
        }
        match &mut self.phase {
            RoomPhase::Running(meeting) if self.spec.kind != RoomKind::Replay => {
                self.sources.open_all(Some(meeting.start_instant));
                self.sources.add_pending_to(meeting);
                self.sources.forward_remote_audio(Some(meeting.start_instant), now);
                self.sources.report_states(Some(meeting), now);
                meeting.track_sourceless_span(self.sources.has_any_source(), now);
                if should_end(&self.spec, meeting, &self.sources, now) {
                    self.stop_meeting(StopReason::End(EndReason::Normal), now);
                }
            }
            RoomPhase::Ending(meeting, reason) => {
                self.sources.add_pending_to(meeting);
                self.sources.forward_remote_audio(Some(meeting.start_instant), now);
                if self.sources.are_devices_closed() {
                    meeting.close_input(*reason);
                }
            }
            _ => {}
        }
    }

    fn poll_without_meeting(&mut self, now: Instant) {
        let mut meeting_start =
            (std::mem::take(&mut self.has_deferred_start) && self.sources.has_remotes()).then_some(now);
        if meeting_start.is_none() {
            let waits_for_speech = self.availability == Availability::Open && self.spec.starts_on_speech();
            if waits_for_speech {
                self.sources.open_all(None);
            }
            self.sources.forward_remote_audio(None, now);
            meeting_start = self.sources.detect_speech().filter(|_| waits_for_speech);
        }
        match meeting_start {
            Some(start) if self.start_meeting(None, start, now).is_ok() => self.note_remote_activity(now),
            _ => self.sources.report_states(None, now),
        }
    }

    /// Leaves `Running` and `Ending` once the meeting is over, and `Ended` once it has been shown for long enough.
    fn check_meeting_end(&mut self, now: Instant) {
        // A replay ends by itself, and so does a meeting whose front end has panicked.
        if matches!(&self.phase, RoomPhase::Running(meeting) if !meeting.handle.is_active()) {
            self.stop_meeting(StopReason::End(EndReason::Normal), now);
        }
        match &self.phase {
            RoomPhase::Ending(meeting, _) if !meeting.handle.is_active() && self.sources.are_devices_closed() => {
                self.enter_phase(RoomPhase::Ended { meeting: meeting.handle.clone(), ended_at: now });
            }
            RoomPhase::Ended { ended_at, .. }
                if self.spec.kind != RoomKind::Replay && now >= *ended_at + ENDED_MEETING_TTL =>
            {
                self.enter_phase(RoomPhase::Idle);
            }
            _ => {}
        }
    }

    fn check_can_start(&mut self) -> Result<(), ServiceError> {
        if self.spec.kind == RoomKind::Replay {
            Err(REPLAY_ONLY)
        } else if self.availability == Availability::Stopped {
            Err(ServiceError::STOPPING)
        } else if self.phase.active_meeting().is_some() {
            Err(MEETING_RUNNING)
        } else {
            Ok(())
        }
    }

    /// `start` lies before `now` if the meeting begins with audio that is buffered already.
    fn start_meeting(
        &mut self,
        title: Option<String>,
        start: Instant,
        now: Instant,
    ) -> Result<MeetingHandle, ServiceError> {
        self.check_can_start()?;
        let mut metadata = MeetingMetadata::new(&self.spec.name, &(&ZonedDateTime::now() - (now - start)));
        metadata.title = title;
        self.store.update(now, |record| metadata.terms = std::mem::take(&mut record.next_meeting_terms));
        let is_dynamic_room = self.spec.kind == RoomKind::Dynamic;
        let meeting = self.meetings.create(NewMeeting { is_dynamic_room, ..metadata.into() });
        self.attach_meeting(meeting.clone(), Time::ZERO, start)?;
        Ok(meeting)
    }

    fn attach_meeting(
        &mut self,
        handle: MeetingHandle,
        start_time: Time,
        start: Instant,
    ) -> Result<&mut ActiveMeeting, ServiceError> {
        let meeting = ActiveMeeting::open(&self.spec, handle, start_time, start)?;
        if self.store.record.is_off_record {
            meeting.announce_off_record(true, start);
        }
        self.enter_phase(RoomPhase::Running(meeting));
        Ok(self.phase.active_meeting().expect("the phase has just been set"))
    }

    /// Does nothing unless a meeting is running.
    fn stop_meeting(&mut self, reason: StopReason, now: Instant) {
        match std::mem::replace(&mut self.phase, RoomPhase::Idle) {
            RoomPhase::Running(mut meeting) => {
                meeting.stop(reason, now);
                self.sources.close_all(now);
                self.enter_phase(RoomPhase::Ending(meeting, reason));
            }
            other => self.phase = other,
        }
    }

    /// Makes the running meeting one that ends when its remote sources have left.
    fn note_remote_activity(&mut self, now: Instant) {
        if let RoomPhase::Running(meeting) = &mut self.phase {
            meeting.auto_end_after = Some(now);
        }
    }

    fn enter_phase(&mut self, phase: RoomPhase) {
        self.phase = phase;
        self.publish_status();
    }

    fn publish_status(&self) {
        let mut status = RoomStatus { record: self.store.record.clone(), ..RoomStatus::default() };
        match &self.phase {
            RoomPhase::Idle => {}
            RoomPhase::Running(meeting) | RoomPhase::Ending(meeting, _) => {
                let is_running = matches!(self.phase, RoomPhase::Running(_));
                status.activity = if is_running { RoomActivity::Running } else { RoomActivity::Ending };
                status.meeting = Some(meeting.handle.clone());
                status.level_meters = Some(meeting.level_meters.clone());
                status.recorder.clone_from(&meeting.recorder);
            }
            RoomPhase::Ended { meeting, .. } => status.meeting = Some(meeting.clone()),
        }
        self.status.send_replace(status);
    }
}

/// Returns whether `meeting` has been silent for too long, or has lost its last source for good.
fn should_end(spec: &RoomSpec, meeting: &ActiveMeeting, sources: &SourceManager, now: Instant) -> bool {
    let max_silence =
        spec.config.meetings.end_after_silence_s.map(|seconds| Time::from_millis(1000 * seconds.get() as u64));
    if max_silence.is_some_and(|max_silence| meeting.get_silence_duration(now) > max_silence) {
        tracing::info!("{}: ending the meeting after a long silence", spec.name);
        return true;
    }
    spec.kind != RoomKind::Devices
        && !sources.has_remotes()
        && meeting.auto_end_after.is_some_and(|instant| now >= instant)
}
