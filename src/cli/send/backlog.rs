//! The buffer of captured audio that the daemon has not acknowledged.

use std::collections::VecDeque;
use std::ops::Range;

use crate::audio::to_pcm16;

/// Interleaved 16-bit little-endian samples. A position is a byte offset from the start of the capture.
#[derive(Default)]
pub struct Backlog {
    bytes: VecDeque<u8>,
    /// The position of the first byte.
    start: u64,
    /// The positions at which silence replaces lost audio, in order.
    lost_ranges: VecDeque<Range<u64>>,
}

/// Consecutive bytes of the backlog, and the parts of the lost ranges that lie in them.
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub lost_ranges: Vec<Range<u64>>,
}

impl Backlog {
    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn push(&mut self, samples: &[f32], is_lost: bool) {
        let start = self.end();
        self.bytes.extend(samples.iter().flat_map(|sample| to_pcm16(*sample).to_le_bytes()));
        let end = self.end();
        if is_lost && start < end {
            match self.lost_ranges.back_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => self.lost_ranges.push_back(start..end),
            }
        }
    }

    /// Copies up to `max_bytes` from `position`. Returns `None` if the audio at `position` has been discarded.
    pub fn copy_chunk(&self, position: u64, max_bytes: usize) -> Option<Chunk> {
        let offset = position.checked_sub(self.start)? as usize;
        let bytes: Vec<u8> = self.bytes.iter().skip(offset).take(max_bytes).copied().collect();
        let end = position + bytes.len() as u64;
        let intersections = self.lost_ranges.iter().map(|range| range.start.max(position)..range.end.min(end));
        Some(Chunk { bytes, lost_ranges: intersections.filter(|range| !range.is_empty()).collect() })
    }

    pub fn discard_before(&mut self, position: u64) {
        let byte_count = (position.saturating_sub(self.start) as usize).min(self.bytes.len());
        self.bytes.drain(..byte_count);
        self.start += byte_count as u64;
        self.lost_ranges.retain(|range| range.end > self.start);
    }

    /// Discards the oldest audio, so that at most `max_bytes` remain.
    pub fn limit_size(&mut self, max_bytes: u64) {
        self.discard_before(self.end().saturating_sub(max_bytes));
    }
}
