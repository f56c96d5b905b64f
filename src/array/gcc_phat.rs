//! TDOA estimation by GCC-PHAT over all microphone pairs, with the background's cross-spectrum subtracted.

use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner};

use super::hermitian::{Hermitian, row_offset};
use super::noise_covariance::{NoiseCovariance, StftFrame};
use super::simd::{Bins, ComplexLanes, Lanes, compute_steering_vectors, prevent_loop_vectorization};
use super::{BLOCK_COUNT, FFT_SIZE, MAX_MICROPHONES};
use crate::nn::Kernel;

/// The fraction of the background that is subtracted. It is below 1 because a bin that is mostly direct sound
/// contains less of the background.
const BACKGROUND_SUBTRACTION_FACTOR: f32 = 0.8;
/// The number of lags in one sample.
const OVERSAMPLING: usize = 2;
/// 10 ms, for microphones up to 3.4 m apart.
const MAX_LAG: isize = 160 * OVERSAMPLING as isize;
/// The number of peaks of the first microphone pair that are extended to the other microphones.
const MAX_PEAKS: usize = 3;
const NEWTON_ITERATIONS: usize = 3;

/// The PHAT-normalised cross-spectra of all microphone pairs, as a weighted sum over frames.
pub struct CrossSpectra {
    kernel: Kernel,
    /// One matrix for each block of bins.
    sums: Vec<Hermitian>,
}

pub struct TdoaMeasurement {
    /// The delay at each microphone, in samples, with a mean of zero.
    pub delays: Vec<f32>,
    /// The curvature of the correlation peak, which is proportional to the inverse of the variance.
    pub information: f32,
}

/// The oversampled inverse FFT that converts a cross-spectrum to a cross-correlation.
pub struct CorrelationFft(Arc<dyn ComplexToReal<f32>>);

impl Default for CorrelationFft {
    fn default() -> Self {
        Self(RealFftPlanner::new().plan_fft_inverse(FFT_SIZE * OVERSAMPLING))
    }
}

/// A local maximum of a steered response.
#[derive(Clone, Copy)]
struct Peak {
    lag: isize,
    height: f32,
}

/// A lag for each microphone, and the sum of their steered responses.
struct LagHypothesis {
    lags: Vec<isize>,
    score: f32,
}

