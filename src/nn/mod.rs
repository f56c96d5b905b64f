//! Quantized matrices, their int8 kernels and the compute pool that runs them. The only module with `unsafe`.
#![allow(unsafe_code)]

mod activations;
mod compute;
pub mod float;
mod kernel;
mod linear;
pub mod onnx;
mod quantization;
mod shared_slice;
mod weights;

pub use activations::QuantizedActivations;
pub use compute::{Compute, ComputePool, Priority};
pub use kernel::{Kernel, KernelChoice, UnsupportedKernel};
pub use linear::{Linear, OutputMode};
pub use shared_slice::{SharedSlice, map_file};
pub use weights::{InputStatistics, QuantizedWeights};
