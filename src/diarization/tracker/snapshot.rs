//! An immutable view of the tracker, from which the first pass labels open turns without a lock.

use std::{collections::BTreeMap, sync::Arc};

use super::checkpoint;
use crate::diarization::clustering::{AffinityScorer, CANNOT_LINK, Cluster};
use crate::diarization::embedding::{ModelIds, ScoreNormalizer};
use crate::diarization::enrollment::create_voiceprints;
use crate::diarization::{MAX_SPEAKERS, Phrase, SpeakerEmbedding, Voiceprint};
use crate::types::{SpeakerId, Time, TrackId, TrackKind};

/// The speakers' centroids and the track tables of a tracker, at one point in time.
#[derive(Clone, Default)]
pub struct SpeakerSnapshot {
    /// The setting `speakers.count`.
    pub(super) speaker_count: Option<usize>,
    pub(super) model_ids: Arc<ModelIds>,
    pub(super) normalizer: ScoreNormalizer,
    pub(super) speakers: Arc<BTreeMap<SpeakerId, Cluster>>,
    pub(super) track_kinds: BTreeMap<TrackId, TrackKind>,
    /// The labels of the tracks that have no segment yet.
    pub(super) reserved_labels: BTreeMap<TrackId, SpeakerId>,
    /// For each track that was merged, the track that replaces it.
    pub(super) merged_tracks: BTreeMap<TrackId, TrackId>,
    /// The number of the highest label in use.
    pub(super) last_label: usize,
}

impl SpeakerSnapshot {
    /// Returns the kind of `track`, or `None` if the tracker does not know the track yet.
    pub fn get_track_kind(&self, track: TrackId) -> Option<TrackKind> {
        self.track_kinds.get(&self.resolve_track(track)).copied()
    }

    /// Returns a provisional label for a turn on `track`, which has reached `now` and has `embedding` so far.
    /// It has no effect on the labels of segments.
    ///
    /// `pending_tracks` lists the tracks that were queried before the tracker knew them, in order, which predicts the
    /// labels that it will reserve for them. The caller keeps one list for the tracker's lifetime, initially empty, and
    /// this method updates it.
    pub fn guess_speaker(
        &self,
        pending_tracks: &mut Vec<TrackId>,
        track: TrackId,
        now: Time,
        embedding: SpeakerEmbedding,
    ) -> SpeakerId {
        pending_tracks.retain(|pending| !self.track_kinds.contains_key(pending));
        let track = self.resolve_track(track);
        let track_kind = self.track_kinds.get(&track).copied();
        let phrase = Phrase { span: now..now, embedding, ..Phrase::default() };
        let turn = Cluster::from_phrase(phrase, track, track_kind.unwrap_or_default());

        let first_label = if let Some(&reserved_label) = self.reserved_labels.get(&track) {
            Some(reserved_label)
        } else if track_kind.is_none() {
            Some(self.predict_reserved_label(pending_tracks, track))
        } else {
            None
        };
        if let Some(first_label) = first_label {
            return self.match_confirmed_speaker(&turn).unwrap_or(first_label);
        }
        let speakers = self.speakers.iter().map(|(speaker, cluster)| (*speaker, cluster));
        let cannot_be_new =
            self.has_max_speakers() || turn.embedding.seconds() < self.normalizer.get_min_speaker_seconds();
        match self.find_best_match(speakers, &turn) {
            Some((speaker, affinity)) if affinity > 0.0 || cannot_be_new && affinity > CANNOT_LINK => speaker,
            _ => SpeakerId(self.last_label + 1),
        }
    }

    /// Returns the highest label that the tracker has allocated.
    pub fn get_last_label(&self) -> SpeakerId {
        SpeakerId(self.last_label)
    }

    /// Returns the seconds of speech of each speaker.
    pub fn list_speakers(&self) -> Vec<(SpeakerId, f32)> {
        self.speakers.iter().map(|(speaker, cluster)| (*speaker, cluster.embedding.seconds())).collect()
    }

    /// Returns the voiceprints of the person who has all these `labels`.
    pub fn create_voiceprints(&self, labels: &[SpeakerId]) -> Vec<Voiceprint> {
        let mut embedding = SpeakerEmbedding::default();
        for cluster in labels.iter().filter_map(|label| self.speakers.get(label)) {
            embedding += &cluster.embedding;
        }
        create_voiceprints(&embedding, &self.model_ids)
    }

    /// Serializes the speakers and tracks for `SpeakerTracker::resume`.
    ///
    /// A speaker takes about 1.5 kB, or 5.6 kB on a shared microphone. The bytes contain speaker embeddings.
    pub fn to_checkpoint(&self) -> Vec<u8> {
        checkpoint::encode_snapshot(self)
    }

    pub(super) fn get_max_speakers(&self) -> usize {
        self.speaker_count.unwrap_or(MAX_SPEAKERS)
    }

    /// Returns the track that `track` was merged into, or else `track`.
    pub(super) fn resolve_track(&self, track: TrackId) -> TrackId {
        self.merged_tracks.get(&track).copied().unwrap_or(track)
    }

    pub(super) fn iter_confirmed_speakers(&self) -> impl Iterator<Item = (SpeakerId, &Cluster)> {
        self.speakers.iter().filter(|(_, cluster)| cluster.is_confirmed).map(|(speaker, cluster)| (*speaker, cluster))
    }

    fn has_max_speakers(&self) -> bool {
        self.speakers.len() >= self.get_max_speakers()
    }

    /// Appends `track` to `pending_tracks` if it is missing, and returns the label for its position there.
    fn predict_reserved_label(&self, pending_tracks: &mut Vec<TrackId>, track: TrackId) -> SpeakerId {
        let index = pending_tracks.iter().position(|pending| *pending == track).unwrap_or(pending_tracks.len());
        if index == pending_tracks.len() {
            pending_tracks.push(track);
        }
        SpeakerId(self.last_label + 1 + index)
    }

    /// Returns the confirmed speaker that `turn`, which is on a track without segments, probably belongs to.
    fn match_confirmed_speaker(&self, turn: &Cluster) -> Option<SpeakerId> {
        let (speaker, affinity) = self.find_best_match(self.iter_confirmed_speakers(), turn)?;
        let cannot_be_new = self.has_max_speakers() && turn.embedding.seconds() > 0.0 && affinity > CANNOT_LINK;
        (affinity > 0.0 || cannot_be_new).then_some(speaker)
    }

    /// Returns the one of `speakers` that has the highest affinity with `turn`, and that affinity.
    fn find_best_match<'a>(
        &self,
        speakers: impl Iterator<Item = (SpeakerId, &'a Cluster)>,
        turn: &Cluster,
    ) -> Option<(SpeakerId, f32)> {
        let scorer = AffinityScorer::new(&self.normalizer);
        let affinities = speakers.map(|(speaker, cluster)| (speaker, scorer.compute_affinity(cluster, turn)));
        affinities.max_by(|(_, a), (_, b)| a.total_cmp(b))
    }
}