impl CrossSpectra {
    /// Sums the cross-spectra of `frames`, each of which comes with a weight for each bin.
    pub fn from_frames<'a>(
        kernel: Kernel,
        noise: &NoiseCovariance,
        frames: impl Iterator<Item = (&'a StftFrame, &'a Bins)>,
    ) -> Self {
        let microphone_count = noise.microphone_count;
        let mut sums = vec![Hermitian::zeros(microphone_count); BLOCK_COUNT];
        let mut total_weights = Bins::default();
        vectorized!(kernel, {
            let mut phases = [ComplexLanes::ZERO; MAX_MICROPHONES];
            for (frame, weights) in frames {
                for (block, spectra) in frame.spectra.chunks_exact(microphone_count).enumerate() {
                    for (phase, value) in phases.iter_mut().zip(spectra) {
                        *phase = *value * value.norm_sqr().sqrt().recip();
                        prevent_loop_vectorization();
                    }
                    sums[block].add_outer_product(&phases, weights[block]);
                    total_weights[block] += weights[block];
                }
            }
            // A diffuse field is coherent between close microphones, and would bias every delay towards zero.
            for (block, sum) in sums.iter_mut().enumerate() {
                sum.add_scaled(&noise.background[block], total_weights[block] * -BACKGROUND_SUBTRACTION_FACTOR);
            }
        });
        Self { kernel, sums }
    }

    /// Finds the peak of the steered response that is nearest to `initial_delays`, by Newton's method.
    pub fn refine_delays(&self, initial_delays: &[f32]) -> TdoaMeasurement {
        let microphone_count = initial_delays.len();
        let mut delays = initial_delays.to_vec();
        let mut information = 0.0;
        for _ in 0..NEWTON_ITERATIONS {
            let steering = compute_steering_vectors(&delays);
            let mut gradients = [Lanes::ZERO; MAX_MICROPHONES];
            let mut curvature = Lanes::ZERO;
            vectorized!(self.kernel, {
                for (block, (sum, vector)) in self.sums.iter().zip(steering.chunks_exact(microphone_count)).enumerate()
                {
                    let frequency = Lanes::angular_frequencies(block);
                    for row in 1..microphone_count {
                        for column in 0..row {
                            let aligned = sum.entries[row_offset(row) + column].mul_conj(vector[row])
                                * vector[column]
                                * frequency;
                            gradients[row] = gradients[row] - aligned.im;
                            gradients[column] += aligned.im;
                            curvature += aligned.re * frequency;
                        }
                    }
                }
            });
            let pair_count = row_offset(microphone_count - 1);
            information = (curvature.sum() / pair_count.max(1) as f32).max(0.0);
            for (delay, gradient) in delays.iter_mut().zip(gradients) {
                *delay += (gradient.sum() / (information * microphone_count as f32 + 1e-3)).clamp(-0.5, 0.5);
            }
        }
        let mean = delays.iter().sum::<f32>() / microphone_count as f32;
        for delay in &mut delays {
            *delay -= mean;
        }
        TdoaMeasurement { delays, information }
    }

    /// Searches all lags for the strongest set of delays that is consistent across the microphone pairs.
    pub fn search_delays(&self, fft: &CorrelationFft) -> TdoaMeasurement {
        let microphone_count = self.sums[0].size;
        let pairs = (1..microphone_count).flat_map(|row| (0..row).map(move |column| (row, column)));
        let correlations: Vec<_> = pairs.map(|(row, column)| self.compute_correlation(fft, row, column)).collect();
        let best = find_peaks(&compute_steered_response(&correlations, 1, &[0]))
            .into_iter()
            .map(|peak| extend_hypothesis(&correlations, microphone_count, peak.lag))
            .max_by(|a, b| a.score.total_cmp(&b.score))
            .expect("find_peaks returns at least one peak");
        let delays: Vec<f32> = best.lags.iter().map(|&lag| lag as f32 / OVERSAMPLING as f32).collect();
        self.refine_delays(&delays)
    }

    /// Returns the cross-correlation of the microphones `row` and `column`, with lag zero in the middle.
    fn compute_correlation(&self, fft: &CorrelationFft, row: usize, column: usize) -> Vec<f32> {
        let mut spectrum = fft.0.make_input_vec();
        for (block, sum) in self.sums.iter().enumerate() {
            sum.get(row, column).scatter(&mut spectrum, block);
        }
        spectrum[0].im = 0.0;
        let mut correlation = fft.0.make_output_vec();
        fft.0.process(&mut spectrum, &mut correlation).expect("the FFT plan allocated both buffers");
        correlation.rotate_right(FFT_SIZE * OVERSAMPLING / 2);
        correlation
    }
}

/// Returns the response for each lag of `microphone` from `-MAX_LAG` to `MAX_LAG`, given the `lags` of the others.
fn compute_steered_response(correlations: &[Vec<f32>], microphone: usize, lags: &[isize]) -> Vec<f32> {
    const ZERO_LAG_INDEX: isize = (FFT_SIZE * OVERSAMPLING / 2) as isize;
    let mut response = vec![0.0; 2 * MAX_LAG as usize + 1];
    for (other, &lag) in lags.iter().enumerate().filter(|(other, _)| *other != microphone) {
        let correlation = &correlations[row_offset(microphone.max(other) - 1) + microphone.min(other)];
        let center = if microphone > other { ZERO_LAG_INDEX - lag } else { ZERO_LAG_INDEX + lag };
        let values = &correlation[(center - MAX_LAG) as usize..][..response.len()];
        if microphone > other {
            response.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        } else {
            response.iter_mut().zip(values.iter().rev()).for_each(|(sum, value)| *sum += value);
        }
    }
    response
}

/// Starts from the lag of the first pair, adds each further microphone greedily, then re-estimates each lag once.
fn extend_hypothesis(correlations: &[Vec<f32>], microphone_count: usize, first_pair_lag: isize) -> LagHypothesis {
    let find_best_peak =
        |microphone: usize, lags: &[isize]| find_peaks(&compute_steered_response(correlations, microphone, lags))[0];
    let mut lags = vec![0, first_pair_lag];
    for microphone in 2..microphone_count {
        lags.push(find_best_peak(microphone, &lags).lag);
    }
    let mut score = 0.0;
    for microphone in 1..microphone_count {
        let peak = find_best_peak(microphone, &lags);
        lags[microphone] = peak.lag;
        score += peak.height;
    }
    LagHypothesis { lags, score }
}

