//! One conformer layer, applied to a batch of clips whose frames are concatenated.

use std::{io, ops::Range};

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::attention::Attention;
use super::checkpoint::Checkpoint;
use super::weights::WeightFile;
use crate::nn::{
    Compute, InputStatistics, Linear, OutputMode, QuantizedActivations, QuantizedWeights, SharedSlice, float,
};

pub const MODEL_WIDTH: usize = 1024;
const HIDDEN_WIDTH: usize = 4096;
/// The kernel size of the depthwise convolution.
const TAP_COUNT: usize = 9;

/// The activations of a batch, with one row for each frame. All layers reuse these buffers.
pub struct BatchActivations {
    /// The rows of each clip.
    pub clip_rows: Vec<Range<usize>>,
    /// `[frame][MODEL_WIDTH]`: the residual stream.
    pub residual: Array2<f32>,
    /// `[frame][HIDDEN_WIDTH]`: the output of a module's first projection.
    pub hidden: Array2<f32>,
    /// `[frame][MODEL_WIDTH]`.
    scratch: Array2<f32>,
    /// The input of the next projection.
    pub quantized: QuantizedActivations,
}

impl BatchActivations {
    /// Allocates the buffers for clips with these `frame_counts`.
    pub fn new(frame_counts: impl Iterator<Item = usize>) -> Self {
        let mut clip_rows = Vec::new();
        let mut row_count = 0;
        for frame_count in frame_counts {
            clip_rows.push(row_count..row_count + frame_count);
            row_count += frame_count;
        }
        Self {
            clip_rows,
            residual: Array2::zeros((row_count, MODEL_WIDTH)),
            hidden: Array2::zeros((row_count, HIDDEN_WIDTH)),
            scratch: Array2::zeros((row_count, MODEL_WIDTH)),
            quantized: QuantizedActivations::default(),
        }
    }

    /// Writes `layer(norm(residual))` to the first columns of `hidden`.
    fn project_residual_to_hidden(&mut self, compute: Compute, norm: &LayerNorm, layer: &Linear) {
        self.quantized.quantize_rows(
            compute,
            layer,
            self.residual.nrows(),
            #[inline(always)]
            |index, row| norm.forward(float::row(&self.residual, index), row),
        );
        let output = self.hidden.slice_mut(s![.., ..layer.output_width()]);
        layer.forward(compute, &self.quantized, output, OutputMode::Overwrite);
    }

    /// Adds `layer(activation(hidden))` to `residual`.
    pub fn project_hidden_to_residual(
        &mut self,
        compute: Compute,
        layer: &Linear,
        activation: impl Fn(f32) -> f32 + Sync,
    ) {
        self.quantized.quantize_rows(
            compute,
            layer,
            self.hidden.nrows(),
            #[inline(always)]
            |index, row| {
                for (output, value) in row.iter_mut().zip(float::row(&self.hidden, index)) {
                    *output = activation(*value);
                }
            },
        );
        self.project_quantized_to_residual(compute, layer);
    }

    /// Adds `layer(quantized)` to `residual`.
    fn project_quantized_to_residual(&mut self, compute: Compute, layer: &Linear) {
        layer.forward(compute, &self.quantized, self.residual.view_mut(), OutputMode::Accumulate);
    }
}

/// Calls `write_row(index, row)` for all rows of `matrix`, vectorized and in parallel.
fn for_each_row(compute: Compute, matrix: &mut Array2<f32>, write_row: impl Fn(usize, &mut [f32]) + Sync) {
    const TASK_ROWS: usize = 16;
    matrix.axis_chunks_iter_mut(Axis(0), TASK_ROWS).into_par_iter().enumerate().for_each(|(task_index, mut rows)| {
        compute.kernel.run_vectorized(
            #[inline(always)]
            || {
                for row in 0..rows.nrows() {
                    write_row(task_index * TASK_ROWS + row, float::row_mut(&mut rows, row));
                }
            },
        )
    });
}

/// The float weights of a projection. The conformer's projections have no bias.
struct FloatProjection {
    /// `[output][input]`.
    weights: Vec<f32>,
    statistics: InputStatistics,
}

impl FloatProjection {
    fn from_checkpoint(checkpoint: &Checkpoint, name: &str) -> Self {
        Self { weights: checkpoint.get_tensor(&format!("{name}.weight")), statistics: get_statistics(checkpoint, name) }
    }

    fn quantize(self) -> QuantizedWeights {
        let output_count = self.weights.len() / self.statistics.means.len();
        QuantizedWeights::new(&self.weights, &vec![0.0; output_count], Some(self.statistics))
    }
}

fn get_statistics(checkpoint: &Checkpoint, name: &str) -> InputStatistics {
    checkpoint.get_input_statistics(name).expect("every conformer projection is calibrated")
}

