//! The thread that moves a meeting's audio from its sources' ring buffers into its stream, and so runs the front ends.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use crate::audio::{POLL_INTERVAL, ReadResult, RingReader};
use crate::frontend::FrontEnd;
use crate::recognizer::StreamHandle;
use crate::threads::{catch_panic, spawn_thread};
use crate::types::Time;

/// After this long with no speech, real-time audio is read in larger pieces, which costs far less.
const IDLE_AFTER: Duration = Duration::from_secs(5);
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A group of channels with its own format and layout.
pub struct Source {
    pub ring: RingReader,
    pub front_end: FrontEnd,
    /// Frames that have been read from the ring already, and come first.
    pub pre_roll: Vec<f32>,
}

/// The stream is finished once the sender has been dropped and all its sources have ended.
pub fn start_pump(stream: StreamHandle) -> Sender<Source> {
    let (sender, new_sources) = crossbeam_channel::unbounded();
    // A panic drops the stream, which reports a fault and ends the meeting.
    spawn_thread("front-end", move || catch_panic(|| run_pump(stream, &new_sources)));
    sender
}

fn run_pump(mut stream: StreamHandle, new_sources: &Receiver<Source>) {
    let control = stream.control();
    let mut rings: Vec<(usize, RingReader)> = Vec::new();
    let mut last_speech = (stream.last_speech_position(), Instant::now());
    let mut position_at_last_sleep = Time::ZERO;
    loop {
        let new_source =
            if rings.is_empty() { new_sources.recv().map_err(TryRecvError::from) } else { new_sources.try_recv() };
        match new_source {
            Ok(Source { ring, front_end, pre_roll }) => {
                // A device that was lost to a panic comes back under its old index.
                rings.retain(|(source, _)| *source != front_end.source_index());
                let source = stream.add_source(front_end);
                stream.push_audio(source, &pre_roll);
                rings.push((source, ring));
            }
            Err(TryRecvError::Disconnected) if rings.is_empty() => return stream.finish(),
            Err(_) => {}
        }
        if read_rings(&mut stream, &mut rings) {
            continue;
        }
        if stream.last_speech_position() != last_speech.0 {
            last_speech = (stream.last_speech_position(), Instant::now());
        }
        let advance = control.position() - std::mem::replace(&mut position_at_last_sleep, control.position());
        let is_idle = last_speech.1.elapsed() > IDLE_AFTER && advance < Time::from(IDLE_POLL_INTERVAL * 3);
        std::thread::sleep(if is_idle { IDLE_POLL_INTERVAL } else { POLL_INTERVAL });
    }
}

/// Reads each ring once, and removes those that have ended. Returns whether any was not empty.
fn read_rings(stream: &mut StreamHandle, rings: &mut Vec<(usize, RingReader)>) -> bool {
    let mut has_read = false;
    rings.retain_mut(|(source, ring)| {
        let result = ring.read();
        has_read |= result != ReadResult::Empty;
        match result {
            ReadResult::Frames(samples) => stream.push_audio(*source, samples),
            ReadResult::Gap { frames } => stream.push_gap(*source, frames),
            ReadResult::Loss { offset, frames } => stream.report_loss(*source, offset, frames),
            ReadResult::Empty => {}
            ReadResult::End => stream.finish_source(*source),
        }
        result != ReadResult::End
    });
    has_read
}
