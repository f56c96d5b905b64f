//! The output of a front end.

use super::Segment;
use crate::types::{SourceNotice, Time, TrackId, TrackKind, TurnEvent};

pub enum FrontEndEvent {
    Turn(TurnEvent),
    /// Precedes the first turn of a track.
    TrackAdded {
        track: TrackId,
        kind: TrackKind,
        /// The name of the track's channel, if it has one.
        name: Option<String>,
    },
    Notice(SourceNotice),
    /// A segment is ready for the second pass.
    Segment(Box<Segment>),
    /// The audio from `start` to `end` was lost.
    Gap {
        start: Time,
        end: Time,
    },
    /// The front end of `source` panicked and was reset, which discarded its open turns.
    Fault {
        source: usize,
    },
}
