//! Audio input and recording: capture devices, files, the ring buffer between threads, and resampling.

mod channel_list;
mod clipping;
mod device;
mod error;
mod file;
mod format;
mod recording;
mod resample;
mod ring;
mod settings;

pub use channel_list::ChannelList;
pub use clipping::ClippingDetector;
pub use device::{DeviceAggregator, DeviceMonitor, InputDevice, MAX_MICROPHONE_CHANNELS, list_input_devices};
pub use error::AudioError;
pub use file::{AudioFile, FileStems, RawEncoding, Replay, STANDARD_INPUT, create_wav_header, is_decoding};
pub use format::{AudioFormat, MAX_CHANNELS, SUPPORTED_SAMPLE_RATES, to_pcm16};
pub use recording::{WavRecorder, erase_recorded_span, read_recorded_clip};
pub use resample::FormatConverter;
pub use ring::{POLL_INTERVAL, ReadResult, RingReader, RingWriter, create_ring};
pub use settings::{AudioSettings, LayoutChoice};