fn read_projection(weights: &mut WeightFile, name: &str) -> io::Result<Linear> {
    weights.read_linear(|checkpoint| FloatProjection::from_checkpoint(checkpoint, name).quantize())
}

struct LayerNorm {
    gain: SharedSlice<f32>,
    bias: SharedSlice<f32>,
}

impl LayerNorm {
    fn from_weights(weights: &mut WeightFile, name: &str) -> io::Result<Self> {
        Ok(Self {
            gain: weights.read_tensor(&format!("{name}.weight"))?,
            bias: weights.read_tensor(&format!("{name}.bias"))?,
        })
    }

    #[inline(always)]
    fn forward(&self, input: &[f32], output: &mut [f32]) {
        float::layer_norm(input, &self.gain, &self.bias, output);
    }
}

struct FeedForwardModule {
    norm: LayerNorm,
    up_projection: Linear,
    down_projection: Linear,
}

impl FeedForwardModule {
    /// Reads the module `module_number`, which is 1 or 2, of the layer `layer_name`.
    fn from_weights(weights: &mut WeightFile, layer_name: &str, module_number: usize) -> io::Result<Self> {
        let up_name = format!("{layer_name}.feed_forward{module_number}.linear1");
        let down_name = format!("{layer_name}.feed_forward{module_number}.linear2");
        Ok(Self {
            norm: LayerNorm::from_weights(weights, &format!("{layer_name}.norm_feed_forward{module_number}"))?,
            up_projection: weights.read_linear(|checkpoint| {
                let unit_deviations = get_statistics(checkpoint, &down_name).deviations;
                let mut projection = FloatProjection::from_checkpoint(checkpoint, &up_name);
                projection.weights = prune_dead_units(&projection.weights, MODEL_WIDTH, &unit_deviations);
                projection.quantize()
            })?,
            down_projection: weights.read_linear(|checkpoint| {
                let FloatProjection { weights, statistics } = FloatProjection::from_checkpoint(checkpoint, &down_name);
                let prune = |values: &[f32]| prune_dead_units(values, 1, &statistics.deviations);
                // The conformer adds half of this module's output to the residual stream.
                let weights = prune(&weights).into_iter().map(|weight| weight / 2.0).collect();
                let statistics =
                    InputStatistics { means: prune(&statistics.means), deviations: prune(&statistics.deviations) };
                FloatProjection { weights, statistics }.quantize()
            })?,
        })
    }

    fn forward(&self, compute: Compute, batch: &mut BatchActivations) {
        batch.project_residual_to_hidden(compute, &self.norm, &self.up_projection);
        batch.project_hidden_to_residual(compute, &self.down_projection, float::silu);
    }
}

/// Returns `values` without the hidden units that never activate, which are about an eighth of all.
///
/// `values` holds `values_per_unit` values for each unit in turn, once or repeatedly. A dead unit has a zero in
/// `unit_deviations`.
fn prune_dead_units(values: &[f32], values_per_unit: usize, unit_deviations: &[f32]) -> Vec<f32> {
    let units = values.chunks_exact(values_per_unit).zip(unit_deviations.iter().cycle());
    units.filter(|(_, deviation)| **deviation > 0.0).flat_map(|(unit, _)| unit).copied().collect()
}

struct AttentionModule {
    norm: LayerNorm,
    /// The query, key and value projections, fused.
    qkv_projection: Linear,
    attention: Attention,
    output_projection: Linear,
}

impl AttentionModule {
    fn from_weights(weights: &mut WeightFile, layer_name: &str) -> io::Result<Self> {
        let name = format!("{layer_name}.self_attn");
        Ok(Self {
            norm: LayerNorm::from_weights(weights, &format!("{layer_name}.norm_self_att"))?,
            qkv_projection: weights.read_linear(|checkpoint| {
                let mut projection = FloatProjection::from_checkpoint(checkpoint, &format!("{name}.q_proj"));
                projection.weights.extend(checkpoint.get_tensor(&format!("{name}.k_proj.weight")));
                projection.weights.extend(checkpoint.get_tensor(&format!("{name}.v_proj.weight")));
                projection.quantize()
            })?,
            attention: Attention::from_weights(weights, &name)?,
            output_projection: read_projection(weights, &format!("{name}.o_proj"))?,
        })
    }

    fn forward(&self, compute: Compute, batch: &mut BatchActivations) {
        batch.project_residual_to_hidden(compute, &self.norm, &self.qkv_projection);
        for rows in &batch.clip_rows {
            let rows = s![rows.clone(), ..];
            self.attention.forward(compute, batch.hidden.slice(rows), batch.scratch.slice_mut(rows));
        }
        batch.quantized.quantize_matrix(compute, &self.output_projection, batch.scratch.view());
        batch.project_quantized_to_residual(compute, &self.output_projection);
    }
}

