//! The predictor and the joint network of the token-and-duration transducer. Both evaluate hypotheses in batches.

use std::io;

use ndarray::Array2;

use super::{BLANK, Token, weights::WeightFile};
use crate::nn::{Compute, Linear, OutputMode, QuantizedActivations, QuantizedWeights, SharedSlice, float};

const PREDICTOR_WIDTH: usize = 640;
/// The number of token durations that the joint network scores: 0 to 4 frames.
pub const DURATION_COUNT: usize = 5;

type Vector = [f32; PREDICTOR_WIDTH];

/// The predictor's state after a sequence of tokens.
#[derive(Clone)]
pub struct PredictorState {
    /// The hidden state of each LSTM layer.
    hidden: [Vector; 2],
    /// The cell state of each LSTM layer.
    cell: [Vector; 2],
    /// The projected output, which is the joint network's input.
    output: Vector,
}

/// The joint network's output, with one row for each pair of an encoder frame and a predictor state.
pub struct JointOutput(Array2<f32>);

/// The two probability distributions of one row of a [`JointOutput`].
pub struct JointProbabilities<'a> {
    /// Indexed by token, with blank last.
    pub tokens: &'a mut [f32],
    /// Indexed by the token's duration in frames.
    pub durations: &'a [f32],
}

impl JointOutput {
    pub fn iter_mut(&mut self) -> impl Iterator<Item = JointProbabilities<'_>> {
        self.0.rows_mut().into_iter().map(|row| {
            let row = row.into_slice().expect("rows are contiguous");
            let (tokens, padded_durations) = row.split_at_mut(usize::from(BLANK) + 1);
            JointProbabilities { tokens, durations: &padded_durations[..DURATION_COUNT] }
        })
    }
}

struct LstmLayer {
    input: Linear,
    recurrent: Linear,
}

impl LstmLayer {
    fn from_weights(weights: &mut WeightFile, index: usize) -> io::Result<Self> {
        let mut read_matrix = |name: &str| {
            weights.read_linear(|checkpoint| {
                let matrix = checkpoint.get_tensor(&format!("decoder.lstm.weight_{name}_l{index}"));
                let bias = checkpoint.get_tensor(&format!("decoder.lstm.bias_{name}_l{index}"));
                QuantizedWeights::new(&matrix, &bias, None)
            })
        };
        Ok(Self { input: read_matrix("ih")?, recurrent: read_matrix("hh")? })
    }
}

pub struct Transducer {
    /// `[token][PREDICTOR_WIDTH]`.
    token_embeddings: SharedSlice<f32>,
    layers: [LstmLayer; 2],
    output_projection: Linear,
    joint: Linear,
}

impl Transducer {
    pub(super) fn from_weights(weights: &mut WeightFile) -> io::Result<Self> {
        Ok(Self {
            layers: [LstmLayer::from_weights(weights, 0)?, LstmLayer::from_weights(weights, 1)?],
            token_embeddings: weights.read_tensor("decoder.embedding.weight")?,
            output_projection: weights
                .read_linear(|checkpoint| checkpoint.quantize_layer("decoder.decoder_projector"))?,
            joint: weights.read_linear(|checkpoint| checkpoint.quantize_layer("joint.head"))?,
        })
    }

    /// Returns the predictor's state before the first token.
    pub fn compute_initial_state(&self, compute: Compute) -> PredictorState {
        let zeros = [0.0; PREDICTOR_WIDTH];
        let mut state = PredictorState { hidden: [zeros; 2], cell: [zeros; 2], output: zeros };
        self.advance_states(compute, &mut [(&mut state, BLANK)]);
        state
    }

    /// Advances each predictor state in `steps` by its token.
    pub fn advance_states(&self, compute: Compute, steps: &mut [(&mut PredictorState, Token)]) {
        let batch_size = steps.len();
        let mut quantized = QuantizedActivations::default();
        let mut gates = Array2::zeros((batch_size, 4 * PREDICTOR_WIDTH));
        for (layer_index, layer) in self.layers.iter().enumerate() {
            quantized.quantize_rows(compute, &layer.input, batch_size, |index, row| {
                let (state, token) = &steps[index];
                if layer_index == 0 {
                    row.copy_from_slice(self.get_embedding(*token));
                } else {
                    row.copy_from_slice(&state.hidden[layer_index - 1]);
                }
            });
            layer.input.forward(compute, &quantized, gates.view_mut(), OutputMode::Overwrite);
            quantized.quantize_rows(compute, &layer.recurrent, batch_size, |index, row| {
                row.copy_from_slice(&steps[index].0.hidden[layer_index])
            });
            layer.recurrent.forward(compute, &quantized, gates.view_mut(), OutputMode::Accumulate);
            compute.kernel.run_vectorized(
                #[inline(always)]
                || {
                    for (index, (state, _)) in steps.iter_mut().enumerate() {
                        let gates = float::row(&gates, index).as_chunks::<PREDICTOR_WIDTH>().0;
                        let [input, forget, candidate, output] = gates.first_chunk().expect("an LSTM has four gates");
                        let cell = &mut state.cell[layer_index];
                        let hidden = &mut state.hidden[layer_index];
                        for i in 0..PREDICTOR_WIDTH {
                            cell[i] = float::sigmoid(forget[i]) * cell[i]
                                + float::sigmoid(input[i]) * float::tanh(candidate[i]);
                            hidden[i] = float::sigmoid(output[i]) * float::tanh(cell[i]);
                        }
                    }
                },
            );
        }
        let mut outputs = Array2::zeros((batch_size, PREDICTOR_WIDTH));
        quantized.quantize_rows(compute, &self.output_projection, batch_size, |index, row| {
            row.copy_from_slice(&steps[index].0.hidden[1])
        });
        self.output_projection.forward(compute, &quantized, outputs.view_mut(), OutputMode::Overwrite);
        for (index, (state, _)) in steps.iter_mut().enumerate() {
            state.output.copy_from_slice(float::row(&outputs, index));
        }
    }

    /// Evaluates the joint network for `pairs` of an encoder frame and a predictor state.
    pub fn evaluate_joint(&self, compute: Compute, pairs: &[(&[f32], &PredictorState)]) -> JointOutput {
        let mut quantized = QuantizedActivations::default();
        let mut logits = Array2::zeros((pairs.len(), self.joint.output_width()));
        quantized.quantize_rows(
            compute,
            &self.joint,
            pairs.len(),
            #[inline(always)]
            |index, row| {
                let (frame, state) = pairs[index];
                for ((output, encoder_value), predictor_value) in row.iter_mut().zip(frame).zip(&state.output) {
                    *output = float::max(encoder_value + predictor_value, 0.0);
                }
            },
        );
        self.joint.forward(compute, &quantized, logits.view_mut(), OutputMode::Overwrite);
        compute.kernel.run_vectorized(
            #[inline(always)]
            || {
                for index in 0..pairs.len() {
                    let row = float::row_mut(&mut logits, index);
                    let (tokens, padded_durations) = row.split_at_mut(usize::from(BLANK) + 1);
                    float::softmax(tokens);
                    float::softmax(&mut padded_durations[..DURATION_COUNT]);
                }
            },
        );
        JointOutput(logits)
    }

    fn get_embedding(&self, token: Token) -> &[f32] {
        &self.token_embeddings[usize::from(token) * PREDICTOR_WIDTH..][..PREDICTOR_WIDTH]
    }
}
