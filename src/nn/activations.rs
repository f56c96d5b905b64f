//! Activations quantized to unsigned bytes, with a quantization scale for each row.

use std::ops::Range;

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::kernel::{RowBlock, ZERO_POINT};
use super::{Compute, Linear, float, quantization};

/// The number of values that outweighs the overhead of a parallel task.
const MIN_TASK_VALUES: usize = 16 * 1024;
/// An extra cache line keeps the rows of a tile out of each other's cache sets.
const ROW_PADDING_BYTES: usize = 64;

/// The input of [`Linear::forward`], quantized for one particular layer. Quantizing again reuses the memory.
#[derive(Default)]
pub struct QuantizedActivations {
    width: usize,
    storage: Vec<u8>,
    pub(super) scales: Vec<f32>,
}

impl QuantizedActivations {
    /// Quantizes, for `layer`, the `row_count` rows that `write_row(index, row)` writes.
    ///
    /// Mark `write_row` `#[inline(always)]`, so that it is vectorized too.
    pub fn quantize_rows(
        &mut self,
        compute: Compute,
        layer: &Linear,
        row_count: usize,
        write_row: impl Fn(usize, &mut [f32]) + Sync,
    ) {
        let width = layer.input_width();
        let stride = width + ROW_PADDING_BYTES;
        self.width = width;
        if self.storage.len() < row_count * stride {
            self.storage.resize(row_count * stride, 0);
        }
        self.scales.resize(row_count, 0.0);

        let task_rows = MIN_TASK_VALUES.div_ceil(width);
        let input_transform = &layer.input_transform[..];
        let tasks = self.storage.par_chunks_mut(task_rows * stride).zip(self.scales.par_chunks_mut(task_rows));
        tasks.enumerate().for_each(|(task_index, (storage, scales))| {
            compute.pause_point();
            let mut values = vec![0.0; width];
            for (row, (quantized, scale)) in storage.chunks_exact_mut(stride).zip(scales).enumerate() {
                compute.kernel.run_vectorized(
                    #[inline(always)]
                    || write_row(task_index * task_rows + row, &mut values),
                );
                *scale = quantize_row(compute, input_transform, &mut values, quantized);
            }
        });
    }

    /// Quantizes the rows of `matrix` for `layer`.
    pub fn quantize_matrix(&mut self, compute: Compute, layer: &Linear, matrix: ArrayView2<f32>) {
        self.quantize_rows(compute, layer, matrix.nrows(), |index, row| row.copy_from_slice(float::row(&matrix, index)))
    }

    pub(super) fn len(&self) -> usize {
        self.scales.len()
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    pub(super) fn get_block(&self, rows: Range<usize>) -> RowBlock<'_> {
        let stride = self.width + ROW_PADDING_BYTES;
        RowBlock { bytes: &self.storage[rows.start * stride..rows.end * stride], stride }
    }
}

/// Transforms `values` in place, quantizes them into `quantized`, and returns the quantization scale.
fn quantize_row(compute: Compute, input_transform: &[f32], values: &mut [f32], quantized: &mut [u8]) -> f32 {
    compute.kernel.run_vectorized(
        #[inline(always)]
        || {
            let (means, gains) = input_transform.split_at(values.len());
            for ((value, mean), gain) in values.iter_mut().zip(means).zip(gains) {
                *value = (*value - mean) * gain;
            }
            quantization::apply_hadamard(values);
            let scale = quantization::compute_scale(values);
            let inverse_scale = scale.recip();
            for (byte, value) in quantized.iter_mut().zip(&*values) {
                *byte = ZERO_POINT.wrapping_add_signed(quantization::quantize(value * inverse_scale));
            }
            scale
        },
    )
}
