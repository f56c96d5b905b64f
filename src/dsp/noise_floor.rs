//! Estimates one channel's noise spectrum by minimum statistics: the recent minima of its smoothed power.

use super::Complex32;
use crate::nn::float;

/// The weight of the past in the smoothed power.
const SMOOTHING: f32 = 0.85;
/// Minima are tracked over `SUBWINDOW_COUNT` subwindows of `SUBWINDOW_FRAMES`: about 2 s, in which speech pauses in
/// every band.
const SUBWINDOW_COUNT: usize = 4;
const SUBWINDOW_FRAMES: usize = 32;
/// The ratio of the mean of stationary noise to its minimum, for this smoothing and window length.
const BIAS_COMPENSATION: f32 = 2.0;

#[derive(Clone)]
pub struct NoiseFloorEstimator {
    smoothed_power: Vec<f32>,
    /// Each bin's minimum in each subwindow. The current subwindow is last.
    minima: [Vec<f32>; SUBWINDOW_COUNT],
    noise_power: Vec<f32>,
    frame_count: usize,
}

impl NoiseFloorEstimator {
    pub fn new(bin_count: usize) -> Self {
        Self {
            smoothed_power: vec![0.0; bin_count],
            minima: std::array::from_fn(|_| vec![f32::MAX; bin_count]),
            noise_power: vec![0.0; bin_count],
            frame_count: 0,
        }
    }

    /// Updates the estimate with the next STFT frame.
    pub fn push(&mut self, spectrum: &[Complex32]) {
        // A muted input has no information about the room's noise.
        if spectrum.iter().all(|bin| *bin == Complex32::ZERO) {
            return;
        }
        self.frame_count += 1;
        let smoothing = SMOOTHING.min(1.0 - 1.0 / self.frame_count as f32);
        for (power, bin) in self.smoothed_power.iter_mut().zip(spectrum) {
            *power = smoothing * *power + (1.0 - smoothing) * bin.norm_sqr();
        }
        // During the first frames, the estimate is the plain mean.
        if smoothing < SMOOTHING {
            self.noise_power.copy_from_slice(&self.smoothed_power);
            return;
        }
        if self.frame_count.is_multiple_of(SUBWINDOW_FRAMES) {
            self.minima.rotate_left(1);
            self.minima[SUBWINDOW_COUNT - 1].fill(f32::MAX);
        }
        let [first, second, third, current] = &mut self.minima;
        for (minimum, power) in current.iter_mut().zip(&self.smoothed_power) {
            *minimum = float::min(*minimum, *power);
        }
        let minima = first.iter().zip(&*second).zip(&*third).zip(&*current);
        for (noise_power, (((a, b), c), d)) in self.noise_power.iter_mut().zip(minima) {
            *noise_power = BIAS_COMPENSATION * float::min(float::min(*a, *b), float::min(*c, *d));
        }
    }

    /// Returns the noise power in each bin.
    pub fn noise_power(&self) -> &[f32] {
        &self.noise_power
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dsp::{HOP, Stft};

    #[test]
    fn tracks_the_noise_through_a_burst_a_mute_and_a_step() {
        let mut rng = fastrand::Rng::with_seed(6);
        let mut stft = Stft::new(512);
        let mut estimator = NoiseFloorEstimator::new(257);
        // Returns the estimate, in decibels over the true power at amplitude 1.
        let mut push_noise = |frame_count: usize, amplitude: f32| {
            let mut spectrum = [Complex32::ZERO; 257];
            for _ in 0..frame_count {
                stft.push((0..HOP).map(|_| amplitude * (rng.f32() - 0.5)), &mut spectrum);
                estimator.push(&spectrum);
            }
            10.0 * (estimator.noise_power().iter().sum::<f32>() / 257.0 / (256.0 / 12.0)).log10()
        };
        assert!(push_noise(200, 1.0).abs() < 1.5);
        assert!(push_noise(40, 30.0).abs() < 2.0);
        push_noise(200, 1.0);
        assert!(push_noise(500, 0.0).abs() < 1.5);
        assert!((push_noise(200, 10.0) - 20.0).abs() < 1.5);
    }
}
