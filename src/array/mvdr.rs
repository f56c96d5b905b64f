//! Extracts one talker's signal from a spectrogram, with a mask-based MVDR beamformer or by delay-and-sum.

use std::ops::Range;

use rayon::prelude::*;

use super::hermitian::Hermitian;
use super::simd::{ComplexLanes, Lanes, compute_steering_vectors, dot};
use super::{FFT_SIZE, LATENCY_HOPS, Spectrogram, TimeFrequencyMasks};
use crate::dsp::{Complex32, HOP, InverseStft};
use crate::nn::Compute;

/// The number of frames on each side of the output that also contribute to the covariances.
const CONTEXT_FRAMES: usize = 30;
/// The mask is also a post-filter against residual interference, with this minimum gain.
const MIN_POSTFILTER_GAIN: f32 = 0.25;

/// The mask-weighted spatial covariances of one block of bins.
struct SpatialCovariances {
    target: Hermitian,
    /// The other talkers and the noise.
    interference: Hermitian,
}

impl SpatialCovariances {
    /// Returns the target's fraction of the power at `microphone`, summed over the block's bins.
    fn sum_target_fractions(&self, microphone: usize) -> f32 {
        let target_power = self.target.get(microphone, microphone).re;
        let interference_power = self.interference.get(microphone, microphone).re;
        (target_power * (target_power + interference_power).recip()).sum()
    }
}

/// Returns the samples of `class` in `hops`, as the reference microphone would receive that class alone.
pub fn beamform_mvdr(
    compute: Compute,
    spectrogram: &Spectrogram,
    masks: &TimeFrequencyMasks,
    class: usize,
    hops: Range<usize>,
) -> Vec<f32> {
    let microphone_count = spectrogram.microphone_count;
    let frames = hops.start..hops.end + LATENCY_HOPS;
    let frames_with_context =
        frames.start.saturating_sub(CONTEXT_FRAMES)..(frames.end + CONTEXT_FRAMES).min(spectrogram.frame_count());
    let estimate_covariances = |block: usize, spectra: &[ComplexLanes]| {
        compute.pause_point();
        let mut target = Hermitian::zeros(microphone_count);
        let mut interference = Hermitian::zeros(microphone_count);
        vectorized!(
            compute.kernel,
            for frame in frames_with_context.clone() {
                let vector = &spectra[frame * microphone_count..][..microphone_count];
                let mask = masks.get(block, frame, class);
                target.add_outer_product(vector, mask);
                interference.add_outer_product(vector, (Lanes::ONE - mask).max(1e-3));
            }
        );
        SpatialCovariances { target, interference }
    };
    let covariances: Vec<_> = spectrogram
        .blocks
        .par_iter()
        .enumerate()
        .map(|(block, spectra)| estimate_covariances(block, spectra))
        .collect();
    let score_microphone =
        |microphone: usize| covariances.iter().map(|block| block.sum_target_fractions(microphone)).sum::<f32>();
    let reference_microphone = (0..microphone_count)
        .max_by(|&a, &b| score_microphone(a).total_cmp(&score_microphone(b)))
        .expect("there is at least one microphone");

    // Souden's formulation needs no steering vector.
    let beamform_block = |block: usize, covariances: SpatialCovariances| {
        compute.pause_point();
        let SpatialCovariances { target, interference } = covariances;
        vectorized!(compute.kernel, {
            let cholesky = interference.into_cholesky(1e-4);
            let mut weights = Vec::new();
            let mut trace = Lanes::ZERO;
            for index in 0..microphone_count {
                let mut column: Vec<ComplexLanes> = (0..microphone_count).map(|row| target.get(row, index)).collect();
                cholesky.solve(&mut column);
                trace += column[index].re;
                if index == reference_microphone {
                    weights = column;
                }
            }
            let mut output = Vec::with_capacity(frames.len());
            for frame in frames.clone() {
                let gain = trace.recip() * masks.get(block, frame, class).max(MIN_POSTFILTER_GAIN);
                output.push(dot(&spectrogram.blocks[block][frame * microphone_count..], &weights) * gain);
            }
            output
        })
    };
    let blocks: Vec<_> = covariances
        .into_par_iter()
        .enumerate()
        .map(|(block, covariances)| beamform_block(block, covariances))
        .collect();
    synthesize_samples(&blocks)
}

/// Returns the samples of `hops`, summed over the microphones after compensating for `delays`.
pub fn delay_and_sum(spectrogram: &Spectrogram, delays: &[f32], hops: Range<usize>) -> Vec<f32> {
    let microphone_count = delays.len();
    let steering = compute_steering_vectors(delays);
    let frames = hops.start..hops.end + LATENCY_HOPS;
    let blocks: Vec<_> = spectrogram
        .blocks
        .iter()
        .zip(steering.chunks_exact(microphone_count))
        .map(|(spectra, weights)| {
            frames.clone().map(|frame| dot(&spectra[frame * microphone_count..], weights)).collect()
        })
        .collect();
    synthesize_samples(&blocks)
}

/// Returns the inverse STFT of `blocks`, `[block][frame]`, without its latency.
fn synthesize_samples(blocks: &[Vec<ComplexLanes>]) -> Vec<f32> {
    let mut inverse_stft = InverseStft::new(FFT_SIZE);
    let mut samples = Vec::new();
    for frame in 0..blocks[0].len() {
        let mut spectrum = [Complex32::ZERO; FFT_SIZE / 2 + 1];
        for (index, block) in blocks.iter().enumerate() {
            block[frame].scatter(&mut spectrum, index);
        }
        samples.extend(inverse_stft.push(&mut spectrum));
    }
    samples.split_off(LATENCY_HOPS * HOP)
}
