//! Meetings. Each one that is in use has a task, which owns its transcript and is reached through a [`MeetingHandle`].

mod clock;
mod command;
mod edits;
mod error;
mod grants;
mod handle;
mod outbox;
mod persistence;
mod recorder;
mod recovery;
mod registry;
mod retention;
mod status;
mod task;
mod terms;
#[cfg(test)]
mod tests;
mod voices;

pub use command::{StopReason, Subscription};
pub use error::ServiceError;
pub use grants::{Grant, GrantTable};
pub use handle::{MeetingHandle, MeetingStream, MeetingStreamOptions};
pub use recorder::{MeetingRecorder, RecordingQueue};
pub use recovery::get_resume_time;
pub use registry::{MeetingRegistry, NewMeeting};
pub use retention::find_expired_meetings;
pub use status::{MeetingPhase, MeetingStatus};
pub use terms::{TermsUpdate, find_prompt_terms};
