//! The converted weight file: length-prefixed arrays, in the order in which the model's layers read them.
//!
//! Each layer reads an array by passing a `convert` closure that derives it from the checkpoint. Conversion runs the
//! closures and writes their results; loading skips them and maps what was written. Increment `FORMAT_VERSION` when a
//! closure, the order or the calibration changes.

use std::{io, io::Write, sync::Arc};

use bytemuck::Pod;
use memmap2::Mmap;

use super::checkpoint::Checkpoint;
use crate::nn::{Linear, QuantizedWeights, SharedSlice};

pub const FORMAT_VERSION: u32 = 2;
/// Each length prefix and each array is padded to a multiple of this.
const ALIGNMENT_BYTES: usize = 64;

pub enum WeightFile<'a> {
    Converting { checkpoint: &'a Checkpoint<'a>, writer: &'a mut dyn Write },
    Mapped { map: Arc<Mmap>, offset: usize },
}

impl WeightFile<'_> {
    /// Returns the next array. During conversion, writes the result of `convert` and returns an empty array.
    pub fn read_array<T: Pod>(&mut self, convert: impl FnOnce(&Checkpoint) -> Vec<T>) -> io::Result<SharedSlice<T>> {
        match self {
            Self::Converting { checkpoint, writer } => {
                let values = convert(checkpoint);
                let bytes: &[u8] = bytemuck::cast_slice(&values);
                write_padded(writer, &(bytes.len() as u64).to_le_bytes())?;
                write_padded(writer, bytes)?;
                Ok(Vec::new().into())
            }
            Self::Mapped { map, offset } => map_array(map, offset).ok_or_else(|| {
                let message = format!("the weight file is truncated or damaged at byte {offset}");
                io::Error::new(io::ErrorKind::InvalidData, message)
            }),
        }
    }

    /// Reads an array that is the checkpoint's tensor `name`, unchanged.
    pub fn read_tensor(&mut self, name: &str) -> io::Result<SharedSlice<f32>> {
        self.read_array(|checkpoint| checkpoint.get_tensor(name))
    }

    /// Reads the four arrays of a dense layer.
    pub fn read_linear(&mut self, convert: impl FnOnce(&Checkpoint) -> QuantizedWeights) -> io::Result<Linear> {
        let quantized = match self {
            Self::Converting { checkpoint, .. } => convert(checkpoint),
            Self::Mapped { .. } => QuantizedWeights::default(),
        };
        Ok(Linear {
            panels: self.read_array(|_| quantized.panels)?,
            accumulator_offsets: self.read_array(|_| quantized.accumulator_offsets)?,
            output_parameters: self.read_array(|_| quantized.output_parameters)?,
            input_transform: self.read_array(|_| quantized.input_transform)?,
        })
    }
}

fn write_padded(writer: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    let padding_bytes = bytes.len().next_multiple_of(ALIGNMENT_BYTES) - bytes.len();
    writer.write_all(bytes)?;
    writer.write_all(&[0; ALIGNMENT_BYTES][..padding_bytes])
}

/// Returns the array at `offset` and advances `offset` past it, or returns `None` if it is empty or out of bounds.
fn map_array<T: Pod>(map: &Arc<Mmap>, offset: &mut usize) -> Option<SharedSlice<T>> {
    let length = u64::from_le_bytes(*map.get(*offset..)?.first_chunk()?);
    let length = usize::try_from(length).ok().filter(|&length| length > 0)?;
    let start = *offset + ALIGNMENT_BYTES;
    let end = start.checked_add(length)?;
    let array = SharedSlice::from_mapping(map, start..end)?;
    *offset = end.next_multiple_of(ALIGNMENT_BYTES);
    Some(array)
}
