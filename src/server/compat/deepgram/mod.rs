//! Deepgram's `/v1/listen`, for prerecorded and for live audio.

mod filter;
mod live;
mod live_results;
mod prerecorded;
mod query;
mod response;

pub use live::open_live_socket;
pub use prerecorded::transcribe_prerecorded;
pub use response::format_error;
