//! Audio files and streams: demuxing, decoding, recovery from corruption, and replay in real time.

mod audio_file;
mod codec;
mod container;
mod decoder;
mod peek_reader;
mod reader;
mod replay;
mod skipped_time;
mod stems;
mod wav;

pub use audio_file::{AudioFile, STANDARD_INPUT};
pub use reader::is_decoding;
pub use replay::Replay;
pub use stems::FileStems;
pub use wav::{RawEncoding, create_wav_header};
