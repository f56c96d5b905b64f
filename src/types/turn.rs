//! Turns, the unit in which the front end hands speech to the recognizer.

use super::{SourceNotice, Time, TurnId};

/// One stretch of speech on one track. Several can be open at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub id: TurnId,
    pub end: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TurnEvent {
    /// More of the turn's signal. The first of these opens the turn.
    AudioAppended {
        id: TurnId,
        samples: Vec<f32>,
        /// During a pause, the time at which the turn will end if the pause lasts.
        predicted_end: Option<Time>,
    },
    /// The turn's end may lie before the last sample that was appended.
    Closed(Turn),
    Notice(SourceNotice),
}

/// How much a track says about who is speaking on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TrackKind {
    /// A microphone that everybody shares, which says nothing.
    #[default]
    Shared,
    /// A direction or one side of a call, which is mostly one person.
    Spatial,
    /// A headset, which is one person.
    Headset,
}
