//! Computes the posterior probability that each bin of a frame belongs to each talker's direction or the background.
//!
//! Each class is a complex angular central Gaussian: the background covariance alone, or with one direction added.

use super::noise_covariance::{NoiseCovariance, StftFrame};
use super::simd::{Bins, ComplexLanes, Lanes, dot, prevent_loop_vectorization, squared_norm};
use super::{BLOCK_COUNT, MAX_MICROPHONES};
use crate::nn::Kernel;

/// The assumed power ratio of a talker's direct sound to the background, in a bin that the talker dominates.
const DIRECT_TO_BACKGROUND_RATIO: f32 = 3.0;
const EM_ITERATIONS: usize = 4;

/// The likelihood model of one direction. Its likelihood ratio to the background in a bin is
/// `normalizer / (1 - concentration * projection)^microphone_count`.
pub struct DirectionModel {
    /// `[block][microphone]`
    pub steering: Vec<ComplexLanes>,
    /// `steering`, whitened by the background covariance.
    whitened_steering: Vec<ComplexLanes>,
    concentration: Bins,
    normalizer: Bins,
}

impl DirectionModel {
    pub fn new(kernel: Kernel, noise: &NoiseCovariance, delays: &[f32]) -> Self {
        let steering = noise.compute_calibrated_steering_vectors(delays);
        let mut whitened_steering = steering.clone();
        let mut concentration = Bins::default();
        let mut normalizer = Bins::default();
        vectorized!(kernel, {
            for (block, vector) in whitened_steering.chunks_exact_mut(noise.microphone_count).enumerate() {
                noise.cholesky_factors[block].whiten(vector);
                normalizer[block] = (squared_norm(vector) * DIRECT_TO_BACKGROUND_RATIO + 1.0).recip();
                concentration[block] = normalizer[block] * DIRECT_TO_BACKGROUND_RATIO;
            }
        });
        Self { steering, whitened_steering, concentration, normalizer }
    }
}

/// The posterior of one class in one frame.
pub struct Posterior {
    /// The posterior probability in each bin, multiplied by the bin's onset weight.
    pub weights: Bins,
    /// The sum of `weights`, which is a soft count of bins.
    pub mass: f32,
}

/// Returns a posterior for each of `directions`, followed by that of the background.
pub fn compute_posteriors(
    kernel: Kernel,
    noise: &NoiseCovariance,
    frame: &StftFrame,
    directions: &[&DirectionModel],
) -> Vec<Posterior> {
    let microphone_count = noise.microphone_count;
    let mut likelihood_ratios = vec![[Lanes::ONE; BLOCK_COUNT]; directions.len() + 1];
    let mut posteriors: Vec<Posterior> =
        likelihood_ratios.iter().map(|_| Posterior { weights: Bins::default(), mass: 1.0 }).collect();
    vectorized!(kernel, {
        let mut buffer = [ComplexLanes::ZERO; MAX_MICROPHONES];
        for (block, spectra) in frame.spectra.chunks_exact(microphone_count).enumerate() {
            let observation = &mut buffer[..microphone_count];
            observation.copy_from_slice(spectra);
            noise.cholesky_factors[block].whiten(observation);
            let inverse_power = squared_norm(observation).recip();
            for (ratios, direction) in likelihood_ratios.iter_mut().zip(directions) {
                let steering = &direction.whitened_steering[block * microphone_count..];
                let projection = dot(observation, steering).norm_sqr() * inverse_power;
                let residual = (Lanes::ONE - direction.concentration[block] * projection).max(1e-3);
                ratios[block] = direction.normalizer[block] * residual.powi(microphone_count).recip();
            }
        }
        // The priors are tied across frequency, so a direction gains mass only if many bins support it.
        for _ in 0..EM_ITERATIONS {
            let mut scales = Bins::default();
            for (posterior, ratios) in posteriors.iter().zip(&likelihood_ratios) {
                for block in 0..BLOCK_COUNT {
                    scales[block] += ratios[block] * (posterior.mass + 1e-3);
                    prevent_loop_vectorization();
                }
            }
            for (scale, onset_weight) in scales.iter_mut().zip(&frame.onset_weights) {
                *scale = *onset_weight * scale.recip();
                prevent_loop_vectorization();
            }
            for (posterior, ratios) in posteriors.iter_mut().zip(&likelihood_ratios) {
                let mut mass = Lanes::ZERO;
                for block in 0..BLOCK_COUNT {
                    posterior.weights[block] = ratios[block] * (posterior.mass + 1e-3) * scales[block];
                    mass += posterior.weights[block];
                }
                posterior.mass = mass.sum();
            }
        }
    });
    posteriors
}
