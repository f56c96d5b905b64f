//! The thread that opens and monitors a room's capture devices. A driver may block, which the room's task must not.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::pending_source::PendingSource;
use super::status::RoomSpec;
use crate::audio::{
    AudioError, AudioFormat, DeviceAggregator, DeviceMonitor, LayoutChoice, MAX_MICROPHONE_CHANNELS, RingReader,
};
use crate::frontend::FrontEnd;
use crate::threads::{catch_panic, spawn_thread};
use crate::types::DeviceState;

const DEVICE_POLL_INTERVAL: Duration = Duration::from_millis(50);
const PANIC_BACKOFF: Duration = Duration::from_secs(1);
const QUEUE_CAPACITY: usize = 64;

pub enum DeviceCommand {
    Open,
    Close,
}

pub enum DeviceEvent {
    Connected(Box<PendingSource>),
    /// A device delivered no audio in this span.
    Outage(Range<Instant>),
    /// By source index.
    Statuses(Vec<DeviceStatus>),
    /// The reply to [`DeviceCommand::Close`]. Nothing follows until the devices are opened again.
    Closed,
}

#[derive(Clone, Default, PartialEq)]
pub struct DeviceStatus {
    /// The state and a message for the log. It is unknown until the device has failed or delivered audio.
    pub state: Option<(DeviceState, String)>,
    pub was_found: bool,
    pub is_connected: bool,
}

/// The thread exits when this is dropped.
pub struct DeviceChannels {
    pub commands: Sender<DeviceCommand>,
    pub events: Receiver<DeviceEvent>,
}

/// Opens nothing yet. `reserved_names` are the devices of all rooms, of which this one may take only its own.
pub fn start_device_thread(
    spec: Arc<RoomSpec>,
    reserved_names: Vec<String>,
    is_muted: Arc<AtomicBool>,
) -> DeviceChannels {
    let (commands, queue) = crossbeam_channel::bounded(QUEUE_CAPACITY);
    let (event_sender, events) = crossbeam_channel::bounded(QUEUE_CAPACITY);
    spawn_thread("devices", move || {
        let mut thread = DeviceThread {
            spec,
            reserved_names,
            is_muted,
            monitors: Vec::new(),
            statuses: Vec::new(),
            events: event_sender,
        };
        thread.create_monitors();
        thread.run(&queue);
    });
    DeviceChannels { commands, events }
}

struct DeviceThread {
    spec: Arc<RoomSpec>,
    reserved_names: Vec<String>,
    is_muted: Arc<AtomicBool>,
    /// By source index. They outlast a meeting, since they remember which card is this room's.
    monitors: Vec<DeviceMonitor>,
    /// As they were last sent.
    statuses: Vec<DeviceStatus>,
    events: Sender<DeviceEvent>,
}

/// A device that has just been found, by its source index.
type FoundDevice = (usize, AudioFormat);

