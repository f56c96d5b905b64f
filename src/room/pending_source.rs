//! A source that is open but in no meeting yet. It detects the onset of speech, and buffers the seconds before it.

use std::collections::VecDeque;
use std::time::Instant;

use super::pump::Source;
use crate::audio::{AudioSettings, FormatConverter, LayoutChoice, ReadResult, RingReader};
use crate::dsp::HOP;
use crate::frontend::FrontEnd;
use crate::vad::VoiceActivityDetector;

const PRE_ROLL_SECONDS: usize = 4;
/// Speech has begun when this many hops of the window are above the threshold: 1 s in 3.
const MIN_SPEECH_HOPS: usize = 62;
const WINDOW_HOPS: usize = 188;
const SPEECH_THRESHOLD: f32 = 0.7;

pub struct PendingSource {
    pub has_ended: bool,
    ring: RingReader,
    front_end: FrontEnd,
    /// Interleaved frames in the source's own format, and the capture time of the first.
    pre_roll: VecDeque<f32>,
    pre_roll_start: Instant,
    downmixer: FormatConverter,
    /// Downmixed samples that do not fill a hop yet.
    mono_samples: Vec<f32>,
    vad: VoiceActivityDetector,
    vad_window: VecDeque<bool>,
}

impl PendingSource {
    /// The ring's first frame is captured at `start`. `front_end` must have been made for its format and `settings`.
    pub fn new(ring: RingReader, front_end: FrontEnd, start: Instant, settings: &AudioSettings) -> Self {
        let downmixer =
            FormatConverter::new(ring.format, &AudioSettings { layout: LayoutChoice::Single, ..settings.clone() });
        Self {
            has_ended: false,
            ring,
            front_end,
            pre_roll: VecDeque::new(),
            pre_roll_start: start,
            downmixer: downmixer.expect("the front end has accepted this format"),
            mono_samples: Vec::new(),
            vad: VoiceActivityDetector::for_shared_microphone(),
            vad_window: VecDeque::new(),
        }
    }

    /// Reads the ring. If somebody is speaking, returns the capture time of the oldest buffered frame.
    pub fn detect_speech(&mut self) -> Option<Instant> {
        self.read_ring();
        let format = self.ring.format;
        let frame_count = self.pre_roll.len() / format.channel_count;
        self.drop_frames(frame_count.saturating_sub(PRE_ROLL_SECONDS * format.sample_rate as usize));

        let hops = self.mono_samples.as_chunks::<HOP>().0;
        self.vad_window.extend(hops.iter().map(|hop| self.vad.push(hop) > SPEECH_THRESHOLD));
        self.mono_samples.drain(..hops.len() * HOP);
        self.vad_window.drain(..self.vad_window.len().saturating_sub(WINDOW_HOPS));
        let speech_hop_count = self.vad_window.iter().filter(|is_speech| **is_speech).count();
        (speech_hop_count >= MIN_SPEECH_HOPS).then_some(self.pre_roll_start)
    }

    /// Drops the buffered audio from before `meeting_start`. Also returns the capture time of the first frame.
    pub fn into_source(mut self, meeting_start: Instant) -> (Source, Instant) {
        let lead = meeting_start.saturating_duration_since(self.pre_roll_start);
        self.drop_frames((lead.as_secs_f64() * f64::from(self.ring.format.sample_rate)) as usize);
        (Source { ring: self.ring, front_end: self.front_end, pre_roll: self.pre_roll.into() }, self.pre_roll_start)
    }

    fn read_ring(&mut self) {
        let format = self.ring.format;
        loop {
            match self.ring.read() {
                ReadResult::Frames(samples) => {
                    self.pre_roll.extend(samples);
                    self.downmixer.push(samples, &mut self.mono_samples);
                }
                ReadResult::Gap { frames } => {
                    self.drop_frames(usize::MAX);
                    self.pre_roll_start += format.duration(frames);
                }
                ReadResult::Loss { .. } => {}
                ReadResult::Empty => return,
                ReadResult::End => return self.has_ended = true,
            }
        }
    }

    /// Drops up to `frame_count` of the oldest frames.
    fn drop_frames(&mut self, frame_count: usize) {
        let format = self.ring.format;
        let frame_count = frame_count.min(self.pre_roll.len() / format.channel_count);
        self.pre_roll.drain(..frame_count * format.channel_count);
        self.pre_roll_start += format.duration(frame_count as u64);
    }
}
