//! A meeting's transcript as a pure state machine: stream events and edits go in, and numbered events come out.

mod edit;
mod event;
mod log;
mod segments;
mod speakers;
mod state;
#[cfg(test)]
mod tests;
mod wire;

pub use edit::{Edit, EditError, SpeakerChoice, UtteranceVersion, normalize_line};
pub use event::{EndReason, Event, EventPayload, MeetingState, RetractReason, StorageState, Utterance, UtteranceState};
pub use log::{EventLog, PendingSave, SequenceCounter};
pub use state::Transcript;
#[cfg(test)]
pub use tests::{create_final, create_partial, create_relabeling, create_revision, create_turn};
pub use wire::{WireEvent, WireUtterance, WireWord};
