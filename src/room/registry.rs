//! Creates and finds rooms. A dynamic room removes itself.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use parking_lot::Mutex;

use super::devices::start_device_thread;
use super::status::RoomSpec;
use super::task::RoomTask;
use super::{IngestConnection, RoomHandle, RoomKind};
use crate::asr::decode::BiasingContext;
use crate::audio::{AudioFormat, MAX_CHANNELS};
use crate::config::{Config, is_valid_room_name};
use crate::frontend::FrontEnd;
use crate::meeting::{MeetingRegistry, ServiceError, StopReason};
use crate::recognizer::WorkloadClass;
use crate::threads::spawn_thread;

/// No dynamic room is created beyond this many rooms.
const MAX_ROOMS: usize = 64;
const COMMAND_QUEUE_CAPACITY: usize = 256;

pub struct RoomRegistry {
    /// The general settings.
    config: Config,
    class: WorkloadClass,
    meetings: Arc<MeetingRegistry>,
    /// It is never held across a query or a call to a task.
    state: Arc<Mutex<RegistryState>>,
}

#[derive(Default)]
struct RegistryState {
    /// In the order of their creation.
    rooms: Vec<RoomHandle>,
    is_stopped: bool,
}

impl RoomRegistry {
    pub fn new(config: Config, class: WorkloadClass, meetings: Arc<MeetingRegistry>) -> Self {
        Self { config, class, meetings, state: Arc::default() }
    }

    pub fn list(&self) -> Vec<RoomHandle> {
        self.state.lock().rooms.clone()
    }

    pub fn get(&self, name: &str) -> Result<RoomHandle, ServiceError> {
        self.state.lock().rooms.iter().find(|room| room.name() == name).cloned().ok_or(ServiceError::NotFound("room"))
    }

    /// Creates a room, or returns the one that has this name. It starts no meeting before [`RoomHandle::open`].
    pub fn add(&self, name: &str, kind: RoomKind, config: Config) -> Result<RoomHandle, ServiceError> {
        let default_context = self.meetings.default_context();
        let decode_settings = config.get_decode_settings();
        let context = if decode_settings == default_context.settings {
            default_context.clone()
        } else {
            Arc::new(BiasingContext::load(&decode_settings)?)
        };
        let spec = Arc::new(RoomSpec { name: name.into(), kind, config, context, class: self.class });
        let record = self.meetings.storage().reader.get_room(name)?;

        let mut state = self.state.lock();
        if let Some(existing) = state.rooms.iter().find(|room| room.name() == name) {
            return Ok(existing.clone());
        } else if state.is_stopped {
            return Err(ServiceError::STOPPING);
        } else if kind == RoomKind::Dynamic && state.rooms.len() >= MAX_ROOMS {
            return Err(ServiceError::Unavailable("there are too many rooms"));
        }
        let is_muted = Arc::new(AtomicBool::default());
        let devices = (kind == RoomKind::Devices).then(|| {
            let reserved_names = self.config.rooms.values().flat_map(|room| room.audio.devices.clone()).collect();
            start_device_thread(spec.clone(), reserved_names, is_muted.clone())
        });
        let task =
            RoomTask::new(spec.clone(), self.meetings.clone(), record, devices, is_muted.clone(), Instant::now());
        Ok(state.rooms.push_mut(self.spawn_task(task, spec, is_muted)).clone())
    }

    pub fn add_dynamic(&self, name: &str) -> Result<RoomHandle, ServiceError> {
        if !is_valid_room_name(name) {
            return Err(ServiceError::Invalid("give the room another name".into()));
        }
        self.add(name, RoomKind::Dynamic, self.config.for_external_audio())
    }

    /// Connects a remote source to the room `name`, which is created if it is missing.
    /// With the `feed_id` of a source whose connection has broken, that source goes on.
    pub fn connect(&self, name: &str, feed_id: &str, format: AudioFormat) -> Result<IngestConnection, ServiceError> {
        if format.channel_count > MAX_CHANNELS {
            return Err(ServiceError::Invalid(format!("a source may have {MAX_CHANNELS} channels")));
        }
        loop {
            let existing = self.get(name).ok();
            let config = existing
                .as_ref()
                .map_or_else(|| self.config.for_external_audio(), |room| room.spec.get_remote_config());
            FrontEnd::new(0, format, &config.front_end_options())?;
            let room = existing.map_or_else(|| self.add_dynamic(name), Ok)?;
            let opened = if room.kind() == RoomKind::Dynamic { room.open() } else { Ok(()) };
            match opened.and_then(|()| room.connect(feed_id, format)) {
                // The room has just removed itself.
                Err(ServiceError::NotFound(_)) => {}
                result => return result,
            }
        }
    }

    /// Stops all rooms' meetings for `reason`. No room or meeting starts afterwards.
    pub fn stop(&self, reason: StopReason) {
        self.state.lock().is_stopped = true;
        for room in self.list() {
            room.stop(reason);
        }
    }

    fn spawn_task(&self, mut task: RoomTask, spec: Arc<RoomSpec>, is_muted: Arc<AtomicBool>) -> RoomHandle {
        let (commands, queue) = crossbeam_channel::bounded(COMMAND_QUEUE_CAPACITY);
        let handle = RoomHandle { spec, commands, status: task.watch_status(), is_muted };
        let name = handle.name().to_owned();
        let state = Arc::downgrade(&self.state);
        spawn_thread("room", move || {
            task.run(&queue);
            if let Some(state) = state.upgrade() {
                state.lock().rooms.retain(|room| room.name() != name);
            }
            drop(task);
            // Dropping a command drops its reply, which tells the caller that the room has gone.
            queue.into_iter().for_each(drop);
        });
        handle
    }
}
