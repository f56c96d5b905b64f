mod corrections;
mod labels;
mod restart;

use ndarray::Array1;

use super::*;
use crate::diarization::embedding::{BUILTIN_WIDTH, Feature};
use crate::diarization::{Phrase, SpeakerEmbedding};
use crate::types::{Time, load_test_settings};

/// Tracks as the front end numbers them.
const MICROPHONE: TrackId = TrackId { source: 0, index: 3 << 28 };
const HEADSETS: [TrackId; 3] = create_tracks(2 << 28);
const DIRECTIONS: [TrackId; 3] = create_tracks(0);

const fn create_tracks(first_index: usize) -> [TrackId; 3] {
    [
        TrackId { source: 0, index: first_index },
        TrackId { source: 0, index: first_index + 1 },
        TrackId { source: 0, index: first_index + 2 },
    ]
}

fn create_model_ids(pretrained: &str) -> Arc<ModelIds> {
    Arc::new(ModelIds { builtin: "builtin".into(), pretrained: Some(pretrained.into()) })
}

/// Voices from this seed on resemble voice 1 so closely that they get its label.
const FIRST_TWIN_VOICE: u64 = 100;

/// Drives a tracker with synthetic speech, one segment a minute. A voice is the seed of its mean embedding.
struct Fixture {
    settings: SpeakerSettings,
    tracker: SpeakerTracker,
    pending_tracks: Vec<TrackId>,
    /// All corrections since the last restart.
    corrections: Vec<LabelCorrection>,
    /// The label of each segment, as a consumer of the corrections would have it.
    labels: Vec<usize>,
    now: Time,
    rng: fastrand::Rng,
}

impl Fixture {
    fn new(overrides: &str) -> Self {
        let settings = load_test_settings("speakers", overrides);
        Self {
            tracker: SpeakerTracker::new(&settings, create_model_ids("a"), SpeakerId(0)),
            settings,
            pending_tracks: Vec::new(),
            corrections: Vec::new(),
            labels: Vec::new(),
            now: Time::ZERO,
            rng: fastrand::Rng::with_seed(9),
        }
    }

    /// Returns four seconds of `voice` with noise for the phonetic content, or no embedding where none is extracted.
    fn create_embedding(&mut self, kind: TrackKind, voice: u64) -> SpeakerEmbedding {
        if !self.settings.voices || kind == TrackKind::Headset {
            return SpeakerEmbedding::default();
        }
        let mut embedding = SpeakerEmbedding::default();
        let [mut voice_rng, mut twin_rng] = [voice, 1].map(fastrand::Rng::with_seed);
        let twin_weight = if voice >= FIRST_TWIN_VOICE { 1.55 } else { 0.0 };
        for feature in [Feature::Voice, Feature::Position] {
            let direction = Array1::from_shape_fn(BUILTIN_WIDTH, |_| {
                let speaker = voice_rng.f32() - 0.5 + twin_weight * (twin_rng.f32() - 0.5);
                speaker / f32::hypot(1.0, twin_weight) + 0.4 * (self.rng.f32() - 0.5)
            });
            embedding.set_feature(feature, direction.view(), 4.0);
        }
        embedding
    }

    /// Returns the number of the label that the first pass gives `voice` on `track`.
    fn guess_label(&mut self, track: TrackId, kind: TrackKind, voice: u64) -> usize {
        let embedding = self.create_embedding(kind, voice);
        self.tracker.get_snapshot().guess_speaker(&mut self.pending_tracks, track, self.now, embedding).0
    }

    /// Adds a segment of `voice` on `track`, and returns the number of its label.
    fn add_segment(&mut self, track: TrackId, kind: TrackKind, voice: u64) -> usize {
        let embedding = self.create_embedding(kind, voice);
        self.add_phrase(track, kind, Phrase { embedding, can_create_speaker: true, ..Phrase::default() })
    }

    fn add_phrase(&mut self, track: TrackId, kind: TrackKind, phrase: Phrase) -> usize {
        let track_kind = if self.settings.voices { kind } else { TrackKind::Headset };
        let phrases = vec![Phrase { span: self.now..self.now + Time::from_millis(4000), ..phrase }];
        self.now += Time::from_millis(60_000);
        let (labels, corrections) =
            self.tracker.add_segments(vec![SpeakerSegment { track, track_kind, word_count: 1, phrases }]);
        self.apply_corrections(corrections);
        *self.labels.push_mut(labels[0].runs[0].speaker.0)
    }

    /// Adds a segment of each of `voices` on one microphone.
    fn add_voices(&mut self, voices: impl IntoIterator<Item = u64>) {
        for voice in voices {
            self.add_segment(MICROPHONE, TrackKind::Shared, voice);
        }
    }

    fn apply_corrections(&mut self, corrections: Vec<LabelCorrection>) {
        for correction in &corrections {
            match correction {
                LabelCorrection::Relabeled(labels) => self.labels[labels.segment_id] = labels.runs[0].speaker.0,
                LabelCorrection::Merged { from, into } => {
                    self.labels.iter_mut().filter(|label| **label == from.0).for_each(|label| *label = into.0)
                }
                LabelCorrection::Recognized { .. } => {}
            }
        }
        self.corrections.extend(corrections);
    }

    fn finish(&mut self) {
        let corrections = self.tracker.finish();
        self.apply_corrections(corrections);
    }

    /// Gives one segment to the speaker `label`, as the only decision that a person has made.
    fn assign_segment(&mut self, segment_id: usize, label: usize) {
        let speaker = SpeakerId(label);
        let assignments = vec![Assignment { segment_id, span: Time::ZERO..Time::MAX, speaker }];
        let labels = ManualLabels { speakers: [speaker].into(), assignments };
        let corrections = self.tracker.apply_update(TrackerUpdate::ManualLabels(labels));
        self.apply_corrections(corrections);
    }

    /// Adds `track` and a segment of `voice` on it. Returns the number of its label, which every step must agree on.
    fn start_track(&mut self, track: TrackId, kind: TrackKind, voice: u64) -> usize {
        let label_before_track = self.guess_label(track, kind, voice);
        self.tracker.add_track(track, kind);
        let label_before_segment = self.guess_label(track, kind, voice);
        let label = self.add_segment(track, kind, voice);
        assert_eq!([label_before_track, label_before_segment, self.guess_label(track, kind, voice)], [label; 3]);
        label
    }

    fn get_checkpoint(&self) -> Vec<u8> {
        self.tracker.get_snapshot().to_checkpoint()
    }

    fn resume_tracker(&self, last_label: usize, checkpoint: &[u8]) -> SpeakerTracker {
        SpeakerTracker::new(&self.settings, create_model_ids("a"), SpeakerId(last_label)).resume(checkpoint)
    }

    fn restart(&mut self) {
        self.tracker = self.resume_tracker(0, &self.get_checkpoint());
        self.labels.clear();
        self.pending_tracks.clear();
        self.corrections.clear();
    }

    /// Returns a fixture in which the voices 1 and 2 have alternated on the first two of `tracks`, as S1 and S2.
    fn with_two_speakers(overrides: &str, tracks: [TrackId; 3], kind: TrackKind) -> Self {
        let mut fixture = Self::new(overrides);
        assert_eq!(fixture.start_track(tracks[0], kind, 1), 1);
        assert_eq!(fixture.start_track(tracks[1], kind, 2), 2);
        assert_eq!(fixture.add_segment(tracks[0], kind, 1), 1);
        assert_eq!(fixture.add_segment(tracks[1], kind, 2), 2);
        fixture
    }
}
