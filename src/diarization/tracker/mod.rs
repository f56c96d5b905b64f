//! Assigns speaker labels online. The recent phrases are clustered again with each new segment, and all of them at the end.

mod checkpoint;
mod labeling;
mod manual;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use manual::{Assignment, ManualLabels};
pub use snapshot::SpeakerSnapshot;

use super::clustering::Cluster;
use super::embedding::ModelIds;
use super::enrollment::recognize_speaker;
use super::{RememberedVoice, SpeakerSegment, SpeakerSettings};
use crate::types::{SpeakerId, Time, TrackId, TrackKind};

/// Older phrases take part in the online clustering only as one sum for each speaker, which bounds its cost.
const MAX_RECENT_PHRASES: usize = 64;
/// The phrases that are kept for the final clustering: about six hours of speech, in at most 60 MB.
const MAX_HISTORY_PHRASES: usize = 10_000;

/// The words from `start` on belong to `speaker`, up to the start of the next run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpeakerRun {
    pub start: Time,
    pub speaker: SpeakerId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentLabels {
    pub segment_id: usize,
    /// There is at least one.
    pub runs: Vec<SpeakerRun>,
}

impl SegmentLabels {
    pub fn get_speaker_at(&self, word_start: Time) -> SpeakerId {
        self.runs.iter().rfind(|run| run.start <= word_start).unwrap_or(&self.runs[0]).speaker
    }
}

/// A change to what the tracker has already returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelCorrection {
    /// These are now the labels of one whole segment.
    Relabeled(SegmentLabels),
    /// Everything that is labeled `from` belongs to the speaker `into`.
    Merged { from: SpeakerId, into: SpeakerId },
    /// The speaker has the remembered voice with this name, or after all has none.
    Recognized { speaker: SpeakerId, name: Option<String> },
}

/// What the tracker can learn from outside the audio. Each replaces the previous one of its kind.
#[derive(Clone)]
pub enum TrackerUpdate {
    ManualLabels(ManualLabels),
    RememberedVoices(Arc<[RememberedVoice]>),
    /// The meeting goes on after this stream, so its end gets no final clustering.
    Suspend,
}

struct PhraseRecord {
    segment_id: usize,
    cluster: Cluster,
    switch_penalty: f32,
    link_score: f32,
    /// `None` for a new phrase that has no reserved label, until it is clustered.
    speaker: Option<SpeakerId>,
    /// Whether a person has seen and accepted the label, so that the clustering leaves it alone.
    is_fixed: bool,
    manual: manual::ManualState,
}

impl PhraseRecord {
    fn get_span(&self) -> &std::ops::Range<Time> {
        &self.cluster.track_spans[0].span
    }
}

/// The speakers of one meeting. The second pass owns it, and publishes a [`SpeakerSnapshot`] for the first pass.
#[derive(Default)]
pub struct SpeakerTracker {
    state: SpeakerSnapshot,
    /// In the order in which they were added.
    history: VecDeque<PhraseRecord>,
    max_history_phrases: usize,
    /// The speech that is no longer in `history`, including that from before a restart.
    archived: BTreeMap<SpeakerId, Cluster>,
    /// The sums of `archived` and the first `frozen_count` phrases of `history`.
    frozen: BTreeMap<SpeakerId, Cluster>,
    frozen_count: usize,
    /// The speakers that a person or a checkpoint has established.
    confirmed_speakers: BTreeSet<SpeakerId>,
    remembered_voices: Arc<[RememberedVoice]>,
    recognized_names: BTreeMap<SpeakerId, String>,
    next_segment_id: usize,
    is_resumed: bool,
    is_suspended: bool,
}

impl SpeakerTracker {
    /// Creates a tracker whose labels follow `last_speaker`.
    pub fn new(settings: &SpeakerSettings, model_ids: Arc<ModelIds>, last_speaker: SpeakerId) -> Self {
        let state = SpeakerSnapshot {
            speaker_count: settings.count.map(|count| count.get()),
            model_ids,
            last_label: last_speaker.0,
            ..SpeakerSnapshot::default()
        };
        Self { state, max_history_phrases: MAX_HISTORY_PHRASES, ..Self::default() }
    }

