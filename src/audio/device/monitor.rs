//! Monitors one capture device: detects and classifies failures, writes silence during an outage, and reopens it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::capture::{Capture, CaptureBuffer};
use super::discovery::DeviceFinder;
use crate::audio::ring::{RingReader, create_ring};
use crate::audio::{AudioError, AudioFormat, AudioSettings, InputDevice};
use crate::types::DeviceState;

const RETRY_INTERVAL: Duration = Duration::from_millis(400);
/// Timeout for the first block after the device is opened.
const FIRST_BLOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// Timeout for each later block.
const STALL_TIMEOUT: Duration = Duration::from_millis(1500);
/// Zeros may come from a mute button or a noise gate, so they are reported late, and the device is seldom reopened.
const SILENCE_REPORT_DELAY: Duration = Duration::from_secs(5);
const SILENCE_REOPEN_INTERVAL: Duration = Duration::from_secs(30);
/// How often the devices are listed during capture, to detect another device of the same model that is plugged in.
const SCAN_INTERVAL: Duration = Duration::from_secs(5);

pub struct DeviceMonitor {
    /// The configured device, or `None` to use the preferred one.
    requested_name: Option<String>,
    settings: AudioSettings,
    /// The devices that the settings name. Of these, the monitor may open only its own.
    pub reserved_names: Vec<String>,
    /// Set by `connect`. For a named device it outlasts `disconnect`.
    finder: Option<Arc<DeviceFinder>>,
    latest_scan: Option<Scan>,
    /// The device as it was last found.
    pub input: Option<InputDevice>,
    /// The state and a message that gives its cause. `None` until the device has failed or delivered audio.
    pub state: Option<(DeviceState, String)>,
    /// Set from `connect` to `disconnect`.
    buffer: Option<Arc<CaptureBuffer>>,
    capture: Option<Capture>,
    /// The search for a failed device. Like closing a device, it runs on its own thread, because a sound server that
    /// hangs blocks its callers for half a minute.
    search_thread: Option<JoinHandle<Result<InputDevice, AudioError>>>,
    retry_at: Instant,
    last_frames_at: Instant,
    last_nonzero_at: Instant,
    is_down: bool,
}

/// A background scan for devices of the same model.
struct Scan {
    thread: JoinHandle<()>,
    started_at: Instant,
}

impl DeviceMonitor {
    /// Creates a monitor for each device in `settings`, without opening any.
    pub fn create_all(settings: &AudioSettings) -> Vec<Self> {
        match &settings.devices[..] {
            _ if settings.remote => Vec::new(),
            [] => vec![Self::new(None, settings)],
            names => names.iter().map(|name| Self::new(Some(name.clone()), settings)).collect(),
        }
    }

    fn new(requested_name: Option<String>, settings: &AudioSettings) -> Self {
        let now = Instant::now();
        Self {
            requested_name,
            settings: settings.clone(),
            reserved_names: settings.devices.clone(),
            finder: None,
            latest_scan: None,
            input: None,
            state: None,
            buffer: None,
            capture: None,
            search_thread: None,
            retry_at: now,
            last_frames_at: now,
            last_nonzero_at: now,
            is_down: false,
        }
    }

    /// Looks for the device and returns its format. Returns `None` if it is already connected, if the retry interval
    /// has not elapsed, or if it is unavailable, in which case `state` has the cause.
    pub fn probe(&mut self) -> Option<AudioFormat> {
        if self.buffer.is_some() || Instant::now() < self.retry_at {
            return None;
        }
        if !self.is_down {
            self.last_frames_at = Instant::now();
        }
        let mut result = match &self.requested_name {
            Some(name) => InputDevice::find_by_name(name, &self.settings),
            None => InputDevice::find_preferred(&self.settings),
        };
        // Since the last meeting, the name may have passed to a sibling, or to a replacement of another model.
        if let Some(finder) = &self.finder {
            if self.requested_name.is_none() || result.as_ref().is_ok_and(|input| finder.is_other_model(input)) {
                self.finder = None;
            } else {
                result = finder.find_device();
            }
        }
        self.input = result.inspect_err(|error| self.report_failure(error)).ok();
        self.input.as_ref().map(InputDevice::format)
    }

    /// Starts capturing the probed device into a new ring, whose first frame is at `epoch`.
    /// The ring receives zeros while `muted` is set.
    pub fn connect(&mut self, format: AudioFormat, epoch: Instant, muted: Arc<AtomicBool>) -> RingReader {
        let (mut writer, reader) = create_ring(format);
        writer.muted = muted;
        self.buffer =
            Some(Arc::new(CaptureBuffer { writer: Mutex::new(writer), epoch, sample_rate: format.sample_rate }));
        if self.finder.is_none()
            && let Some(input) = &self.input
        {
            let finder = DeviceFinder::new(input.clone(), self.settings.clone(), self.reserved_names.clone());
            self.finder = Some(Arc::new(finder));
        }
        self.last_nonzero_at = epoch;
        // The time for which a named device was missing is an outage, which ends with its first audio.
        if !self.is_down || self.requested_name.is_none() {
            self.last_frames_at = epoch;
            self.is_down = false;
        }
        self.start_capture();
        reader
    }

