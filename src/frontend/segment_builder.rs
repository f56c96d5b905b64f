//! Joins closed turns and their raw audio into segments. It depends only on audio time, never on wall-clock time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::segment::{MAX_BOUNDARY_EXTENSION, SPLIT_OVERLAP, TrackInfo};
use super::{ExtractionSpec, JoinLimits, Segment};
use crate::types::{SourceNotice, Time, TrackId, Turn, TurnEvent, TurnId};

/// The audio that an array's segment includes before its first turn, from which separation learns the room's acoustics.
const ARRAY_LEFT_CONTEXT: Time = Time::from_millis(5000);
/// The audio that a headset's segment includes before its first turn, from which the noise floor is estimated.
const HEADSET_LEFT_CONTEXT: Time = Time::from_millis(2000);
/// The maximum time from the start of a turn to its first event.
const MAX_DETECTION_DELAY: Time = Time::from_millis(4000);

/// Builds the segments of one source.
pub struct SegmentBuilder {
    limits: JoinLimits,
    channel_count: usize,
    /// The interleaved audio that ends at `position`.
    history: VecDeque<f32>,
    position: Time,
    open_turns: BTreeSet<TurnId>,
    /// The closed turns that overlap `history`.
    closed_turns: Vec<Turn>,
    /// Each track's closed turns that are not in a segment yet.
    pending_turns: BTreeMap<TrackId, Vec<Turn>>,
}

impl SegmentBuilder {
    pub fn new(limits: JoinLimits, channel_count: usize, start: Time) -> Self {
        Self {
            limits,
            channel_count,
            history: VecDeque::new(),
            position: start,
            open_turns: BTreeSet::new(),
            closed_turns: Vec::new(),
            pending_turns: BTreeMap::new(),
        }
    }

    /// Adds interleaved `frames` and the `events` that they caused. Returns the segments that are complete.
    pub fn push(
        &mut self,
        frames: &[f32],
        events: &[TurnEvent],
        get_track_info: impl Fn(TrackId) -> TrackInfo,
    ) -> Vec<Segment> {
        self.history.extend(frames);
        self.position += Time::from_samples(frames.len() / self.channel_count);
        let mut complete_groups = Vec::new();
        for event in events {
            match event {
                TurnEvent::AudioAppended { id, .. } => {
                    self.open_turns.insert(*id);
                }
                TurnEvent::Closed(turn) => {
                    self.open_turns.remove(&turn.id);
                    self.closed_turns.push(*turn);
                    let pending = self.pending_turns.entry(turn.id.track).or_default();
                    if pending.first().is_some_and(|first| turn.end - first.id.start > self.limits.max_span) {
                        complete_groups.push(std::mem::take(pending));
                    }
                    pending.push(*turn);
                }
                TurnEvent::Notice(SourceNotice::TurnWithdrawn(id)) => {
                    self.open_turns.remove(id);
                }
                TurnEvent::Notice(_) => {}
            }
        }
        let complete_tracks: Vec<TrackId> = self
            .pending_turns
            .iter()
            .filter(|(_, turns)| !self.can_join_next_turn(turns))
            .map(|(track, _)| *track)
            .collect();
        complete_groups.extend(complete_tracks.iter().filter_map(|track| self.pending_turns.remove(track)));
        let segments = complete_groups.into_iter().map(|turns| self.build_segment(turns, &get_track_info)).collect();
        self.trim_history();
        segments
    }

    /// Returns the segments of all pending turns.
    pub fn finish(&mut self, get_track_info: impl Fn(TrackId) -> TrackInfo) -> Vec<Segment> {
        let pending_turns = std::mem::take(&mut self.pending_turns);
        pending_turns.into_values().map(|turns| self.build_segment(turns, &get_track_info)).collect()
    }

    /// Returns whether a later turn could still be joined to `turns` within the limits.
    fn can_join_next_turn(&self, turns: &[Turn]) -> bool {
        let first = turns[0];
        let last = turns[turns.len() - 1];
        let has_open_turn = self.open_turns.iter().any(|open| open.track == last.id.track);
        (has_open_turn || self.position - last.end < self.limits.max_gap)
            && self.position - first.id.start < self.limits.max_span
    }

    fn history_start(&self) -> Time {
        self.position - Time::from_samples(self.history.len() / self.channel_count)
    }

    fn build_segment(&self, turns: Vec<Turn>, get_track_info: impl Fn(TrackId) -> TrackInfo) -> Segment {
        let info = get_track_info(turns[0].id.track);
        let (left_context, right_context) = match info.extraction {
            ExtractionSpec::Channel(_) => (SPLIT_OVERLAP, SPLIT_OVERLAP),
            ExtractionSpec::Headsets { .. } => (HEADSET_LEFT_CONTEXT, SPLIT_OVERLAP),
            ExtractionSpec::Array { .. } => (ARRAY_LEFT_CONTEXT, MAX_BOUNDARY_EXTENSION * 2),
        };
        let origin = (turns[0].id.start - left_context).max(self.history_start());
        let end = (turns[turns.len() - 1].end + right_context).min(self.position);
        let to_index = |time: Time| (time - self.history_start()).samples() * self.channel_count;
        let open_turns = self.open_turns.iter().map(|&id| Turn { id, end: self.position });
        let all_turns = self.closed_turns.iter().copied().chain(open_turns);
        Segment {
            other_turns: all_turns
                .filter(|turn| turn.end > origin && turn.id.start < end && !turns.contains(turn))
                .collect(),
            turns,
            extraction: info.extraction,
            track_kind: info.kind,
            samples: self.history.range(to_index(origin)..to_index(end)).copied().collect(),
            origin,
            channel_count: self.channel_count,
            first_pass_encodings: Vec::new(),
        }
    }

    /// Drops the audio and the closed turns that no future segment can include.
    fn trim_history(&mut self) {
        let turn_ids = self.pending_turns.values().flatten().map(|turn| &turn.id).chain(&self.open_turns);
        let earliest_start = turn_ids.map(|id| id.start).fold(self.position - MAX_DETECTION_DELAY, Time::min);
        let max_left_context = if self.channel_count > 1 { ARRAY_LEFT_CONTEXT } else { SPLIT_OVERLAP };
        let cutoff = earliest_start - max_left_context;
        self.history.drain(..(cutoff - self.history_start()).samples() * self.channel_count);
        self.closed_turns.retain(|turn| turn.end > cutoff);
    }
}
