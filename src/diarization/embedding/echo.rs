//! The room echo feature: the fine structure that reflections leave on the log spectrum.
//!
//! It depends on the speaker's position, so it distinguishes seats even with one microphone.

use std::{f32::consts::PI, ops::Range, sync::Arc};

use ndarray::{Array2, Axis, s};
use realfft::{RealFftPlanner, RealToComplex};

use crate::asr::model::FRAME_DURATION;
use crate::nn::float;

/// 256 ms. Half of this distinguishes seats half as well.
const FFT_SIZE: usize = 4096;
/// 125 Hz to 4.1 kHz.
const ANALYZED_BINS: Range<usize> = 32..1056;
/// The length of an echo vector.
pub const ECHO_WIDTH: usize = ANALYZED_BINS.end - ANALYZED_BINS.start;
/// 62 Hz: the width of the moving average that is subtracted from the log spectrum, and of a band for noise weighting.
/// It is narrower than the spacing of a voice's harmonics, so they are subtracted too.
const BAND_BINS: usize = 16;
/// Stationary noise has a fine structure too, the same for all speakers. A band has weight only where its power exceeds
/// its noise floor by this factor.
const MIN_POWER_TO_FLOOR_RATIO: f32 = 3.0;

pub struct EchoExtractor {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
}

impl Default for EchoExtractor {
    fn default() -> Self {
        let window = (0..FFT_SIZE).map(|index| (PI * index as f32 / FFT_SIZE as f32).sin().powi(2)).collect();
        Self { fft: RealFftPlanner::new().plan_fft_forward(FFT_SIZE), window }
    }
}

impl EchoExtractor {
    /// Returns the feature of the first `frame_count` encoder frames of `audio`, as `[frame][ECHO_WIDTH]`.
    pub fn extract_features(&self, audio: &[f32], frame_count: usize) -> Array2<f32> {
        let padded = [&[0.0; (FFT_SIZE - FRAME_DURATION.samples()) / 2][..], audio, &[0.0; FFT_SIZE]].concat();
        let mut fft_input = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut features = Array2::zeros((frame_count, ECHO_WIDTH));
        let mut band_powers = Array2::zeros((frame_count, ECHO_WIDTH / BAND_BINS));
        for (frame, samples) in padded.windows(FFT_SIZE).step_by(FRAME_DURATION.samples()).take(frame_count).enumerate()
        {
            for ((input, sample), weight) in fft_input.iter_mut().zip(samples).zip(&self.window) {
                *input = sample * weight;
            }
            self.fft.process(&mut fft_input, &mut spectrum).expect("buffers match the plan");
            let bins = &spectrum[..ANALYZED_BINS.end + BAND_BINS];
            let powers: Vec<f32> = bins.iter().map(|bin| bin.norm_sqr() + 1e-12).collect();
            write_fine_structure(&powers, float::row_mut(&mut features, frame));
            let bands = powers[ANALYZED_BINS].as_chunks::<BAND_BINS>().0;
            for (band_power, band) in float::row_mut(&mut band_powers, frame).iter_mut().zip(bands) {
                *band_power = band.iter().sum();
            }
        }
        if frame_count > 0 {
            suppress_noise(&mut features, &band_powers);
        }
        features
    }
}

/// Writes the logarithm of `powers`, minus its moving average, to `output` for each of `ANALYZED_BINS`.
fn write_fine_structure(powers: &[f32], output: &mut [f32]) {
    const RADIUS: usize = BAND_BINS / 2;
    let log_powers: Vec<f32> = powers.iter().map(|power| power.ln()).collect();
    let mut moving_sum: f32 = log_powers[ANALYZED_BINS.start - RADIUS..ANALYZED_BINS.start + RADIUS].iter().sum();
    for (value, bin) in output.iter_mut().zip(ANALYZED_BINS) {
        *value = log_powers[bin] - moving_sum / BAND_BINS as f32;
        moving_sum += log_powers[bin + RADIUS] - log_powers[bin - RADIUS];
    }
}

/// Attenuates each band of `features` in the frames where its power is near its noise floor, the tenth percentile.
fn suppress_noise(features: &mut Array2<f32>, band_powers: &Array2<f32>) {
    for (band, powers) in band_powers.axis_iter(Axis(1)).enumerate() {
        let noise_floor = *powers.to_vec().select_nth_unstable_by(powers.len() / 10, f32::total_cmp).1;
        let weights = powers.mapv(|power| (1.0 - MIN_POWER_TO_FLOOR_RATIO * noise_floor / power).max(0.0));
        let mut band_features = features.slice_mut(s![.., band * BAND_BINS..(band + 1) * BAND_BINS]);
        band_features *= &weights.insert_axis(Axis(1));
    }
}
