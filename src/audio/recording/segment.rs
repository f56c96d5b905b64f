//! The name and WAV header of a segment, which is one file of a recording.

use std::io::{self, Seek, Write};
use std::path::Path;

use waveadapter::{Fact, FmtChunk, SampleFormat, WavError, WavSpec, WavWriter};

use crate::types::{SAMPLE_RATE, Time};

pub const BYTES_PER_SAMPLE: usize = size_of::<i16>();
/// The number of speaker positions that a WAV channel mask defines.
const CHANNEL_MASK_BITS: usize = 18;
/// The offset of the channel mask in the extension of the `fmt ` chunk.
const CHANNEL_MASK_OFFSET: usize = 2;

pub fn format_file_name(source: usize, start: Time) -> String {
    format!("{source}-{:09}.wav", start.millis())
}

/// Returns the time at which the segment at `path` starts, from its file name.
pub fn parse_start_time(path: &Path) -> Option<Time> {
    path.file_stem()?.to_str()?.split_once('-')?.1.parse().ok().map(Time::from_millis)
}

/// Writes the header of a 16-bit file to `output`. Above two channels it is `WAVEFORMATEXTENSIBLE`.
pub fn create_wav_writer<W: Write + Seek>(output: W, channel_count: usize) -> Result<WavWriter<W>, WavError> {
    let mut fmt_chunk = FmtChunk::for_spec(&WavSpec::new(channel_count, SAMPLE_RATE as usize, SampleFormat::I16))?;
    // `WavSpec` rejects a mask with fewer bits than channels, so the mask is set in the chunk.
    if let Some(extension) = &mut fmt_chunk.extension {
        let channel_mask = (1u32 << channel_count.min(CHANNEL_MASK_BITS)) - 1;
        extension[CHANNEL_MASK_OFFSET..][..size_of::<u32>()].copy_from_slice(&channel_mask.to_le_bytes());
    }
    WavWriter::builder(fmt_chunk)?.fact(Fact::None).open(output)
}

pub fn to_io_error(error: WavError) -> io::Error {
    match error {
        WavError::Io(cause) => cause,
        other => io::Error::other(other),
    }
}
