//! A room's sources, local and remote: opens them, hands them to the meeting, and reports their states.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Receiver;

use super::IngestMessage;
use super::active_meeting::ActiveMeeting;
use super::devices::{DeviceChannels, DeviceCommand, DeviceEvent, DeviceStatus};
use super::off_record::OffRecordSpans;
use super::pending_source::PendingSource;
use super::remote_source::{ConnectionId, IngestResult, RemoteSource};
use super::status::RoomSpec;
use crate::audio::AudioFormat;
use crate::frontend::FrontEnd;
use crate::meeting::ServiceError;
use crate::types::DeviceState;

const MAX_REMOTE_SOURCES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum DevicePhase {
    Closed,
    Open,
    Closing,
}

pub struct SourceManager {
    pub off_record_spans: OffRecordSpans,
    spec: Arc<RoomSpec>,
    devices: Option<DeviceChannels>,
    device_phase: DevicePhase,
    device_statuses: Vec<DeviceStatus>,
    remotes: Vec<RemoteSource>,
    next_source_index: usize,
    /// The sources that are open and have not joined a meeting.
    pending: Vec<PendingSource>,
    logged_states: HashMap<usize, DeviceState>,
}

impl SourceManager {
    pub fn new(spec: Arc<RoomSpec>, devices: Option<DeviceChannels>) -> Self {
        Self {
            off_record_spans: OffRecordSpans::default(),
            next_source_index: if devices.is_some() { spec.config.audio.devices.len().max(1) } else { 0 },
            spec,
            devices,
            device_phase: DevicePhase::Closed,
            device_statuses: Vec::new(),
            remotes: Vec::new(),
            pending: Vec::new(),
            logged_states: HashMap::new(),
        }
    }

    pub fn get_device_events(&self) -> Receiver<DeviceEvent> {
        self.devices.as_ref().map_or_else(crossbeam_channel::never, |devices| devices.events.clone())
    }

    pub fn has_remotes(&self) -> bool {
        !self.remotes.is_empty()
    }

    pub fn are_devices_closed(&self) -> bool {
        self.device_phase == DevicePhase::Closed
    }

    /// Returns whether any source accounts for the current time. A named device does even while it is missing.
    pub fn has_any_source(&self) -> bool {
        let names_devices = self.devices.is_some() && !self.spec.config.audio.devices.is_empty();
        names_devices || self.device_statuses.iter().any(|status| status.is_connected) || self.has_remotes()
    }

    /// Opens the devices and gives each remote source a ring, unless that is done. They are then pending.
    pub fn open_all(&mut self, meeting_start: Option<Instant>) {
        self.send_device_command(DevicePhase::Closed, DeviceCommand::Open, DevicePhase::Open);
        for remote in self.remotes.iter_mut().filter(|remote| !remote.is_attached()) {
            let config = self.spec.get_remote_config();
            let index = remote.connection.source_index;
            let front_end = FrontEnd::new(index, remote.format, &config.front_end_options())
                .expect("it was checked as it connected");
            tracing::info!("{}: listening to source {index} over the network: {front_end}", self.spec.name);
            let (ring, start) = remote.attach(meeting_start);
            self.pending.push(PendingSource::new(ring, front_end, start, &config.audio));
        }
    }

    /// Closes the devices, and each remote source's ring after the audio that has arrived.
    pub fn close_all(&mut self, now: Instant) {
        self.send_device_command(DevicePhase::Open, DeviceCommand::Close, DevicePhase::Closing);
        for remote in &mut self.remotes {
            remote.end_meeting(now);
        }
    }

    fn send_device_command(&mut self, from: DevicePhase, command: DeviceCommand, to: DevicePhase) {
        if let Some(devices) = self.devices.as_ref().filter(|_| self.device_phase == from) {
            assert!(devices.commands.send(command).is_ok(), "the device thread runs while it has a sender");
            self.device_phase = to;
        }
    }

