//! Float arithmetic for auto-vectorization. Call the inlined functions inside [`super::Kernel::run_vectorized`].

use fearless_simd::{dispatch, prelude::*};
use ndarray::{ArrayRef2, ArrayView2};

use super::Kernel;

/// 1.5 × 2²³. Adding it to a small number leaves that number, rounded, in the low mantissa bits. A cast would
/// saturate, and so not vectorize.
pub const ROUNDING_BIAS: f32 = 12_582_912.0;
/// The number of rows that [`matmul`] computes in one call.
pub const MATMUL_ROWS: usize = 6;
/// The column count of [`matmul`]'s right operand must be a multiple of this.
pub const MATMUL_COLUMNS: usize = 32;

#[inline(always)]
pub fn row(matrix: &ArrayRef2<f32>, index: usize) -> &[f32] {
    matrix.row(index).to_slice().expect("rows are contiguous")
}

#[inline(always)]
pub fn row_mut(matrix: &mut ArrayRef2<f32>, index: usize) -> &mut [f32] {
    matrix.row_mut(index).into_slice().expect("rows are contiguous")
}

/// Compiles to one instruction, unlike `f32::min`, which must handle NaN.
#[inline(always)]
pub fn min(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
pub fn max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Reduces `values` in 64 independent lanes. `identity` must be the neutral element of `combine`.
#[inline(always)]
pub fn fold(values: &[f32], identity: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, remainder) = values.as_chunks::<64>();
    let mut lanes = [identity; 64];
    for chunk in chunks {
        for i in 0..64 {
            lanes[i] = combine(lanes[i], chunk[i]);
        }
    }
    for (lane, value) in lanes.iter_mut().zip(remainder) {
        *lane = combine(*lane, *value);
    }
    let mut quarter = [identity; 16];
    for i in 0..16 {
        quarter[i] = combine(combine(lanes[i], lanes[i + 16]), combine(lanes[i + 32], lanes[i + 48]));
    }
    quarter.into_iter().fold(identity, combine)
}

#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    fold(values, 0.0, |a, b| a + b)
}

/// Approximates eˣ with a relative error under 1e-5.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let exponent = min(max(x * std::f32::consts::LOG2_E, -100.0), 100.0);
    let shifted = exponent + ROUNDING_BIAS;
    // eˣ = 2ⁿ · eʳ, where n is `exponent` rounded, and eʳ comes from its Taylor series.
    let r = (exponent - (shifted - ROUNDING_BIAS)) * std::f32::consts::LN_2;
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub fn silu(x: f32) -> f32 {
    x / (1.0 + exp(-x))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

#[inline(always)]
pub fn softmax(values: &mut [f32]) {
    let max_value = fold(values, f32::MIN, max);
    for value in values.iter_mut() {
        *value = exp(*value - max_value);
    }
    let inverse_sum = sum(values).recip();
    for value in values {
        *value *= inverse_sum;
    }
}

#[inline(always)]
pub fn layer_norm(values: &[f32], gain: &[f32], bias: &[f32], output: &mut [f32]) {
    let mean = sum(values) / values.len() as f32;
    for (output, value) in output.iter_mut().zip(values) {
        *output = (value - mean) * (value - mean);
    }
    let inverse_deviation = (sum(output) / values.len() as f32 + 1e-5).sqrt().recip();
    for ((output, value), (gain, bias)) in output.iter_mut().zip(values).zip(gain.iter().zip(bias)) {
        *output = (value - mean) * inverse_deviation * gain + bias;
    }
}

/// Computes `output = left · right` for `MATMUL_ROWS` contiguous rows of `left` and of `output`.
pub fn matmul(kernel: Kernel, left: ArrayView2<f32>, right: ArrayView2<f32>, output: &mut [f32]) {
    assert!(left.dim() == (MATMUL_ROWS, right.nrows()) && output.len() == MATMUL_ROWS * right.ncols());
    assert!(right.ncols().is_multiple_of(MATMUL_COLUMNS) && right.strides()[1] == 1);
    dispatch!(kernel.simd_level(), simd => matmul_simd(simd, left, right, output))
}

#[inline(always)]
fn matmul_simd<S: Simd>(simd: S, left: ArrayView2<f32>, right: ArrayView2<f32>, output: &mut [f32]) {
    let lanes = S::f32s::LEN;
    let (depth, width) = right.dim();
    for column in (0..width).step_by(2 * lanes) {
        let mut sums = [[S::f32s::splat(simd, 0.0); 2]; MATMUL_ROWS];
        for k in 0..depth {
            // SAFETY: `matmul` checked that these columns exist and are contiguous.
            let pair = unsafe {
                std::slice::from_raw_parts(
                    right.as_ptr().offset(k as isize * right.strides()[0]).add(column),
                    2 * lanes,
                )
            };
            let pair = [S::f32s::from_slice(simd, &pair[..lanes]), S::f32s::from_slice(simd, &pair[lanes..])];
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `matmul` checked the shape of `left`.
                let factor = S::f32s::splat(simd, unsafe { *left.uget([row, k]) });
                *sums = [pair[0].mul_add(factor, sums[0]), pair[1].mul_add(factor, sums[1])];
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            let output = &mut output[row * width + column..][..2 * lanes];
            sums[0].store_slice(&mut output[..lanes]);
            sums[1].store_slice(&mut output[lanes..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;

    #[test]
    fn exp_matches_the_standard_library() {
        for x in (-6000..6000).map(|hundredths| hundredths as f32 / 100.0) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-5, "{x}");
        }
        assert!(exp(-1e30) < 1e-29 && exp(1e30).is_finite());
    }

    #[test]
    fn matmul_equals_a_naive_loop_on_every_kernel() {
        let mut rng = fastrand::Rng::with_seed(3);
        let left = Array2::from_shape_fn((MATMUL_ROWS, 37), |_| rng.i32(-9..9) as f32);
        let wide_matrix = Array2::from_shape_fn((37, 100), |_| rng.i32(-9..9) as f32);
        let right = wide_matrix.slice(s![.., 3..67]);
        for kernel in Kernel::list_available() {
            let mut output = vec![0.0; MATMUL_ROWS * 64];
            matmul(kernel, left.view(), right, &mut output);
            for (row, column) in ndarray::indices((MATMUL_ROWS, 64)) {
                assert_eq!(
                    output[row * 64 + column],
                    (0..37).map(|k| left[[row, k]] * right[[k, column]]).sum::<f32>()
                );
            }
        }
    }
}
