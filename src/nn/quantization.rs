//! The int8 quantization that weights and activations share.
//!
//! A row first goes through a Hadamard transform, which spreads its outliers and preserves its dot products with other
//! transformed rows. It is then scaled so that no half of an input block has an L2 norm over √32767. By Cauchy–Schwarz,
//! the dot product of two such halves fits 16 bits, which lets AVX2 add its byte products without widening each one.

use super::float;

/// The number of inputs that are accumulated in two 16-bit sums. Row widths are multiples of it.
///
/// The two halves of a block are the first two and the last two of every four inputs.
pub const INPUT_BLOCK: usize = 128;
/// The factor by which transforming both operands multiplies their dot product.
pub const HADAMARD_GAIN: f32 = 16.0;
/// 181, less the 4 that rounding can add to the norm of 64 numbers, and a margin for the error of the sum.
const MAX_HALF_BLOCK_NORM: f32 = 176.9;
const MAX_MAGNITUDE: f32 = 127.0;

type Lanes = [f32; 8];

/// Applies an unnormalized 16-point Hadamard transform to each set of 16 values that lie a sixteenth of the row apart.
#[inline(always)]
pub fn apply_hadamard(values: &mut [f32]) {
    let row: &mut [Lanes] = values.as_chunks_mut().0;
    apply_butterflies(row);
    for quarter in row.chunks_exact_mut(row.len() / 4) {
        apply_butterflies(quarter);
    }
}

/// Applies a 4-point Hadamard transform across the four quarters of `row`.
#[inline(always)]
fn apply_butterflies(row: &mut [Lanes]) {
    let (front, back) = row.split_at_mut(row.len() / 2);
    let (a, b) = front.split_at_mut(front.len() / 2);
    let (c, d) = back.split_at_mut(back.len() / 2);
    let [a, b, c, d] = [a, b, c, d].map(<[Lanes]>::as_flattened_mut);
    for ((a, b), (c, d)) in a.iter_mut().zip(b).zip(c.iter_mut().zip(d)) {
        let [p, q, r, s] = [*a + *b, *a - *b, *c + *d, *c - *d];
        [*a, *b, *c, *d] = [p + r, q + s, p - r, q - s];
    }
}

/// Returns the quantization scale of a transformed row: the real value of one integer step.
#[inline(always)]
pub fn compute_scale(values: &[f32]) -> f32 {
    let mut max_squares = [0.0; 16];
    let mut max_squared_norm = 0.0;
    for block in values.as_chunks::<INPUT_BLOCK>().0 {
        let mut square_sums = [0.0; 16];
        for chunk in block.as_chunks::<16>().0 {
            for i in 0..16 {
                let square = chunk[i] * chunk[i];
                square_sums[i] += square;
                max_squares[i] = float::max(max_squares[i], square);
            }
        }
        let mut quad_sums = [0.0; 4];
        for i in 0..4 {
            quad_sums[i] = (square_sums[i] + square_sums[i + 8]) + (square_sums[i + 4] + square_sums[i + 12]);
        }
        let squared_norm = float::max(quad_sums[0] + quad_sums[1], quad_sums[2] + quad_sums[3]);
        max_squared_norm = float::max(max_squared_norm, squared_norm);
    }
    let max_square = max_squares.into_iter().fold(0.0, float::max);
    (max_square.sqrt() / MAX_MAGNITUDE).max(max_squared_norm.sqrt() / MAX_HALF_BLOCK_NORM).max(1e-18)
}

/// Like [`compute_scale`], but also keeps a pair of weights from saturating AVX2's multiply when both inputs are 255.
#[inline(always)]
pub fn compute_weight_scale(values: &[f32]) -> f32 {
    let pair_sums = values.as_chunks().0.iter().map(|[first, second]| (first + second).abs());
    compute_scale(values).max(pair_sums.fold(0.0, float::max) / MAX_MAGNITUDE)
}

/// Rounds a value that has been divided by its quantization scale.
#[inline(always)]
pub fn quantize(scaled_value: f32) -> i8 {
    (scaled_value + float::ROUNDING_BIAS).to_bits() as i8
}
