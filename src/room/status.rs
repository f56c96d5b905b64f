//! The fixed description of a room, and the snapshot of its state that its task publishes.

use std::sync::Arc;

use super::levels::{ChannelLevel, LevelMeters};
use crate::asr::decode::BiasingContext;
use crate::config::{Config, StartMode};
use crate::meeting::{MeetingHandle, MeetingRecorder};
use crate::recognizer::WorkloadClass;
use crate::storage::RoomRecord;

/// Where a room's audio comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoomKind {
    /// Local devices. Remote sources may join them.
    Devices,
    /// Remote sources only.
    Remote,
    /// Remote sources, of which the first has created the room. It is removed when it is no longer in use.
    Dynamic,
    /// One file, for one meeting.
    Replay,
}

pub struct RoomSpec {
    pub name: String,
    pub kind: RoomKind,
    pub config: Config,
    pub context: Arc<BiasingContext>,
    pub class: WorkloadClass,
}

impl RoomSpec {
    pub fn starts_on_speech(&self) -> bool {
        self.kind != RoomKind::Replay && self.config.meetings.start == StartMode::Speech
    }

    pub fn starts_on_connection(&self) -> bool {
        matches!(self.kind, RoomKind::Remote | RoomKind::Dynamic) && self.config.meetings.start == StartMode::Now
    }

    /// Returns the settings for a remote source, to which those of local devices do not apply.
    pub fn get_remote_config(&self) -> Config {
        if self.kind == RoomKind::Devices { self.config.for_external_audio() } else { self.config.clone() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RoomActivity {
    #[default]
    Idle,
    WaitingForSpeech,
    Running,
    Ending,
}

#[derive(Clone, Default)]
pub struct RoomStatus {
    pub activity: RoomActivity,
    /// The meeting that is running, or the last one until it is cleared from the room's screens.
    pub meeting: Option<MeetingHandle>,
    pub record: Arc<RoomRecord>,
    pub(super) level_meters: Option<LevelMeters>,
    pub(super) recorder: Option<MeetingRecorder>,
}

impl RoomStatus {
    pub fn has_active_meeting(&self) -> bool {
        matches!(self.activity, RoomActivity::Running | RoomActivity::Ending)
    }

    pub fn get_levels(&self) -> Vec<ChannelLevel> {
        self.level_meters.as_ref().map_or_else(Vec::new, LevelMeters::get_levels)
    }

    /// Returns why audio is not being recorded, if it should be.
    pub fn get_recording_error(&self) -> Option<String> {
        self.recorder.as_ref()?.get_error()
    }

    /// Returns the status of the same room once its meeting is over.
    pub(super) fn into_inactive(self, spec: &RoomSpec) -> Self {
        let activity = if spec.starts_on_speech() { RoomActivity::WaitingForSpeech } else { RoomActivity::Idle };
        Self { activity, level_meters: None, recorder: None, ..self }
    }
}
