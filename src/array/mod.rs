//! Microphone array processing for any geometry: talker tracking by time difference of arrival (TDOA), live
//! beamforming, and mask-based source separation for the second pass.

/// Compiles `$body` for the SIMD width of `$kernel`. The functions that it calls must be `#[inline(always)]`.
macro_rules! vectorized {
    ($kernel:expr, $body:expr) => {
        $kernel.run_vectorized(
            #[inline(always)]
            || $body,
        )
    };
}

mod beamformer;
mod bearing;
mod channel_health;
mod gcc_phat;
mod hermitian;
mod masks;
mod mvdr;
mod noise_covariance;
mod posteriors;
mod settings;
mod simd;
mod spectrogram;
mod track;
mod tracker;
mod tracking_beamformer;
mod wpe;

pub use bearing::estimate_bearing;
pub use channel_health::ChannelHealthMonitor;
pub use masks::{MaskGuide, TimeFrequencyMasks};
pub use mvdr::{beamform_mvdr, delay_and_sum};
pub use settings::ArraySettings;
pub use spectrogram::Spectrogram;
pub use tracker::TrackMerge;
pub use tracking_beamformer::{BeamOutput, TrackingBeamformer};
pub use wpe::dereverberate;

use crate::dsp::HOP;

const FFT_SIZE: usize = 1024;
/// Spectra are processed in blocks of [`simd::LANE_COUNT`] bins. The Nyquist bin, at 8 kHz, is omitted.
const BLOCK_COUNT: usize = FFT_SIZE / 2 / simd::LANE_COUNT;
/// The delay from a beamformer's input to its output.
pub const LATENCY_HOPS: usize = FFT_SIZE / HOP - 1;
/// The maximum number of microphones that are beamformed together.
pub const MAX_MICROPHONES: usize = 8;

/// Returns at most `max_count` of `channels`, at evenly spaced indices.
pub fn select_evenly_spaced(channels: &[usize], max_count: usize) -> Vec<usize> {
    let count = max_count.min(channels.len());
    (0..count).map(|index| channels[index * channels.len() / count]).collect()
}

/// Returns the index in `old_channels` of each of `new_channels`, or `None` for a channel that was added.
fn find_old_indices(old_channels: &[usize], new_channels: &[usize]) -> Vec<Option<usize>> {
    new_channels.iter().map(|new| old_channels.iter().position(|old| old == new)).collect()
}