impl DeviceThread {
    fn run(mut self, commands: &Receiver<DeviceCommand>) {
        let mut is_open = false;
        loop {
            match commands.recv_timeout(if is_open { DEVICE_POLL_INTERVAL } else { Duration::MAX }) {
                Ok(DeviceCommand::Open) => is_open = true,
                Ok(DeviceCommand::Close) => {
                    is_open = false;
                    self.run_isolated(Self::close_devices);
                    self.send(DeviceEvent::Closed);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if is_open {
                self.run_isolated(Self::poll_devices);
            }
        }
    }

    fn run_isolated(&mut self, step: fn(&mut Self)) {
        if catch_panic(|| step(self)).is_none() {
            self.create_monitors();
            std::thread::sleep(PANIC_BACKOFF);
        }
    }

    fn create_monitors(&mut self) {
        self.monitors = DeviceMonitor::create_all(&self.spec.config.audio);
        for monitor in &mut self.monitors {
            monitor.reserved_names.extend_from_slice(&self.reserved_names);
        }
    }

    fn close_devices(&mut self) {
        let now = Instant::now();
        for index in 0..self.monitors.len() {
            if let Some(start) = self.monitors[index].get_outage_start() {
                self.send(DeviceEvent::Outage(start..now));
            }
            self.monitors[index].disconnect();
        }
        self.statuses.clear();
    }

    fn poll_devices(&mut self) {
        self.connect_new_devices();
        for outage in self.monitors.iter_mut().filter_map(DeviceMonitor::poll).collect::<Vec<_>>() {
            self.send(DeviceEvent::Outage(outage));
        }
        let get_status = |monitor: &DeviceMonitor| DeviceStatus {
            state: monitor.state.clone(),
            was_found: monitor.input.is_some(),
            is_connected: monitor.is_connected(),
        };
        let statuses: Vec<_> = self.monitors.iter().map(get_status).collect();
        if statuses != self.statuses {
            self.statuses.clone_from(&statuses);
            self.send(DeviceEvent::Statuses(statuses));
        }
    }

    /// Headsets that are found together become one source, so that their cross-talk can be suppressed.
    fn connect_new_devices(&mut self) {
        let monitors = self.monitors.iter_mut().enumerate();
        let found: Vec<FoundDevice> = monitors.filter_map(|(index, monitor)| Some((index, monitor.probe()?))).collect();
        let are_headsets = match self.spec.config.audio.layout {
            LayoutChoice::Auto => found.iter().all(|(_, format)| format.channel_count <= MAX_MICROPHONE_CHANNELS),
            layout => layout == LayoutChoice::Headsets,
        };
        for group in found.chunks(if are_headsets { usize::MAX } else { 1 }) {
            match self.create_front_end(group) {
                Ok(front_end) => {
                    let source = self.connect_group(group, front_end);
                    self.send(DeviceEvent::Connected(Box::new(source)));
                }
                Err(error) => group.iter().for_each(|(index, _)| self.monitors[*index].report_failure(&error)),
            }
        }
    }

    fn create_front_end(&self, group: &[FoundDevice]) -> Result<FrontEnd, AudioError> {
        let mut options = self.spec.config.front_end_options();
        let device_count = options.audio.devices.len();
        // With one name for each device, the devices that are present keep theirs.
        if device_count > 1 && options.channel_names.len() == device_count {
            options.channel_names = group.iter().map(|(index, _)| options.channel_names[*index].clone()).collect();
            if let [(_, AudioFormat { channel_count: ..=MAX_MICROPHONE_CHANNELS, .. })] = group {
                options.audio.layout = LayoutChoice::Single;
            }
        }
        if let [(index, format)] = *group {
            return FrontEnd::new(index, format, &options);
        }
        let format = DeviceAggregator::get_combined_format(group.iter().map(|(_, format)| *format))?;
        Ok(FrontEnd::new(group[0].0, format, &options)?.with_independent_clocks())
    }

    fn connect_group(&mut self, group: &[FoundDevice], front_end: FrontEnd) -> PendingSource {
        let settings = &self.spec.config.audio;
        let start = Instant::now();
        let mut rings = Vec::new();
        for &(index, format) in group {
            let monitor = &mut self.monitors[index];
            if let Some(input) = &monitor.input {
                tracing::info!("{}: listening to {}: {front_end}", self.spec.name, input.name);
                if input.converts_channels && group.len() == 1 && settings.device_channels.is_none() {
                    tracing::warn!(
                        "{} hides its true channel count; for an array, pass its hw: name or --set audio.device_channels=N",
                        input.name
                    );
                }
            }
            rings.push(monitor.connect(format, start, self.is_muted.clone()));
        }
        let ring = match <[RingReader; 1]>::try_from(rings) {
            Ok([ring]) => ring,
            Err(rings) => {
                let (aggregator, ring) = DeviceAggregator::new(rings).expect("the front end has accepted this format");
                spawn_thread("aggregator", move || aggregator.run());
                ring
            }
        };
        PendingSource::new(ring, front_end, start, settings)
    }

    fn send(&self, event: DeviceEvent) {
        // If the room has gone, the command queue is closed too.
        let _ = self.events.send(event);
    }
}
