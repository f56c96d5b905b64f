//! The front end of one source: converts raw frames to turns for the first pass and segments for the second pass.

mod event;
mod front_end;
mod layouts;
mod options;
mod segment;
mod segment_builder;

pub use event::FrontEndEvent;
pub use front_end::{AudioTap, FrontEnd, MAX_STARTUP_DELAY};
pub use options::{FrontEndOptions, JoinLimits};
pub use segment::{ExtractionSpec, FirstPassEncoding, SPLIT_OVERLAP, Segment, TalkerLocation};
