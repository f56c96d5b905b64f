//! Three convolutions of stride 2, which turn eight feature frames into one frame for the conformer.

use std::{io, ops::Range};

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::features::{Features, MEL_BANDS};
use super::weights::WeightFile;
use crate::nn::{Compute, Linear, OutputMode, QuantizedActivations, SharedSlice, float};

const CHANNEL_COUNT: usize = 256;
const OUTPUT_BANDS: usize = MEL_BANDS / 8;
/// The size of an output frame, which is `[band][channel]`.
const OUTPUT_WIDTH: usize = OUTPUT_BANDS * CHANNEL_COUNT;
/// The output frames that are computed together: few enough for the intermediate feature maps to stay in the cache.
const CHUNK_FRAMES: usize = 6;

type ChannelValues = [f32; CHANNEL_COUNT];

/// A 3×3 depthwise convolution with stride 2 and padding 1.
struct DepthwiseConvolution {
    /// `[tap][channel]`.
    taps: SharedSlice<f32>,
    bias: SharedSlice<f32>,
}

struct SeparableConvolution {
    depthwise: DepthwiseConvolution,
    pointwise: Linear,
}

pub struct Subsampling {
    /// Has one input channel, the features, which is broadcast to all output channels.
    first_stage: DepthwiseConvolution,
    second_stage: SeparableConvolution,
    third_stage: SeparableConvolution,
}

/// A range of frames of one stage's output.
struct FeatureMap {
    frames: Range<usize>,
    band_count: usize,
    /// `[frame * band_count + band][channel]`, with frames counted from `frames.start`.
    values: Array2<f32>,
}

impl FeatureMap {
    #[inline(always)]
    fn get_channels(&self, frame: usize, band: usize) -> Option<&ChannelValues> {
        if !self.frames.contains(&frame) {
            return None;
        }
        float::row(&self.values, (frame - self.frames.start) * self.band_count + band).try_into().ok()
    }
}

impl DepthwiseConvolution {
    fn from_weights(weights: &mut WeightFile, layer_index: usize) -> io::Result<Self> {
        let name = format!("encoder.subsampling.layers.{layer_index}");
        Ok(Self {
            taps: weights
                .read_array(|checkpoint| checkpoint.get_convolution_taps(&format!("{name}.weight"), CHANNEL_COUNT))?,
            bias: weights.read_tensor(&format!("{name}.bias"))?,
        })
    }

    /// Computes all channels of one output position.
    ///
    /// `get_input(frame_offset, band_offset)` takes offsets from the corner of the kernel. It returns a function from
    /// channel to input value, or `None` in the padding.
    #[inline(always)]
    fn convolve<I: Fn(usize) -> f32>(&self, output: &mut [f32], get_input: impl Fn(usize, usize) -> Option<I>) {
        let mut sums: ChannelValues = self.bias[..].try_into().expect("each channel has a bias");
        for (tap, weights) in self.taps.as_chunks::<CHANNEL_COUNT>().0.iter().enumerate() {
            if let Some(get_value) = get_input(tap / 3, tap % 3) {
                for channel in 0..CHANNEL_COUNT {
                    sums[channel] += weights[channel] * get_value(channel);
                }
            }
        }
        output.copy_from_slice(&sums);
    }

    /// Computes the output position (`frame`, `band`) from the ReLU of `input`.
    #[inline(always)]
    fn convolve_rectified(&self, input: &FeatureMap, frame: usize, band: usize, output: &mut [f32]) {
        self.convolve(
            output,
            #[inline(always)]
            |frame_offset, band_offset| {
                let input_frame = (2 * frame + frame_offset).checked_sub(1)?;
                let input_band = (2 * band + band_offset).checked_sub(1)?;
                let values = input.get_channels(input_frame, input_band)?;
                Some(|channel: usize| float::max(values[channel], 0.0))
            },
        )
    }
}

impl SeparableConvolution {
    fn from_weights(weights: &mut WeightFile, layer_index: usize) -> io::Result<Self> {
        let depthwise = DepthwiseConvolution::from_weights(weights, layer_index)?;
        let name = format!("encoder.subsampling.layers.{}", layer_index + 1);
        Ok(Self { depthwise, pointwise: weights.read_linear(|checkpoint| checkpoint.quantize_layer(&name))? })
    }
}

/// Returns the input frames, of `input_length` in all, that a stride-2 convolution reads to compute `output_frames`.
fn get_receptive_field(output_frames: &Range<usize>, input_length: usize) -> Range<usize> {
    (2 * output_frames.start).saturating_sub(1)..(2 * output_frames.end).min(input_length)
}

impl Subsampling {
    pub fn from_weights(weights: &mut WeightFile) -> io::Result<Self> {
        Ok(Self {
            first_stage: DepthwiseConvolution::from_weights(weights, 0)?,
            second_stage: SeparableConvolution::from_weights(weights, 2)?,
            third_stage: SeparableConvolution::from_weights(weights, 5)?,
        })
    }