    /// Closes the device and ends its ring. The next `probe` looks for the same device.
    pub fn disconnect(&mut self) {
        *self = Self {
            reserved_names: std::mem::take(&mut self.reserved_names),
            finder: self.finder.take(),
            ..Self::new(self.requested_name.take(), &self.settings)
        };
    }

    /// Sets `state` from `error`, closes the device, and schedules a retry.
    pub fn report_failure(&mut self, error: &AudioError) {
        let state = match error {
            AudioError::Capture { cause, .. } if cause.kind() == cpal::ErrorKind::DeviceBusy => DeviceState::Busy,
            AudioError::Capture { .. }
            | AudioError::NoDevice
            | AudioError::DeviceNotFound(_)
            | AudioError::DeviceDisconnected(_) => DeviceState::Missing,
            AudioError::DeviceStalled(_) => DeviceState::Stalled,
            _ => DeviceState::Unsuitable,
        };
        self.state = Some((state, error.to_string()));
        self.is_down = true;
        if let Some(capture) = self.capture.take() {
            capture.flags.failed.store(true, Relaxed);
            thread::spawn(move || drop(capture));
        }
        self.retry_at = Instant::now() + RETRY_INTERVAL;
    }

    /// Returns when the current outage began, if there is one.
    pub fn get_outage_start(&self) -> Option<Instant> {
        (self.is_down && (self.buffer.is_some() || self.requested_name.is_some())).then_some(self.last_frames_at)
    }

    pub fn is_connected(&self) -> bool {
        self.buffer.is_some()
    }

    /// Checks a connected device, or tries to reopen it. Must be called several times a second.
    /// Returns the span of an outage that has just ended.
    pub fn poll(&mut self) -> Option<Range<Instant>> {
        let buffer = self.buffer.as_ref()?;
        let expected_format = self.input.as_ref()?.format();
        let now = Instant::now();
        if self.capture.is_some() {
            self.start_scan_if_due(now);
            return self.check_capture(now);
        }
        // Silence lets the open turns end, and keeps the clock running.
        buffer.writer.lock().fill_to(buffer.get_clock_position());
        self.try_reopen(expected_format, now);
        None
    }

    /// Starts a search for the device when a retry is due, and reopens the device once a search has found it.
    fn try_reopen(&mut self, expected: AudioFormat, now: Instant) {
        if now >= self.retry_at
            && self.search_thread.is_none()
            && let Some(finder) = self.finder.clone()
        {
            self.search_thread = Some(thread::spawn(move || finder.find_device()));
        }
        let Some(search_thread) = self.search_thread.take_if(|thread| thread.is_finished()) else { return };
        let Ok(result) = search_thread.join() else { return };
        match result {
            Ok(input) if input.format() != expected => {
                self.report_failure(&AudioError::DeviceFormatChanged {
                    actual: input.format(),
                    name: input.name,
                    expected,
                });
            }
            Ok(input) => {
                self.input = Some(input);
                self.start_capture();
            }
            Err(error) => self.report_failure(&error),
        }
    }

    fn start_scan_if_due(&mut self, now: Instant) {
        let is_due = |scan: &Scan| scan.thread.is_finished() && now - scan.started_at > SCAN_INTERVAL;
        if self.latest_scan.as_ref().is_none_or(is_due)
            && let Some(finder) = self.finder.clone()
        {
            let thread = thread::spawn(move || drop(finder.scan_devices()));
            self.latest_scan = Some(Scan { thread, started_at: now });
        }
    }

    /// Updates `state` from the flags of the running capture. Returns the span of an outage that has just ended.
    fn check_capture(&mut self, now: Instant) -> Option<Range<Instant>> {
        let capture = self.capture.as_ref()?;
        let name = &self.input.as_ref()?.name;
        if capture.flags.failed.load(Relaxed) {
            self.report_failure(&AudioError::DeviceDisconnected(name.clone()));
            return None;
        }
        if !capture.flags.received_frames.swap(false, Relaxed) {
            let timeout = if self.last_frames_at > capture.started_at { STALL_TIMEOUT } else { FIRST_BLOCK_TIMEOUT };
            if now - self.last_frames_at.max(capture.started_at) > timeout {
                self.report_failure(&AudioError::DeviceStalled(name.clone()));
            }
            return None;
        }

        let previous_frames_at = std::mem::replace(&mut self.last_frames_at, now);
        if capture.flags.received_nonzero.swap(false, Relaxed) || self.is_down {
            self.last_nonzero_at = now;
        }
        let (state, message) = if now - self.last_nonzero_at < SILENCE_REPORT_DELAY {
            (DeviceState::Ok, "is delivering audio")
        } else {
            (DeviceState::Silent, "delivers only zeros; is it muted?")
        };
        if self.state.as_ref().is_none_or(|(previous_state, _)| *previous_state != state) {
            self.state = Some((state, format!("{name} {message}")));
        }
        if now - self.last_nonzero_at.max(capture.started_at) > SILENCE_REOPEN_INTERVAL {
            self.capture = None;
        }
        std::mem::take(&mut self.is_down).then_some(previous_frames_at..now)
    }

    fn start_capture(&mut self) {
        let (Some(input), Some(buffer)) = (&self.input, &self.buffer) else { return };
        match Capture::start(input, buffer.clone()) {
            Ok(capture) => self.capture = Some(capture),
            Err(error) => self.report_failure(&error),
        }
    }
}
