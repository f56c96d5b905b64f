//! The lifecycle of a meeting, and the snapshot of its state that its task publishes.

use std::sync::Arc;
use std::time::Instant;

use super::StopReason;
use super::clock::MeetingClock;
use crate::storage::MeetingMetadata;
use crate::types::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MeetingPhase {
    Running,
    /// The audio has stopped, and the last finals and revisions are under way.
    Stopping(StopReason),
    /// The stream has ended but the meeting has not, so the daemon's next start resumes it.
    Suspended,
    /// Only edits change it from here on.
    Ended,
    /// Nothing more is stored.
    Deleted,
}

impl MeetingPhase {
    /// Returns whether the recognizer may still add to the transcript.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Stopping(_))
    }
}

#[derive(Clone)]
pub struct MeetingStatus {
    /// It changes together with the broadcast of the events before the change.
    pub phase: MeetingPhase,
    /// Why events are being broadcast without having been stored.
    pub storage_error: Option<Arc<str>>,
    /// Whether the database has the meeting at all, and whether it has all of it.
    pub is_in_database: bool,
    pub is_saved: bool,
    /// The end of the latest utterance that was added since the meeting was loaded.
    pub last_speech_end: Time,
    /// The duration of an uploaded file, if its header states one.
    pub expected_duration: Option<Time>,
    /// Until then, an ended meeting keeps its task, which has the speaker embeddings.
    pub(super) embeddings_expire_at: Option<Instant>,
    pub(super) metadata: Arc<MeetingMetadata>,
    pub(super) clock: MeetingClock,
}

impl MeetingStatus {
    pub fn get_duration(&self, now: Instant) -> Time {
        self.clock.get_time(now)
    }

    pub fn get_metadata(&self) -> MeetingMetadata {
        let duration = self.get_duration(Instant::now());
        MeetingMetadata { duration, has_ended: self.phase == MeetingPhase::Ended, ..(*self.metadata).clone() }
    }

    /// Returns the fraction of `expected_duration` that has been transcribed.
    pub fn get_progress(&self) -> f64 {
        self.expected_duration
            .map_or(0.0, |duration| (self.last_speech_end.seconds() / duration.seconds().max(1.0)).min(1.0))
    }
}