    /// Keeps only the recent phrases, for a stream whose earlier labels can no longer be corrected.
    pub fn without_history(self) -> Self {
        Self { max_history_phrases: 0, ..self }
    }

    /// Takes over the speakers in `checkpoint`, which is from [`SpeakerSnapshot::to_checkpoint`].
    ///
    /// New labels also follow the checkpoint's labels. Segment ids start from zero, and times must continue from those
    /// before the restart. An array numbers its direction tracks afresh, so its speakers are matched by their
    /// embeddings alone.
    ///
    /// If `checkpoint` is unusable, this logs a warning and changes nothing.
    pub fn resume(mut self, checkpoint: &[u8]) -> Self {
        match checkpoint::decode_snapshot(checkpoint, &self.state.model_ids) {
            Ok(snapshot) => self.restore_snapshot(snapshot),
            Err(error) => tracing::warn!("cannot restore the meeting's speakers, so they get new labels: {error}"),
        }
        self
    }

    /// Returns an immutable copy of the speakers and tracks. It shares the centroids with the tracker.
    pub fn get_snapshot(&self) -> SpeakerSnapshot {
        self.state.clone()
    }

    pub fn has_embeddings(&self) -> bool {
        self.state.speakers.values().any(|cluster| cluster.embedding.seconds() > 0.0)
    }

    /// Registers `track` before its first turn, and returns the label of its first speaker.
    ///
    /// The label is a newly reserved one, unless the track has one from before a restart. Labels follow the order of
    /// these calls, so they do not depend on which track's words are decoded first.
    pub fn add_track(&mut self, track: TrackId, kind: TrackKind) -> SpeakerId {
        self.state.track_kinds.insert(track, kind);
        if let Some(speaker) = self.find_restored_label(track) {
            return speaker;
        }
        let speaker = self.allocate_label();
        self.state.reserved_labels.insert(track, speaker);
        speaker
    }

    /// Clusters `segments`. Returns the labels of each, and the corrections to earlier labels.
    pub fn add_segments(&mut self, segments: Vec<SpeakerSegment>) -> (Vec<SegmentLabels>, Vec<LabelCorrection>) {
        if segments.is_empty() {
            return Default::default();
        }
        self.freeze_old_phrases();
        let first_new_id = self.next_segment_id;
        for segment in segments {
            self.push_segment(segment);
        }
        let mut corrections = self.recluster_phrases(labeling::Scope::Recent);
        corrections.retain(
            |correction| !matches!(correction, LabelCorrection::Relabeled(labels) if labels.segment_id >= first_new_id),
        );
        let new_ids = first_new_id..self.next_segment_id;
        (new_ids.map(|segment_id| self.get_segment_labels(segment_id)).collect(), corrections)
    }

    /// Treats the track `from` as the track `into`, because they have turned out to be one position.
    pub fn merge_tracks(&mut self, from: TrackId, into: TrackId) -> Vec<LabelCorrection> {
        for target in self.state.merged_tracks.values_mut().filter(|target| **target == from) {
            *target = into;
        }
        self.state.merged_tracks.insert(from, into);
        let phrase_clusters = self.history.iter_mut().map(|phrase| &mut phrase.cluster);
        for cluster in phrase_clusters.chain(self.archived.values_mut()).chain(self.frozen.values_mut()) {
            cluster.replace_track(from, into);
        }
        let mut corrections = self.recluster_phrases(labeling::Scope::Recent);

        // The reserved labels of both tracks give way to a speaker on the merged track, or else to the lower of them.
        let reserved_labels: Vec<SpeakerId> =
            [from, into].iter().filter_map(|track| self.state.reserved_labels.remove(track)).collect();
        let track_speaker = self.state.speakers.iter().find(|(_, cluster)| cluster.find_track_span(into).is_some());
        let kept_label = match (track_speaker, reserved_labels.iter().min()) {
            (Some((&speaker, _)), _) => speaker,
            (None, Some(&lowest_label)) => {
                self.state.reserved_labels.insert(into, lowest_label);
                lowest_label
            }
            (None, None) => return corrections,
        };
        let dropped_labels = reserved_labels.into_iter().filter(|label| *label != kept_label);
        corrections.extend(dropped_labels.map(|label| LabelCorrection::Merged { from: label, into: kept_label }));
        corrections
    }

