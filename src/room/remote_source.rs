//! A room's source on another machine. It outlasts a network outage, and any one meeting.
//!
//! Its audio waits in a jitter buffer, which knows when each block was captured, and then goes into a ring buffer.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::IngestMessage;
use super::jitter_buffer::{Block, BlockKind, JitterBuffer};
use super::off_record::OffRecordSpans;
use crate::audio::{AudioFormat, RingReader, RingWriter, create_ring};
use crate::types::DeviceState;

/// How long a source whose connection has broken may take to come back.
pub const RECONNECT_TIMEOUT: Duration = Duration::from_secs(90);
/// A source that sends nothing for this long is reported as missing.
const STALL_TIMEOUT: Duration = Duration::from_secs(3);
/// A backlog goes to the recognizer at this multiple of real time.
const CATCH_UP_SPEED: u32 = 2;
/// How far that speed may be exceeded at once. It covers the room's poll interval.
const MAX_BURST: Duration = Duration::from_millis(100);
/// A source's first audio may seem this much older than the meeting that its connection starts.
const MEETING_START_MARGIN_SECONDS: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConnectionId {
    pub source_index: usize,
    /// Counts the source's connections from 1. Only the newest may deliver audio.
    pub number: u64,
}

pub enum IngestResult {
    Accepted {
        received_bytes: u64,
    },
    QueueFull,
    /// The feed has ended, or has a newer connection.
    Closed,
}

pub struct RemoteSource {
    pub feed_id: String,
    pub format: AudioFormat,
    pub connection: ConnectionId,
    /// The zero of the jitter buffer's times.
    first_connected_at: Instant,
    last_received_at: Instant,
    ended_at: Option<Instant>,
    next_block_due: Instant,
    buffer: JitterBuffer,
    sink: Option<Sink>,
}

/// The ring through which the source's audio reaches a meeting, or the detector of speech.
struct Sink {
    writer: RingWriter,
    sample_rate: u32,
    /// The capture time of the ring's first frame.
    start_seconds: f64,
    /// The ring position at which the current run of lost blocks began.
    loss_start: Option<u64>,
    cutoff: Option<Cutoff>,
}

/// The end of the meeting, and the stream position up to which the audio belongs to it.
#[derive(Clone, Copy)]
struct Cutoff {
    time: Instant,
    position: u64,
}

impl Sink {
    fn write(&mut self, block: &Block) {
        if block.kind == BlockKind::Lost {
            self.loss_start.get_or_insert(self.writer.position());
        } else {
            self.end_loss();
        }
        if block.follows_sleep {
            self.skip_to(block.capture_time.start);
        }
        let gain = if block.kind == BlockKind::Audio { 1.0 / 32_768.0 } else { 0.0 };
        self.writer.write(block.bytes.as_chunks().0.iter().map(|sample| gain * f32::from(i16::from_le_bytes(*sample))));
    }

    fn skip_to(&mut self, seconds: f64) {
        self.writer.skip_to(((seconds - self.start_seconds) * f64::from(self.sample_rate)) as u64);
    }

    fn end_loss(&mut self) {
        if let Some(start) = self.loss_start.take() {
            self.writer.mark_loss(start..self.writer.position());
        }
    }
}

impl RemoteSource {
    pub fn new(feed_id: String, source_index: usize, format: AudioFormat, now: Instant) -> Self {
        Self {
            feed_id,
            format,
            connection: ConnectionId { source_index, number: 1 },
            first_connected_at: now,
            last_received_at: now,
            ended_at: None,
            next_block_due: now,
            buffer: JitterBuffer::new(format),
            sink: None,
        }
    }

    pub fn reconnect(&mut self, now: Instant) {
        self.connection.number += 1;
        self.last_received_at = now;
    }

    pub fn received_bytes(&self) -> u64 {
        self.buffer.received_bytes()
    }

    /// Returns whether more audio may come.
    pub fn is_open(&self, now: Instant) -> bool {
        self.ended_at.is_none() && now < self.last_received_at + RECONNECT_TIMEOUT
    }

    pub fn is_attached(&self) -> bool {
        self.sink.is_some()
    }

    /// It is [`DeviceState::Closed`] once the source has left and all of its audio has been forwarded.
    pub fn get_state(&self, now: Instant) -> DeviceState {
        if !self.is_open(now) && !self.buffer.has_audio_before(u64::MAX) && self.sink.is_none() {
            DeviceState::Closed
        } else if self.ended_at.unwrap_or(now) < self.last_received_at + STALL_TIMEOUT {
            DeviceState::Ok
        } else {
            DeviceState::Missing
        }
    }