struct ConvolutionModule {
    norm: LayerNorm,
    /// Outputs the values of the gated linear unit, and then its gates.
    glu_projection: Linear,
    /// `[TAP_COUNT][MODEL_WIDTH]` and then a row of biases, with the batch norm folded in.
    depthwise: SharedSlice<f32>,
    output_projection: Linear,
}

impl ConvolutionModule {
    fn from_weights(weights: &mut WeightFile, layer_name: &str) -> io::Result<Self> {
        let name = format!("{layer_name}.conv");
        Ok(Self {
            norm: LayerNorm::from_weights(weights, &format!("{layer_name}.norm_conv"))?,
            glu_projection: read_projection(weights, &format!("{name}.pointwise_conv1"))?,
            depthwise: weights.read_array(|checkpoint| fold_batch_norm(checkpoint, &name))?,
            output_projection: read_projection(weights, &format!("{name}.pointwise_conv2"))?,
        })
    }

    fn forward(&self, compute: Compute, batch: &mut BatchActivations) {
        batch.project_residual_to_hidden(compute, &self.norm, &self.glu_projection);
        for_each_row(
            compute,
            &mut batch.scratch,
            #[inline(always)]
            |index, row| {
                let (values, gates) = float::row(&batch.hidden, index).split_at(MODEL_WIDTH);
                for ((output, value), gate) in row.iter_mut().zip(values).zip(gates) {
                    *output = value * float::sigmoid(*gate);
                }
            },
        );
        let (taps, bias) = self.depthwise.split_at(TAP_COUNT * MODEL_WIDTH);
        batch.quantized.quantize_rows(
            compute,
            &self.output_projection,
            batch.scratch.nrows(),
            #[inline(always)]
            |index, row| {
                // The kernel is zero-padded at the ends of its own clip.
                let clip_rows = &batch.clip_rows[batch.clip_rows.partition_point(|rows| rows.end <= index)];
                let first_source = index.saturating_sub(TAP_COUNT / 2).max(clip_rows.start);
                let end_source = (index + TAP_COUNT / 2 + 1).min(clip_rows.end);
                row.copy_from_slice(bias);
                for source in first_source..end_source {
                    let weights = &taps[(source + TAP_COUNT / 2 - index) * MODEL_WIDTH..];
                    let values = float::row(&batch.scratch, source);
                    for ((output, weight), value) in row.iter_mut().zip(weights).zip(values) {
                        *output += weight * value;
                    }
                }
                for output in row {
                    *output = float::silu(*output);
                }
            },
        );
        batch.project_quantized_to_residual(compute, &self.output_projection);
    }
}

/// Returns the depthwise taps and biases of the convolution module `name`, with its batch norm folded in.
fn fold_batch_norm(checkpoint: &Checkpoint, name: &str) -> Vec<f32> {
    let [gain, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
        .map(|parameter| checkpoint.get_tensor(&format!("{name}.norm.{parameter}")));
    let compute_scale = |channel: usize| gain[channel] / (variance[channel] + 1e-5).sqrt();
    let taps = checkpoint.get_convolution_taps(&format!("{name}.depthwise_conv.weight"), MODEL_WIDTH);
    let folded_taps = taps.iter().enumerate().map(|(index, tap)| tap * compute_scale(index % MODEL_WIDTH));
    let folded_biases = (0..MODEL_WIDTH).map(|channel| bias[channel] - mean[channel] * compute_scale(channel));
    folded_taps.chain(folded_biases).collect()
}

pub struct ConformerLayer {
    first_feed_forward: FeedForwardModule,
    attention: AttentionModule,
    convolution: ConvolutionModule,
    second_feed_forward: FeedForwardModule,
    output_norm: LayerNorm,
}

impl ConformerLayer {
    pub fn from_weights(weights: &mut WeightFile, index: usize) -> io::Result<Self> {
        let name = format!("encoder.layers.{index}");
        Ok(Self {
            first_feed_forward: FeedForwardModule::from_weights(weights, &name, 1)?,
            attention: AttentionModule::from_weights(weights, &name)?,
            convolution: ConvolutionModule::from_weights(weights, &name)?,
            second_feed_forward: FeedForwardModule::from_weights(weights, &name, 2)?,
            output_norm: LayerNorm::from_weights(weights, &format!("{name}.norm_out"))?,
        })
    }

    /// Replaces `batch.residual` with the layer's output.
    pub fn forward(&self, compute: Compute, batch: &mut BatchActivations) {
        self.first_feed_forward.forward(compute, batch);
        self.attention.forward(compute, batch);
        self.convolution.forward(compute, batch);
        self.second_feed_forward.forward(compute, batch);
        for_each_row(
            compute,
            &mut batch.scratch,
            #[inline(always)]
            |index, row| self.output_norm.forward(float::row(&batch.residual, index), row),
        );
        std::mem::swap(&mut batch.residual, &mut batch.scratch);
    }
}
