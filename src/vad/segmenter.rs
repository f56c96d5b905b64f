//! Endpointing: splits one track's signal into padded turns of bounded duration.

use std::collections::VecDeque;

use super::{SpeechHmm, VadSettings};
use crate::dsp::{HOP, HOP_TIME, Hop};
use crate::types::{Time, TrackId, Turn, TurnEvent, TurnId};

/// How far in the past a turn can start, or a long turn be split: 3 s.
const HISTORY_HOPS: usize = 188;
/// A split point is scored over about 150 ms, so that the closure of a stop consonant is not taken for a pause.
const SPLIT_WINDOW_HOPS: usize = 9;
/// The end of a turn is predicted once a pause is within this time of closing it.
const END_PREDICTION_LEAD: Time = Time::from_millis(224);

struct ScoredHop {
    samples: Hop,
    speech_probability: f32,
}

impl ScoredHop {
    /// Returns a cost that is low if the hop is quiet and unlike speech.
    fn compute_split_cost(&self) -> f32 {
        let power = self.samples.iter().map(|sample| sample * sample).sum::<f32>() / HOP as f32;
        5.0 * self.speech_probability + (power + 1e-12).ln()
    }
}

pub struct TurnSegmenter {
    settings: VadSettings,
    track: TrackId,
    hmm: SpeechHmm,
    history: VecDeque<ScoredHop>,
    /// The time at which the next hop starts.
    position: Time,
    open_turn: Option<TurnId>,
    last_turn_end: Time,
}

impl TurnSegmenter {
    /// Creates a segmenter whose first hop is at `start`.
    pub fn new(settings: VadSettings, track: TrackId, start: Time) -> Self {
        Self {
            settings,
            track,
            hmm: SpeechHmm::new(settings),
            history: VecDeque::new(),
            position: start,
            open_turn: None,
            last_turn_end: start,
        }
    }

    pub fn push(&mut self, hop: &Hop, speech_probability: f32, events: &mut Vec<TurnEvent>) {
        if self.history.len() == HISTORY_HOPS {
            self.history.pop_front();
        }
        self.history.push_back(ScoredHop { samples: *hop, speech_probability });
        self.position += HOP_TIME;
        let padding = self.settings.padding_ms.to_time();
        let transition_age = self.hmm.push(speech_probability);
        if let Some(id) = self.open_turn {
            let predicted_end = self
                .hmm
                .get_pending_transition_age()
                .filter(|age| *age + END_PREDICTION_LEAD >= self.settings.pause_ms.to_time())
                .map(|age| self.position - age + padding);
            events.push(TurnEvent::AudioAppended { id, samples: hop.to_vec(), predicted_end });
        }
        match (transition_age, self.open_turn) {
            (Some(age), None) => self.start_turn(self.position - age - padding, events),
            (Some(age), Some(_)) => self.close_turn((self.position - age + padding).min(self.position), events),
            (None, Some(id)) if self.position - id.start >= self.settings.max_turn_ms.to_time() => {
                let split_point = self.find_split_point();
                self.close_turn(split_point, events);
                self.start_turn(split_point, events);
            }
            (None, _) => {}
        }
    }

    pub fn open_turn(&self) -> Option<TurnId> {
        self.open_turn
    }

    pub fn has_open_turn(&self) -> bool {
        self.open_turn.is_some()
    }

    /// Returns the duration of the open turn, or zero if there is none.
    pub fn open_turn_duration(&self) -> Time {
        self.open_turn.map_or(Time::ZERO, |id| self.position - id.start)
    }

    pub fn is_last_hop_speech(&self) -> bool {
        self.history.back().is_some_and(|hop| hop.speech_probability > self.settings.threshold.to_fraction())
    }

    /// Opens a turn for speech that began at `speech_start`, regardless of the speech probabilities.
    pub fn force_turn_start(&mut self, speech_start: Time, events: &mut Vec<TurnEvent>) {
        self.hmm.force_speech();
        self.start_turn(speech_start - self.settings.padding_ms.to_time(), events);
    }

