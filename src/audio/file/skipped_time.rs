//! Estimates the duration of corrupt data from the bytes that a demuxer skipped, at the mean bit rate so far.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use symphonia::core::packet::Packet;

use super::peek_reader::{MAX_READ_BYTES, PeekReader};

/// Fewer skipped bytes than this may be only the demuxer's read-ahead.
const MIN_SKIPPED_BYTES: u64 = 2 * MAX_READ_BYTES as u64;

pub struct SkippedTimeEstimator {
    bytes_read: Arc<AtomicU64>,
    previous_position: Option<u64>,
    valid_bytes: u64,
    valid_seconds: f64,
}

impl SkippedTimeEstimator {
    pub fn new(reader: &PeekReader) -> Self {
        Self { bytes_read: reader.bytes_read.clone(), previous_position: None, valid_bytes: 0, valid_seconds: 0.0 }
    }

    /// Returns the seconds that were skipped before `packet`. Must be called for each valid packet as it is read.
    pub fn estimate_seconds_before(&mut self, packet: &Packet, packet_seconds: f64) -> f64 {
        let position = self.bytes_read.load(Ordering::Relaxed);
        let packet_bytes = packet.data.len() as u64;
        let previous_position = self.previous_position.replace(position);
        let skipped_bytes = previous_position.map_or(0, |previous| (position - previous).saturating_sub(packet_bytes));
        self.valid_bytes += packet_bytes;
        self.valid_seconds += packet_seconds;
        if skipped_bytes < MIN_SKIPPED_BYTES {
            return 0.0;
        }
        skipped_bytes as f64 * self.valid_seconds / self.valid_bytes as f64
    }
}
