//! Log-mel features, computed as in the model's training.

use std::{f64::consts::TAU, sync::Arc};

use ndarray::{Array2, Axis};
use realfft::{RealFftPlanner, RealToComplex};

use crate::nn::float;
use crate::types::SAMPLE_RATE;

pub const MEL_BANDS: usize = 128;
const HOP_SAMPLES: usize = 160;
const WINDOW_SAMPLES: usize = 400;
const FFT_SIZE: usize = 512;
const PRE_EMPHASIS: f32 = 0.97;
/// Added to each band's energy before the logarithm.
const LOG_EPSILON: f32 = 1.0 / (1 << 24) as f32;

/// Log-mel features as `[frame][band]`, with each band's mean and variance normalized over the clip.
pub struct Features(pub Array2<f32>);

pub struct MelFilterbank {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    filters: Vec<MelFilter>,
}

/// One triangular filter.
struct MelFilter {
    first_bin: usize,
    /// The weights of the FFT bins from `first_bin` on.
    weights: Vec<f32>,
}

impl MelFilterbank {
    pub(crate) fn new() -> Self {
        let hann = |index: usize| (0.5 - 0.5 * (TAU * index as f64 / (WINDOW_SAMPLES - 1) as f64).cos()) as f32;
        let edges: Vec<f64> =
            (0..MEL_BANDS + 2).map(|index| convert_mel_to_hertz(index as f64 / (MEL_BANDS + 1) as f64)).collect();
        let bin_hertz = f64::from(SAMPLE_RATE) / FFT_SIZE as f64;
        let filters = edges.array_windows().map(|&[low, center, high]| {
            let first_bin = (low / bin_hertz).ceil() as usize;
            let weights = (first_bin..=(high / bin_hertz) as usize).map(|bin| {
                let hertz = bin as f64 * bin_hertz;
                let triangle = ((hertz - low) / (center - low)).min((high - hertz) / (high - center));
                (triangle.max(0.0) * 2.0 / (high - low)) as f32
            });
            MelFilter { first_bin, weights: weights.collect() }
        });
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(FFT_SIZE),
            window: (0..WINDOW_SAMPLES).map(hann).collect(),
            filters: filters.collect(),
        }
    }

    /// Returns the encoder's input for `audio`.
    pub fn compute_features(&self, audio: &[f32]) -> Features {
        let mut frames = self.compute_log_mel(audio);
        frames -= &frames.mean_axis(Axis(0)).expect("there are at least two frames");
        frames /= &((frames.pow2().sum_axis(Axis(0)) / (frames.nrows() - 1) as f32).sqrt() + 1e-5);
        Features(frames)
    }

    /// Returns the unnormalized log-mel energies of `audio` as `[frame][band]`, with a frame every 10 ms.
    pub fn compute_log_mel(&self, audio: &[f32]) -> Array2<f32> {
        let mut emphasized = vec![0.0; WINDOW_SAMPLES / 2];
        emphasized.extend(audio.first());
        emphasized.extend(audio.array_windows().map(|[previous, sample]| sample - PRE_EMPHASIS * previous));
        // A standard deviation needs at least two frames.
        let frame_count = (audio.len() / HOP_SAMPLES).max(2);
        emphasized.resize(frame_count * HOP_SAMPLES + WINDOW_SAMPLES, 0.0);

        let mut frames = Array2::zeros((frame_count, MEL_BANDS));
        let mut fft_input = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut scratch = self.fft.make_scratch_vec();
        let mut powers = vec![0.0; spectrum.len()];
        for (index, samples) in emphasized.windows(WINDOW_SAMPLES).step_by(HOP_SAMPLES).take(frame_count).enumerate() {
            for ((input, sample), weight) in fft_input.iter_mut().zip(samples).zip(&self.window) {
                *input = sample * weight;
            }
            fft_input[WINDOW_SAMPLES..].fill(0.0);
            self.fft.process_with_scratch(&mut fft_input, &mut spectrum, &mut scratch).expect("buffers match the plan");
            for (power, bin) in powers.iter_mut().zip(&spectrum) {
                *power = bin.norm_sqr();
            }
            for (log_energy, filter) in float::row_mut(&mut frames, index).iter_mut().zip(&self.filters) {
                let bins = filter.weights.iter().zip(&powers[filter.first_bin..]);
                let energy: f32 = bins.map(|(weight, power)| weight * power).sum();
                *log_energy = (energy + LOG_EPSILON).ln();
            }
        }
        frames
    }
}

/// Returns the frequency at `fraction` of the Slaney mel scale from 0 Hz to Nyquist. The scale is linear below 1 kHz.
fn convert_mel_to_hertz(fraction: f64) -> f64 {
    let log_step = 6.4f64.ln() / 27.0;
    let mel = fraction * (15.0 + (f64::from(SAMPLE_RATE) / 2000.0).ln() / log_step);
    if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * log_step).exp() }
}

impl Features {
    /// Appends `frame_count` frames of the clip's noise floor, which is the third percentile of each band.
    ///
    /// Without them, a clip that is cut in mid-speech often decodes as empty.
    pub fn append_noise_floor(&mut self, frame_count: usize) {
        let noise_floor = self.0.map_axis(Axis(0), |band| {
            let mut values = band.to_vec();
            *values.select_nth_unstable_by(band.len() * 3 / 100, f32::total_cmp).1
        });
        for _ in 0..frame_count {
            self.0.push_row(noise_floor.view()).expect("the noise floor has a value for each band");
        }
    }

    /// Returns the number of frames that the encoder outputs for these features.
    pub fn count_encoder_frames(&self) -> usize {
        self.0.nrows().div_ceil(8)
    }
}
