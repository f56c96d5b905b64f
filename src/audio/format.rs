//! The format of interleaved audio, its limits, and helpers for samples.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

pub const MAX_CHANNELS: usize = 32;
pub const SUPPORTED_SAMPLE_RATES: RangeInclusive<u32> = 8_000..=192_000;

/// The sample rate and channel count of interleaved frames, as a source delivers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AudioFormat {
    pub sample_rate: u32,
    pub channel_count: usize,
}

impl AudioFormat {
    pub fn duration(self, frame_count: u64) -> Duration {
        Duration::from_secs(frame_count) / self.sample_rate
    }
}

impl fmt::Display for AudioFormat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} channel{} at {} Hz",
            self.channel_count,
            if self.channel_count == 1 { "" } else { "s" },
            self.sample_rate
        )
    }
}

/// Converts a sample with a full scale of 1 to 16-bit PCM, saturating.
pub fn to_pcm16(sample: f32) -> i16 {
    (sample * 32_768.0).round() as i16
}

/// Copies the interleaved frames of `input` into `channels` of the frames of `output`, until either ends.
pub(super) fn copy_into_channels(
    input: &[f32],
    channels: Range<usize>,
    output: &mut [f32],
    output_channel_count: usize,
) {
    let input_frames = input.chunks_exact(channels.len());
    for (output_frame, input_frame) in output.chunks_exact_mut(output_channel_count).zip(input_frames) {
        output_frame[channels.clone()].copy_from_slice(input_frame);
    }
}