    pub fn handle_device_event(&mut self, event: DeviceEvent, meeting: Option<&mut ActiveMeeting>) {
        match event {
            DeviceEvent::Connected(source) => self.pending.push(*source),
            DeviceEvent::Outage(span) => meeting.into_iter().for_each(|meeting| meeting.announce_gap(span.clone())),
            DeviceEvent::Statuses(statuses) => self.device_statuses = statuses,
            DeviceEvent::Closed => {
                self.device_phase = DevicePhase::Closed;
                self.device_statuses.clear();
                self.logged_states.clear();
            }
        }
    }

    /// Returns the capture time from which audio is buffered, if somebody speaks on a pending source.
    pub fn detect_speech(&mut self) -> Option<Instant> {
        self.pending.retain(|source| !source.has_ended);
        self.pending.iter_mut().filter_map(PendingSource::detect_speech).min()
    }

    pub fn add_pending_to(&mut self, meeting: &ActiveMeeting) {
        for source in self.pending.drain(..) {
            meeting.add_source(source);
        }
    }

    /// Adds a remote source, or takes up an open one that has the same `feed_id`. Also returns its received bytes.
    pub fn connect_remote(
        &mut self,
        feed_id: String,
        format: AudioFormat,
        now: Instant,
    ) -> Result<(ConnectionId, u64), ServiceError> {
        if let Some(remote) = self.remotes.iter_mut().find(|remote| remote.feed_id == feed_id && remote.is_open(now)) {
            if remote.format != format {
                return Err(ServiceError::Conflict("that feed began in another format"));
            }
            remote.reconnect(now);
            return Ok((remote.connection, remote.received_bytes()));
        }
        if self.remotes.len() >= MAX_REMOTE_SOURCES {
            return Err(ServiceError::Unavailable("the room has too many sources"));
        }
        let remote = self.remotes.push_mut(RemoteSource::new(feed_id, self.next_source_index, format, now));
        self.next_source_index += 1;
        Ok((remote.connection, 0))
    }

    pub fn receive(&mut self, connection: ConnectionId, message: IngestMessage, arrived_at: Instant) -> IngestResult {
        let remote = self.remotes.iter_mut().find(|remote| remote.connection == connection);
        remote.map_or(IngestResult::Closed, |remote| remote.receive(message, arrived_at))
    }

    pub fn forward_remote_audio(&mut self, meeting_start: Option<Instant>, now: Instant) {
        for remote in &mut self.remotes {
            remote.forward(meeting_start, &self.off_record_spans, now);
        }
    }

    /// Logs the states that have changed, and announces them to `meeting`. Removes the remote sources that have left.
    pub fn report_states(&mut self, mut meeting: Option<&mut ActiveMeeting>, now: Instant) {
        let mut report = |source: usize, state: DeviceState, message: std::fmt::Arguments| {
            if self.logged_states.insert(source, state).unwrap_or_default() != state {
                match state {
                    DeviceState::Ok | DeviceState::Closed => tracing::info!("{}: {message}", self.spec.name),
                    _ => tracing::warn!("{}: {message}", self.spec.name),
                }
            }
            if let Some(meeting) = &mut meeting {
                meeting.announce_device_state(source, state);
            }
        };
        for (source, status) in self.device_statuses.iter().enumerate() {
            // Where no device is named and none is present, remote audio is all that is expected.
            if self.spec.config.audio.devices.is_empty() && !status.was_found && !self.remotes.is_empty() {
                report(source, DeviceState::Closed, format_args!("all audio comes over the network"));
            } else if let Some((state, message)) = &status.state {
                report(source, *state, format_args!("{message}"));
            }
        }
        for remote in &self.remotes {
            let (source, state) = (remote.connection.source_index, remote.get_state(now));
            let description = match state {
                DeviceState::Ok => "is delivering audio",
                DeviceState::Closed => "has left",
                _ => "has lost its connection",
            };
            report(source, state, format_args!("source {source} {description}"));
        }
        for remote in self.remotes.extract_if(.., |remote| remote.get_state(now) == DeviceState::Closed) {
            self.logged_states.remove(&remote.connection.source_index);
        }
    }
}
