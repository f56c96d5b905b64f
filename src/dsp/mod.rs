//! Signal processing that every layout shares: the STFT, noise estimation, gain control and Wiener filtering.

mod channel_stats;
mod gain;
mod noise_floor;
mod non_speech;
mod stft;
mod wiener;

pub use channel_stats::{ChannelStats, compute_power, to_decibels};
pub use gain::{AutomaticGainControl, normalize_level};
pub use noise_floor::NoiseFloorEstimator;
pub use non_speech::is_non_speech;
pub use rustfft::num_complex::Complex32;
pub use stft::{InverseStft, Stft};
pub use wiener::apply_wiener_filter;

use crate::types::Time;

/// The hop size of the front end: the samples from one frame to the next.
pub const HOP: usize = 256;
pub const HOP_TIME: Time = Time::from_samples(HOP);

/// One hop of one channel.
pub type Hop = [f32; HOP];

/// Returns `channel` of `frames`, which is one hop of interleaved audio.
pub fn extract_channel(frames: &[f32], channel: usize) -> Hop {
    std::array::from_fn(|index| frames[index * (frames.len() / HOP) + channel])
}
