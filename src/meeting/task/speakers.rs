//! Connects a meeting's task to the speaker tracker, which is in the second pass until the stream ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::MeetingTask;
use crate::diarization::{
    MIN_ENROLLMENT_SECONDS, ManualLabels, SpeakerSnapshot, SpeakerTracker, TrackerUpdate, Voiceprint,
};
use crate::recognizer::StreamEvent;
use crate::types::SpeakerId;

/// How long an ended meeting keeps its speaker embeddings in memory, for corrections and for remembering a voice.
const EMBEDDING_TTL: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct SpeakerState {
    snapshot: Option<Arc<SpeakerSnapshot>>,
    finished_tracker: Option<Box<SpeakerTracker>>,
    /// What the tracker was last told.
    manual_labels: ManualLabels,
    pub embeddings_expire_at: Option<Instant>,
}

impl SpeakerState {
    pub fn drop_if_expired(&mut self, now: Instant) {
        if self.embeddings_expire_at.is_some_and(|expiry| now >= expiry) {
            *self = Self::default();
        }
    }
}

impl MeetingTask {
    pub(super) fn store_checkpoint_speakers(&mut self, snapshot: Arc<SpeakerSnapshot>) {
        self.checkpoint.speakers = Some(snapshot.to_checkpoint());
        self.has_unsaved_speakers = true;
        self.persistence.is_checkpoint_stale = true;
        self.store_speaker_snapshot(snapshot);
    }

    fn store_speaker_snapshot(&mut self, snapshot: Arc<SpeakerSnapshot>) {
        self.transcript.apply(StreamEvent::SpeakersUpdated(snapshot.clone()));
        self.speakers.snapshot = Some(snapshot);
    }

    pub(super) fn store_finished_tracker(&mut self, tracker: Box<SpeakerTracker>, now: Instant) {
        self.store_speaker_snapshot(Arc::new(tracker.get_snapshot()));
        self.speakers.embeddings_expire_at = tracker.has_embeddings().then_some(now + EMBEDDING_TTL);
        self.speakers.finished_tracker = Some(tracker);
        // The last update may have come too late for the second pass.
        self.update_tracker(TrackerUpdate::ManualLabels(self.speakers.manual_labels.clone()), now);
    }

    /// Tells the tracker what people have decided about the speakers, if that has changed.
    pub(super) fn sync_manual_labels(&mut self, now: Instant) {
        let labels = self.transcript.get_manual_labels();
        if labels != self.speakers.manual_labels {
            self.speakers.manual_labels = labels.clone();
            self.update_tracker(TrackerUpdate::ManualLabels(labels), now);
        }
    }

    pub(super) fn update_tracker(&mut self, update: TrackerUpdate, now: Instant) {
        if let Some(tracker) = &mut self.speakers.finished_tracker {
            let corrections = tracker.apply_update(update);
            self.speakers.snapshot = Some(Arc::new(tracker.get_snapshot()));
            for correction in corrections {
                let events = self.transcript.apply(StreamEvent::LabelCorrected(correction));
                self.enqueue_events(events, now);
            }
        } else if let Some(stream) = &self.stream {
            stream.control.update_tracker(update);
        }
    }

    /// Returns no voiceprints for a speaker with too little speech, or whose embeddings are not in memory.
    pub(super) fn create_voiceprints(&self, speaker: SpeakerId) -> Vec<Voiceprint> {
        let labels = self.transcript.list_aliases(speaker);
        let voiceprints = self.speakers.snapshot.iter().flat_map(|snapshot| snapshot.create_voiceprints(&labels));
        voiceprints.filter(|voiceprint| voiceprint.seconds >= MIN_ENROLLMENT_SECONDS).collect()
    }

    pub(super) fn list_rememberable_speakers(&self) -> Vec<SpeakerId> {
        let mut speakers: Vec<_> = self.transcript.log.utterances().map(|utterance| utterance.speaker).collect();
        speakers.sort();
        speakers.dedup();
        speakers.retain(|speaker| !self.create_voiceprints(*speaker).is_empty());
        speakers
    }
}
