//! The FastConformer encoder, which turns features into one input vector for the joint network every 80 ms.

use std::io;

use ndarray::{Array2, s};
use rayon::prelude::*;

use super::conformer::{BatchActivations, ConformerLayer};
use super::subsampling::{Subsampling, reorder_inputs};
use super::{Features, weights::WeightFile};
use crate::nn::{Compute, InputStatistics, Linear, OutputMode, QuantizedWeights, float};

const LAYER_COUNT: usize = 24;
/// Clips are batched up to about this many encoder frames. A smaller batch is bound by the memory bandwidth for the
/// weights, and a larger one does not fit the cache.
const TARGET_BATCH_FRAMES: usize = 192;

pub struct Encoder {
    subsampling: Subsampling,
    input_projection: Linear,
    layers: Vec<ConformerLayer>,
    output_projection: Linear,
}

impl Encoder {
    pub(super) fn from_weights(weights: &mut WeightFile) -> io::Result<Self> {
        Ok(Self {
            subsampling: Subsampling::from_weights(weights)?,
            input_projection: weights.read_linear(|checkpoint| {
                let name = "encoder.subsampling.linear";
                let statistics = checkpoint.get_input_statistics(name).map(|statistics| InputStatistics {
                    means: reorder_inputs(&statistics.means),
                    deviations: reorder_inputs(&statistics.deviations),
                });
                let matrix = reorder_inputs(&checkpoint.get_tensor(&format!("{name}.weight")));
                QuantizedWeights::new(&matrix, &checkpoint.get_tensor(&format!("{name}.bias")), statistics)
            })?,
            layers: (0..LAYER_COUNT)
                .map(|index| ConformerLayer::from_weights(weights, index))
                .collect::<io::Result<_>>()?,
            output_projection: weights.read_linear(|checkpoint| checkpoint.quantize_layer("encoder_projector"))?,
        })
    }

    /// Returns the encoder output of each clip, as `[frame][dimension]`.
    ///
    /// A clip's output depends neither on the other `clips` nor on the number of threads.
    pub fn encode(&self, compute: Compute, clips: &[Features]) -> Vec<Array2<f32>> {
        let mut batches = Vec::new();
        let mut batch_start = 0;
        let mut batch_frames = 0;
        for (index, clip) in clips.iter().enumerate() {
            batch_frames += clip.count_encoder_frames();
            if clips
                .get(index + 1)
                .is_none_or(|next| batch_frames + next.count_encoder_frames() / 2 > TARGET_BATCH_FRAMES)
            {
                batches.push(&clips[batch_start..=index]);
                batch_start = index + 1;
                batch_frames = 0;
            }
        }
        batches.into_par_iter().with_max_len(1).flat_map_iter(|clips| self.encode_batch(compute, clips)).collect()
    }

    fn encode_batch(&self, compute: Compute, clips: &[Features]) -> Vec<Array2<f32>> {
        let mut batch = BatchActivations::new(clips.iter().map(Features::count_encoder_frames));
        for (features, rows) in clips.iter().zip(&batch.clip_rows) {
            self.subsampling.forward(compute, features, batch.hidden.slice_mut(s![rows.clone(), ..]));
        }
        batch.project_hidden_to_residual(compute, &self.input_projection, |value| float::max(value, 0.0));
        for layer in &self.layers {
            layer.forward(compute, &mut batch);
        }
        let mut output = batch.hidden.slice_mut(s![.., ..self.output_projection.output_width()]);
        batch.quantized.quantize_matrix(compute, &self.output_projection, batch.residual.view());
        self.output_projection.forward(compute, &batch.quantized, output.view_mut(), OutputMode::Overwrite);
        batch.clip_rows.iter().map(|rows| output.slice(s![rows.clone(), ..]).to_owned()).collect()
    }
}
