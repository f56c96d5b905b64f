//! Clusters of phrases, and the affinity that decides whether two clusters are one speaker.
//!
//! The affinity is a prior, which depends on the clusters' tracks, plus the margin of their embeddings divided by its
//! variance. So voice, direction, channel and room echo are all evidence in one score.

use std::ops::Range;

use crate::diarization::embedding::{ScoreNormalizer, SimilarityMode};
use crate::diarization::{Phrase, SpeakerEmbedding};
use crate::types::{Time, TrackId, TrackKind};

/// How the affinity is computed for one relation between the tracks of two clusters.
struct AffinityModel {
    /// Scales the distance at which the embeddings are as likely to be from one speaker as from two.
    threshold_factor: f32,
    mode: SimilarityMode,
    prior: f32,
}

/// A known speaker is more likely than a new one.
const KNOWN_SPEAKER_PRIOR: f32 = 0.1;
const SAME_SHARED_TRACK: AffinityModel =
    AffinityModel { threshold_factor: 1.0, mode: SimilarityMode::SamePosition, prior: KNOWN_SPEAKER_PRIOR };
/// One side of a call is most often one person.
const SAME_SIDE_OF_CALL: AffinityModel = AffinityModel { prior: 0.4, ..SAME_SHARED_TRACK };
/// Separation can distort a voice, so it takes about 15 s of each speaker to distinguish two in one direction.
const SAME_DIRECTION: AffinityModel = AffinityModel { threshold_factor: 1.4, prior: 1.3, ..SAME_SHARED_TRACK };
const DIFFERENT_TRACKS: AffinityModel =
    AffinityModel { threshold_factor: 1.25, mode: SimilarityMode::AnyPosition, prior: -0.1 };
/// A speaker who changes position does not keep moving back.
const INTERLEAVED_TRACKS: AffinityModel = AffinityModel { prior: -1.0, ..DIFFERENT_TRACKS };
/// People do not move between the sides of a call, so only nearly identical voices there are one speaker.
const DIFFERENT_CHANNELS: AffinityModel = AffinityModel { threshold_factor: 0.5, ..DIFFERENT_TRACKS };
/// A direction track from before a restart and one from after it may or may not be the same position.
const RENUMBERED_TRACKS: AffinityModel = AffinityModel { prior: 0.16, ..DIFFERENT_TRACKS };
/// The affinities of the hard constraints: two clusters are certainly one speaker, or certainly two.
pub const MUST_LINK: f32 = 1000.0;
pub const CANNOT_LINK: f32 = -MUST_LINK;

/// The time from the start of a cluster's first phrase on one track to the end of its last.
#[derive(Clone)]
pub struct TrackSpan {
    pub track: TrackId,
    /// The number of restarts since `track` was valid. It is zero except for restored direction tracks, and for
    /// phrases that were detached from a headset.
    pub restart_count: u32,
    /// The kind of the track at the last phrase.
    pub kind: TrackKind,
    pub span: Range<Time>,
}

impl TrackSpan {
    fn is_stale(&self) -> bool {
        self.restart_count > 0
    }

    fn is_on_track(&self, track: TrackId) -> bool {
        self.track == track && !self.is_stale()
    }

    fn has_same_track(&self, other: &Self) -> bool {
        self.track == other.track && self.restart_count == other.restart_count
    }

    /// Returns whether the two are one track, or the shared microphone of one source before and after a change of layout.
    pub(super) fn may_share_microphone(&self, other: &Self) -> bool {
        let is_shared_channel = |span: &Self| span.kind == TrackKind::Shared && !span.track.is_direction();
        self.has_same_track(other)
            || self.track.source == other.track.source && is_shared_channel(self) && is_shared_channel(other)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.span.start < other.span.end && other.span.start < self.span.end
    }
}

/// A set of phrases that are attributed to one speaker.
#[derive(Clone, Default)]
pub struct Cluster {
    pub embedding: SpeakerEmbedding,
    pub track_spans: Vec<TrackSpan>,
    /// The duration of the phrases that can create a speaker.
    pub qualifying_seconds: f32,
    /// Whether a person or a checkpoint has established this speaker. Two such clusters are never merged.
    pub is_confirmed: bool,
}

