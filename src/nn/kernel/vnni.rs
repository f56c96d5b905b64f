//! AVX-512 VNNI: 6 rows by 64 outputs in 24 registers.

use std::arch::x86_64::*;

use super::{PANEL_WIDTH, Prefetch, RowBlock, Tile, dispatch_row_count};

const VECTOR_COUNT: usize = PANEL_WIDTH / 16;

pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni")
}

/// # Safety
/// The processor must support VNNI, and each row of `block` must hold a byte for every input of the panel.
pub unsafe fn multiply_tile(block: RowBlock, panel: &[i8], prefetch: Prefetch, tile: &mut Tile) {
    // SAFETY: the caller meets the same requirements.
    unsafe { dispatch_row_count!(block, multiply_rows(block, panel, prefetch, tile)) }
}

#[target_feature(enable = "avx512f,avx512vnni")]
unsafe fn multiply_rows<const ROWS: usize>(block: RowBlock, panel: &[i8], mut prefetch: Prefetch, tile: &mut Tile) {
    let mut sums = [[_mm512_setzero_si512(); VECTOR_COUNT]; ROWS];
    let mut inputs = block.bytes.as_ptr();
    for group in panel.as_chunks::<{ 4 * PANEL_WIDTH }>().0 {
        _mm_prefetch::<_MM_HINT_T1>(prefetch.address);
        if prefetch.step > 64 {
            _mm_prefetch::<_MM_HINT_T1>(prefetch.address.wrapping_add(64));
        }
        prefetch.address = prefetch.address.wrapping_add(prefetch.step);
        // SAFETY: a group is `VECTOR_COUNT` vectors long, and each row has four bytes for it.
        unsafe {
            let weights: [__m512i; VECTOR_COUNT] = group.as_ptr().cast::<[__m512i; VECTOR_COUNT]>().read_unaligned();
            for (row, sums) in sums.iter_mut().enumerate() {
                let packed_inputs = _mm512_set1_epi32(inputs.add(row * block.stride).cast::<i32>().read_unaligned());
                for (sum, weights) in sums.iter_mut().zip(weights) {
                    *sum = _mm512_dpbusd_epi32(*sum, packed_inputs, weights);
                }
            }
            inputs = inputs.add(4);
        }
    }
    for (output, sums) in tile.0.iter_mut().zip(sums) {
        // SAFETY: a tile's row is `VECTOR_COUNT` aligned vectors.
        unsafe { output.as_mut_ptr().cast::<[__m512i; VECTOR_COUNT]>().write(sums) };
    }
}