    pub fn apply_update(&mut self, update: TrackerUpdate) -> Vec<LabelCorrection> {
        match update {
            TrackerUpdate::ManualLabels(labels) => self.apply_manual_labels(&labels),
            TrackerUpdate::RememberedVoices(voices) => {
                self.remembered_voices = voices;
                Vec::new()
            }
            TrackerUpdate::Suspend => {
                self.is_suspended = true;
                Vec::new()
            }
        }
    }

    /// Clusters the whole meeting again, with `speakers.count` as the exact number of speakers if it is set.
    ///
    /// Until the audio ends, that count is only a maximum, since some people may not have spoken yet.
    pub fn finish(&mut self) -> Vec<LabelCorrection> {
        if self.is_suspended { Vec::new() } else { self.recluster_phrases(labeling::Scope::WholeMeeting) }
    }

    fn push_segment(&mut self, SpeakerSegment { track, track_kind, phrases, .. }: SpeakerSegment) {
        let track = self.state.resolve_track(track);
        self.state.track_kinds.insert(track, track_kind);
        let mut reserved_label = self.state.reserved_labels.remove(&track);
        for phrase in phrases {
            self.state.normalizer.observe_speech(&phrase.embedding);
            if let Some(previous) = self.history.back().filter(|_| phrase.is_continuation) {
                self.state.normalizer.observe_continuation(&previous.cluster.embedding, &phrase.embedding);
            }
            self.history.push_back(PhraseRecord {
                segment_id: self.next_segment_id,
                switch_penalty: phrase.switch_penalty,
                link_score: phrase.link_score,
                cluster: Cluster::from_phrase(phrase, track, track_kind),
                speaker: reserved_label.take(),
                is_fixed: false,
                manual: Default::default(),
            });
        }
        self.next_segment_id += 1;
    }

    /// Returns the indices in `history` of a segment's phrases.
    fn find_segment(&self, segment_id: usize) -> std::ops::Range<usize> {
        let [start, end] =
            [segment_id, segment_id + 1].map(|id| self.history.partition_point(|phrase| phrase.segment_id < id));
        start..end
    }

    fn get_segment_labels(&self, segment_id: usize) -> SegmentLabels {
        let phrases = self.history.range(self.find_segment(segment_id));
        let mut runs: Vec<_> = phrases
            .filter_map(|phrase| Some(SpeakerRun { start: phrase.get_span().start, speaker: phrase.speaker? }))
            .collect();
        runs.dedup_by_key(|run| run.speaker);
        SegmentLabels { segment_id, runs }
    }

    /// Returns a correction for each speaker whose match among the remembered voices has changed.
    fn recognize_speakers(&mut self) -> Vec<LabelCorrection> {
        let mut corrections = Vec::new();
        for (&speaker, cluster) in self.state.speakers.iter() {
            let old_name = self.recognized_names.remove(&speaker);
            let others = self.state.speakers.iter().filter(|(other, _)| **other != speaker);
            let others: Vec<_> = others.map(|(_, cluster)| &cluster.embedding).collect();
            let voices = &self.remembered_voices;
            let name = recognize_speaker(&cluster.embedding, &others, old_name.as_ref(), voices, &self.state.model_ids)
                .cloned();
            self.recognized_names.extend(name.clone().map(|name| (speaker, name)));
            if name != old_name {
                corrections.push(LabelCorrection::Recognized { speaker, name });
            }
        }
        corrections
    }

