//! A meeting's clock, which gives its duration so far.

use std::time::Instant;

use crate::recognizer::StreamControl;
use crate::types::Time;

/// It shows the later of the wall clock and the audio's position, so it goes on while a room has no source.
#[derive(Clone)]
pub struct MeetingClock {
    /// What the clock showed at `wall_clock_start`, or where it has stopped.
    offset: Time,
    wall_clock_start: Option<Instant>,
    stream: Option<StreamControl>,
}

impl MeetingClock {
    pub fn stopped_at(time: Time) -> Self {
        Self { offset: time, wall_clock_start: None, stream: None }
    }

    /// Follows `stream` from now on, and also the wall clock if `wall_clock_start` is given.
    pub fn start(&mut self, stream: StreamControl, wall_clock_start: Option<Instant>) {
        self.stream = Some(stream);
        self.wall_clock_start = wall_clock_start;
    }

    /// Follows only the audio from now on.
    pub fn stop_wall_clock(&mut self, now: Instant) {
        self.offset = self.get_time(now);
        self.wall_clock_start = None;
    }

    pub fn get_time(&self, now: Instant) -> Time {
        let elapsed = self.wall_clock_start.map_or(Time::ZERO, |start| now.saturating_duration_since(start).into());
        (self.offset + elapsed).max(self.stream.as_ref().map_or(Time::ZERO, StreamControl::position))
    }
}
