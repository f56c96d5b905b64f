//! A small time-delay neural network (TDNN) that outputs a speaker embedding every 80 ms.
//! `models/train_speaker_embedding.py` trains it.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};
use safetensors::SafeTensors;
use sha2::{Digest, Sha256};

use super::{FrameEmbeddings, echo::EchoExtractor};
use crate::asr::decode::Clip;
use crate::asr::model::MelFilterbank;
use crate::dsp;
use crate::nn::{Compute, Linear, OutputMode, QuantizedActivations, QuantizedWeights, float};

const WEIGHTS: &[u8] = include_bytes!("../../../models/voices.safetensors");

/// The shape of a convolution over time, in frames.
#[derive(Clone, Copy)]
struct LayerShape {
    kernel_size: usize,
    stride: usize,
}

const POINTWISE: LayerShape = LayerShape { kernel_size: 1, stride: 1 };
const LAYER_SHAPES: [LayerShape; 5] = [
    LayerShape { kernel_size: 4, stride: 2 },
    LayerShape { kernel_size: 4, stride: 2 },
    LayerShape { kernel_size: 4, stride: 2 },
    LayerShape { kernel_size: 3, stride: 1 },
    POINTWISE,
];
/// The log-mel frames for each output frame.
const TOTAL_STRIDE: usize = 8;

/// Computes frame embeddings from audio. The default has the built-in weights.
pub struct BuiltinNetwork {
    mel: MelFilterbank,
    layers: [Linear; LAYER_SHAPES.len()],
    head: Linear,
    echo_extractor: EchoExtractor,
}

impl Default for BuiltinNetwork {
    fn default() -> Self {
        let file = SafeTensors::deserialize(WEIGHTS).expect("the built-in weights are valid");
        let read_layer = |name: &str| {
            let [weights, bias] = ["weight", "bias"].map(|parameter| {
                let tensor =
                    file.tensor(&format!("{name}.{parameter}")).expect("the built-in weights have every layer");
                tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect::<Vec<_>>()
            });
            Linear::from(QuantizedWeights::new(&weights, &bias, None))
        };
        Self {
            mel: MelFilterbank::new(),
            layers: std::array::from_fn(|index| read_layer(&index.to_string())),
            head: read_layer("head"),
            echo_extractor: EchoExtractor::default(),
        }
    }
}

impl BuiltinNetwork {
    pub fn compute_model_id() -> String {
        hex::encode(Sha256::digest(WEIGHTS))
    }

    /// Returns the frame embeddings of `clip`, with the echo feature if `uses_echo`.
    pub fn extract_frames(&self, compute: Compute, clip: Clip, uses_echo: bool) -> FrameEmbeddings {
        let audio = dsp::normalize_level(clip.audio);
        let mel = (self.mel.compute_log_mel(&audio) + 12.0) / 3.0;
        let frame_count = mel.nrows() / TOTAL_STRIDE;
        let mut frames = mel.slice(s![..frame_count * TOTAL_STRIDE, ..]).to_owned();
        let block_shape = (frame_count, TOTAL_STRIDE, mel.ncols());
        let blocks = frames.view().into_shape_with_order(block_shape).expect("frames are contiguous");
        let mean_spectra = blocks.sum_axis(Axis(1)) * (2.0 / TOTAL_STRIDE as f32);
        for (layer, shape) in self.layers.iter().zip(LAYER_SHAPES) {
            frames = convolve(compute, layer, frames.view(), shape).mapv_into(|value| value.max(0.0));
        }
        let head_input = concatenate![Axis(1), frames, mean_spectra];
        let echo_frames = if uses_echo {
            self.echo_extractor.extract_features(&audio, frame_count)
        } else {
            Array2::zeros((frame_count, 0))
        };
        let voice_frames = convolve(compute, &self.head, head_input.as_standard_layout().view(), POINTWISE);
        FrameEmbeddings::new(clip.start, voice_frames.view(), echo_frames.view())
    }
}

/// Applies `layer` as a convolution over the rows of `frames`, with zero padding.
fn convolve(compute: Compute, layer: &Linear, frames: ArrayView2<f32>, shape: LayerShape) -> Array2<f32> {
    let padding = shape.kernel_size / 3;
    let mut quantized = QuantizedActivations::default();
    let mut output = Array2::zeros((frames.nrows() / shape.stride, layer.output_width()));
    quantized.quantize_rows(compute, layer, output.nrows(), |index, row| {
        for (tap, tap_input) in row.chunks_exact_mut(frames.ncols()).enumerate() {
            match (index * shape.stride + tap).checked_sub(padding).filter(|&frame| frame < frames.nrows()) {
                Some(frame) => tap_input.copy_from_slice(float::row(&frames, frame)),
                None => tap_input.fill(0.0),
            }
        }
    });
    layer.forward(compute, &quantized, output.view_mut(), OutputMode::Overwrite);
    output
}
