//! Integer matrix kernels over one weight layout, chosen at run time. All give bit-identical sums once the
//! zero point is compensated.
//!
//! A panel holds `PANEL_WIDTH` outputs as `[inputs / 4][PANEL_WIDTH][4]` signed bytes.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;
#[cfg(target_arch = "x86_64")]
mod vnni;

use std::fmt;

use fearless_simd::{Level, dispatch};
use serde::Deserialize;

use super::QuantizedActivations;

pub const PANEL_WIDTH: usize = 64;
pub const TILE_ROWS: usize = 6;
/// Activations are stored as unsigned bytes, in which this value stands for zero.
pub const ZERO_POINT: u8 = 128;

/// One panel's part of the fields of [`super::QuantizedWeights`].
#[derive(Clone, Copy)]
pub(super) struct Panel<'a> {
    pub weights: &'a [i8],
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub accumulator_offsets: &'a [i16],
}

/// The dot products of up to `TILE_ROWS` rows with the outputs of one panel.
#[repr(align(64))]
pub struct Tile(pub [[i32; PANEL_WIDTH]; TILE_ROWS]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KernelChoice {
    Auto,
    Vnni,
    Avx2,
    Portable,
}

#[derive(Debug, thiserror::Error)]
#[error("this processor cannot run the {0:?} kernel; set engine.kernel to \"auto\"")]
pub struct UnsupportedKernel(KernelChoice);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Vnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

/// The instruction sets for integer and float arithmetic. A value exists only if the processor supports them.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    instruction_set: InstructionSet,
    simd_level: Level,
}

impl Kernel {
    pub fn new(choice: KernelChoice) -> Result<Self, UnsupportedKernel> {
        let kernel = match choice {
            KernelChoice::Auto => Self::list_available().next(),
            KernelChoice::Portable => {
                Some(Self { instruction_set: InstructionSet::Portable, simd_level: Level::baseline() })
            }
            #[cfg(target_arch = "x86_64")]
            KernelChoice::Vnni => {
                vnni::is_supported().then(|| Self { instruction_set: InstructionSet::Vnni, simd_level: Level::new() })
            }
            #[cfg(target_arch = "x86_64")]
            KernelChoice::Avx2 => Level::new()
                .as_avx2()
                .map(|avx2| Self { instruction_set: InstructionSet::Avx2, simd_level: Level::Avx2(avx2) }),
            #[cfg(not(target_arch = "x86_64"))]
            KernelChoice::Vnni | KernelChoice::Avx2 => None,
        };
        kernel.ok_or(UnsupportedKernel(choice))
    }

    /// Returns every kernel that this processor supports, fastest first.
    pub fn list_available() -> impl Iterator<Item = Self> {
        let choices = [KernelChoice::Vnni, KernelChoice::Avx2, KernelChoice::Portable];
        choices.into_iter().filter_map(|choice| Self::new(choice).ok())
    }

    /// Returns the fastest kernel that this processor supports.
    pub fn detect_best() -> Self {
        Self::list_available().next().expect("the portable kernel runs everywhere")
    }

    pub fn simd_level(self) -> Level {
        self.simd_level
    }

    /// Compiles an `#[inline(always)]` closure for this kernel's vector width, and runs it.
    #[inline(always)]
    pub fn run_vectorized<R>(self, operation: impl FnOnce() -> R) -> R {
        dispatch!(self.simd_level, _simd => operation())
    }

    /// Returns the zero point that remains in this kernel's sums. The caller subtracts it, times the sum of the
    /// output's weights.
    pub(super) fn get_residual_zero_point(self) -> i32 {
        match self.instruction_set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => 0,
            _ => ZERO_POINT.into(),
        }
    }

    /// Multiplies all `rows` by `panel`, and calls `store_tile` with each tile and the index of its top row.
    #[inline(always)]
    pub(super) fn multiply_panel(
        self,
        rows: &QuantizedActivations,
        panel: Panel,
        mut store_tile: impl FnMut(usize, &Tile),
    ) {
        assert!(panel.weights.len() == rows.width() * PANEL_WIDTH);
        let mut tile = Tile([[0; PANEL_WIDTH]; TILE_ROWS]);
        let tile_count = rows.len().div_ceil(TILE_ROWS);
        for index in 0..tile_count {
            let first_row = index * TILE_ROWS;
            let block = rows.get_block(first_row..rows.len().min(first_row + TILE_ROWS));
            #[cfg(target_arch = "x86_64")]
            let prefetch = Prefetch::for_tile(panel.weights, index, tile_count);
            match self.instruction_set {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the kernel exists, so the processor has VNNI; the shapes were asserted above.
                InstructionSet::Vnni => unsafe { vnni::multiply_tile(block, panel.weights, prefetch, &mut tile) },
                #[cfg(target_arch = "x86_64")]
                // SAFETY: likewise for AVX2.
                InstructionSet::Avx2 => unsafe { avx2::multiply_tile(block, panel, prefetch, &mut tile) },
                InstructionSet::Portable => portable::multiply_tile(block, panel.weights, &mut tile),
            }
            store_tile(first_row, &tile);
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{:?}", self.instruction_set).to_lowercase())
    }
}

/// Up to `TILE_ROWS` quantized rows, `stride` bytes apart.
#[derive(Clone, Copy)]
pub(super) struct RowBlock<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
}

/// The part of the next panel that one tile prefetches, so that memory traffic overlaps the arithmetic evenly.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
struct Prefetch {
    address: *const i8,
    /// The bytes by which `address` advances for every four inputs.
    step: usize,
}

#[cfg(target_arch = "x86_64")]
impl Prefetch {
    fn for_tile(panel: &[i8], tile_index: usize, tile_count: usize) -> Self {
        let step = (4 * PANEL_WIDTH).div_ceil(tile_count).min(128);
        Self {
            address: panel.as_ptr_range().end.wrapping_add(tile_index * step * panel.len() / (4 * PANEL_WIDTH)),
            step,
        }
    }
}

/// Calls a function that is generic over the number of rows in a block.
#[cfg(target_arch = "x86_64")]
macro_rules! dispatch_row_count {
    ($block:expr, $function:ident($($argument:expr),*)) => {
        match $block.bytes.len() / $block.stride {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            3 => $function::<3>($($argument),*),
            4 => $function::<4>($($argument),*),
            5 => $function::<5>($($argument),*),
            6 => $function::<6>($($argument),*),
            rows => unreachable!("a block of {rows} rows"),
        }
    };
}
#[cfg(target_arch = "x86_64")]
use dispatch_row_count;
