//! The layout with a microphone for each person, or for each side of a call. Cross-talk does not get a turn.

use super::{HEADSET_TRACK_BASE, MAX_INACTIVE_PROBABILITY, TurnDetector};
use crate::dsp::HOP;
use crate::frontend::ExtractionSpec;
use crate::types::{Time, TrackId, TurnEvent};
use crate::vad::{
    CrosstalkModel, CrosstalkSuppressor, SuppressedHop, TurnSegmenter, VadSettings, VoiceActivityDetector,
};

/// The excess over the cross-talk that opens a turn while another channel is dominant.
const OPEN_THRESHOLD_DB: f32 = 1.5;
/// The excess that keeps such a turn open.
const SUSTAIN_THRESHOLD_DB: f32 = 0.7;
/// Bridges the gaps between syllables, in which there is no excess over the cross-talk.
const HANGOVER_HOPS: usize = 8;

struct ChannelSegmenter {
    vad: VoiceActivityDetector,
    segmenter: TurnSegmenter,
    hops_since_active: usize,
}

impl ChannelSegmenter {
    fn push(&mut self, suppressed: &SuppressedHop, events: &mut Vec<TurnEvent>) {
        let threshold_db = if self.segmenter.has_open_turn() { SUSTAIN_THRESHOLD_DB } else { OPEN_THRESHOLD_DB };
        let is_active = suppressed.is_dominant || suppressed.excess_db > threshold_db;
        self.hops_since_active = if is_active { 0 } else { self.hops_since_active + 1 };
        let mut speech_probability = self.vad.push(&suppressed.samples);
        if self.hops_since_active >= HANGOVER_HOPS {
            speech_probability = speech_probability.min(MAX_INACTIVE_PROBABILITY);
        }
        self.segmenter.push(&suppressed.samples, speech_probability, events);
    }
}

pub struct HeadsetLayout {
    source_index: usize,
    channel_count: usize,
    settings: VadSettings,
    suppressor: CrosstalkSuppressor,
    /// Empty until the suppressor has output its first hop.
    segmenters: Vec<ChannelSegmenter>,
    start: Time,
}

impl HeadsetLayout {
    pub fn new(source_index: usize, channel_count: usize, settings: VadSettings) -> Self {
        let suppressor = CrosstalkSuppressor::new(CrosstalkModel::new(channel_count));
        Self { source_index, channel_count, settings, suppressor, segmenters: Vec::new(), start: Time::ZERO }
    }

    fn get_track_id(&self, channel: usize) -> TrackId {
        TrackId { source: self.source_index, index: HEADSET_TRACK_BASE + channel }
    }

    fn create_segmenter(&self, channel: usize) -> ChannelSegmenter {
        let segmenter = TurnSegmenter::new(self.settings, self.get_track_id(channel), self.start);
        ChannelSegmenter { vad: VoiceActivityDetector::default(), segmenter, hops_since_active: HANGOVER_HOPS }
    }
}

impl TurnDetector for HeadsetLayout {
    fn push(&mut self, frames: &[f32], events: &mut Vec<TurnEvent>) {
        self.suppressor.push(frames);
        let outputs: Vec<_> =
            (0..self.channel_count).map(|channel| self.suppressor.suppress_crosstalk(channel)).collect();
        // The suppressor has a latency of one hop, so its first output precedes `start`.
        if self.segmenters.is_empty() {
            self.segmenters = (0..self.channel_count).map(|channel| self.create_segmenter(channel)).collect();
            return;
        }
        for (segmenter, output) in self.segmenters.iter_mut().zip(&outputs) {
            segmenter.push(output, events);
        }
    }

    fn finish(&mut self, events: &mut Vec<TurnEvent>) {
        if !self.segmenters.is_empty() {
            self.push(&vec![0.0; HOP * self.channel_count], events);
        }
        for mut channel in self.segmenters.drain(..) {
            channel.segmenter.finish(events);
        }
    }

    fn resume(&mut self, start: Time) {
        self.start = start;
    }

    fn get_extraction_spec(&self, _: TrackId) -> ExtractionSpec {
        ExtractionSpec::Headsets {
            channel_tracks: (0..self.channel_count).map(|channel| self.get_track_id(channel)).collect(),
            crosstalk_model: self.suppressor.model().clone(),
        }
    }
}
