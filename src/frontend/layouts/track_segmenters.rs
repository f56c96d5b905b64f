//! Runs a segmenter for each track of an array, and a fallback VAD for speech that gets no turn on any track.

use std::collections::BTreeMap;

use super::beam_segmenter::{BeamSegmenter, TrackContext};
use crate::array::{BeamOutput, LATENCY_HOPS, TrackMerge, TrackingBeamformer};
use crate::dsp::{HOP, HOP_TIME, Hop, extract_channel};
use crate::frontend::TalkerLocation;
use crate::types::{SourceNotice, Time, TrackId, TurnEvent};
use crate::vad::{SpeechHmm, VadSettings, VoiceActivityDetector};

/// Speech that has had no turn for this long is assigned to the last talker.
const UNASSIGNED_SPEECH_TIMEOUT: Time = Time::from_millis(600);

/// The beamformer's id for a track is its [`TrackId::index`].
pub struct TrackSegmenters {
    source_index: usize,
    settings: VadSettings,
    pub beamformer: TrackingBeamformer,
    /// The segmenter of each track, by its index.
    beams: BTreeMap<usize, BeamSegmenter>,
    /// Maps the index of each merged track to that of the track which has absorbed it.
    merged_tracks: BTreeMap<usize, usize>,
    /// The input position, in hops since the start of the stream.
    hop_count: usize,
    fallback_vad: VoiceActivityDetector,
    fallback_hmm: SpeechHmm,
    unassigned_speech_start: Option<Time>,
}

impl TrackSegmenters {
    pub fn new(source_index: usize, settings: VadSettings, beamformer: TrackingBeamformer) -> Self {
        Self {
            source_index,
            settings,
            beamformer,
            beams: BTreeMap::new(),
            merged_tracks: BTreeMap::new(),
            hop_count: 0,
            fallback_vad: VoiceActivityDetector::default(),
            fallback_hmm: SpeechHmm::new(settings),
            unassigned_speech_start: None,
        }
    }

    /// Processes the channels `microphones` of one hop of interleaved `frames`.
    pub fn push(
        &mut self,
        frames: &[f32],
        microphones: &[usize],
        is_far_end_active: bool,
        events: &mut Vec<TurnEvent>,
    ) {
        self.hop_count += 1;
        let outputs = self.beamformer.push(frames, microphones);
        for merge in self.beamformer.take_merges() {
            self.record_merge(merge, events);
        }
        let removed_beams =
            self.beams.extract_if(.., |index, _| outputs.iter().all(|output| output.track_id != *index));
        for (_, mut beam) in removed_beams {
            if beam.is_confirmed {
                beam.finish(events);
            }
        }
        for track_outputs in outputs.chunk_by(|a, b| a.track_id == b.track_id) {
            self.segment_track(track_outputs, is_far_end_active, events);
        }
        self.run_fallback_vad(&extract_channel(frames, microphones[0]), is_far_end_active, events);
    }

    pub fn finish(&mut self, events: &mut Vec<TurnEvent>) {
        for beam in self.beams.values_mut() {
            beam.finish(events);
        }
    }

    pub fn resume(&mut self, start: Time) {
        self.hop_count = start.samples() / HOP;
        self.beams.clear();
        self.unassigned_speech_start = None;
    }

    /// Returns the location of each track. The loudspeaker's location also gets `far_end_tracks`, which it plays.
    pub fn get_locations(&self, far_end_tracks: &[TrackId]) -> Vec<TalkerLocation> {
        let get_location = |&index: &usize| {
            let absorbed = self.merged_tracks.iter().filter(|(_, into)| **into == index).map(|(from, _)| *from);
            let mut tracks: Vec<TrackId> = absorbed.chain([index]).map(|index| self.get_track_id(index)).collect();
            if self.find_loudspeaker_track() == Some(index) {
                tracks.extend(far_end_tracks);
            }
            Some(TalkerLocation { tracks, delays: self.beamformer.get_delays(index)?.into() })
        };
        self.beams.keys().filter_map(get_location).collect()
    }

    fn get_track_id(&self, index: usize) -> TrackId {
        TrackId { source: self.source_index, index }
    }

    fn find_best_track(&self, get_score: impl Fn(&BeamSegmenter) -> Option<f32>) -> Option<usize> {
        let scores = self.beams.iter().filter_map(|(index, beam)| Some((*index, get_score(beam)?)));
        scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    fn find_dominant_track(&self) -> Option<usize> {
        self.find_best_track(|beam| beam.is_confirmed.then_some(beam.smoothed_activity))
    }

    fn find_loudspeaker_track(&self) -> Option<usize> {
        self.find_best_track(BeamSegmenter::get_echo_score)
    }

    /// Records and reports `merge`, unless the absorbed track was never confirmed.
    fn record_merge(&mut self, merge: TrackMerge, events: &mut Vec<TurnEvent>) {
        if !self.beams.get(&merge.from).is_some_and(|beam| beam.is_confirmed) {
            return;
        }
        for target in self.merged_tracks.values_mut().filter(|target| **target == merge.from) {
            *target = merge.into;
        }
        self.merged_tracks.insert(merge.from, merge.into);
        events.push(TurnEvent::Notice(SourceNotice::TracksMerged {
            from: self.get_track_id(merge.from),
            into: self.get_track_id(merge.into),
        }));
    }

    /// Passes `outputs`, which are consecutive hops of one track, to that track's segmenter.
    fn segment_track(&mut self, outputs: &[BeamOutput], is_far_end_active: bool, events: &mut Vec<TurnEvent>) {
        let index = outputs[0].track_id;
        let end_hop = self.hop_count.saturating_sub(LATENCY_HOPS);
        // Because of its latency, the beamformer's first outputs precede the start of the stream.
        let outputs = &outputs[outputs.len().saturating_sub(end_hop)..];
        let track = self.get_track_id(index);
        let start = HOP_TIME * (end_hop - outputs.len());
        self.beams.entry(index).or_insert_with(|| BeamSegmenter::new(self.settings, track, start));
        let context = TrackContext {
            is_dominant: self.find_dominant_track() == Some(index),
            is_far_end_active,
            is_loudspeaker: self.find_loudspeaker_track() == Some(index),
        };
        let beam = self.beams.get_mut(&index).expect("the entry was inserted above");
        for output in outputs {
            beam.push(output, context, events);
        }
    }

    /// Opens a turn for speech with no clear direction, so that an array never detects less than one microphone would.
    fn run_fallback_vad(&mut self, hop: &Hop, is_far_end_active: bool, events: &mut Vec<TurnEvent>) {
        let speech_probability = self.fallback_vad.push(hop);
        let position = HOP_TIME * self.hop_count;
        if is_far_end_active || self.beams.values().any(|beam| beam.is_confirmed && beam.segmenter.has_open_turn()) {
            self.fallback_hmm = SpeechHmm::new(self.settings);
            self.unassigned_speech_start = None;
            return;
        }
        let Some(speech_start) = self.unassigned_speech_start else {
            self.unassigned_speech_start = self.fallback_hmm.push(speech_probability).map(|age| position - age);
            return;
        };
        if position - speech_start < UNASSIGNED_SPEECH_TIMEOUT && self.beamformer.microphones().len() > 1 {
            return;
        }
        match self.find_dominant_track().and_then(|index| self.beams.get_mut(&index)) {
            Some(beam) => beam.segmenter.force_turn_start(speech_start, events),
            None => self.beamformer.add_fallback_track(),
        }
    }
}
