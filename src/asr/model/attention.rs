//! Multi-head self-attention with relative positions, in floats.

use std::io;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::conformer::MODEL_WIDTH;
use super::weights::WeightFile;
use crate::nn::float::{self, MATMUL_COLUMNS, MATMUL_ROWS};
use crate::nn::{Compute, SharedSlice};

const HEAD_WIDTH: usize = 128;
/// The encoder frames of a clip of `MAX_CLIP_DURATION` with its padding.
const MAX_FRAMES: usize = 410;
/// Column `c` of the position table is for a key `c - CENTER_COLUMN` frames after the query.
const CENTER_COLUMN: usize = MAX_FRAMES + MATMUL_ROWS;
/// The width of the position table: an odd number of cache lines, so that its rows spread over the cache sets.
const POSITION_COLUMNS: usize = 55 * 16;

/// The indices of the three projections in a row of the input.
const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

pub struct Attention {
    content_bias: SharedSlice<f32>,
    position_bias: SharedSlice<f32>,
    /// `[MODEL_WIDTH][POSITION_COLUMNS]`: the relative position encodings, projected during conversion.
    position_table: SharedSlice<f32>,
}

impl Attention {
    pub fn from_weights(weights: &mut WeightFile, name: &str) -> io::Result<Self> {
        Ok(Self {
            content_bias: weights.read_tensor(&format!("{name}.bias_u"))?,
            position_bias: weights.read_tensor(&format!("{name}.bias_v"))?,
            position_table: weights.read_array(|checkpoint| {
                let projection = checkpoint.get_tensor(&format!("{name}.relative_k_proj.weight"));
                let projection =
                    Array2::from_shape_vec((MODEL_WIDTH, MODEL_WIDTH), projection).expect("the projection is square");
                projection.dot(&compute_position_encodings()).into_iter().collect()
            })?,
        })
    }

    /// Attends within one clip. Each row of `projections` holds a frame's query, key and value, concatenated.
    pub fn forward(&self, compute: Compute, projections: ArrayView2<f32>, mut output: ArrayViewMut2<f32>) {
        let frame_count = projections.nrows();
        assert!(frame_count <= MAX_FRAMES, "the clip has {frame_count} frames; the position table covers {MAX_FRAMES}");
        output.axis_chunks_iter_mut(Axis(1), HEAD_WIDTH).into_par_iter().enumerate().for_each(|(head, output)| {
            compute.pause_point();
            compute.kernel.run_vectorized(
                #[inline(always)]
                || self.forward_head(compute, head * HEAD_WIDTH, projections, output),
            )
        });
    }

    /// Computes the head whose dimensions start at `offset`.
    #[inline(always)]
    fn forward_head(
        &self,
        compute: Compute,
        offset: usize,
        projections: ArrayView2<f32>,
        mut output: ArrayViewMut2<f32>,
    ) {
        let frame_count = projections.nrows();
        let get_projection =
            |frame: usize, index: usize| &float::row(&projections, frame)[index * MODEL_WIDTH + offset..][..HEAD_WIDTH];
        let padded_frames = frame_count.next_multiple_of(MATMUL_COLUMNS);
        let band_width = (frame_count + MATMUL_ROWS - 1).next_multiple_of(MATMUL_COLUMNS);

        // Keys are transposed to `[dimension][frame]`; values stay `[frame][dimension]`.
        let key_stride = padded_frames + 16;
        let mut keys = vec![0.0; HEAD_WIDTH * key_stride];
        let mut values = Vec::with_capacity(frame_count * HEAD_WIDTH);
        for frame in 0..frame_count {
            let key_column = keys[frame..].iter_mut().step_by(key_stride);
            key_column.zip(get_projection(frame, KEY)).for_each(|(target, source)| *target = *source);
            values.extend_from_slice(get_projection(frame, VALUE));
        }
        let keys = as_matrix(&keys, key_stride).slice_move(s![.., ..padded_frames]);
        let positions = &self.position_table[offset * POSITION_COLUMNS..][..HEAD_WIDTH * POSITION_COLUMNS];
        let positions = as_matrix(positions, POSITION_COLUMNS);

        let mut scores = vec![0.0; MATMUL_ROWS * padded_frames];
        let mut position_scores = vec![0.0; MATMUL_ROWS * band_width];
        // The queries plus the content bias, and the queries plus the position bias.
        let mut biased_queries = [[[0.0; HEAD_WIDTH]; MATMUL_ROWS]; 2];
        let mut contexts = [[0.0; HEAD_WIDTH]; MATMUL_ROWS];
        let scale = (HEAD_WIDTH as f32).sqrt().recip();
        for first_frame in (0..frame_count).step_by(MATMUL_ROWS) {
            let row_count = MATMUL_ROWS.min(frame_count - first_frame);
            for (queries, bias) in biased_queries.iter_mut().zip([&self.content_bias, &self.position_bias]) {
                for (row, query) in queries[..row_count].iter_mut().enumerate() {
                    let projection = get_projection(first_frame + row, QUERY);
                    for ((query, value), bias) in query.iter_mut().zip(projection).zip(&bias[offset..]) {
                        *query = (value + bias) * scale;
                    }
                }
            }
            let [content_queries, position_queries] = &biased_queries;
            float::matmul(compute.kernel, as_matrix(content_queries.as_flattened(), HEAD_WIDTH), keys, &mut scores);
            // Only the band of relative positions that these queries can have is multiplied.
            let band_start = CENTER_COLUMN - first_frame - (MATMUL_ROWS - 1);
            let band = positions.slice(s![.., band_start..band_start + band_width]);
            let position_queries = as_matrix(position_queries.as_flattened(), HEAD_WIDTH);
            float::matmul(compute.kernel, position_queries, band, &mut position_scores);
            for row in 0..row_count {
                let scores = &mut scores[row * padded_frames..][..padded_frames];
                let shifted_scores = &position_scores[row * band_width + MATMUL_ROWS - 1 - row..][..frame_count];
                for (score, position_score) in scores.iter_mut().zip(shifted_scores) {
                    *score += position_score;
                }
                scores[frame_count..].fill(f32::MIN);
                float::softmax(scores);
            }
            let weights = as_matrix(&scores, padded_frames).slice_move(s![.., ..frame_count]);
            float::matmul(compute.kernel, weights, as_matrix(&values, HEAD_WIDTH), contexts.as_flattened_mut());
            for (row, context) in contexts[..row_count].iter().enumerate() {
                float::row_mut(&mut output, first_frame + row).copy_from_slice(context);
            }
        }
    }
}

#[inline(always)]
fn as_matrix(values: &[f32], width: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((values.len() / width, width), values).expect("the length is a multiple of the width")
}

/// Returns the sinusoidal encodings of the relative positions, as `[MODEL_WIDTH][POSITION_COLUMNS]`.
fn compute_position_encodings() -> Array2<f32> {
    Array2::from_shape_fn((MODEL_WIDTH, POSITION_COLUMNS), |(dimension, column)| {
        let distance = CENTER_COLUMN as f32 - column as f32;
        let angle = distance / 10_000f32.powf((dimension & !1) as f32 / MODEL_WIDTH as f32);
        if dimension % 2 == 0 { angle.sin() } else { angle.cos() }
    })
}