/// Returns from 1 to `MAX_PEAKS` local maxima of `response`, the highest first.
fn find_peaks(response: &[f32]) -> Vec<Peak> {
    let mut peaks = vec![Peak { lag: 0, height: f32::MIN }];
    for (lag, &[previous, height, next]) in (1 - MAX_LAG..).zip(response.array_windows()) {
        if height > previous && height >= next && (peaks.len() < MAX_PEAKS || height > peaks[MAX_PEAKS - 1].height) {
            peaks.insert(peaks.partition_point(|peak| peak.height >= height), Peak { lag, height });
            peaks.truncate(MAX_PEAKS);
        }
    }
    peaks
}

#[cfg(test)]
mod tests {
    use std::f32::consts::TAU;

    use crate::array::{TrackingBeamformer, estimate_bearing};
    use crate::dsp::HOP;
    use crate::nn::Kernel;
    use crate::types::load_test_settings;

    /// Returns a broadband source at microphones with `delays`, interleaved. It is silent unless `is_active(frame)`.
    fn synthesize_source(seed: u64, delays: &[f32], is_active: impl Fn(usize) -> bool) -> Vec<f32> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let tones: Vec<(f32, f32)> = (0..300).map(|_| (rng.f32() * 0.45, rng.f32())).collect();
        let sample_at = |time: f32| {
            tones.iter().map(|(frequency, phase)| (TAU * (frequency * time + phase).fract()).sin()).sum::<f32>()
        };
        (0..200 * HOP)
            .flat_map(|frame| delays.iter().map(move |delay| (frame, delay)))
            .map(|(frame, delay)| if is_active(frame) { sample_at(frame as f32 - delay) / 300.0 } else { 0.0 })
            .collect()
    }

    /// Returns the delays of every confirmed track, for an intermittent talker beside equally loud stationary noise.
    fn track_talker(delays: [f32; 4]) -> Vec<Vec<f32>> {
        let noise = synthesize_source(1, &[0.0, -6.0, 5.0, 1.0], |_| true);
        let speech = synthesize_source(2, &delays, |frame| frame > 60 * HOP && frame / HOP % 20 < 8);
        let mut rng = fastrand::Rng::with_seed(3);
        let mixture: Vec<f32> =
            noise.iter().zip(speech).map(|(noise, speech)| noise + speech + 0.03 * (rng.f32() - 0.5)).collect();
        let mut beamformer = TrackingBeamformer::new(Kernel::detect_best(), &load_test_settings("array", ""), 4);
        let outputs = mixture.chunks(4 * HOP).map(|hop| beamformer.push(hop, &[0, 1, 2, 3])).last().unwrap();
        let confirmed = outputs.iter().filter(|output| output.is_confirmed);
        confirmed.map(|output| beamformer.get_delays(output.track_id).unwrap().into()).collect()
    }

    #[test]
    fn recovers_fractional_delays_and_creates_no_track_for_stationary_noise() {
        for delays in [[0.0, 2.4, -3.7, 1.15], [0.0, 30.5, -12.25, 41.8]] {
            let [actual] = &track_talker(delays)[..] else { panic!("expected exactly one track for {delays:?}") };
            assert!(
                actual.iter().zip(delays).all(|(delay, expected)| (delay - actual[0] - expected).abs() < 0.15),
                "{actual:?}"
            );
        }
    }

    #[test]
    fn estimates_bearing_from_tracked_delays() {
        let positions = [[0.1, 0.0], [0.0, 0.1], [-0.1, 0.0], [0.0, -0.1]];
        // At 120°, the second microphone is the nearest.
        let bearing = estimate_bearing(&positions, &track_talker([2.33, -4.04, -2.33, 4.04])[0]).unwrap();
        assert!(bearing.abs_diff(120) <= 2, "{bearing}");
    }
}
