//! Plain loops that the compiler vectorizes for any processor.

use super::{PANEL_WIDTH, RowBlock, Tile};

pub fn multiply_tile(block: RowBlock, panel: &[i8], tile: &mut Tile) {
    let groups = panel.as_chunks::<4>().0.as_chunks::<PANEL_WIDTH>().0;
    for (row, sums) in block.bytes.chunks_exact(block.stride).zip(&mut tile.0) {
        *sums = [0; PANEL_WIDTH];
        for (inputs, group) in row.as_chunks::<4>().0.iter().zip(groups) {
            let [a, b, c, d] = inputs.map(i16::from);
            for (sum, weights) in sums.iter_mut().zip(group) {
                // One load and shifts vectorize where four strided byte loads do not.
                let packed_weights = i32::from_le_bytes(weights.map(|weight| weight as u8));
                let term = |input: i16, shift: u32| i32::from(input) * ((packed_weights << shift) >> 24);
                *sum += term(a, 24) + term(b, 16) + term(c, 8) + term(d, 0);
            }
        }
    }
}
