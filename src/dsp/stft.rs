//! A streaming short-time Fourier transform (STFT) and its inverse, for one channel each.

use std::{cell::RefCell, f32::consts::PI, sync::Arc};

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use super::{Complex32, HOP, Hop};

thread_local!(static PLANNER: RefCell<RealFftPlanner<f32>> = RefCell::default());

/// Returns the square root of a periodic Hann window.
fn create_window(fft_size: usize) -> Vec<f32> {
    (0..fft_size).map(|index| (PI * index as f32 / fft_size as f32).sin()).collect()
}

/// The forward transform, which gives one spectrum for each hop.
#[derive(Clone)]
pub struct Stft {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    /// The latest `fft_size` samples.
    frame: Vec<f32>,
    fft_input: Vec<f32>,
    scratch: Vec<Complex32>,
}

impl Stft {
    /// `fft_size` must be a multiple of two hops.
    pub fn new(fft_size: usize) -> Self {
        let fft = PLANNER.with_borrow_mut(|planner| planner.plan_fft_forward(fft_size));
        Self {
            window: create_window(fft_size),
            frame: vec![0.0; fft_size],
            fft_input: vec![0.0; fft_size],
            scratch: fft.make_scratch_vec(),
            fft,
        }
    }

    /// Writes the `fft_size / 2 + 1` bins of the frame that ends with `hop` to `spectrum`.
    pub fn push(&mut self, hop: impl IntoIterator<Item = f32>, spectrum: &mut [Complex32]) {
        self.frame.drain(..HOP);
        self.frame.extend(hop);
        for ((input, sample), weight) in self.fft_input.iter_mut().zip(&self.frame).zip(&self.window) {
            *input = sample * weight;
        }
        self.fft
            .process_with_scratch(&mut self.fft_input, spectrum, &mut self.scratch)
            .expect("spectrum has fft_size / 2 + 1 bins");
    }
}

/// The inverse transform, by overlap-add. Its output lags the forward transform's input by `fft_size - HOP` samples.
pub struct InverseStft {
    fft: Arc<dyn ComplexToReal<f32>>,
    /// Includes the normalization of the FFT and of the overlap.
    window: Vec<f32>,
    overlap_sums: Vec<f32>,
    fft_output: Vec<f32>,
    scratch: Vec<Complex32>,
}

impl InverseStft {
    pub fn new(fft_size: usize) -> Self {
        let fft = PLANNER.with_borrow_mut(|planner| planner.plan_fft_inverse(fft_size));
        let gain = 2.0 * HOP as f32 / (fft_size * fft_size) as f32;
        Self {
            window: create_window(fft_size).iter().map(|weight| weight * gain).collect(),
            overlap_sums: vec![0.0; fft_size],
            fft_output: vec![0.0; fft_size],
            scratch: fft.make_scratch_vec(),
            fft,
        }
    }

    /// Returns the inverse FFT of `spectrum`, without window or normalization. Overwrites `spectrum`.
    pub fn compute_inverse_fft(&mut self, spectrum: &mut [Complex32]) -> &[f32] {
        // The DC and Nyquist bins of a real signal are real.
        spectrum[0].im = 0.0;
        spectrum[self.fft_output.len() / 2].im = 0.0;
        self.fft
            .process_with_scratch(spectrum, &mut self.fft_output, &mut self.scratch)
            .expect("spectrum has fft_size / 2 + 1 bins");
        &self.fft_output
    }

    /// Adds the next frame, and returns the hop that it completes. Overwrites `spectrum`.
    pub fn push(&mut self, spectrum: &mut [Complex32]) -> Hop {
        self.compute_inverse_fft(spectrum);
        for ((sum, sample), weight) in self.overlap_sums.iter_mut().zip(&self.fft_output).zip(&self.window) {
            *sum += sample * weight;
        }
        let hop = *self.overlap_sums.first_chunk().expect("a frame is longer than a hop");
        self.overlap_sums.drain(..HOP);
        self.overlap_sums.extend([0.0; HOP]);
        hop
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_inverse_transform_reconstructs_the_signal() {
        let mut rng = fastrand::Rng::with_seed(5);
        let signal: Vec<f32> = (0..20 * HOP).map(|_| rng.f32() - 0.5).collect();
        for fft_size in [512, 1024] {
            let mut stft = Stft::new(fft_size);
            let mut inverse_stft = InverseStft::new(fft_size);
            let mut spectrum = vec![Complex32::ZERO; fft_size / 2 + 1];
            let output = signal.chunks(HOP).flat_map(|hop| {
                stft.push(hop.iter().copied(), &mut spectrum);
                inverse_stft.push(&mut spectrum)
            });
            assert!(
                output.skip(fft_size - HOP).zip(&signal).all(|(actual, expected)| (actual - expected).abs() < 1e-5)
            );
        }
    }
}
