//! Guided source separation: estimates time-frequency masks with a complex angular central Gaussian mixture model
//! (cACGMM), which is initialised from the live turns and delays.

use std::ops::Range;

use rayon::prelude::*;

use super::hermitian::Hermitian;
use super::simd::{
    ComplexLanes, LANE_COUNT, Lanes, compute_steering_vectors, prevent_loop_vectorization, squared_norm,
};
use super::{BLOCK_COUNT, Spectrogram};
use crate::nn::Compute;

const EM_ITERATIONS: usize = 4;
/// A talker's initial prior outside their turns.
const INACTIVE_PRIOR: f32 = 0.02;
const MIN_PRIOR: f32 = 0.01;
/// The weight of the track's direction in a talker's covariance. It regularises a talker who has few frames.
const DIRECTION_PRIOR_FRAMES: f32 = 10.0;
/// The priors are tied across frequency, and are estimated from the bins up to 5 kHz.
const SPEECH_BLOCK_COUNT: usize = 20;

/// The live stage's estimates for one talker, which initialise that talker's mask.
pub struct MaskGuide {
    /// The delay at each microphone, in samples.
    pub delays: Vec<f32>,
    /// The hops in which a turn was open.
    pub active_hops: Vec<Range<usize>>,
}

/// The posterior of each class in each bin. There is a class for each guide, followed by one for the noise.
pub struct TimeFrequencyMasks {
    class_count: usize,
    /// `[block][frame][class]`
    blocks: Vec<Vec<Lanes>>,
    /// The mean over the speech band, `[frame][class]`.
    mean_weights: Vec<f32>,
}

impl MaskGuide {
    fn get_prior(&self, frame: usize) -> f32 {
        let hop = frame.saturating_sub(Spectrogram::CENTER_OFFSET_FRAMES);
        if self.active_hops.iter().any(|hops| hops.contains(&hop)) { 1.0 } else { INACTIVE_PRIOR }
    }
}

impl TimeFrequencyMasks {
    pub fn estimate(compute: Compute, spectrogram: &Spectrogram, guides: &[MaskGuide]) -> Self {
        let frame_count = spectrogram.frame_count();
        let microphone_count = spectrogram.microphone_count;
        let class_count = guides.len() + 1;
        let initial_priors: Vec<f32> = (0..frame_count)
            .flat_map(|frame| guides.iter().map(move |guide| guide.get_prior(frame)).chain([1.0]))
            .collect();
        let steering: Vec<_> = guides.iter().map(|guide| compute_steering_vectors(&guide.delays)).collect();
        let blocks = vec![vec![Lanes::ZERO; frame_count * class_count]; BLOCK_COUNT];
        let mut masks = Self { class_count, blocks, mean_weights: Vec::new() };
        let mut covariances = vec![vec![Hermitian::zeros(microphone_count); class_count]; BLOCK_COUNT];

        let mut priors = initial_priors.clone();
        for iteration in 0..=EM_ITERATIONS {
            let blocks = (&spectrogram.blocks, &mut masks.blocks, &mut covariances).into_par_iter().enumerate();
            blocks.for_each(|(block, (spectra, posteriors, covariances))| {
                compute.pause_point();
                vectorized!(compute.kernel, {
                    let mut quadratic_forms = Vec::new();
                    if iteration > 0 {
                        for (class, covariance) in covariances.iter_mut().enumerate() {
                            let direction = steering.get(class).map(|vectors| &vectors[block * microphone_count..]);
                            quadratic_forms.push(take_quadratic_form(covariance, direction));
                        }
                    }
                    let next_covariances = (iteration < EM_ITERATIONS).then_some(covariances);
                    run_em_step(spectra, microphone_count, &quadratic_forms, &priors, posteriors, next_covariances);
                });
            });
            masks.update_mean_weights(compute);
            // After the first iteration the turns do not constrain the priors, so the masks can move the boundaries.
            for ((prior, mean_weight), initial) in priors.iter_mut().zip(&masks.mean_weights).zip(&initial_priors) {
                *prior = (mean_weight + MIN_PRIOR) * if iteration == 0 { *initial } else { 1.0 };
            }
        }
        masks
    }

