//! AVX2: 6 rows by 16 outputs in 12 registers.
//!
//! Byte products are accumulated in 16 bits over a whole input block, and only then widened. That takes half the
//! multiplies of widening each one, and [`crate::nn::quantization`] rules out overflow.

use std::arch::x86_64::*;

use super::{PANEL_WIDTH, Panel, Prefetch, RowBlock, Tile, dispatch_row_count};
use crate::nn::quantization::INPUT_BLOCK;

/// A panel is processed in strips of 16 outputs.
const STRIP_COUNT: usize = PANEL_WIDTH / 16;

/// # Safety
/// The processor must support AVX2, and each row of `block` must hold a byte for every input of the panel.
pub unsafe fn multiply_tile(block: RowBlock, panel: Panel, prefetch: Prefetch, tile: &mut Tile) {
    // SAFETY: the caller meets the same requirements.
    unsafe { dispatch_row_count!(block, multiply_rows(block, panel, prefetch, tile)) }
}

#[target_feature(enable = "avx2")]
unsafe fn multiply_rows<const ROWS: usize>(block: RowBlock, panel: Panel, mut prefetch: Prefetch, tile: &mut Tile) {
    tile.0[..ROWS].fill([0; PANEL_WIDTH]);
    let weights_by_block = panel.weights.as_chunks::<{ INPUT_BLOCK * PANEL_WIDTH }>().0;
    let offsets_by_block = panel.accumulator_offsets.as_chunks::<{ 2 * PANEL_WIDTH }>().0;
    for (block_index, (weights, offsets)) in weights_by_block.iter().zip(offsets_by_block).enumerate() {
        for strip in 0..STRIP_COUNT {
            // SAFETY: a strip is two vectors of the offsets, of each group of four inputs, and of each row of the tile.
            unsafe {
                let mut sums = [offsets.as_ptr().cast::<[__m256i; 2]>().add(strip).read_unaligned(); ROWS];
                let mut inputs = block.bytes.as_ptr().add(block_index * INPUT_BLOCK);
                for group in weights.as_chunks::<{ 4 * PANEL_WIDTH }>().0 {
                    _mm_prefetch::<_MM_HINT_T1>(prefetch.address);
                    prefetch.address = prefetch.address.wrapping_add(prefetch.step.div_ceil(STRIP_COUNT));
                    let weights = group.as_ptr().cast::<[__m256i; 2]>().add(strip).read_unaligned();
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let packed_inputs =
                            _mm256_set1_epi32(inputs.add(row * block.stride).cast::<i32>().read_unaligned());
                        for (sum, weights) in sums.iter_mut().zip(weights) {
                            *sum = _mm256_add_epi16(*sum, _mm256_maddubs_epi16(packed_inputs, weights));
                        }
                    }
                    inputs = inputs.add(4);
                }
                for (output, sums) in tile.0.iter_mut().zip(sums) {
                    for (output, halves) in
                        (*output.as_mut_ptr().cast::<[__m256i; 2]>().add(strip)).iter_mut().zip(sums)
                    {
                        *output = _mm256_add_epi32(*output, _mm256_madd_epi16(halves, _mm256_set1_epi16(1)));
                    }
                }
            }
        }
    }
}
