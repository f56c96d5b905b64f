//! Decodes uncompressed WAV and RF64. `waveadapter` parses the header, and Symphonia converts the samples.
//! The length that the header declares is only a hint.

use std::io::Cursor;
use std::ops::RangeInclusive;

use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, AudioDecoder, well_known::*};
use symphonia::core::io::MediaSource;
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};
use waveadapter::{FmtChunk, WavParams, header::read_wav_header};

use super::decoder::{DecodeError, DecodeStatus, Decoder, validate_format};
use super::peek_reader::PeekReader;
use crate::audio::AudioFormat;

const RIFF_HEADER_BYTES: usize = 12;
const MAX_HEADER_BYTES: usize = 16 << 20;
/// Up to this size, an incomplete header is parsed again after every read. Above it, the size grows geometrically.
const SMALL_HEADER_BYTES: usize = 4096;
/// The data lengths that sox, arecord, GStreamer and ffmpeg write while the length is unknown.
const PLACEHOLDER_LENGTHS: [RangeInclusive<u64>; 2] = [0x7fff_0000..=0x8000_0000, 0xffff_0000..=0xffff_ffff];
/// Fewer bytes than this after the declared end are padding, not audio.
const MIN_TRAILING_AUDIO_BYTES: usize = 4096;
const WAVE_FORMAT_PCM: u16 = 1;
const WAVE_FORMAT_IEEE_FLOAT: u16 = 3;
const WAVE_FORMAT_ALAW: u16 = 6;
const WAVE_FORMAT_MULAW: u16 = 7;

pub struct WavHeader {
    params: WavParams,
    format: AudioFormat,
    codec_id: AudioCodecId,
}

#[derive(Clone, Copy)]
pub enum RawEncoding {
    Linear16,
    Float32,
    ALaw,
    MuLaw,
}

/// Returns a WAV header of unknown length, which turns the raw samples that follow it into a WAV stream.
pub fn create_wav_header(encoding: RawEncoding, format: AudioFormat) -> Vec<u8> {
    let (format_code, sample_bytes) = match encoding {
        RawEncoding::Linear16 => (WAVE_FORMAT_PCM, 2),
        RawEncoding::Float32 => (WAVE_FORMAT_IEEE_FLOAT, 4),
        RawEncoding::ALaw => (WAVE_FORMAT_ALAW, 1),
        RawEncoding::MuLaw => (WAVE_FORMAT_MULAW, 1),
    };
    let channel_count = format.channel_count as u16;
    let block_align: u16 = sample_bytes * channel_count;
    let byte_rate = format.sample_rate * u32::from(block_align);
    let bits_per_sample: u16 = 8 * sample_bytes;
    let fields: [&[u8]; _] = [
        b"RIFF\xff\xff\xff\xffWAVE",
        b"fmt \x10\0\0\0",
        &format_code.to_le_bytes(),
        &channel_count.to_le_bytes(),
        &format.sample_rate.to_le_bytes(),
        &byte_rate.to_le_bytes(),
        &block_align.to_le_bytes(),
        &bits_per_sample.to_le_bytes(),
        b"data\xff\xff\xff\xff",
    ];
    fields.concat()
}

