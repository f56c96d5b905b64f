//! The live beamformer: superdirective against the background, with a null on each active interferer.
//!
//! The weights change between overlapping frames. Overlap-add cross-fades those, so steering causes no clicks.

use super::noise_covariance::{DIAGONAL_LOADING, NoiseCovariance, StftFrame};
use super::simd::{ComplexLanes, Lanes, dot, prevent_loop_vectorization};
use super::{BLOCK_COUNT, FFT_SIZE};
use crate::dsp::{Complex32, Hop, InverseStft};
use crate::nn::Kernel;

pub struct Beamformer {
    kernel: Kernel,
    /// For each block of frequency bins, the weights of each microphone.
    weights: Vec<ComplexLanes>,
    inverse_stft: InverseStft,
}

impl Beamformer {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, weights: Vec::new(), inverse_stft: InverseStft::new(FFT_SIZE) }
    }

    /// Computes the weights from the steering vectors of the `target` and the `interferers`.
    /// If `interferers` is `None`, the weights are those of a delay-and-sum beamformer.
    pub fn update_weights(
        &mut self,
        noise: &NoiseCovariance,
        target: &[ComplexLanes],
        interferers: Option<&[&[ComplexLanes]]>,
    ) {
        let microphone_count = noise.microphone_count;
        self.weights = target.to_vec();
        vectorized!(self.kernel, {
            for (block, weights) in self.weights.chunks_exact_mut(microphone_count).enumerate() {
                if let Some(interferers) = interferers {
                    let mut covariance = noise.background[block].clone();
                    for interferer in interferers {
                        covariance.add_outer_product(&interferer[block * microphone_count..], Lanes::ONE);
                    }
                    covariance.into_cholesky(DIAGONAL_LOADING).solve(weights);
                }
                let gain = dot(weights, &target[block * microphone_count..]).re.recip();
                for weight in weights {
                    *weight = *weight * gain;
                    prevent_loop_vectorization();
                }
            }
        });
    }

    /// Beamforms `frame`, and returns the next hop of output.
    pub fn push(&mut self, frame: &StftFrame) -> Hop {
        let microphone_count = frame.spectra.len() / BLOCK_COUNT;
        let mut spectrum = [Complex32::ZERO; FFT_SIZE / 2 + 1];
        vectorized!(self.kernel, {
            let blocks = frame.spectra.chunks_exact(microphone_count).zip(self.weights.chunks_exact(microphone_count));
            for (block, (spectra, weights)) in blocks.enumerate() {
                dot(spectra, weights).scatter(&mut spectrum, block);
            }
        });
        self.inverse_stft.push(&mut spectrum)
    }
}
