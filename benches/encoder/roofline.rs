//! The encoder's roofline: a bare loop that only streams its weights through the int8 multiply-add instruction.
#![allow(unsafe_code)]

use std::{arch::x86_64::*, hint::black_box};

use rayon::prelude::*;
use scribed::nn::Kernel;

/// One byte for each multiply-add that the published model spends on a frame.
pub const WEIGHT_BYTES: usize = 580_000_000;
const TASK_BYTES: usize = 768 * 1024;
const PREFETCH_BYTES: usize = 4096;

macro_rules! define_multiply_loop {
    ($name:ident, $features:literal, [$vector:ty; $count:literal], $splat:ident, $multiply_add:expr) => {
        #[target_feature(enable = $features)]
        fn $name(weights: &[u8], activations: &[i32]) {
            let mut accumulators = [$splat(0); $count];
            for tile in weights.chunks_exact(size_of_val(&accumulators)) {
                for cache_line in tile.chunks_exact(64) {
                    _mm_prefetch::<_MM_HINT_T1>(cache_line.as_ptr().wrapping_add(PREFETCH_BYTES).cast());
                }
                // SAFETY: `tile` has exactly the size of the array.
                let weight_vectors = unsafe { tile.as_ptr().cast::<[$vector; $count]>().read_unaligned() };
                for &activation in activations {
                    for (accumulator, weight_vector) in accumulators.iter_mut().zip(weight_vectors) {
                        *accumulator = $multiply_add(*accumulator, $splat(activation), weight_vector);
                    }
                }
            }
            black_box(accumulators);
        }
    };
}

define_multiply_loop!(multiply_vnni, "avx512f,avx512vnni", [__m512i; 12], _mm512_set1_epi32, _mm512_dpbusd_epi32);
define_multiply_loop!(multiply_avx2, "avx2", [__m256i; 6], _mm256_set1_epi32, |sum, a, b| _mm256_add_epi16(
    sum,
    _mm256_maddubs_epi16(a, b)
));

/// Returns a function that multiplies `weights` by `frame_count` frames with the instruction of `kernel`,
/// or `None` if `kernel` has no int8 multiply-add instruction.
pub fn create_workload(kernel: Kernel, weights: &[u8], frame_count: usize) -> Option<impl Fn()> {
    let multiply = match kernel.to_string().as_str() {
        "vnni" => multiply_vnni,
        "avx2" => multiply_avx2,
        _ => return None,
    };
    let activations: Vec<i32> = black_box((0..).take(frame_count).collect());
    // SAFETY: a `Kernel` exists only if the processor has its instructions.
    Some(move || weights.par_chunks(TASK_BYTES).for_each(|chunk| unsafe { multiply(chunk, &activations) }))
}