    fn update_mean_weights(&mut self, compute: Compute) {
        let mut sums = vec![Lanes::ZERO; self.blocks[0].len()];
        vectorized!(compute.kernel, {
            for posteriors in &self.blocks[..SPEECH_BLOCK_COUNT] {
                for (sum, posterior) in sums.iter_mut().zip(posteriors) {
                    *sum += *posterior;
                    prevent_loop_vectorization();
                }
            }
        });
        self.mean_weights = sums.iter().map(|sum| sum.sum() / (SPEECH_BLOCK_COUNT * LANE_COUNT) as f32).collect();
    }

    /// Returns the mean mask weight of `class` over the speech band, in the frame that is centred on `hop`.
    pub fn get_mean_weight(&self, class: usize, hop: usize) -> f32 {
        self.mean_weights[(hop + Spectrogram::CENTER_OFFSET_FRAMES) * self.class_count + class]
    }

    #[inline(always)]
    pub(super) fn get(&self, block: usize, frame: usize, class: usize) -> Lanes {
        self.blocks[block][frame * self.class_count + class]
    }
}

/// Returns the quadratic form of a class's accumulated `covariance`, and zeroes that for the next iteration.
#[inline(always)]
fn take_quadratic_form(covariance: &mut Hermitian, direction: Option<&[ComplexLanes]>) -> Hermitian {
    let mut covariance = std::mem::replace(covariance, Hermitian::zeros(covariance.size));
    if let Some(direction) = direction {
        let weight = DIRECTION_PRIOR_FRAMES / covariance.size as f32;
        covariance.add_outer_product(direction, weight.into());
        covariance.add_to_diagonal(0.1 * weight);
    }
    covariance.scale(covariance.trace().recip());
    covariance.into_cholesky(1e-3).to_quadratic_form()
}

/// Computes one block's `posteriors` from the classes' `quadratic_forms` (the E-step), and accumulates
/// `next_covariances` from them (the M-step). If `quadratic_forms` is empty, only the `priors` count.
#[inline(always)]
fn run_em_step(
    spectra: &[ComplexLanes],
    microphone_count: usize,
    quadratic_forms: &[Hermitian],
    priors: &[f32],
    posteriors: &mut [Lanes],
    mut next_covariances: Option<&mut Vec<Hermitian>>,
) {
    let class_count = priors.len() / (spectra.len() / microphone_count);
    let mut outer_product = Hermitian::zeros(microphone_count);
    // The reciprocal of each class's squared Mahalanobis distance.
    let mut inverse_distances = vec![Lanes::ONE; class_count];
    let frames = spectra.chunks_exact(microphone_count).zip(priors.chunks_exact(class_count));
    for ((vector, priors), posteriors) in frames.zip(posteriors.chunks_exact_mut(class_count)) {
        outer_product.entries.fill(ComplexLanes::ZERO);
        outer_product.add_outer_product(vector, squared_norm(vector).recip());
        let mut total = Lanes::ZERO;
        for class in 0..class_count {
            if let Some(form) = quadratic_forms.get(class) {
                let mut sum = ComplexLanes::ZERO;
                for (a, b) in form.entries.iter().zip(&outer_product.entries) {
                    sum += ComplexLanes { re: a.re * b.re, im: a.im * b.im };
                }
                inverse_distances[class] = (sum.re + sum.im).max(1e-3).recip().max(1e-3);
            }
            posteriors[class] = inverse_distances[class].powi(microphone_count) * priors[class];
            total += posteriors[class];
        }
        let scale = Lanes::ONE / total.max(1e-36);
        for class in 0..class_count {
            posteriors[class] = (posteriors[class] * scale).max(1e-9);
            if let Some(covariances) = &mut next_covariances {
                let weight = if quadratic_forms.is_empty() { Lanes::ONE } else { inverse_distances[class] };
                covariances[class].add_scaled(&outer_product, posteriors[class] * weight);
            }
        }
    }
}