/// Parses the header without consuming it. Returns `None` if the input is not WAV, or is compressed.
pub fn peek_wav_header(reader: &mut PeekReader) -> Result<Option<WavHeader>, DecodeError> {
    let riff_header = reader.peek(RIFF_HEADER_BYTES)?;
    match (riff_header.get(..4), riff_header.get(8..12)) {
        (Some(b"RIFF" | b"RF64" | b"BW64"), Some(b"WAVE")) => {}
        (Some(b"RIFX"), Some(b"WAVE")) => return Err(DecodeError::other("big-endian WAV is not supported")),
        (Some(b"riff"), _) => return Err(DecodeError::other("Wave64 is not supported")),
        _ => return Ok(None),
    }
    // The parser seeks, which a pipe cannot, so it is given a growing prefix of the input.
    let mut requested_length = RIFF_HEADER_BYTES;
    let params = loop {
        let prefix = reader.peek(requested_length)?;
        match read_wav_header(Cursor::new(prefix)) {
            Ok(params) => break params,
            Err(cause) if prefix.len() < requested_length || prefix.len() > MAX_HEADER_BYTES => {
                return Err(DecodeError::other(cause));
            }
            Err(_) => {
                let increment = if prefix.len() > SMALL_HEADER_BYTES { prefix.len() / 8 } else { 1 };
                requested_length = prefix.len() + increment;
            }
        }
    };
    let format =
        validate_format(AudioFormat { sample_rate: params.fmt.sample_rate, channel_count: params.channels() })?;
    Ok(select_codec(&params.fmt)?.map(|codec_id| WavHeader { params, format, codec_id }))
}

/// Returns the PCM codec for `fmt`, or `None` for a compressed format. Samples of an unusual bit depth are
/// left-justified, so only their size in bytes matters.
fn select_codec(fmt: &FmtChunk) -> Result<Option<AudioCodecId>, DecodeError> {
    let format_code = fmt.sub_format().map_or(fmt.format_code, |guid| u16::from_le_bytes([guid[0], guid[1]]));
    let sample_bytes = if fmt.block_align.is_multiple_of(fmt.channels) { fmt.block_align / fmt.channels } else { 0 };
    Ok(Some(match (format_code, sample_bytes) {
        (WAVE_FORMAT_PCM, 1) => CODEC_ID_PCM_U8,
        (WAVE_FORMAT_PCM, 2) => CODEC_ID_PCM_S16LE,
        (WAVE_FORMAT_PCM, 3) => CODEC_ID_PCM_S24LE,
        (WAVE_FORMAT_PCM, 4) => CODEC_ID_PCM_S32LE,
        (WAVE_FORMAT_IEEE_FLOAT, 4) => CODEC_ID_PCM_F32LE,
        (WAVE_FORMAT_IEEE_FLOAT, 8) => CODEC_ID_PCM_F64LE,
        (WAVE_FORMAT_ALAW, 1) => CODEC_ID_PCM_ALAW,
        (WAVE_FORMAT_MULAW, 1) => CODEC_ID_PCM_MULAW,
        (WAVE_FORMAT_PCM | WAVE_FORMAT_IEEE_FLOAT | WAVE_FORMAT_ALAW | WAVE_FORMAT_MULAW, _) => {
            return Err(DecodeError::other(format!(
                "{}-bit samples in frames of {} bytes are not supported",
                fmt.bits_per_sample, fmt.block_align
            )));
        }
        _ => return Ok(None),
    }))
}

pub struct WavDecoder {
    reader: PeekReader,
    format: AudioFormat,
    frame_bytes: usize,
    codec: Box<dyn AudioDecoder>,
    duration_seconds: Option<f64>,
    declared_bytes: u64,
    /// The bytes up to the declared end, or `None` if that is a placeholder or has been passed.
    remaining_bytes: Option<u64>,
    /// Whether 24-bit samples are stored in four bytes. `arecord -f S24_LE` leaves the high byte unused, and other
    /// programs the low byte, under the same header.
    is_24_in_32: bool,
    /// Set once such a sample has a nonzero low byte.
    is_right_justified: bool,
}

