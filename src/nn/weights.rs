//! Quantizes a layer's float weights into the layout that the kernels read.

use rayon::prelude::*;

use super::kernel::{PANEL_WIDTH, ZERO_POINT};
use super::quantization::{self, HADAMARD_GAIN, INPUT_BLOCK};
use super::{Kernel, float};

/// The calibrated mean and standard deviation of each input of a layer.
///
/// They only reduce the quantization error: any input still gives the right result.
pub struct InputStatistics {
    pub means: Vec<f32>,
    pub deviations: Vec<f32>,
}

/// The stored form of a dense layer. Outputs are padded to whole panels.
#[derive(Default)]
pub struct QuantizedWeights {
    /// `[panel][input / 4][output][4]`: the int8 weights.
    pub panels: Vec<i8>,
    /// `[panel][input block][output][half]`: the initial value of a 16-bit accumulator, which cancels the activations'
    /// zero point.
    pub accumulator_offsets: Vec<i16>,
    /// `[panel][3][output]`: the quantization scale, the sum of the int8 weights, and the bias.
    pub output_parameters: Vec<f32>,
    /// `[2][input]`: the mean that is subtracted from each input, and the gain by which it is then multiplied.
    pub input_transform: Vec<f32>,
}

impl InputStatistics {
    /// Returns the gain of each input that equalizes its range with the range of its `weights`.
    fn compute_gains(&self, weights: &[f32]) -> Vec<f32> {
        let input_count = self.means.len();
        let mut squared_norms = vec![1e-12; input_count];
        for row in weights.chunks_exact(input_count) {
            for (squared_norm, weight) in squared_norms.iter_mut().zip(row) {
                *squared_norm += weight * weight;
            }
        }
        // An input that was seldom active during calibration may still take large values.
        let median_deviation = *self.deviations.clone().select_nth_unstable_by(input_count / 2, f32::total_cmp).1;
        let min_deviation = median_deviation / 4.0;
        let inputs = squared_norms.iter().zip(&self.deviations);
        inputs
            .map(|(squared_norm, deviation)| (f32::sqrt(*squared_norm) / deviation.max(min_deviation)).sqrt())
            .collect()
    }
}

impl QuantizedWeights {
    /// Quantizes `weights`, which is `[output][input]`. The number of inputs must be a multiple of 128.
    pub fn new(weights: &[f32], bias: &[f32], statistics: Option<InputStatistics>) -> Self {
        let input_count = weights.len() / bias.len();
        assert!(input_count.is_multiple_of(INPUT_BLOCK) && input_count * bias.len() == weights.len());
        let input_transform = build_input_transform(weights, input_count, statistics);

        let panel_count = bias.len().div_ceil(PANEL_WIDTH);
        let panel_size = PANEL_WIDTH * input_count;
        let offsets_per_panel = panel_size / INPUT_BLOCK * 2;
        let mut panels = vec![0; panel_count * panel_size];
        let mut accumulator_offsets = vec![0; panel_count * offsets_per_panel];
        let mut output_parameters = vec![[[0.0; PANEL_WIDTH]; 3]; panel_count];
        let kernel = Kernel::detect_best();
        let tasks = (
            weights.par_chunks(panel_size),
            bias.par_chunks(PANEL_WIDTH),
            panels.par_chunks_mut(panel_size),
            accumulator_offsets.par_chunks_mut(offsets_per_panel),
            &mut output_parameters,
        );
        tasks.into_par_iter().for_each(|(weights, bias, panel, offsets, parameters)| {
            kernel.run_vectorized(
                #[inline(always)]
                || quantize_panel(weights, bias, &input_transform, panel, offsets, parameters),
            )
        });
        let output_parameters = output_parameters.into_flattened().into_flattened();
        Self { panels, accumulator_offsets, output_parameters, input_transform }
    }
}

fn build_input_transform(weights: &[f32], input_count: usize, statistics: Option<InputStatistics>) -> Vec<f32> {
    let mut gains = match &statistics {
        Some(statistics) => statistics.compute_gains(weights),
        None => vec![1.0; input_count],
    };
    // Pseudo-random signs keep the Hadamard transform from concentrating correlated inputs in one output.
    for (index, gain) in (0u32..).zip(&mut gains) {
        *gain *= if (index * index).wrapping_mul(0x9e37_79b9) >> 31 == 0 { 1.0 } else { -1.0 };
    }
    let means = statistics.map_or_else(|| vec![0.0; input_count], |statistics| statistics.means);
    [means, gains].concat()
}

/// Quantizes the `weights` and `bias` of up to `PANEL_WIDTH` outputs into the last three arguments.
#[inline(always)]
fn quantize_panel(
    weights: &[f32],
    bias: &[f32],
    input_transform: &[f32],
    panel: &mut [i8],
    accumulator_offsets: &mut [i16],
    output_parameters: &mut [[f32; PANEL_WIDTH]; 3],
) {
    let [scales, weight_sums, folded_biases] = output_parameters;
    let (means, gains) = input_transform.split_at(input_transform.len() / 2);
    let mut values = vec![0.0; means.len()];
    let mut quantized_row = vec![0; means.len()];
    for (output, weights) in weights.chunks_exact(means.len()).enumerate() {
        // The means are subtracted from the inputs, so their contribution is folded into the bias.
        for ((value, weight), mean) in values.iter_mut().zip(weights).zip(means) {
            *value = weight * mean;
        }
        folded_biases[output] = bias[output] + float::sum(&values);

        for ((value, weight), gain) in values.iter_mut().zip(weights).zip(gains) {
            *value = weight / gain;
        }
        quantization::apply_hadamard(&mut values);
        let scale = quantization::compute_weight_scale(&values);
        for (quantized, value) in quantized_row.iter_mut().zip(&values) {
            *quantized = quantization::quantize(value / scale);
        }
        scales[output] = scale / HADAMARD_GAIN;

        let groups = panel.as_chunks_mut::<4>().0.as_chunks_mut::<PANEL_WIDTH>().0;
        for (group, quad) in groups.iter_mut().zip(quantized_row.as_chunks().0) {
            group[output] = *quad;
        }
        let offsets_by_block = accumulator_offsets.as_chunks_mut::<2>().0.as_chunks_mut::<PANEL_WIDTH>().0;
        for (offsets, block) in offsets_by_block.iter_mut().zip(quantized_row.as_chunks::<INPUT_BLOCK>().0) {
            let half_sums = block.as_chunks::<4>().0.iter().fold([0i16; 2], |[first_half, second_half], quad| {
                let [a, b, c, d] = quad.map(i16::from);
                [first_half + a + b, second_half + c + d]
            });
            offsets[output] = half_sums.map(|sum| sum.wrapping_mul(-i16::from(ZERO_POINT)));
            weight_sums[output] += f32::from(half_sums[0] + half_sums[1]);
        }
    }
}
