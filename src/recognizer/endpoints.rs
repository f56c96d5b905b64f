//! Follows the turns of a stream, to tell when speech starts and when a silence has lasted.

use std::collections::BTreeSet;

use super::StreamEvent;
use crate::frontend::FrontEndEvent;
use crate::types::{SourceNotice, Time, TurnEvent, TurnId};

#[derive(Default)]
pub struct EndpointDetector {
    open_turns: BTreeSet<TurnId>,
    /// The end of the last turn, until the silence after it has been reported.
    last_turn_end: Option<Time>,
    /// Whether the last turn was closed by a flush. Speech that goes on after that is new speech, unlike after a cut.
    was_flushed: bool,
    last_speech_position: Time,
}

impl EndpointDetector {
    /// Returns the [`StreamEvent::SpeechStarted`] or [`StreamEvent::TurnCut`] that `event` causes.
    pub fn observe(&mut self, event: &FrontEndEvent) -> Option<StreamEvent> {
        match event {
            FrontEndEvent::Turn(TurnEvent::AudioAppended { id, .. }) if self.open_turns.insert(*id) => {
                if self.last_turn_end == Some(id.start) && !self.was_flushed {
                    return Some(StreamEvent::TurnCut(id.start));
                }
                return (self.open_turns.len() == 1).then_some(StreamEvent::SpeechStarted(id.start));
            }
            FrontEndEvent::Turn(TurnEvent::Closed(turn)) => {
                self.open_turns.remove(&turn.id);
                self.last_turn_end = Some(turn.end);
                self.was_flushed = false;
            }
            FrontEndEvent::Notice(SourceNotice::TurnWithdrawn(id)) => _ = self.open_turns.remove(id),
            FrontEndEvent::Fault { source } => self.open_turns.retain(|id| id.track.source != *source),
            _ => {}
        }
        None
    }

    pub fn note_flush(&mut self) {
        self.was_flushed = true;
    }

    /// Notes that the audio has reached `position`. Returns `true` once for each silence of `silence_timeout`.
    pub fn advance(&mut self, position: Time, silence_timeout: Option<Time>) -> bool {
        if !self.open_turns.is_empty() {
            self.last_speech_position = self.last_speech_position.max(position);
            return false;
        }
        self.last_turn_end.take_if(|end| silence_timeout.is_some_and(|timeout| position >= *end + timeout)).is_some()
    }

    pub fn last_speech_position(&self) -> Time {
        self.last_speech_position
    }
}
