//! Dereverberation by weighted prediction error (WPE): subtracts from each frame what earlier frames predict.

use rayon::prelude::*;

use super::Spectrogram;
use super::hermitian::{Hermitian, row_offset};
use super::simd::{ComplexLanes, Lanes, dot, prevent_loop_vectorization, squared_norm};
use crate::nn::Compute;

/// The distance to the newest frame that predicts. Nearer frames contain the direct speech and its useful early
/// reflections.
const PREDICTION_DELAY_FRAMES: usize = 2;
const MAX_TAPS: usize = 12;
/// The limit on taps times microphones.
const MAX_FILTER_WEIGHTS: usize = 40;
/// A filter with too many weights for the number of frames would overfit, and predict the speech itself.
const MIN_FRAMES_PER_WEIGHT: usize = 10;
/// The number of frames that are accumulated together, so that each sum is loaded once for all of them.
const BATCH_FRAMES: usize = 8;

pub fn dereverberate(compute: Compute, spectrogram: &mut Spectrogram) {
    let microphone_count = spectrogram.microphone_count;
    let max_weights = MAX_FILTER_WEIGHTS.min(spectrogram.frame_count() / MIN_FRAMES_PER_WEIGHT);
    let tap_count = (max_weights / microphone_count).min(MAX_TAPS);
    if tap_count == 0 {
        return;
    }
    let filter_length = tap_count * microphone_count;
    spectrogram.blocks.par_iter_mut().for_each(|block| {
        let mut padded = vec![ComplexLanes::ZERO; (PREDICTION_DELAY_FRAMES + tap_count - 1) * microphone_count];
        padded.extend_from_slice(block);
        vectorized!(compute.kernel, subtract_prediction(compute, &padded, block, microphone_count, filter_length));
    });
}

/// Dereverberates one block of bins, `[frame][microphone]`, in `output`, which initially holds the input.
/// `padded` is the input after enough zeros that the frames which predict frame `t` start at its frame `t`.
#[inline(always)]
fn subtract_prediction(
    compute: Compute,
    padded: &[ComplexLanes],
    output: &mut [ComplexLanes],
    microphone_count: usize,
    filter_length: usize,
) {
    let input = &padded[padded.len() - output.len()..];
    let mut powers = Vec::with_capacity(output.len() / microphone_count);
    let mut total_power = Lanes::ZERO;
    for frame in output.chunks_exact(microphone_count) {
        total_power += *powers.push_mut(squared_norm(frame));
    }
    let min_power = total_power * (1e-4 / powers.len() as f32);

    let mut covariance = Hermitian::zeros(filter_length);
    // Holds each microphone's cross-correlation vector, which is then solved in place for its filter.
    let mut filters = vec![ComplexLanes::ZERO; microphone_count * filter_length];
    for (batch, powers) in powers.as_chunks::<BATCH_FRAMES>().0.iter().enumerate() {
        compute.pause_point();
        let start = batch * BATCH_FRAMES * microphone_count;
        let mut weights = [Lanes::ZERO; BATCH_FRAMES];
        for (weight, power) in weights.iter_mut().zip(powers) {
            *weight = power.max(min_power).recip();
        }
        for row in 0..filter_length {
            let sums = &mut covariance.entries[row_offset(row)..=row_offset(row) + row];
            accumulate_correlation(sums, &padded[start + row..], &weights, &padded[start..], microphone_count);
        }
        for (microphone, sums) in filters.chunks_exact_mut(filter_length).enumerate() {
            accumulate_correlation(sums, &input[start + microphone..], &weights, &padded[start..], microphone_count);
        }
    }
    let cholesky = covariance.into_cholesky(1e-4);
    for filter in filters.chunks_exact_mut(filter_length) {
        for weight in filter.iter_mut() {
            *weight = weight.conj();
            prevent_loop_vectorization();
        }
        cholesky.solve(filter);
    }
    for (frame, values) in output.chunks_exact_mut(microphone_count).enumerate() {
        let start = frame * microphone_count;
        for (microphone, (value, filter)) in values.iter_mut().zip(filters.chunks_exact(filter_length)).enumerate() {
            *value = input[start + microphone] - dot(&padded[start..], filter);
        }
    }
}

/// Adds `Σ weight · left · right[i]*` over frames `stride` apart to each `sums[i]`.
#[inline(always)]
fn accumulate_correlation(
    sums: &mut [ComplexLanes],
    left: &[ComplexLanes],
    weights: &[Lanes; BATCH_FRAMES],
    right: &[ComplexLanes],
    stride: usize,
) {
    let mut weighted = [ComplexLanes::ZERO; BATCH_FRAMES];
    for frame in 0..BATCH_FRAMES {
        weighted[frame] = left[frame * stride] * weights[frame];
    }
    for (index, sum) in sums.iter_mut().enumerate() {
        let mut total = *sum;
        for frame in 0..BATCH_FRAMES {
            total += weighted[frame].mul_conj(right[frame * stride + index]);
        }
        *sum = total;
    }
}