    pub fn receive(&mut self, message: IngestMessage, arrived_at: Instant) -> IngestResult {
        match message {
            _ if self.ended_at.is_some() => return IngestResult::Closed,
            IngestMessage::Audio(bytes) => {
                self.last_received_at = arrived_at;
                if self.buffer.is_full() {
                    return IngestResult::QueueFull;
                }
                self.buffer.push(&bytes, self.to_seconds(arrived_at));
            }
            IngestMessage::Lost(positions) => self.buffer.mark_lost(positions),
            IngestMessage::End => self.ended_at = Some(arrived_at),
        }
        IngestResult::Accepted { received_bytes: self.received_bytes() }
    }

    /// Creates a ring for the audio from now on. Also returns the capture time of its first frame.
    pub fn attach(&mut self, meeting_start: Option<Instant>) -> (RingReader, Instant) {
        let (writer, reader) = create_ring(self.format);
        let min_start = meeting_start.map_or(0.0, |start| self.to_seconds(start).max(0.0));
        let start_seconds = self.buffer.get_next_capture_time().max(min_start);
        self.sink =
            Some(Sink { writer, sample_rate: self.format.sample_rate, start_seconds, loss_start: None, cutoff: None });
        (reader, self.first_connected_at + Duration::from_secs_f64(start_seconds))
    }

    /// Makes [`Self::forward`] close the ring after the audio that has arrived so far.
    pub fn end_meeting(&mut self, now: Instant) {
        if let Some(sink) = &mut self.sink {
            sink.cutoff.get_or_insert(Cutoff { time: now, position: self.buffer.received_bytes() });
        }
    }

    /// Moves the blocks that are due from the jitter buffer to the ring, and closes the ring after the last.
    /// Without a ring they are dropped, unless there is a meeting, which may attach one.
    pub fn forward(&mut self, meeting_start: Option<Instant>, off_record_spans: &OffRecordSpans, now: Instant) {
        let meeting_start = meeting_start.map(|start| self.to_seconds(start));
        let to_seconds = |instant| self.to_seconds(instant);
        let mut muted_spans: Vec<Range<f64>> = off_record_spans
            .iter()
            .map(|span| to_seconds(span.start)..span.end.map_or(f64::INFINITY, to_seconds))
            .collect();
        muted_spans.extend(meeting_start.map(|start| f64::NEG_INFINITY..start - MEETING_START_MARGIN_SECONDS));

        let cutoff = self.sink.as_ref().and_then(|sink| sink.cutoff);
        let end_position = cutoff.map_or(u64::MAX, |cutoff| cutoff.position);
        let is_flushing = !self.is_open(now) || cutoff.is_some();
        self.sink.take_if(|sink| !sink.writer.has_reader());
        while (self.next_block_due <= now || cutoff.is_some())
            && self.buffer.has_audio_before(end_position)
            && self
                .sink
                .as_ref()
                .map_or(meeting_start.is_none(), |sink| sink.writer.has_capacity_for(self.buffer.block_bytes()))
            && let Some(block) = self.buffer.pop(self.to_seconds(now), &muted_spans, is_flushing)
        {
            let duration = Duration::from_secs_f64(self.buffer.to_seconds(block.bytes.len() as u64));
            self.next_block_due = self.next_block_due.clamp(now - MAX_BURST, now) + duration / CATCH_UP_SPEED;
            // Audio from before the meeting takes no time in it.
            if let Some(sink) = &mut self.sink
                && meeting_start.is_none_or(|start| block.capture_time.end > start)
            {
                sink.write(&block);
            }
        }
        if is_flushing && !self.buffer.has_audio_before(end_position) {
            self.close_sink(self.ended_at.or(cutoff.map(|cutoff| cutoff.time)).unwrap_or(now));
        }
    }

    /// An outage that lasts until `end` becomes a gap.
    fn close_sink(&mut self, end: Instant) {
        let Some(mut sink) = self.sink.take() else { return };
        sink.end_loss();
        if self.buffer.is_stalled() || end > self.last_received_at + STALL_TIMEOUT {
            sink.skip_to(self.to_seconds(end));
        }
    }

    /// Converts `instant` to the jitter buffer's time, which is negative before the first connection.
    fn to_seconds(&self, instant: Instant) -> f64 {
        instant.duration_since(self.first_connected_at).as_secs_f64()
            - self.first_connected_at.duration_since(instant).as_secs_f64()
    }
}