    /// Closes the open turn, if there is one.
    pub fn finish(&mut self, events: &mut Vec<TurnEvent>) {
        self.close_turn(self.position, events);
        self.hmm = SpeechHmm::new(self.settings);
    }

    /// Discards all state. The next hop is at `start`.
    pub fn reset(&mut self, start: Time) {
        *self = Self::new(self.settings, self.track, start);
    }

    fn history_start(&self) -> Time {
        self.position - HOP_TIME * self.history.len()
    }

    fn start_turn(&mut self, start: Time, events: &mut Vec<TurnEvent>) {
        let id = TurnId { start: start.max(self.last_turn_end).max(self.history_start()), track: self.track };
        let offset = (id.start - self.history_start()).samples();
        let samples = self.history.iter().flat_map(|hop| hop.samples).skip(offset).collect();
        events.push(TurnEvent::AudioAppended { id, samples, predicted_end: None });
        self.open_turn = Some(id);
    }

    fn close_turn(&mut self, end: Time, events: &mut Vec<TurnEvent>) {
        if let Some(id) = self.open_turn.take() {
            self.last_turn_end = end.max(id.start + HOP_TIME).min(self.position);
            events.push(TurnEvent::Closed(Turn { id, end: self.last_turn_end }));
        }
    }

    /// Returns the middle of the window in the history that has the lowest split cost.
    fn find_split_point(&self) -> Time {
        let costs: Vec<f32> = self.history.iter().map(ScoredHop::compute_split_cost).collect();
        let window_costs = costs.windows(SPLIT_WINDOW_HOPS).map(|window| window.iter().sum::<f32>()).enumerate();
        let (first_hop, _) = window_costs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a long turn fills the history");
        self.history_start() + HOP_TIME * (first_hop + SPLIT_WINDOW_HOPS / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::load_test_settings;

    /// Returns the start and end hop of each turn, for `runs` of (hop count, speech probability).
    /// Asserts that each turn receives exactly its own samples, and that an end in a pause was predicted.
    fn segment_runs(runs: &[(usize, f32)]) -> Vec<(usize, usize)> {
        let settings = load_test_settings("segment", "padding_ms = 160\npause_ms = 320\nlongest_turn_ms = 16000");
        let mut segmenter = TurnSegmenter::new(settings, TrackId { source: 0, index: 0 }, Time::ZERO);
        let mut events = Vec::new();
        let probabilities = runs.iter().flat_map(|&(hop_count, probability)| vec![probability; hop_count]);
        for (index, probability) in probabilities.enumerate() {
            segmenter.push(&std::array::from_fn(|sample| (index * HOP + sample) as f32), probability, &mut events);
        }
        segmenter.finish(&mut events);
        let mut received = Vec::new();
        let mut predicted_ends = Vec::new();
        let mut turns = Vec::new();
        for event in events {
            match event {
                TurnEvent::AudioAppended { samples, predicted_end, .. } => {
                    received.extend(samples);
                    predicted_ends.extend(predicted_end);
                }
                TurnEvent::Closed(Turn { id, end }) => {
                    let ended_in_pause = received.len() > (end - id.start).samples() && received.len() < 900 * HOP;
                    assert!(!ended_in_pause || predicted_ends.last() == Some(&end));
                    let start = id.start.samples();
                    let end = end.samples();
                    assert!(received.drain(..).take(end - start).eq((start..end).map(|sample| sample as f32)));
                    turns.push((start / HOP, end / HOP));
                }
                other => panic!("unexpected event {other:?}"),
            }
        }
        turns
    }

    #[test]
    fn pads_speech_bridges_short_pauses_and_ignores_clicks() {
        let runs = [(50, 0.0), (2, 1.0), (48, 0.0), (50, 0.9), (10, 0.1), (40, 0.9), (100, 0.1), (30, 0.9)];
        assert_eq!(segment_runs(&runs), [(90, 210), (290, 330)]);
    }

    #[test]
    fn splits_long_turn_at_pause_without_losing_samples() {
        assert_eq!(segment_runs(&[(900, 0.9), (9, 0.2), (400, 0.9)]), [(0, 904), (904, 1309)]);
    }
}
