//! A room's side of a meeting that is running or ending: its audio input, its timeline, and what it has been told.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crossbeam_channel::Sender;

use super::levels::LevelMeters;
use super::pending_source::PendingSource;
use super::pump::{Source, start_pump};
use super::status::RoomSpec;
use super::{ReplayOptions, RoomKind, RunningReplay};
use crate::audio::Replay;
use crate::frontend::{FrontEnd, MAX_STARTUP_DELAY};
use crate::meeting::{MeetingHandle, MeetingRecorder, MeetingStreamOptions, ServiceError, StopReason};
use crate::threads::spawn_thread;
use crate::transcript::EventPayload;
use crate::types::{DeviceState, Time};

pub struct ActiveMeeting {
    pub handle: MeetingHandle,
    pub level_meters: LevelMeters,
    pub recorder: Option<MeetingRecorder>,
    /// The instant at which the meeting's clock showed `start_time`, which is not zero if it was resumed.
    pub start_instant: Instant,
    start_time: Time,
    stop_instant: Option<Instant>,
    /// From this instant on, a room without devices ends the meeting once its remote sources have left.
    pub auto_end_after: Option<Instant>,
    /// Dropping it lets the stream finish.
    pump: Option<Sender<Source>>,
    /// Stops the player of a replay.
    is_stopped: Arc<AtomicBool>,
    announced_states: HashMap<usize, DeviceState>,
    sourceless_since: Option<Instant>,
}

impl ActiveMeeting {
    /// Opens the stream of `handle`, whose clock shows `start_time` at `start_instant`.
    pub fn open(
        spec: &RoomSpec,
        handle: MeetingHandle,
        start_time: Time,
        start_instant: Instant,
    ) -> Result<Self, ServiceError> {
        let stream = handle.open_stream(MeetingStreamOptions {
            stream: spec.config.stream_options(&spec.name, spec.class, spec.context.clone()),
            wall_clock_start: (spec.kind != RoomKind::Replay).then_some(start_instant),
            records_audio: spec.config.meetings.record,
        })?;
        Ok(Self {
            handle,
            level_meters: LevelMeters::default(),
            recorder: stream.recorder,
            start_instant,
            start_time,
            stop_instant: None,
            auto_end_after: None,
            pump: Some(start_pump(stream.handle)),
            is_stopped: Arc::default(),
            announced_states: HashMap::new(),
            sourceless_since: None,
        })
    }

    pub fn add_source(&self, pending: PendingSource) {
        let (mut source, first_frame_at) = pending.into_source(self.start_instant);
        source.front_end = self.add_taps(source.front_end.starting_at(self.to_meeting_time(first_frame_at)), false);
        self.send_to_pump(source);
    }

    /// Plays a file as the meeting's only source.
    pub fn play_file(&mut self, options: ReplayOptions, is_muted: Arc<AtomicBool>) -> RunningReplay {
        let (replay, ring) = Replay::new(options.file, options.speed, is_muted);
        let front_end = self.add_taps(options.front_end, options.speed > 1.0);
        self.send_to_pump(Source { ring, front_end, pre_roll: Vec::new() });
        self.pump = None;
        let is_stopped = self.is_stopped.clone();
        RunningReplay { meeting: self.handle.clone(), player: spawn_thread("replay", move || replay.play(&is_stopped)) }
    }

    /// Stops the meeting's clock. [`Self::close_input`] must follow once the sources have been closed.
    pub fn stop(&mut self, reason: StopReason, now: Instant) {
        self.handle.stop(reason);
        self.track_sourceless_span(true, now);
        self.stop_instant = Some(now);
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Takes no more sources, so the stream finishes after their last audio.
    pub fn close_input(&mut self, reason: StopReason) {
        if let Some(_pump) = self.pump.take()
            && reason != StopReason::Suspend
        {
            self.handle.announce(EventPayload::Ending);
        }
    }

    /// Returns the time since the last word, or since the meeting was started or resumed.
    pub fn get_silence_duration(&self, now: Instant) -> Time {
        let status = self.handle.get_status();
        status.get_duration(now) - status.last_speech_end.max(self.start_time)
    }

    pub fn announce_off_record(&self, is_off_record: bool, now: Instant) {
        let time = self.handle.get_status().get_duration(now).max(self.start_time);
        self.handle.announce(EventPayload::Record { is_off_record, time });
    }

    pub fn announce_device_state(&mut self, source: usize, state: DeviceState) {
        if self.announced_states.insert(source, state) != Some(state) {
            self.handle.announce(EventPayload::Device { source, state });
        }
    }

    /// Announces the part of `span` that lies in the meeting.
    pub fn announce_gap(&self, span: Range<Instant>) {
        let start = self.to_meeting_time(span.start);
        let end = self.to_meeting_time(span.end.min(self.stop_instant.unwrap_or(span.end)));
        if start < end {
            self.handle.announce(EventPayload::Gap { start, end });
        }
    }

    /// Announces a span in which the room had no source at all as a gap, once it is over.
    pub fn track_sourceless_span(&mut self, has_source: bool, now: Instant) {
        if !has_source {
            self.sourceless_since.get_or_insert(now);
        } else if let Some(start) = self.sourceless_since.take()
            && Time::from(now - start) > MAX_STARTUP_DELAY
        {
            self.announce_gap(start..now);
        }
    }

    fn to_meeting_time(&self, instant: Instant) -> Time {
        self.start_time + instant.saturating_duration_since(self.start_instant).into()
    }

    /// Connects the level meters and the recorder. If `is_lossless`, the audio waits for a slow disk.
    fn add_taps(&self, front_end: FrontEnd, is_lossless: bool) -> FrontEnd {
        let source = front_end.source_index();
        let channel_count = front_end.channel_count();
        let level_meters = self.level_meters.clone();
        let mut recording =
            self.recorder.as_ref().map(|recorder| recorder.create_queue(source, channel_count, is_lossless));
        front_end.with_tap(Box::new(move |time, hop| {
            if let Some(recording) = &mut recording {
                recording.push(time, hop);
            }
            level_meters.push(source, channel_count, hop);
        }))
    }

    fn send_to_pump(&self, source: Source) {
        if let Some(pump) = &self.pump {
            // It fails if the pump has panicked, which ends the meeting.
            let _ = pump.send(source);
        }
    }
}
