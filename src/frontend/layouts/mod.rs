//! A layout determines how turns are detected and which signal each gets. All later stages are common to the layouts.

mod array;
mod beam_segmenter;
mod detector;
mod headsets;
mod selector;
mod single;
mod track_segmenters;

pub use selector::LayoutSelector;

use crate::frontend::ExtractionSpec;
use crate::types::{Time, TrackId, TurnEvent};

// The ranges of `TrackId::index`. An array's beams count from zero, and a channel's track is a base plus the channel.
const STANDALONE_TRACK_BASE: usize = TrackId::FIRST_CHANNEL_INDEX;
const HEADSET_TRACK_BASE: usize = 2 * TrackId::FIRST_CHANNEL_INDEX;
const MONO_TRACK_INDEX: usize = 3 * TrackId::FIRST_CHANNEL_INDEX;

/// The cap on the speech probability of a hop that belongs to another track, so that it counts as silence.
const MAX_INACTIVE_PROBABILITY: f32 = 0.3;

trait TurnDetector: Send {
    /// Processes one hop of interleaved `frames`.
    fn push(&mut self, frames: &[f32], events: &mut Vec<TurnEvent>);
    /// Closes the open turns.
    fn finish(&mut self, events: &mut Vec<TurnEvent>);
    /// Prepares for a next hop at `start`. The estimates of the room's acoustics are kept.
    fn resume(&mut self, start: Time);
    /// Returns how the second pass can extract the signal of `track` from the raw channels.
    fn get_extraction_spec(&self, track: TrackId) -> ExtractionSpec;
}
