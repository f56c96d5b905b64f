//! The lock-free ring buffer from a source to its room. An overrun becomes a gap at the position where it occurred.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ringbuf::traits::{Consumer, Observer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};

use super::AudioFormat;

/// The interval at which a ring is read. An audio callback may not take a lock, so it cannot wake the reader.
pub const POLL_INTERVAL: Duration = Duration::from_millis(8);
const CAPACITY_SECONDS: usize = 4;
const MAX_GAP_MARKERS: usize = 64;
const WRITE_BLOCK_SAMPLES: usize = 512;

#[derive(Clone, Copy)]
struct GapMarker {
    /// The number of samples that were written before the marker.
    sample_position: u64,
    frame_count: u64,
    /// The `offset` of a [`ReadResult::Loss`], or `None` for a [`ReadResult::Gap`].
    loss_offset: Option<i64>,
}

/// The producer. It never allocates, locks or logs, so it is safe in an audio callback. Dropping it ends the source.
pub struct RingWriter {
    /// While this is set, zeros are written in place of the samples.
    pub muted: Arc<AtomicBool>,
    samples: HeapProd<f32>,
    gap_markers: HeapProd<GapMarker>,
    channel_count: usize,
    /// The frames that were dropped or skipped since the last successful write.
    pending_gap: GapMarker,
    position: u64,
}

/// The consumer.
pub struct RingReader {
    pub format: AudioFormat,
    samples: HeapCons<f32>,
    gap_markers: HeapCons<GapMarker>,
    samples_read: u64,
    buffer: Vec<f32>,
}

#[derive(Debug, PartialEq)]
pub enum ReadResult<'a> {
    /// Whole interleaved frames.
    Frames(&'a [f32]),
    /// `frames` frames are missing at the read position.
    Gap { frames: u64 },
    /// Silence replaces lost audio, on some or all channels, in the `frames` frames that start `offset` frames from
    /// the read position.
    Loss { offset: i64, frames: u64 },
    /// No frames are available yet.
    Empty,
    /// The writer was dropped, and everything has been read.
    End,
}

pub fn create_ring(format: AudioFormat) -> (RingWriter, RingReader) {
    let samples_per_second = format.sample_rate as usize * format.channel_count;
    let (sample_producer, sample_consumer) = HeapRb::new(CAPACITY_SECONDS * samples_per_second).split();
    let (marker_producer, marker_consumer) = HeapRb::new(MAX_GAP_MARKERS).split();
    let writer = RingWriter {
        muted: Arc::default(),
        samples: sample_producer,
        gap_markers: marker_producer,
        channel_count: format.channel_count,
        pending_gap: GapMarker { sample_position: 0, frame_count: 0, loss_offset: None },
        position: 0,
    };
    let reader = RingReader {
        format,
        samples: sample_consumer,
        gap_markers: marker_consumer,
        samples_read: 0,
        buffer: vec![0.0; (samples_per_second / 4).next_multiple_of(format.channel_count)],
    };
    (writer, reader)
}

impl RingWriter {
    /// Writes all of `samples`, which are whole frames, or none, since a partial frame would rotate the channels.
    pub fn write(&mut self, mut samples: impl ExactSizeIterator<Item = f32>) {
        let frame_count = (samples.len() / self.channel_count) as u64;
        if self.has_capacity_for(samples.len()) && self.flush_pending_gap() {
            let is_muted = self.muted.load(Ordering::Relaxed);
            // Pushing a slice is several times as fast as pushing an iterator.
            let mut block = [0.0; WRITE_BLOCK_SAMPLES];
            while samples.len() > 0 {
                let block = &mut block[..samples.len().min(WRITE_BLOCK_SAMPLES)];
                for (slot, sample) in block.iter_mut().zip(&mut samples) {
                    *slot = if is_muted { 0.0 } else { sample };
                }
                self.pending_gap.sample_position += self.samples.push_slice(block) as u64;
            }
        } else {
            self.pending_gap.frame_count += frame_count;
        }
        self.position += frame_count;
    }

