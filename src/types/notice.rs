//! What a source reports about its tracks, channels and device.
//!
//! The serialised names of these enums are public, and stored with meetings, so each is pinned.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{TrackId, TurnId};

/// A finding of the front end, other than audio.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceNotice {
    /// Two tracks have turned out to be one.
    TracksMerged {
        from: TrackId,
        into: TrackId,
    },
    /// An open turn has turned out to be another track's cross-talk.
    TurnWithdrawn(TurnId),
    /// The direction of a turn, in degrees.
    Bearing {
        turn: TurnId,
        bearing: u16,
    },
    Channel {
        source: usize,
        channel: usize,
        condition: ChannelCondition,
    },
    Clipping {
        source: usize,
        channel: usize,
    },
    Layout {
        source: usize,
        layout: SourceLayout,
    },
}

/// What the channels of a source are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceLayout {
    #[serde(rename = "single")]
    Single,
    #[serde(rename = "array")]
    Array,
    #[serde(rename = "headsets")]
    Headsets,
    /// Two channels with no cross-talk between them.
    #[serde(rename = "call")]
    Call,
}

impl fmt::Display for SourceLayout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The state of a capture device or a remote source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceState {
    #[default]
    #[serde(rename = "ok")]
    Ok,
    #[serde(rename = "missing")]
    Missing,
    #[serde(rename = "busy")]
    Busy,
    #[serde(rename = "stalled")]
    Stalled,
    /// The device delivers only zeros.
    #[serde(rename = "silent")]
    Silent,
    /// The device's format does not fit the room's settings.
    #[serde(rename = "unsuitable")]
    Unsuitable,
    /// The source has left the meeting.
    #[serde(rename = "closed")]
    Closed,
}

/// Whether a channel of an array can be used for beamforming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelCondition {
    #[serde(rename = "good")]
    Good,
    /// The channel does not pick up the room: it is dead, or carries the far end of a call.
    #[serde(rename = "apart")]
    Uncorrelated,
    /// The channel picks up the room delayed, filtered or under loud noise.
    #[serde(rename = "foreign")]
    Degraded,
    #[serde(rename = "clipped")]
    Clipped,
    #[serde(rename = "duplicate")]
    Duplicate,
}

impl fmt::Display for ChannelCondition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl ChannelCondition {
    /// Returns the rest of a sentence that starts with "Channel N".
    pub fn get_description(self) -> &'static str {
        match self {
            Self::Good => "is back in the beam",
            Self::Uncorrelated => "does not hear the room; any speech on it is transcribed on its own",
            Self::Degraded => "is processed or noisy, and left out",
            Self::Clipped => "is clipping, and left out",
            Self::Duplicate => "is a copy of another, and left out",
        }
    }
}
