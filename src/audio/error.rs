//! The errors of audio files, devices and channel settings. Each message tells the user what to do.

use std::io;
use std::path::PathBuf;

use super::{AudioFormat, MAX_CHANNELS};

#[derive(Debug, thiserror::Error)]
pub enum AudioError {
    // Files.
    #[error("cannot open {}: {cause}; check the path", path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("cannot read {} as audio ({cause}); give a WAV, FLAC, MP3, MP4, Ogg, MKV or WebM file", path.display())]
    NotAudio { path: PathBuf, cause: String },
    #[error("{} is damaged after {seconds} s ({cause}); the rest was not transcribed", path.display())]
    Corrupt { path: PathBuf, seconds: u64, cause: String },
    #[error("{path} has {format}, past the limits of {max} channels and 8 to 192 kHz; convert it", max = MAX_CHANNELS)]
    UnsupportedFileFormat { path: PathBuf, format: AudioFormat },
    #[error("{} is an MP4 file with its index last, which a pipe cannot deliver; give its path", path.display())]
    SeekRequired { path: PathBuf },
    #[error("standard input is a terminal; pipe audio into `-`, or give a path")]
    StdinIsTerminal,
    #[error(
        "{first_path} has {first_rate} Hz and {second_path} has {second_rate} Hz; \
         convert the files of one meeting to one rate"
    )]
    SampleRateMismatch { first_path: PathBuf, first_rate: u32, second_path: PathBuf, second_rate: u32 },
    #[error(
        "the files have {0} channels together, and a meeting takes 1 to {max}; leave some out",
        max = MAX_CHANNELS
    )]
    TooManyChannels(usize),

    // Devices.
    #[error("there is no input device named {0:?}; `scribed devices` lists the names")]
    DeviceNotFound(String),
    #[error("no microphone was found; plug one in, or try `scribed demo`")]
    NoDevice,
    #[error("cannot record from {name} ({cause}); close what is using it, or pick another from `scribed devices`")]
    Capture { name: String, cause: cpal::Error },
    #[error("{0} has gone; check its cable")]
    DeviceDisconnected(String),
    #[error("{0} has stopped delivering audio; if that lasts, plug it in again")]
    DeviceStalled(String),
    #[error("{name} has come back as {actual}, and the meeting began with {expected}; start a new meeting")]
    DeviceFormatChanged { name: String, expected: AudioFormat, actual: AudioFormat },

    // Settings that do not fit the source.
    #[error(
        "{0} is past the limits of {max} channels and 8 to 192 kHz; convert it or pick --channels",
        max = MAX_CHANNELS
    )]
    UnsupportedFormat(AudioFormat),
    #[error("there is no channel {requested} in {format}; --channels counts from 0")]
    ChannelOutOfRange { requested: usize, format: AudioFormat },
    #[error("the [array] settings do not fit this input: {0}")]
    ArraySettingsMismatch(String),
    #[error("there are {names} names for {channels} channels; give one for each channel in use, in their order")]
    NameCountMismatch { names: usize, channels: usize },
}
