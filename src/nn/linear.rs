//! A dense layer with int8 weights. All of the models' weight multiplications go through it.

use ndarray::{ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::kernel::{PANEL_WIDTH, Panel, TILE_ROWS};
use super::quantization::INPUT_BLOCK;
use super::{Compute, QuantizedActivations, QuantizedWeights, SharedSlice, float};

/// The number of multiply-adds that outweighs the overhead of a parallel task.
const MIN_TASK_MULTIPLY_ADDS: usize = 2_000_000;

/// How [`Linear::forward`] writes to its output array.
#[derive(Clone, Copy)]
pub enum OutputMode {
    Overwrite,
    Accumulate,
}

/// A dense layer. [`QuantizedWeights`] describes its fields.
pub struct Linear {
    pub(crate) panels: SharedSlice<i8>,
    pub(crate) accumulator_offsets: SharedSlice<i16>,
    pub(crate) output_parameters: SharedSlice<f32>,
    pub(crate) input_transform: SharedSlice<f32>,
}

impl From<QuantizedWeights> for Linear {
    fn from(weights: QuantizedWeights) -> Self {
        Self {
            panels: weights.panels.into(),
            accumulator_offsets: weights.accumulator_offsets.into(),
            output_parameters: weights.output_parameters.into(),
            input_transform: weights.input_transform.into(),
        }
    }
}

impl Linear {
    pub fn input_width(&self) -> usize {
        self.input_transform.len() / 2
    }

    /// Returns the number of outputs, padded to whole panels.
    pub fn output_width(&self) -> usize {
        self.output_parameters.len() / 3
    }

    /// Computes `input · weightsᵀ + bias` into `output`, which is `[input rows][output_width]`.
    ///
    /// Each output row depends on its input row alone, so batching clips never changes their text.
    pub fn forward(
        &self,
        compute: Compute,
        input: &QuantizedActivations,
        mut output: ArrayViewMut2<f32>,
        mode: OutputMode,
    ) {
        assert!(output.dim() == (input.len(), self.output_width()) && input.width() == self.input_width());
        let panel_size = input.width() * PANEL_WIDTH;
        let panels = (
            self.panels.par_chunks(panel_size),
            self.accumulator_offsets.par_chunks(panel_size / INPUT_BLOCK * 2),
            self.output_parameters.as_chunks::<PANEL_WIDTH>().0.as_chunks::<3>().0,
        );
        let min_task_panels = MIN_TASK_MULTIPLY_ADDS.div_ceil(panel_size * input.len().max(TILE_ROWS));
        let tasks = output.axis_chunks_iter_mut(Axis(1), PANEL_WIDTH).into_par_iter().zip(panels);
        tasks.with_min_len(min_task_panels).for_each(|(mut output, (weights, accumulator_offsets, parameters))| {
            let [weight_scales, weight_sums, bias] = *parameters;
            compute.pause_point();
            compute.kernel.run_vectorized(
                #[inline(always)]
                || {
                    let zero_point_sums = weight_sums.map(|sum| sum as i32 * compute.kernel.get_residual_zero_point());
                    compute.kernel.multiply_panel(
                        input,
                        Panel { weights, accumulator_offsets },
                        #[inline(always)]
                        |first_row, tile| {
                            for (row, (sums, row_scale)) in tile.0.iter().zip(&input.scales[first_row..]).enumerate() {
                                let output = &mut float::row_mut(&mut output, first_row + row)[..PANEL_WIDTH];
                                let dequantize = |i: usize| {
                                    (sums[i] - zero_point_sums[i]) as f32 * (row_scale * weight_scales[i]) + bias[i]
                                };
                                match mode {
                                    OutputMode::Overwrite => (0..PANEL_WIDTH).for_each(|i| output[i] = dequantize(i)),
                                    OutputMode::Accumulate => (0..PANEL_WIDTH).for_each(|i| output[i] += dequantize(i)),
                                }
                            }
                        },
                    )
                },
            )
        });
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::nn::{InputStatistics, Kernel, KernelChoice, quantization};

    /// Builds a layer whose biases are 0.5.
    fn build_layer(weights: &Array2<f32>, statistics: Option<InputStatistics>) -> Linear {
        QuantizedWeights::new(weights.as_slice().unwrap(), &vec![0.5; weights.nrows()], statistics).into()
    }

    /// Returns the layer's output, accumulated onto ones.
    fn run_layer(kernel: Kernel, layer: &Linear, inputs: &Array2<f32>) -> Array2<f32> {
        let compute = Compute::without_pool(kernel);
        let mut activations = QuantizedActivations::default();
        activations.quantize_matrix(compute, layer, inputs.view());
        let mut output = Array2::ones((inputs.nrows(), layer.output_width()));
        layer.forward(compute, &activations, output.view_mut(), OutputMode::Accumulate);
        output
    }

    fn compute_relative_error(layer: &Linear, inputs: &Array2<f32>, weights: &Array2<f32>) -> f32 {
        let expected = inputs.dot(&weights.t()) + 1.5;
        let centered = &expected - expected.mean_axis(Axis(0)).unwrap();
        ((run_layer(Kernel::detect_best(), layer, inputs) - expected).pow2().sum() / centered.pow2().sum()).sqrt()
    }

    /// The portable kernel is a naive loop with 32-bit accumulators.
    #[test]
    fn every_kernel_equals_the_portable_one_on_worst_case_rows_for_overflow() {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..60 {
            let row_count = 1 + case % 20;
            let width = INPUT_BLOCK * rng.usize(1..6);
            let output_count = rng.usize(1..200);
            let mut weights = Array2::from_shape_fn((output_count, width), |(output, input)| match output % 4 {
                0 => 1.0,
                1 => [-1.0, 1.0][rng.usize(..2)],
                2 => f32::from(input / 2 == output % 64),
                _ => rng.f32() - 0.5,
            });
            // The Hadamard transform is its own inverse, so the rows above are the ones that get quantized.
            let signs = ndarray::aview1(&build_layer(&weights, None).input_transform[width..]).to_owned();
            weights.as_slice_mut().unwrap().chunks_mut(width).for_each(quantization::apply_hadamard);
            weights *= &signs;
            // A dot product is largest where the input equals the weights.
            let inputs = Array2::from_shape_fn((row_count, width), |(row, input)| {
                weights[[row % output_count, input]] * [1.0, -1.0][row / 4 % 2]
            });
            let layer = build_layer(&weights, None);
            let expected = run_layer(Kernel::new(KernelChoice::Portable).unwrap(), &layer, &inputs);
            for kernel in Kernel::list_available() {
                assert!(run_layer(kernel, &layer, &inputs) == expected, "{kernel} {row_count}x{width}x{output_count}");
            }
        }
    }

    #[test]
    fn output_is_within_quantization_error_and_a_zero_row_gives_the_bias() {
        let mut rng = fastrand::Rng::with_seed(2);
        let inputs = Array2::from_shape_fn((7, 1024), |(row, _)| row as f32 * (rng.f32() - 0.3));
        let weights = Array2::from_shape_fn((64, 1024), |_| rng.f32() - 0.5);
        let layer = build_layer(&weights, None);
        assert!(compute_relative_error(&layer, &inputs, &weights) < 0.03);
        assert!(run_layer(Kernel::detect_best(), &layer, &inputs).row(0).iter().all(|&value| value == 1.5));
    }

    #[test]
    fn calibration_preserves_the_precision_of_inputs_with_large_means() {
        let mut rng = fastrand::Rng::with_seed(3);
        let means: Vec<f32> = (0..256).map(|_| 20.0 * rng.f32()).collect();
        let inputs = Array2::from_shape_fn((20, 256), |(_, input)| means[input] + rng.f32() - 0.5);
        let weights = Array2::from_shape_fn((64, 256), |_| rng.f32() - 0.5);
        let statistics = InputStatistics { means, deviations: vec![0.3; 256] };
        assert!(compute_relative_error(&build_layer(&weights, None), &inputs, &weights) > 0.3);
        assert!(compute_relative_error(&build_layer(&weights, Some(statistics)), &inputs, &weights) < 0.03);
    }
}