    /// Advances to frame `position` of the source, and reports the frames before it as a gap.
    pub fn skip_to(&mut self, position: u64) {
        self.pending_gap.frame_count += position.saturating_sub(self.position);
        self.position = self.position.max(position);
    }

    /// Returns how many frames have been written or skipped.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Tells the reader that the frames at `positions`, written or not yet, hold silence in place of lost audio.
    pub fn mark_loss(&mut self, positions: Range<u64>) {
        if !positions.is_empty() && self.flush_pending_gap() {
            let marker = GapMarker {
                sample_position: self.pending_gap.sample_position,
                frame_count: positions.end - positions.start,
                loss_offset: Some(positions.start as i64 - self.position as i64),
            };
            // The marker queue is full only while the ring overruns, which is itself reported as a gap.
            let _ = self.gap_markers.try_push(marker);
        }
    }

    /// Writes silence up to frame `position` of the source.
    pub fn fill_to(&mut self, position: u64) {
        self.write(std::iter::repeat_n(0.0, position.saturating_sub(self.position) as usize * self.channel_count));
    }

    pub fn has_capacity_for(&self, sample_count: usize) -> bool {
        self.samples.vacant_len() >= sample_count
    }

    pub fn has_reader(&self) -> bool {
        self.samples.read_is_held()
    }

    /// Queues the pending gap, if there is one. Returns `false` if the marker queue is full.
    fn flush_pending_gap(&mut self) -> bool {
        let is_flushed = self.pending_gap.frame_count == 0 || self.gap_markers.try_push(self.pending_gap).is_ok();
        if is_flushed {
            self.pending_gap.frame_count = 0;
        }
        is_flushed
    }
}

impl Drop for RingWriter {
    fn drop(&mut self) {
        self.flush_pending_gap();
    }
}

impl RingReader {
    /// Returns the next frames or marker, without blocking.
    pub fn read(&mut self) -> ReadResult<'_> {
        // The order of the three loads matters: an ended source has then written all its samples, and every marker
        // among the available samples is visible.
        let has_ended = !self.samples.write_is_held();
        let available = self.samples.occupied_len().min(self.buffer.len());
        let readable = match self.gap_markers.try_peek().copied() {
            Some(marker) if marker.sample_position == self.samples_read => {
                self.gap_markers.skip(1);
                return match marker.loss_offset {
                    Some(offset) => ReadResult::Loss { offset, frames: marker.frame_count },
                    None => ReadResult::Gap { frames: marker.frame_count },
                };
            }
            Some(marker) => available.min((marker.sample_position - self.samples_read) as usize),
            None => available,
        };
        let sample_count = self.samples.pop_slice(&mut self.buffer[..readable - readable % self.format.channel_count]);
        self.samples_read += sample_count as u64;
        match sample_count {
            0 if has_ended => ReadResult::End,
            0 => ReadResult::Empty,
            _ => ReadResult::Frames(&self.buffer[..sample_count]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overruns_preserve_channel_order_and_position() {
        let (writer, mut reader) = create_ring(AudioFormat { sample_rate: 100, channel_count: 3 });
        let mut writer = Some(writer);
        let mut rng = fastrand::Rng::with_seed(4);
        let mut write_position = 0;
        let mut read_position = 0;
        let mut lost_frames = 0;
        loop {
            if let Some(writer) = &mut writer {
                let frame_count = rng.usize(1..60);
                writer.write((3 * write_position..3 * (write_position + frame_count)).map(|sample| sample as f32));
                write_position += frame_count;
            }
            if write_position > 20_000 {
                writer = None;
            }
            match reader.read() {
                ReadResult::Frames(samples) => {
                    assert!(samples.iter().zip(3 * read_position..).all(|(&sample, index)| sample == index as f32));
                    read_position += samples.len() / 3;
                }
                ReadResult::Gap { frames } => {
                    read_position += frames as usize;
                    lost_frames += frames;
                }
                ReadResult::Loss { .. } => unreachable!("no loss was marked"),
                ReadResult::Empty => {}
                ReadResult::End => break,
            }
        }
        assert!(lost_frames > 0);
        assert_eq!(read_position, write_position);
    }
}
