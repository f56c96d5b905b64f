//! Segments, the input of the second pass: raw audio with the turns in it.

use std::ops::Range;

use ndarray::Array2;

use crate::types::{Time, TrackId, TrackKind, Turn};
use crate::vad::CrosstalkModel;

/// How far the second pass may move a turn's boundary outwards.
/// The decoder's maximum clip duration is the maximum turn duration plus twice this.
pub const MAX_BOUNDARY_EXTENSION: Time = Time::from_millis(1000);

/// Where a long turn was split, each side is decoded with this much of the other. Otherwise the model would
/// hallucinate an ending.
pub const SPLIT_OVERLAP: Time = Time::from_millis(640);

/// The first pass's encoder output for a closed turn, so that unchanged audio is not encoded twice.
pub struct FirstPassEncoding {
    pub start: Time,
    pub audio: Vec<f32>,
    pub encoding: Array2<f32>,
}

/// How to extract the signal of a segment's track from its channels.
pub enum ExtractionSpec {
    /// The signal is this channel.
    Channel(usize),
    /// The signal is the track's channel after cross-talk suppression.
    Headsets {
        /// The track of each channel.
        channel_tracks: Vec<TrackId>,
        crosstalk_model: CrosstalkModel,
    },
    /// The signal is beamformed from the channels `microphones`.
    Array { microphones: Vec<usize>, locations: Vec<TalkerLocation> },
}

/// The location of one talker relative to an array.
#[derive(Clone)]
pub struct TalkerLocation {
    /// The tracks that are known to be this talker.
    pub tracks: Vec<TrackId>,
    /// The delay at each of the array's microphones, in samples.
    pub delays: Vec<f32>,
}

/// What the layout knows about a track.
pub struct TrackInfo {
    pub extraction: ExtractionSpec,
    pub kind: TrackKind,
}

pub struct Segment {
    /// Consecutive turns of one track, which are decoded as one clip. There is at least one.
    pub turns: Vec<Turn>,
    /// All other turns that overlap `samples`. One that is still open ends at the time the segment was built.
    pub other_turns: Vec<Turn>,
    pub extraction: ExtractionSpec,
    pub track_kind: TrackKind,
    /// The raw audio, interleaved.
    pub samples: Vec<f32>,
    /// The time of the first sample.
    pub origin: Time,
    pub channel_count: usize,
    pub first_pass_encodings: Vec<FirstPassEncoding>,
}

impl Segment {
    /// Returns the time from the start of the first turn to the end of the last.
    pub fn span(&self) -> Range<Time> {
        self.turns[0].id.start..self.turns[self.turns.len() - 1].end
    }

    /// Returns the range in which this segment's words may lie. It is bounded only where a long turn was split.
    pub fn get_split_bounds(&self) -> Range<Time> {
        let span = self.span();
        let track = self.turns[0].id.track;
        let same_track_turns = || self.other_turns.iter().filter(|turn| turn.id.track == track);
        let start = if same_track_turns().any(|turn| turn.end == span.start) { span.start } else { Time::ZERO };
        let end = if same_track_turns().any(|turn| turn.id.start == span.end) { span.end } else { Time::MAX };
        start..end
    }

    /// Returns the span, extended by `SPLIT_OVERLAP` where a long turn was split.
    pub fn get_span_with_overlap(&self) -> Range<Time> {
        let span = self.span();
        let bounds = self.get_split_bounds();
        let start = if bounds.start > Time::ZERO { span.start - SPLIT_OVERLAP } else { span.start };
        let end = if bounds.end < Time::MAX { span.end + SPLIT_OVERLAP } else { span.end };
        start.max(self.origin)..end
    }

    /// Returns the duration of `samples`.
    pub fn duration(&self) -> Time {
        Time::from_samples(self.samples.len() / self.channel_count)
    }

    /// Returns how far the span may be extended without overlapping another segment of the same talker, whose tracks
    /// are `tracks`.
    pub fn get_max_span(&self, tracks: &[TrackId]) -> Range<Time> {
        let span = self.span();
        // Unless another turn overlaps the end, further speech gets a turn of its own, which may not have opened yet.
        let is_end_overlapped = self.other_turns.iter().any(|turn| turn.id.start < span.end && span.end < turn.end);
        let mut start = span.start - MAX_BOUNDARY_EXTENSION;
        let mut end = if is_end_overlapped { span.end + MAX_BOUNDARY_EXTENSION } else { span.end };
        for turn in self.other_turns.iter().filter(|turn| tracks.contains(&turn.id.track)) {
            if turn.id < self.turns[0].id {
                // Two merged tracks may have overlapping turns. The overlap belongs to the earlier turn.
                start = start.max(turn.end.max(turn.end.midpoint(span.start)));
            } else {
                end = end.min(span.end.midpoint(turn.id.start));
            }
        }
        start..end
    }

    pub fn extract_channel(&self, channel: usize) -> Vec<f32> {
        self.samples.iter().skip(channel).step_by(self.channel_count).copied().collect()
    }

    /// Returns the first pass's encoding of exactly this `audio` at `start`, if there is one.
    pub fn find_first_pass_encoding(&self, start: Time, audio: &[f32]) -> Option<&Array2<f32>> {
        self.first_pass_encodings
            .iter()
            .find(|cached| cached.start == start && cached.audio == audio)
            .map(|cached| &cached.encoding)
    }
}
