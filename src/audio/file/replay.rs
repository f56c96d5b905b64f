//! Writes a file into a ring buffer in real time, as a capture device would.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::audio::ring::{RingReader, RingWriter, create_ring};
use crate::audio::{AudioError, AudioFile};

const BLOCK_DURATION: Duration = Duration::from_millis(10);

pub struct Replay {
    file: AudioFile,
    writer: RingWriter,
    speed: f64,
}

impl Replay {
    /// Creates a replay at `speed` times real time, and its ring, which receives zeros while `muted` is set.
    pub fn new(file: AudioFile, speed: f64, muted: Arc<AtomicBool>) -> (Self, RingReader) {
        let (mut writer, reader) = create_ring(file.format);
        writer.muted = muted;
        (Self { file, writer, speed }, reader)
    }

    /// Blocks until the file ends or `stop` is set. Above real time it waits for the reader, and so drops no audio.
    pub fn play(mut self, stop: &AtomicBool) -> Result<(), AudioError> {
        let format = self.file.format;
        let started_at = Instant::now();
        let block_samples =
            (f64::from(format.sample_rate) * BLOCK_DURATION.as_secs_f64()) as usize * format.channel_count;
        let samples_per_second = f64::from(format.sample_rate) * format.channel_count as f64 * self.speed;
        let mut samples_played = 0;
        while let Some(samples) = self.file.read()? {
            for block in samples.chunks(block_samples) {
                samples_played += block.len();
                let block_end = Duration::from_secs_f64(samples_played as f64 / samples_per_second);
                std::thread::sleep(block_end.saturating_sub(started_at.elapsed()));
                while self.speed > 1.0 && !self.writer.has_capacity_for(block.len()) && self.writer.has_reader() {
                    std::thread::sleep(BLOCK_DURATION);
                }
                if stop.load(Ordering::Relaxed) {
                    return Ok(());
                }
                self.writer.write(block.iter().copied());
            }
        }
        Ok(())
    }
}
