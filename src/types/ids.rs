//! The identifiers of tracks, turns and speakers.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::Time;

/// A track is what a source tells apart without comparing voices: a direction, a headset, or a whole microphone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackId {
    pub source: usize,
    pub index: usize,
}

impl TrackId {
    /// An array's directions are numbered from zero, and all tracks that belong to a channel from here on.
    pub const FIRST_CHANNEL_INDEX: usize = 1 << 28;

    /// Returns whether the track is a direction of an array, whose index is valid only until the next restart.
    pub fn is_direction(self) -> bool {
        self.index < Self::FIRST_CHANNEL_INDEX
    }

    /// Returns whether both tracks are channels that carry speech at the same time, unlike those of two layouts.
    pub fn is_parallel_channel(self, other: Self) -> bool {
        let has_same_layout = self.index / Self::FIRST_CHANNEL_INDEX == other.index / Self::FIRST_CHANNEL_INDEX;
        !self.is_direction() && !other.is_direction() && (self.source != other.source || has_same_layout)
    }
}

/// The turns of one track never overlap, so the start and the track identify a turn within its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TurnId {
    pub start: Time,
    pub track: TrackId,
}

/// A person's label in the transcript, written as in `S2`. A speaker may use several tracks, and share a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct SpeakerId(pub usize);

impl TryFrom<String> for SpeakerId {
    type Error = &'static str;

    fn try_from(label: String) -> Result<Self, Self::Error> {
        label.strip_prefix('S').and_then(|number| number.parse().ok()).map(Self).ok_or("a label looks like S2")
    }
}

impl fmt::Display for SpeakerId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "S{}", self.0)
    }
}

impl Serialize for SpeakerId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
