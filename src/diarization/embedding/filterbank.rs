//! Kaldi's log-mel filterbank with its default options, which is the input of pretrained speaker models.

use std::{f32::consts::TAU, sync::Arc};

use ndarray::{Array2, Axis};
use realfft::{RealFftPlanner, RealToComplex};

use crate::nn::float;
use crate::types::SAMPLE_RATE;

const BAND_COUNT: usize = 80;
const HOP_SAMPLES: usize = 160;
const WINDOW_SAMPLES: usize = 400;
const FFT_SIZE: usize = 512;
const PRE_EMPHASIS: f32 = 0.97;
const MIN_HERTZ: f32 = 20.0;

pub struct KaldiFilterbank {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    /// `[bin][band]`, without the Nyquist bin.
    weights: Array2<f32>,
}

impl Default for KaldiFilterbank {
    fn default() -> Self {
        let povey = |index| (0.5 - 0.5 * (TAU * index as f32 / (WINDOW_SAMPLES - 1) as f32).cos()).powf(0.85);
        let to_mel = |hertz: f32| (hertz / 700.0).ln_1p();
        let band_spacing = (to_mel(SAMPLE_RATE as f32 / 2.0) - to_mel(MIN_HERTZ)) / (BAND_COUNT + 1) as f32;
        let weights = Array2::from_shape_fn((FFT_SIZE / 2, BAND_COUNT), |(bin, band)| {
            let mel = to_mel(bin as f32 * SAMPLE_RATE as f32 / FFT_SIZE as f32);
            (1.0 - ((mel - to_mel(MIN_HERTZ)) / band_spacing - (band + 1) as f32).abs()).max(0.0)
        });
        let fft = RealFftPlanner::new().plan_fft_forward(FFT_SIZE);
        Self { fft, window: (0..WINDOW_SAMPLES).map(povey).collect(), weights }
    }
}

impl KaldiFilterbank {
    /// Returns `[frame][band]`, with a frame every 10 ms and each band's mean subtracted.
    pub fn compute_features(&self, audio: &[f32]) -> Array2<f32> {
        let frames = audio.windows(WINDOW_SAMPLES).step_by(HOP_SAMPLES);
        let mut powers = Array2::zeros((frames.len(), FFT_SIZE / 2));
        let mut fft_input = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        for (frame, samples) in frames.enumerate() {
            let mean = samples.iter().sum::<f32>() / WINDOW_SAMPLES as f32;
            for (index, weight) in self.window.iter().enumerate() {
                let previous = samples[index.saturating_sub(1)];
                fft_input[index] = (samples[index] - mean - PRE_EMPHASIS * (previous - mean)) * weight;
            }
            fft_input[WINDOW_SAMPLES..].fill(0.0);
            self.fft.process(&mut fft_input, &mut spectrum).expect("buffers match the plan");
            for (power, bin) in float::row_mut(&mut powers, frame).iter_mut().zip(&spectrum) {
                *power = bin.norm_sqr();
            }
        }
        let features = powers.dot(&self.weights).mapv_into(|energy| energy.max(f32::EPSILON).ln());
        match features.mean_axis(Axis(0)) {
            Some(means) => features - means,
            None => features,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are from kaldi-native-fbank, without dither.
    #[test]
    fn features_match_kaldi() {
        let get_sample =
            |n: usize| 0.1 * ((n * n) as f64 * 0.0009).sin() + 0.05 * ((n * 7919 % 101) as f64 / 101.0 - 0.5);
        let audio: Vec<f32> = (0..1600).map(|n| get_sample(n) as f32).collect();
        let features = KaldiFilterbank::default().compute_features(&audio);
        assert_eq!(features.dim(), (8, BAND_COUNT));
        for (frame, band, expected) in [(0, 0, 5.125), (1, 12, -0.508), (3, 40, -2.030), (5, 66, 5.137), (7, 79, 0.002)]
        {
            assert!((features[[frame, band]] - expected).abs() < 0.005, "{frame} {band}: {}", features[[frame, band]]);
        }
    }
}