impl Cluster {
    pub fn from_phrase(phrase: Phrase, track: TrackId, kind: TrackKind) -> Self {
        Self {
            qualifying_seconds: if phrase.can_create_speaker { phrase.embedding.seconds() } else { 0.0 },
            embedding: phrase.embedding,
            track_spans: vec![TrackSpan { track, restart_count: 0, kind, span: phrase.span }],
            is_confirmed: false,
        }
    }

    /// Adds the phrases of `other`.
    pub fn merge(&mut self, other: &Cluster) {
        self.embedding += &other.embedding;
        self.qualifying_seconds += other.qualifying_seconds;
        self.is_confirmed |= other.is_confirmed;
        for added in &other.track_spans {
            let Some(existing) = self.track_spans.iter_mut().find(|existing| existing.has_same_track(added)) else {
                self.track_spans.push(added.clone());
                continue;
            };
            if added.span.end > existing.span.end {
                existing.kind = added.kind;
            }
            existing.span = existing.span.start.min(added.span.start)..existing.span.end.max(added.span.end);
        }
    }

    /// Returns the span of this cluster's phrases on `track`, if it has any.
    pub fn find_track_span(&self, track: TrackId) -> Option<&TrackSpan> {
        self.track_spans.iter().find(|track_span| track_span.is_on_track(track))
    }

    /// Keeps a phrase that a person has taken from a headset's wearer from giving its new speaker that headset.
    pub fn detach_from_headset(&mut self) {
        for track_span in self.track_spans.iter_mut().filter(|track_span| track_span.kind == TrackKind::Headset) {
            track_span.restart_count = 1;
        }
    }

    pub fn replace_track(&mut self, from: TrackId, into: TrackId) {
        for track_span in self.track_spans.iter_mut().filter(|track_span| track_span.is_on_track(from)) {
            track_span.track = into;
        }
    }

    /// Returns whether this is a restored speaker whose direction is not known since the restart, and `other` is speech
    /// from a direction.
    fn may_continue_as(&self, other: &Cluster) -> bool {
        self.track_spans.iter().any(TrackSpan::is_stale)
            && !self.has_current_direction()
            && other.has_current_direction()
            && other.embedding.seconds() > 0.0
    }

    fn has_current_direction(&self) -> bool {
        self.track_spans.iter().any(|track_span| track_span.track.is_direction() && !track_span.is_stale())
    }
}

#[derive(Clone, Copy)]
pub struct AffinityScorer<'a> {
    pub normalizer: &'a ScoreNormalizer,
    /// Below 1, voices must be more similar than usual to count as one speaker.
    pub threshold_factor: f32,
}

impl<'a> AffinityScorer<'a> {
    pub fn new(normalizer: &'a ScoreNormalizer) -> Self {
        Self { normalizer, threshold_factor: 1.0 }
    }

    /// Returns a score that is positive if the two clusters are more likely one speaker than two.
    pub fn compute_affinity(self, first: &Cluster, second: &Cluster) -> f32 {
        let pairs = || first.track_spans.iter().flat_map(|a| second.track_spans.iter().map(move |b| (a, b)));
        let has_kind = |a: &TrackSpan, b: &TrackSpan, kind: TrackKind| a.kind == kind || b.kind == kind;
        let model = match pairs().find(|(a, b)| a.has_same_track(b)) {
            _ if first.is_confirmed && second.is_confirmed => return CANNOT_LINK,
            Some((a, b)) if has_kind(a, b, TrackKind::Headset) => return MUST_LINK,
            Some((a, b)) if has_kind(a, b, TrackKind::Spatial) && a.track.is_direction() => SAME_DIRECTION,
            Some((a, b)) if has_kind(a, b, TrackKind::Spatial) => SAME_SIDE_OF_CALL,
            Some(_) => SAME_SHARED_TRACK,
            None if pairs().any(|(a, b)| has_kind(a, b, TrackKind::Headset)) => return CANNOT_LINK,
            None if first.may_continue_as(second) || second.may_continue_as(first) => RENUMBERED_TRACKS,
            None if pairs().any(|(a, b)| a.overlaps(b)) => INTERLEAVED_TRACKS,
            None if pairs().any(|(a, b)| a.track.is_parallel_channel(b.track)) => DIFFERENT_CHANNELS,
            None => DIFFERENT_TRACKS,
        };
        let threshold_factor = self.threshold_factor * model.threshold_factor;
        let margin = self.normalizer.compute_margin(&first.embedding, &second.embedding, model.mode, threshold_factor);
        self.threshold_factor * model.prior + margin / first.embedding.compute_variance(&second.embedding)
    }
}
