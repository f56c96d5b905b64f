//! The multichannel STFT of a whole segment.

use rayon::prelude::*;

use super::simd::ComplexLanes;
use super::{BLOCK_COUNT, FFT_SIZE, LATENCY_HOPS};
use crate::dsp::{Complex32, HOP, Stft};
use crate::nn::Compute;

const FRAMES_PER_TASK: usize = 64;

pub struct Spectrogram {
    pub(super) microphone_count: usize,
    /// `[block][frame][microphone]`
    pub(super) blocks: Vec<Vec<ComplexLanes>>,
}

impl Spectrogram {
    /// Frame `n + CENTER_OFFSET_FRAMES` is centred on the start of hop `n`.
    pub const CENTER_OFFSET_FRAMES: usize = FFT_SIZE / HOP / 2 - 1;

    /// Transforms the channels `microphones` of `samples`, which interleaves `channel_count` channels.
    pub fn new(compute: Compute, samples: &[f32], channel_count: usize, microphones: &[usize]) -> Self {
        let microphone_count = microphones.len();
        let frame_count = (samples.len() / channel_count).div_ceil(HOP) + LATENCY_HOPS;
        let mut blocks = vec![vec![ComplexLanes::ZERO; frame_count * microphone_count]; BLOCK_COUNT];
        // Each task writes its own range of frames in every block.
        let mut tasks: Vec<Vec<&mut [ComplexLanes]>> =
            (0..frame_count.div_ceil(FRAMES_PER_TASK)).map(|_| Vec::new()).collect();
        for block in &mut blocks {
            for (task, chunk) in tasks.iter_mut().zip(block.chunks_mut(FRAMES_PER_TASK * microphone_count)) {
                task.push(chunk);
            }
        }
        tasks.into_par_iter().enumerate().for_each(|(task_index, mut chunks)| {
            compute.pause_point();
            let mut stfts = vec![Stft::new(FFT_SIZE); microphone_count];
            let mut spectrum = [Complex32::ZERO; FFT_SIZE / 2 + 1];
            let first_frame = task_index * FRAMES_PER_TASK;
            // The frames before `first_frame` only fill the analysis window.
            for frame in first_frame.saturating_sub(LATENCY_HOPS)..frame_count.min(first_frame + FRAMES_PER_TASK) {
                for (index, (stft, channel)) in stfts.iter_mut().zip(microphones).enumerate() {
                    let get_sample =
                        |offset| samples.get((frame * HOP + offset) * channel_count + channel).copied().unwrap_or(0.0);
                    stft.push((0..HOP).map(get_sample), &mut spectrum);
                    if frame < first_frame {
                        continue;
                    }
                    for (block, chunk) in chunks.iter_mut().enumerate() {
                        chunk[(frame - first_frame) * microphone_count + index] =
                            ComplexLanes::gather(&spectrum, block);
                    }
                }
            }
        });
        Self { microphone_count, blocks }
    }

    pub fn frame_count(&self) -> usize {
        self.blocks[0].len() / self.microphone_count
    }
}
