//! Rooms. Each has a task, which owns its sources and starts and ends its meetings, and is reached through a
//! [`RoomHandle`].

mod active_meeting;
mod command;
mod devices;
mod handle;
mod ingest;
mod jitter_buffer;
mod levels;
mod off_record;
mod pending_source;
mod pump;
mod record_store;
mod registry;
mod remote_source;
mod sources;
mod status;
mod task;
#[cfg(test)]
mod tests;

pub use command::{ReplayOptions, RunningReplay};
pub use handle::RoomHandle;
pub use ingest::{IngestConnection, IngestMessage};
pub use levels::ChannelLevel;
pub use registry::RoomRegistry;
pub use remote_source::RECONNECT_TIMEOUT;
pub use status::{RoomActivity, RoomKind, RoomStatus};
