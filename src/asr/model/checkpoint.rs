//! Reads the published float checkpoint and the built-in calibration statistics, for conversion.

use std::io;

use safetensors::SafeTensors;

use crate::nn::{InputStatistics, QuantizedWeights};

/// For each calibrated layer, the means of its inputs and then their standard deviations, in bfloat16.
/// `models/calibrate.py` writes it.
const CALIBRATION: &[u8] = include_bytes!("../../../models/calibration.safetensors");

/// The published files. Their hashes have been verified, so a missing tensor is a bug, and panics.
pub struct Checkpoint<'a> {
    tensors: SafeTensors<'a>,
    calibration: SafeTensors<'static>,
    pub tokenizer_json: &'a [u8],
}

impl<'a> Checkpoint<'a> {
    pub fn new(safetensors: &'a [u8], tokenizer_json: &'a [u8]) -> io::Result<Self> {
        let calibration = SafeTensors::deserialize(CALIBRATION).expect("the built-in calibration is valid");
        let tensors = SafeTensors::deserialize(safetensors).map_err(io::Error::other)?;
        Ok(Self { tensors, calibration, tokenizer_json })
    }

    /// Returns the tensor `name`, flattened.
    pub fn get_tensor(&self, name: &str) -> Vec<f32> {
        let tensor = self.tensors.tensor(name).unwrap_or_else(|error| panic!("{name}: {error}"));
        tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
    }

    /// Returns the input statistics of the layer `name`, or `None` if it was not calibrated.
    pub fn get_input_statistics(&self, name: &str) -> Option<InputStatistics> {
        let bfloats = self.calibration.tensor(name).ok()?.data().as_chunks().0.iter();
        let mut means: Vec<f32> = bfloats.map(|&[low, high]| f32::from_le_bytes([0, 0, low, high])).collect();
        let deviations = means.split_off(means.len() / 2);
        Some(InputStatistics { means, deviations })
    }

    /// Quantizes the dense layer whose tensors are `{name}.weight` and `{name}.bias`.
    pub fn quantize_layer(&self, name: &str) -> QuantizedWeights {
        let weights = self.get_tensor(&format!("{name}.weight"));
        let bias = self.get_tensor(&format!("{name}.bias"));
        QuantizedWeights::new(&weights, &bias, self.get_input_statistics(name))
    }

    /// Returns the convolution weights `name`, transposed from `[channel][tap]` to `[tap][channel]`.
    pub fn get_convolution_taps(&self, name: &str, channel_count: usize) -> Vec<f32> {
        let weights = self.get_tensor(name);
        let tap_count = weights.len() / channel_count;
        (0..weights.len()).map(|index| weights[index % channel_count * tap_count + index / channel_count]).collect()
    }
}
