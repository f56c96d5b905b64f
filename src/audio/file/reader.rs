//! Reads one file or stream as contiguous frames. Gaps become silence, and recoverable defects are logged as warnings.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use super::container::ContainerDecoder;
use super::decoder::{DecodeError, DecodeStatus, Decoder};
use super::peek_reader::PeekReader;
use super::wav::{WavDecoder, peek_wav_header};
use crate::audio::{AudioError, AudioFormat};

const MAX_SILENCE_FRAMES_PER_READ: usize = 4096;
const MAX_LOGGED_GAPS: usize = 5;

thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });

/// Returns whether this thread is inside a decoder, where a panic is caught and becomes the file's error.
pub fn is_decoding() -> bool {
    IS_DECODING.get()
}

/// Runs `operation`, and converts a panic to an error. The decoding libraries panic on some malformed files.
fn catch_decoder_panic<T>(operation: impl FnOnce() -> Result<T, DecodeError>) -> Result<T, DecodeError> {
    IS_DECODING.set(true);
    let result = catch_unwind(AssertUnwindSafe(operation));
    IS_DECODING.set(false);
    result.unwrap_or_else(|_| Err(DecodeError::other("its decoder panicked")))
}

fn create_decoder(mut reader: PeekReader) -> Result<Box<dyn Decoder>, DecodeError> {
    Ok(match peek_wav_header(&mut reader)? {
        Some(header) => Box::new(WavDecoder::new(reader, header)?),
        None => Box::new(ContainerDecoder::new(reader)?),
    })
}

pub struct AudioReader {
    pub path: PathBuf,
    pub format: AudioFormat,
    pub duration_seconds: Option<f64>,
    /// `None` after the end or an error.
    decoder: Option<Box<dyn Decoder>>,
    pending_samples: Vec<f32>,
    /// The silence to return before `pending_samples`, which keeps later timestamps correct.
    pending_silence_frames: usize,
    frames_read: u64,
    gap_count: usize,
}

impl AudioReader {
    /// Reads the header. `path` is used only in messages.
    pub fn new(reader: PeekReader, path: &Path) -> Result<Self, AudioError> {
        let path = path.to_owned();
        let decoder = match catch_decoder_panic(|| create_decoder(reader)) {
            Ok(decoder) => decoder,
            Err(DecodeError::UnsupportedFormat(format)) => {
                return Err(AudioError::UnsupportedFileFormat { path, format });
            }
            Err(DecodeError::SeekRequired) => return Err(AudioError::SeekRequired { path }),
            Err(DecodeError::Other(cause)) => return Err(AudioError::NotAudio { path, cause }),
        };
        Ok(Self {
            path,
            format: decoder.format(),
            duration_seconds: decoder.duration_seconds(),
            decoder: Some(decoder),
            pending_samples: Vec::new(),
            pending_silence_frames: 0,
            frames_read: 0,
            gap_count: 0,
        })
    }

    pub fn get_position_seconds(&self) -> f64 {
        self.frames_read as f64 / f64::from(self.format.sample_rate)
    }

    /// Appends the next interleaved frames to `output`. Appends none only at the end, or after an error.
    pub fn read_frames(&mut self, output: &mut Vec<f32>) -> Result<(), AudioError> {
        while self.pending_silence_frames == 0 && self.pending_samples.is_empty() && self.decoder.is_some() {
            self.decode_next_block()?;
        }
        let initial_length = output.len();
        let silence_frames = self.pending_silence_frames.min(MAX_SILENCE_FRAMES_PER_READ);
        self.pending_silence_frames -= silence_frames;
        if silence_frames > 0 {
            output.resize(initial_length + silence_frames * self.format.channel_count, 0.0);
        } else {
            output.append(&mut self.pending_samples);
        }
        self.frames_read += ((output.len() - initial_length) / self.format.channel_count) as u64;
        Ok(())
    }

    fn decode_next_block(&mut self) -> Result<(), AudioError> {
        let Some(mut decoder) = self.decoder.take() else { return Ok(()) };
        let path = self.path.display();
        let seconds = self.get_position_seconds();
        let status = catch_decoder_panic(|| decoder.decode_block(&mut self.pending_samples)).map_err(|cause| {
            self.pending_samples.clear();
            AudioError::Corrupt { path: self.path.clone(), seconds: seconds as u64, cause: cause.to_string() }
        })?;
        match status {
            DecodeStatus::Audio | DecodeStatus::End => {}
            DecodeStatus::AudioAfterStartOffset(frame_count) => self.pending_silence_frames = frame_count,
            DecodeStatus::AudioAfterGap(frame_count) => {
                self.pending_silence_frames = frame_count;
                self.gap_count += 1;
                if self.gap_count <= MAX_LOGGED_GAPS {
                    let gap_seconds = frame_count as f64 / f64::from(self.format.sample_rate);
                    tracing::warn!("{path} is damaged after {seconds:.1} s; {gap_seconds:.2} s count as silence");
                }
            }
            DecodeStatus::PastDeclaredEnd => {
                tracing::warn!("{path} goes on past the {seconds:.1} s that its header says; reading on");
            }
            DecodeStatus::Truncated => tracing::warn!("{path} is cut off after {seconds:.1} s"),
            DecodeStatus::UnverifiedEnd => {
                tracing::warn!("{path} states no length, and may be cut off after {seconds:.1} s");
            }
        }
        if !matches!(status, DecodeStatus::End | DecodeStatus::Truncated | DecodeStatus::UnverifiedEnd) {
            self.decoder = Some(decoder);
            return Ok(());
        }
        if self.gap_count > MAX_LOGGED_GAPS {
            tracing::warn!("{path} is damaged in {} places in all", self.gap_count);
        }
        tracing::debug!("read {path}: {}, {} frames", self.format, self.frames_read);
        Ok(())
    }
}
