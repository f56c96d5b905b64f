//! The layout for one microphone or a downmix, which is segmented by VAD alone.

use super::TurnDetector;
use crate::dsp::extract_channel;
use crate::frontend::ExtractionSpec;
use crate::types::{Time, TrackId, TurnEvent};
use crate::vad::{TurnSegmenter, VadSettings, VoiceActivityDetector};

pub struct SingleLayout {
    channel: usize,
    vad: VoiceActivityDetector,
    pub segmenter: TurnSegmenter,
}

impl SingleLayout {
    pub fn new(settings: VadSettings, track: TrackId, channel: usize, start: Time) -> Self {
        Self {
            channel,
            vad: VoiceActivityDetector::for_shared_microphone(),
            segmenter: TurnSegmenter::new(settings, track, start),
        }
    }
}

impl TurnDetector for SingleLayout {
    fn push(&mut self, frames: &[f32], events: &mut Vec<TurnEvent>) {
        let hop = extract_channel(frames, self.channel);
        let speech_probability = self.vad.push(&hop) + self.vad.get_noise_bias();
        self.segmenter.push(&hop, speech_probability.min(1.0), events);
    }

    fn finish(&mut self, events: &mut Vec<TurnEvent>) {
        self.segmenter.finish(events);
    }

    fn resume(&mut self, start: Time) {
        self.segmenter.reset(start);
    }

    fn get_extraction_spec(&self, _: TrackId) -> ExtractionSpec {
        ExtractionSpec::Channel(self.channel)
    }
}
