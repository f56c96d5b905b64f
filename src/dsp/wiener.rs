//! A conservative Wiener filter: it overestimates the noise, and smooths and floors the gain.

use super::{Complex32, HOP, InverseStft, NoiseFloorEstimator, Stft};

/// A clip is filtered only if noise is more than this fraction of its energy.
const MIN_NOISE_FRACTION: f32 = 0.02;
const FFT_SIZE: usize = 2 * HOP;
const BIN_COUNT: usize = FFT_SIZE / 2 + 1;
const NOISE_OVERESTIMATION: f32 = 1.5;
/// The weight of the previous frame's gain.
const GAIN_SMOOTHING: f32 = 0.5;
/// Holes in the spectrum harm recognition more than noise does.
const MIN_GAIN: f32 = 0.35;
/// The noise estimator first runs over this much of the clip, so that it has converged at the first word.
const WARM_UP_HOPS: usize = 128;

/// Returns `clip` with its stationary noise attenuated, or `None` if it has too little noise to need that.
pub fn apply_wiener_filter(clip: &[f32]) -> Option<Vec<f32>> {
    let mut padded = clip.to_vec();
    padded.resize(clip.len().next_multiple_of(HOP) + HOP, 0.0);
    let mut noise_estimator = warm_up_estimator(clip);
    let mut stft = Stft::new(FFT_SIZE);
    let mut inverse_stft = InverseStft::new(FFT_SIZE);
    let mut spectrum = [Complex32::ZERO; BIN_COUNT];
    let mut gains = [1.0; BIN_COUNT];
    let mut total_energy = 0.0;
    let mut noise_energy = 0.0;
    let output = padded.chunks(HOP).flat_map(|hop| {
        stft.push(hop.iter().copied(), &mut spectrum);
        noise_estimator.push(&spectrum);
        let noise_power = noise_estimator.noise_power();
        noise_energy += noise_power.iter().sum::<f32>();
        total_energy += spectrum.iter().map(Complex32::norm_sqr).sum::<f32>();
        let raw_gains: [f32; BIN_COUNT] = std::array::from_fn(|bin| {
            (1.0 - NOISE_OVERESTIMATION * noise_power[bin] / spectrum[bin].norm_sqr().max(1e-20)).max(MIN_GAIN)
        });
        // The gains are smoothed over frequency, and then over time.
        for (bin, (value, gain)) in spectrum.iter_mut().zip(&mut gains).enumerate() {
            let lower_gain = raw_gains[bin.saturating_sub(1)];
            let upper_gain = raw_gains[(bin + 1).min(BIN_COUNT - 1)];
            let target_gain = (lower_gain + 2.0 * raw_gains[bin] + upper_gain) / 4.0;
            *gain = GAIN_SMOOTHING * *gain + (1.0 - GAIN_SMOOTHING) * target_gain;
            *value *= *gain;
        }
        inverse_stft.push(&mut spectrum)
    });
    let filtered = output.skip(HOP).take(clip.len()).collect();
    (noise_energy > MIN_NOISE_FRACTION * total_energy).then_some(filtered)
}

fn warm_up_estimator(clip: &[f32]) -> NoiseFloorEstimator {
    let mut stft = Stft::new(FFT_SIZE);
    let mut estimator = NoiseFloorEstimator::new(BIN_COUNT);
    let mut spectrum = [Complex32::ZERO; BIN_COUNT];
    for hop in clip.as_chunks::<HOP>().0.iter().take(WARM_UP_HOPS) {
        stft.push(hop.iter().copied(), &mut spectrum);
        estimator.push(&spectrum);
    }
    estimator
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attenuates_stationary_noise_without_delaying_a_tone_burst() {
        let mut rng = fastrand::Rng::with_seed(9);
        let get_clean_sample =
            |index: usize| if (40_000..48_000).contains(&index) { (index as f32 * 0.3).sin() } else { 0.0 };
        let noisy: Vec<f32> = (0..64_000).map(|index| get_clean_sample(index) + 0.2 * (rng.f32() - 0.5)).collect();
        let compute_squared_error = |signal: &[f32]| {
            signal.iter().enumerate().map(|(index, sample)| (sample - get_clean_sample(index)).powi(2)).sum::<f32>()
        };
        assert!(compute_squared_error(&apply_wiener_filter(&noisy).unwrap()) < 0.4 * compute_squared_error(&noisy));
    }
}
