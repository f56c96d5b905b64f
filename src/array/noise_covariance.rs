//! Estimates the spatial covariance of the background, which is noise and reverberation, and detects onsets above it.

use super::BLOCK_COUNT;
use super::hermitian::{Cholesky, Hermitian};
use super::simd::{Bins, ComplexLanes, Lanes, compute_steering_vectors, squared_norm};
use crate::nn::Kernel;

/// The ratio of a bin's power to the noise power above which the bin is active.
const ACTIVE_POWER_RATIO: f32 = 2.0;
/// Makes the beamformer robust to mismatched microphones and to small errors in the delays.
pub const DIAGONAL_LOADING: f32 = 0.03;
/// The memory of each covariance, counting only the frames that contribute to it: about 8 s.
const MEMORY_FRAMES: f32 = 500.0;
/// Rumble below 150 Hz carries no information about direction.
const MIN_ONSET_BIN: usize = 10;
/// The noise estimate needs this many frames before onsets can be detected.
const WARMUP_FRAMES: usize = 8;

/// One frame of the multichannel STFT.
pub struct StftFrame {
    /// `[block][microphone]`
    pub spectra: Vec<ComplexLanes>,
    /// The fraction of each bin's power that is an onset, and so is direct sound from a talker.
    pub onset_weights: Bins,
}

/// A weighted sum of the outer products of unit-norm spectra, for one block of bins.
#[derive(Clone)]
struct CovarianceAccumulator {
    sum: Hermitian,
    weight: Lanes,
}

pub struct NoiseCovariance {
    kernel: Kernel,
    pub microphone_count: usize,
    frame_count: usize,
    previous_power: Bins,
    /// The exponentially decaying power of the frames before the previous one.
    reverberant_power: Bins,
    /// Noise and reverberation are accumulated separately, so that a long silence does not erase the reverberation.
    noise: Vec<CovarianceAccumulator>,
    reverberation: Vec<CovarianceAccumulator>,
    /// The sum of both for each block, scaled to a trace of `microphone_count`. Set by [`Self::update_background`].
    pub background: Vec<Hermitian>,
    /// The factor of each matrix in `background`.
    pub cholesky_factors: Vec<Cholesky>,
}

impl NoiseCovariance {
    pub fn new(kernel: Kernel, microphone_count: usize) -> Self {
        let empty = CovarianceAccumulator { sum: Hermitian::zeros(microphone_count), weight: Lanes::ZERO };
        let mut covariance = Self {
            kernel,
            microphone_count,
            frame_count: 0,
            previous_power: Bins::default(),
            reverberant_power: Bins::default(),
            noise: vec![empty.clone(); BLOCK_COUNT],
            reverberation: vec![empty; BLOCK_COUNT],
            background: Vec::new(),
            cholesky_factors: Vec::new(),
        };
        covariance.update_background();
        covariance
    }

    /// Returns the estimate for another set of microphones. `old_indices` has the index of each in the current set,
    /// or `None` for one that is added.
    pub fn remap_microphones(&self, old_indices: &[Option<usize>]) -> Self {
        let mut remapped = Self {
            frame_count: self.frame_count,
            previous_power: self.previous_power,
            reverberant_power: self.reverberant_power,
            ..Self::new(self.kernel, old_indices.len())
        };
        // The covariance of an added microphone is unknown, so in that case the whole estimate restarts.
        if let Some(kept) = old_indices.iter().copied().collect::<Option<Vec<usize>>>() {
            let lower_triangle =
                kept.iter().enumerate().flat_map(|(row, a)| kept[..=row].iter().map(move |b| (*a, *b)));
            let new_accumulators = remapped.noise.iter_mut().chain(&mut remapped.reverberation);
            for (new, old) in new_accumulators.zip(self.noise.iter().chain(&self.reverberation)) {
                new.sum.entries = lower_triangle.clone().map(|(row, column)| old.sum.get(row, column)).collect();
                new.weight = old.weight;
            }
            remapped.update_background();
        }
        remapped
    }

    /// Accumulates `spectra`, `[block][microphone]`, and returns them with their onset weights.
    /// `noise_power` is the noise power of each bin, summed over the microphones.
    pub fn push(&mut self, spectra: Vec<ComplexLanes>, noise_power: &Bins) -> StftFrame {
        let mut onset_weights = Bins::default();
        self.frame_count += 1;
        vectorized!(self.kernel, {
            for (block, vector) in spectra.chunks_exact(self.microphone_count).enumerate() {
                let power = squared_norm(vector);
                let inverse_power = power.recip();
                let is_active = power.greater_than(noise_power[block] * ACTIVE_POWER_RATIO);
                let background_power = noise_power[block] + self.reverberant_power[block];
                onset_weights[block] = (Lanes::ONE - background_power * inverse_power).max(0.0) * is_active;
                self.reverberant_power[block] = self.reverberant_power[block] * 0.7 + self.previous_power[block] * 0.3;
                self.previous_power[block] = power;
                let noise_weight = (Lanes::ONE - is_active) * power.greater_than(1e-15);
                let reverberation_weight = is_active * (Lanes::ONE - onset_weights[block]).powi(2);
                let accumulators = [&mut self.noise[block], &mut self.reverberation[block]];
                for (accumulator, weight) in accumulators.into_iter().zip([noise_weight, reverberation_weight]) {
                    accumulator.sum.add_outer_product(vector, weight * inverse_power);
                    accumulator.weight += weight;
                }
            }
        });
        onset_weights[0].0[..MIN_ONSET_BIN].fill(0.0);
        if self.frame_count <= WARMUP_FRAMES {
            onset_weights = Bins::default();
        }
        StftFrame { spectra, onset_weights }
    }

    /// Recomputes `background` and its Cholesky factors. Call it several times a second.
    pub fn update_background(&mut self) {
        self.background.clear();
        self.cholesky_factors.clear();
        vectorized!(self.kernel, {
            for (noise, reverberation) in self.noise.iter_mut().zip(&mut self.reverberation) {
                let mut background = Hermitian::zeros(self.microphone_count);
                for accumulator in [noise, reverberation] {
                    let forgetting_factor = (accumulator.weight.recip() * MEMORY_FRAMES).min(1.0);
                    accumulator.sum.scale(forgetting_factor);
                    accumulator.weight = accumulator.weight * forgetting_factor;
                    background.add_scaled(&accumulator.sum, (accumulator.weight + 20.0).recip() * 0.5);
                }
                background.add_to_diagonal(1e-3 / self.microphone_count as f32);
                background.scale(background.trace().recip() * self.microphone_count as f32);
                self.cholesky_factors.push(background.clone().into_cholesky(DIAGONAL_LOADING));
                self.background.push(background);
            }
        });
    }

    /// Returns the steering vectors for `delays`, scaled by each microphone's gain as the background shows it.
    pub fn compute_calibrated_steering_vectors(&self, delays: &[f32]) -> Vec<ComplexLanes> {
        let mut vectors = compute_steering_vectors(delays);
        for (vector, background) in vectors.chunks_exact_mut(self.microphone_count).zip(&self.background) {
            for (index, value) in vector.iter_mut().enumerate() {
                *value = *value * background.get(index, index).re.sqrt();
            }
        }
        vectors
    }
}