    /// Writes the clip's frames to `output`, which is `[frame][OUTPUT_WIDTH]`. The caller applies the last ReLU.
    pub fn forward(&self, compute: Compute, features: &Features, mut output: ArrayViewMut2<f32>) {
        let chunks = output.axis_chunks_iter_mut(Axis(0), CHUNK_FRAMES).into_par_iter().enumerate();
        chunks.for_each_init(QuantizedActivations::default, |quantized, (chunk_index, output)| {
            let frames = chunk_index * CHUNK_FRAMES..chunk_index * CHUNK_FRAMES + output.nrows();
            let input = self.compute_second_stage(compute, features.0.view(), &frames, quantized);
            let SeparableConvolution { depthwise, pointwise } = &self.third_stage;
            let row_count = frames.len() * OUTPUT_BANDS;
            quantized.quantize_rows(
                compute,
                pointwise,
                row_count,
                #[inline(always)]
                |index, row| {
                    depthwise.convolve_rectified(&input, frames.start + index / OUTPUT_BANDS, index % OUTPUT_BANDS, row)
                },
            );
            let output = output.into_shape_with_order((row_count, CHANNEL_COUNT)).expect("frames are contiguous");
            pointwise.forward(compute, quantized, output, OutputMode::Overwrite);
        });
    }

    /// Returns the part of the second stage's output that the third stage needs for `output_frames`.
    fn compute_second_stage(
        &self,
        compute: Compute,
        mel: ArrayView2<f32>,
        output_frames: &Range<usize>,
        quantized: &mut QuantizedActivations,
    ) -> FeatureMap {
        let frames = get_receptive_field(output_frames, mel.nrows().div_ceil(4));
        let band_count = MEL_BANDS / 4;
        let SeparableConvolution { depthwise, pointwise } = &self.second_stage;
        let mut values = Array2::zeros((frames.len() * band_count, CHANNEL_COUNT));
        // A sliding window over three frames of the first stage's output.
        let mut window = FeatureMap {
            frames: 0..0,
            band_count: MEL_BANDS / 2,
            values: Array2::zeros((3 * MEL_BANDS / 2, CHANNEL_COUNT)),
        };
        compute.kernel.run_vectorized(
            #[inline(always)]
            || {
                for (index, frame) in frames.clone().enumerate() {
                    let window_frames = get_receptive_field(&(frame..frame + 1), mel.nrows().div_ceil(2));
                    self.advance_first_stage(mel, window_frames, &mut window);
                    for band in 0..band_count {
                        let output = float::row_mut(&mut values, index * band_count + band);
                        depthwise.convolve_rectified(&window, frame, band, output);
                    }
                }
            },
        );
        quantized.quantize_matrix(compute, pointwise, values.view());
        pointwise.forward(compute, quantized, values.view_mut(), OutputMode::Overwrite);
        FeatureMap { frames, band_count, values }
    }

    /// Moves `window` to `frames` of the first stage's output, reusing the one frame that it may already hold.
    #[inline(always)]
    fn advance_first_stage(&self, mel: ArrayView2<f32>, frames: Range<usize>, window: &mut FeatureMap) {
        let has_first_frame = window.frames.contains(&frames.start);
        if has_first_frame {
            let frame_size = window.band_count * CHANNEL_COUNT;
            let source = (frames.start - window.frames.start) * frame_size;
            window.values.as_slice_mut().expect("the window is contiguous").copy_within(source..source + frame_size, 0);
        }
        for (index, frame) in frames.clone().enumerate().skip(usize::from(has_first_frame)) {
            for band in 0..window.band_count {
                self.first_stage.convolve(
                    float::row_mut(&mut window.values, index * window.band_count + band),
                    #[inline(always)]
                    |frame_offset, band_offset| {
                        let input_frame = (2 * frame + frame_offset).checked_sub(1)?;
                        let input_band = (2 * band + band_offset).checked_sub(1)?;
                        let value = *mel.get([input_frame, input_band])?;
                        Some(move |_| value)
                    },
                );
            }
        }
        window.frames = frames;
    }
}

/// Reorders each `OUTPUT_WIDTH` of `values`, which belong to the next layer's inputs, from the checkpoint's
/// `[channel][band]` to `[band][channel]`.
pub fn reorder_inputs(values: &[f32]) -> Vec<f32> {
    let get_source_index = |index: usize| {
        let row_start = index / OUTPUT_WIDTH * OUTPUT_WIDTH;
        let band = index % OUTPUT_WIDTH / CHANNEL_COUNT;
        let channel = index % CHANNEL_COUNT;
        row_start + channel * OUTPUT_BANDS + band
    };
    (0..values.len()).map(|index| values[get_source_index(index)]).collect()
}
