//! The interface that the WAV decoder and the container decoder share.

use std::io;

use symphonia::core::errors::Error as SymphoniaError;

use crate::audio::{AudioFormat, MAX_CHANNELS, SUPPORTED_SAMPLE_RATES};

pub trait Decoder: Send {
    fn format(&self) -> AudioFormat;

    /// Returns the expected duration, if the header or the file size gives it.
    fn duration_seconds(&self) -> Option<f64>;

    /// Decodes the next interleaved frames into `samples`, which must be empty.
    fn decode_block(&mut self, samples: &mut Vec<f32>) -> Result<DecodeStatus, DecodeError>;
}

pub enum DecodeStatus {
    Audio,
    /// Audio, before which this many frames are missing.
    AudioAfterGap(usize),
    /// The first audio, which starts this many frames after the video.
    AudioAfterStartOffset(usize),
    /// The audio continues past the end that the header declares.
    PastDeclaredEnd,
    End,
    Truncated,
    /// The end of a file that declares no length, and so may be truncated.
    UnverifiedEnd,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it has {0}")]
    UnsupportedFormat(AudioFormat),
    #[error("its index comes after its audio")]
    SeekRequired,
    #[error("{0}")]
    Other(String),
}

impl DecodeError {
    pub fn other(cause: impl ToString) -> Self {
        Self::Other(cause.to_string())
    }
}

impl From<io::Error> for DecodeError {
    fn from(cause: io::Error) -> Self {
        Self::other(cause)
    }
}

impl From<SymphoniaError> for DecodeError {
    fn from(cause: SymphoniaError) -> Self {
        Self::other(cause)
    }
}

/// Returns `format` if its sample rate and channel count are supported.
pub fn validate_format(format: AudioFormat) -> Result<AudioFormat, DecodeError> {
    let is_supported =
        SUPPORTED_SAMPLE_RATES.contains(&format.sample_rate) && (1..=MAX_CHANNELS).contains(&format.channel_count);
    if is_supported { Ok(format) } else { Err(DecodeError::UnsupportedFormat(format)) }
}
