//! The speaker state of one stream in the second pass, which turns the tracker's results into stream events.

use std::collections::HashMap;
use std::sync::Arc;

use super::{RevisedUtterance, SpeakerHistory, StreamEvent, StreamOptions, Work, WorkloadClass};
use crate::asr::second_pass::Revision;
use crate::diarization::{ModelIds, PhraseRequest, PrecedingSpeech, SpeakerSegment, SpeakerTracker, TrackerUpdate};
use crate::frontend::{FrontEndEvent, Segment};
use crate::types::{SourceNotice, SpeakerId, Time, TrackId, TrackKind};

/// A headset has one speaker, so only enough of it is embedded to recognize or remember them.
const MAX_HEADSET_EMBEDDED_DURATION: Time = Time::from_millis(45_000);

pub struct SpeakerLabeler {
    pub tracker: SpeakerTracker,
    tracks: HashMap<TrackId, TrackState>,
}

#[derive(Default)]
struct TrackState {
    /// The duration of the segments so far.
    duration: Time,
    preceding_speech: PrecedingSpeech,
}

/// A segment's words, with what their embeddings need from the stream's earlier segments.
pub struct PendingRevision<'a> {
    segment: &'a Segment,
    pub revision: Revision,
    preceding_speech: PrecedingSpeech,
    uses_embeddings: bool,
}

impl PendingRevision<'_> {
    pub fn create_request(&self) -> PhraseRequest<'_> {
        PhraseRequest {
            clip: self.revision.as_clip(),
            preceding_speech: &self.preceding_speech,
            words: &self.revision.words,
            turns: &self.segment.turns,
            track_kind: self.segment.track_kind,
            uses_embeddings: self.uses_embeddings,
        }
    }
}

impl SpeakerLabeler {
    pub fn new(options: &StreamOptions, model_ids: Arc<ModelIds>) -> Self {
        let last_speaker = options.speaker_history.as_ref().map_or(SpeakerId(0), |history| history.last_speaker);
        let mut tracker = SpeakerTracker::new(&options.speakers, model_ids, last_speaker);
        if let Some(SpeakerHistory { checkpoint: Some(checkpoint), .. }) = &options.speaker_history {
            tracker = tracker.resume(checkpoint);
        }
        if options.class == WorkloadClass::ApiStream {
            tracker = tracker.without_history();
        }
        tracker.apply_update(TrackerUpdate::RememberedVoices(options.remembered_voices.clone()));
        Self { tracker, tracks: HashMap::new() }
    }

    /// Call it for a stream's segments in the order of the audio.
    pub fn prepare_revision<'a>(
        &mut self,
        options: &StreamOptions,
        segment: &'a Segment,
        revision: Revision,
    ) -> PendingRevision<'a> {
        let track = self.tracks.entry(segment.turns[0].id.track).or_default();
        let identifies_people = options.needs_voiceprints || !options.remembered_voices.is_empty();
        let uses_embeddings = options.speakers.voices
            && (segment.track_kind != TrackKind::Headset
                || identifies_people && track.duration < MAX_HEADSET_EMBEDDED_DURATION);
        track.duration += segment.span().end - segment.span().start;
        let preceding_speech = track.preceding_speech.clone();
        // An array may have any number of direction tracks in a day.
        if !segment.turns[0].id.track.is_direction() {
            track.preceding_speech.append(revision.as_clip(), &revision.words);
        }
        PendingRevision { segment, revision, preceding_speech, uses_embeddings }
    }

    /// Labels the words of `revision`, whose phrases are in `speaker_segments`.
    pub fn label_revision(
        &mut self,
        segment: &Segment,
        revision: Revision,
        speaker_segments: Vec<SpeakerSegment>,
    ) -> Vec<StreamEvent> {
        let word_counts: Vec<usize> = speaker_segments.iter().map(|segment| segment.word_count).collect();
        let (labels, corrections) = self.tracker.add_segments(speaker_segments);
        let mut words = revision.words.into_iter();
        let mut utterances: Vec<RevisedUtterance> = Vec::new();
        for (labels, word_count) in labels.into_iter().zip(word_counts) {
            let segment_id = labels.segment_id;
            for word in words.by_ref().take(word_count) {
                let speaker = labels.get_speaker_at(word.start);
                match utterances.last_mut() {
                    Some(last) if (last.segment_id, last.speaker) == (segment_id, speaker) => last.words.push(word),
                    _ => utterances.push(RevisedUtterance { segment_id, speaker, words: vec![word] }),
                }
            }
        }
        let revised = StreamEvent::Revised {
            turns: segment.turns.clone(),
            utterances,
            crosstalk_times: revision.crosstalk_times,
        };
        std::iter::once(revised).chain(corrections.into_iter().map(StreamEvent::LabelCorrected)).collect()
    }

    /// Returns the events of an item that is not a segment.
    pub fn handle_item(&mut self, work: &Work) -> Vec<StreamEvent> {
        let corrections = match *work {
            Work::TrackerUpdate(ref update) => self.tracker.apply_update(update.clone()),
            Work::End { .. } => self.tracker.finish(),
            Work::FrontEnd(FrontEndEvent::Notice(SourceNotice::TracksMerged { from, into })) => {
                self.tracker.merge_tracks(from, into)
            }
            Work::FrontEnd(FrontEndEvent::TrackAdded { track, kind, ref name }) => {
                let speaker = self.tracker.add_track(track, kind);
                return Vec::from_iter(name.clone().map(|name| StreamEvent::SpeakerNamed { speaker, name }));
            }
            // These come here only in a class that has no first pass.
            Work::FrontEnd(FrontEndEvent::Notice(notice)) => return vec![StreamEvent::Notice(notice)],
            Work::FrontEnd(FrontEndEvent::Gap { start, end }) => return vec![StreamEvent::Gap { start, end }],
            Work::FrontEnd(FrontEndEvent::Fault { .. }) => return vec![StreamEvent::Fault],
            Work::FrontEnd(FrontEndEvent::Turn(_) | FrontEndEvent::Segment(_)) | Work::Barrier(..) => Vec::new(),
        };
        corrections.into_iter().map(StreamEvent::LabelCorrected).collect()
    }
}
