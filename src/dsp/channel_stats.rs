//! Measures one channel's speech level, noise level and bandwidth.

use super::{Complex32, HOP, Hop, Stft};
use crate::types::SAMPLE_RATE;

const BIN_COUNT: usize = HOP + 1;
/// The bins in one band of 250 Hz.
const BINS_PER_BAND: usize = 8;
/// -55 dB. A band with less than this fraction of the strongest band's power has been filtered out.
const MIN_BAND_POWER_FRACTION: f32 = 3e-6;

/// Statistics over all hops that have been pushed.
#[derive(Clone)]
pub struct ChannelStats {
    /// The level of each hop, in dBFS.
    levels: Vec<f32>,
    /// The sum of all frames' power spectra.
    power_spectrum: Vec<f32>,
    stft: Stft,
}

impl Default for ChannelStats {
    fn default() -> Self {
        Self { levels: Vec::new(), power_spectrum: vec![0.0; BIN_COUNT], stft: Stft::new(2 * HOP) }
    }
}

/// Returns the mean power of `hop`, without its DC offset.
pub fn compute_power(hop: &Hop) -> f32 {
    let mean = hop.iter().sum::<f32>() / HOP as f32;
    hop.iter().map(|sample| (sample - mean).powi(2)).sum::<f32>() / HOP as f32
}

/// Converts `mean_power` to dBFS, with a minimum of -100.
pub fn to_decibels(mean_power: f32) -> f32 {
    10.0 * mean_power.max(1e-10).log10()
}

impl ChannelStats {
    pub fn push(&mut self, hop: &Hop) {
        self.levels.push(to_decibels(compute_power(hop)));
        let mean = hop.iter().sum::<f32>() / HOP as f32;
        let mut spectrum = [Complex32::ZERO; BIN_COUNT];
        self.stft.push(hop.map(|sample| sample - mean), &mut spectrum);
        for (sum, bin) in self.power_spectrum.iter_mut().zip(spectrum) {
            *sum += bin.norm_sqr();
        }
    }

    /// Returns the level in dBFS that `fraction` of the hops are below.
    pub fn compute_level_quantile(&self, fraction: f32) -> f32 {
        let mut levels = self.levels.clone();
        levels.sort_by(f32::total_cmp);
        levels.get((fraction * levels.len() as f32) as usize).copied().unwrap_or(to_decibels(0.0))
    }

    /// Returns the bandwidth in hertz, which is at most the model's Nyquist frequency of 8000.
    pub fn estimate_bandwidth(&self) -> usize {
        let bands = self.power_spectrum.as_chunks::<BINS_PER_BAND>().0;
        let band_powers: Vec<f32> = bands.iter().map(|bins| bins.iter().sum()).collect();
        let threshold = MIN_BAND_POWER_FRACTION * band_powers.iter().copied().fold(0.0, f32::max);
        let highest_band = band_powers.iter().rposition(|band_power| *band_power > threshold);
        highest_band.map_or(0, |index| (index + 1) * SAMPLE_RATE as usize / 2 / bands.len())
    }
}