impl WavDecoder {
    pub fn new(mut reader: PeekReader, header: WavHeader) -> Result<Self, DecodeError> {
        let WavHeader { params, format, codec_id } = header;
        reader.consume(params.data_offset as usize);
        let mut codec_params = AudioCodecParameters::new();
        codec_params.for_codec(codec_id).with_sample_rate(format.sample_rate);
        codec_params.with_channels(Channels::Discrete(format.channel_count as u16));
        let codec = symphonia::default::get_codecs().make_audio_decoder(&codec_params, &Default::default())?;

        let declared_bytes = params.data_length;
        let frame_bytes = usize::from(params.fmt.block_align);
        let is_placeholder = PLACEHOLDER_LENGTHS.iter().any(|range| range.contains(&declared_bytes));
        let remaining_bytes = if is_placeholder { None } else { Some(declared_bytes) };
        let data_bytes = reader.byte_len().map(|length| length.saturating_sub(params.data_offset)).or(remaining_bytes);
        let duration_seconds = data_bytes
            .filter(|&byte_count| byte_count > 0)
            .map(|byte_count| (byte_count / frame_bytes as u64) as f64 / f64::from(format.sample_rate));
        Ok(Self {
            reader,
            format,
            frame_bytes,
            codec,
            duration_seconds,
            declared_bytes,
            remaining_bytes,
            is_24_in_32: codec_id == CODEC_ID_PCM_S32LE && params.fmt.bits_per_sample == 24,
            is_right_justified: false,
        })
    }

    /// Returns whether audio follows the declared end, which is `remaining_bytes` ahead. A recorder that crashed
    /// leaves a length of zero, or that of its last header update.
    fn has_trailing_audio(&mut self, remaining_bytes: usize) -> Result<bool, DecodeError> {
        let trailing = self.reader.peek(MIN_TRAILING_AUDIO_BYTES)?;
        let padding_bytes = (self.declared_bytes % 2) as usize;
        let has_metadata_at = |offset| trailing.get(offset..).is_some_and(starts_with_metadata);
        let min_length = if self.declared_bytes == 0 { self.frame_bytes } else { MIN_TRAILING_AUDIO_BYTES };
        Ok(trailing.len() >= min_length
            && !has_metadata_at(remaining_bytes)
            && !has_metadata_at(remaining_bytes + padding_bytes))
    }
}

/// Returns whether `bytes` start with an ID3 tag, or with a chunk id and a size below 16 MiB.
fn starts_with_metadata(bytes: &[u8]) -> bool {
    let is_chunk_id = |id: &[u8]| id.iter().all(|&byte| byte.is_ascii_alphanumeric() || b" _".contains(&byte));
    bytes.starts_with(b"ID3") || (bytes.len() >= 8 && is_chunk_id(&bytes[..4]) && bytes[7] == 0)
}

impl Decoder for WavDecoder {
    fn format(&self) -> AudioFormat {
        self.format
    }

    fn duration_seconds(&self) -> Option<f64> {
        self.duration_seconds
    }

    fn decode_block(&mut self, samples: &mut Vec<f32>) -> Result<DecodeStatus, DecodeError> {
        if let Some(remaining_bytes) = self.remaining_bytes.take_if(|remaining| *remaining < self.frame_bytes as u64) {
            let has_trailing_audio = self.has_trailing_audio(remaining_bytes as usize)?;
            return Ok(if has_trailing_audio { DecodeStatus::PastDeclaredEnd } else { DecodeStatus::End });
        }
        let available = self.reader.peek(self.frame_bytes)?;
        let byte_count = self.remaining_bytes.unwrap_or(u64::MAX).min(available.len() as u64) as usize;
        let mut block = available[..byte_count - byte_count % self.frame_bytes].to_vec();
        if block.is_empty() {
            return Ok(if self.remaining_bytes.is_some() { DecodeStatus::Truncated } else { DecodeStatus::End });
        }
        self.reader.consume(block.len());
        self.remaining_bytes = self.remaining_bytes.map(|remaining| remaining - block.len() as u64);
        self.is_right_justified |= self.is_24_in_32 && block.iter().step_by(4).any(|&low_byte| low_byte != 0);
        if self.is_right_justified {
            for sample in block.as_chunks_mut::<4>().0 {
                *sample = [0, sample[0], sample[1], sample[2]];
            }
        }
        let packet = Packet::new(0, Timestamp::ZERO, Duration::ZERO, block);
        self.codec.decode(&packet)?.copy_to_vec_interleaved(samples);
        Ok(DecodeStatus::Audio)
    }
}