    /// Takes over the speakers of `snapshot`, and invalidates its direction tracks.
    fn restore_snapshot(&mut self, snapshot: SpeakerSnapshot) {
        self.archived = Arc::unwrap_or_clone(snapshot.speakers);
        for cluster in self.archived.values_mut() {
            // A checkpoint has no phrases with which a wrong merge could be undone.
            cluster.is_confirmed = true;
            self.state.normalizer.observe_speech(&cluster.embedding);
            for track_span in cluster.track_spans.iter_mut().filter(|track_span| track_span.track.is_direction()) {
                track_span.restart_count = track_span.restart_count.saturating_add(1);
            }
        }
        self.frozen = self.archived.clone();
        self.confirmed_speakers = self.archived.keys().copied().collect();
        self.state.speakers = Arc::new(self.archived.clone());
        self.state.track_kinds = snapshot.track_kinds;
        self.state.track_kinds.retain(|track, _| !track.is_direction());
        self.state.reserved_labels = snapshot.reserved_labels;
        self.state.reserved_labels.retain(|track, _| !track.is_direction());
        self.state.last_label = self.state.last_label.max(snapshot.last_label);
        self.is_resumed = true;
    }

    /// Returns the label that was reserved for `track` before the restart, or else the first restored speaker on it.
    fn find_restored_label(&self, track: TrackId) -> Option<SpeakerId> {
        if !self.is_resumed {
            return None;
        }
        if let Some(&speaker) = self.state.reserved_labels.get(&track) {
            return Some(speaker);
        }
        let starts = self.state.iter_confirmed_speakers().filter_map(|(speaker, cluster)| {
            cluster.find_track_span(track).map(|track_span| (track_span.span.start, speaker))
        });
        starts.min().map(|(_, speaker)| speaker)
    }

    fn allocate_label(&mut self) -> SpeakerId {
        self.state.last_label += 1;
        SpeakerId(self.state.last_label)
    }

    /// Freezes all but the last `MAX_RECENT_PHRASES`, and archives the frozen segments beyond `max_history_phrases`.
    fn freeze_old_phrases(&mut self) {
        let frozen_count = self.history.len().saturating_sub(MAX_RECENT_PHRASES).max(self.frozen_count);
        add_phrases(&mut self.frozen, self.history.range(self.frozen_count..frozen_count));
        self.frozen_count = frozen_count;
        while self.history.len() > self.max_history_phrases
            && let oldest = self.find_segment(self.history[0].segment_id)
            && oldest.end <= self.frozen_count
        {
            add_phrases(&mut self.archived, self.history.range(oldest.clone()));
            self.frozen_count -= oldest.end;
            self.history.drain(oldest);
        }
    }

    /// Computes `frozen` and the published speakers again, after labels anywhere in `history` have changed.
    fn recompute_speakers(&mut self) {
        self.frozen = self.archived.clone();
        add_phrases(&mut self.frozen, self.history.range(..self.frozen_count));
        self.publish_speakers();
    }

    fn publish_speakers(&mut self) {
        let mut speakers = self.frozen.clone();
        add_phrases(&mut speakers, self.history.range(self.frozen_count..));
        self.mark_confirmed(&mut speakers);
        self.state.speakers = Arc::new(speakers);
    }

    fn mark_confirmed(&self, speakers: &mut BTreeMap<SpeakerId, Cluster>) {
        for (speaker, cluster) in speakers {
            cluster.is_confirmed = self.confirmed_speakers.contains(speaker);
        }
    }
}

/// Adds each of `phrases` to the cluster of its speaker.
fn add_phrases<'a>(speakers: &mut BTreeMap<SpeakerId, Cluster>, phrases: impl Iterator<Item = &'a PhraseRecord>) {
    for phrase in phrases {
        let speaker = phrase.speaker.expect("a phrase is clustered as soon as it is added");
        speakers.entry(speaker).or_default().merge(&phrase.cluster);
    }
}
