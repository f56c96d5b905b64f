//! The recording of a meeting: a directory of 16-bit WAV files at `SAMPLE_RATE`, each a segment of one source.

mod recorder;
mod segment;
mod spans;

pub use recorder::WavRecorder;
pub use spans::{erase_recorded_span, read_recorded_clip};
