//! The second pass: decodes a segment again from its raw audio, with source separation, lattice rescoring and
//! cross-talk suppression.
//!
//! [`decode_segments`] is stateless, so the segments of any streams can share a batch. Each of its results then goes
//! through [`SecondPassState::rescore_segment`] of its own stream, in the order of the audio.

mod array;
mod batch;
mod crosstalk;
mod headsets;
mod overlap;
mod signal;
mod state;

use serde::Deserialize;

pub use batch::{DecodedSegment, SegmentRequest, decode_segments};
pub use state::{Revision, SecondPassState};

use crate::types::Bounded;

/// The `[revision]` section of the settings.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecondPassSettings {
    /// Turns of one track with a shorter gap between them are joined into one segment.
    pub join_gap_ms: Bounded<0, 3000>,
    /// The longest span of joined turns.
    #[serde(rename = "longest_join_ms")]
    pub max_join_ms: Bounded<0, 30_000>,
    /// The smallest percentage of the time that partials leave to the second pass.
    #[serde(rename = "share")]
    pub min_time_percent: Bounded<5, 90>,
    /// Whether an array's channels are dereverberated with WPE.
    pub dereverberate: bool,
    /// Whether an array's speakers are separated by mask-based MVDR instead of delay-and-sum.
    pub separate: bool,
    /// Whether a segment's boundaries are moved to where the masks find its speech. It needs `separate`.
    pub refine_edges: bool,
    /// Whether words that are cross-talk from another track are removed.
    pub crosstalk: bool,
    /// Whether the signal of one or two microphones goes through a Wiener filter.
    pub wiener: bool,
}
