//! Converts a live stream's events to Deepgram's messages.
//!
//! The protocol cannot retract a final, so only first-pass results are sent.

use serde_json::{Value, json};

use super::{query::ListenQuery, response::ResponseFormatter};
use crate::recognizer::{Barrier, Hypothesis, StreamEvent};
use crate::server::errors::ApiResult;
use crate::types::{SpeakerId, Time, Word};

/// A final that ends within this distance of a forced split of a long turn is not an endpoint.
const SPLIT_TOLERANCE: Time = Time::from_millis(500);

pub struct LiveResults {
    pub formatter: ResponseFormatter,
    sends_interim_results: bool,
    marks_endpoints: bool,
    sends_vad_events: bool,
    channels: Vec<ChannelState>,
}

struct LiveUtterance {
    is_final: bool,
    speaker: SpeakerId,
    start: Time,
    end: Time,
    words: Vec<Word>,
}

impl LiveUtterance {
    /// Keeps the words after `flushed_until`, since with an array the next turn may start before a flush.
    /// Returns `None` if there are none.
    fn new(Hypothesis { speaker, mut words, .. }: Hypothesis, is_final: bool, flushed_until: Time) -> Option<Self> {
        let start = words.first()?.start;
        words.retain(|word| word.end > flushed_until);
        Some(Self { is_final, speaker, start, end: words.last()?.end, words })
    }
}

#[derive(Default)]
struct ChannelState {
    /// The number of `Finalize` requests that have no response yet.
    pending_flush_count: usize,
    /// A final that is held back, because it may be the response to a `Finalize` request.
    pending_final: Option<LiveUtterance>,
    /// The end of the last final. Finals have no gaps between them, so the next one starts here.
    finalized_until: Time,
    flushed_until: Time,
    /// The times at which a long turn was split without a pause.
    split_times: Vec<Time>,
    /// The end of the last final word, until an `UtteranceEnd` has reported it.
    last_word_end: Option<Time>,
    is_finished: bool,
}

impl LiveResults {
    pub fn new(query: &ListenQuery) -> ApiResult<Self> {
        Ok(Self {
            formatter: ResponseFormatter::new(query)?,
            sends_interim_results: query.is_true("interim_results"),
            marks_endpoints: !query.is_false("endpointing"),
            sends_vad_events: query.is_true("vad_events"),
            channels: vec![ChannelState::default()],
        })
    }

    /// Sets the number of channels that are transcribed separately.
    pub fn set_channel_count(&mut self, channel_count: usize) {
        self.channels.resize_with(channel_count, ChannelState::default);
    }

    /// Returns whether every channel has had its last final.
    pub fn is_finished(&self) -> bool {
        self.channels.iter().all(|channel| channel.is_finished)
    }

    pub fn get_finalized_duration(&self) -> Time {
        self.channels.iter().map(|channel| channel.finalized_until).max().unwrap_or_default()
    }

    /// Returns the messages to send for `event` on the channel `channel_index`.
    pub fn convert_event(&mut self, channel_index: usize, event: StreamEvent) -> Vec<Value> {
        let index_and_count = [channel_index, self.channels.len()];
        let channel = &mut self.channels[channel_index];
        let mut messages = Vec::new();
        match event {
            StreamEvent::SpeechStarted(start) if self.sends_vad_events => {
                messages.push(json!({ "type": "SpeechStarted", "channel": index_and_count, "timestamp": start }));
            }
            StreamEvent::FlushStarted => channel.pending_flush_count += 1,
            StreamEvent::TurnCut(split_time) => {
                channel.split_times.retain(|time| *time > channel.finalized_until);
                channel.split_times.push(split_time);
            }
            StreamEvent::Partial(hypothesis) if self.sends_interim_results && channel.pending_final.is_none() => {
                if let Some(utterance) = LiveUtterance::new(hypothesis, false, channel.flushed_until) {
                    messages.push(self.build_result(channel_index, Some(&utterance), None));
                }
            }
            StreamEvent::Final(hypothesis) => {
                let mut utterance = LiveUtterance::new(hypothesis, true, channel.flushed_until);
                if channel.pending_flush_count > 0 && utterance.is_some() {
                    std::mem::swap(&mut utterance, &mut channel.pending_final);
                }
                if let Some(utterance) = utterance {
                    messages.push(self.build_result(channel_index, Some(&utterance), None));
                }
            }
            StreamEvent::Barrier(Barrier::Flushed, position) => {
                channel.pending_flush_count = channel.pending_flush_count.saturating_sub(1);
                channel.flushed_until = position;
                let pending_final = channel.pending_final.take();
                messages.push(self.build_result(channel_index, pending_final.as_ref(), Some(position)));
            }
            StreamEvent::Barrier(barrier, position) => {
                if let Some(utterance) = channel.pending_final.take() {
                    messages.push(self.build_result(channel_index, Some(&utterance), None));
                }
                let channel = &mut self.channels[channel_index];
                if barrier == Barrier::FirstPassEnded {
                    channel.is_finished = true;
                    channel.finalized_until = position;
                } else if let Some(end) = channel.last_word_end.take() {
                    messages.push(json!({ "type": "UtteranceEnd", "channel": index_and_count, "last_word_end": end }));
                }
            }
            _ => {}
        }
        messages
    }

    /// Builds a `Results` message, and advances the channel if it is final. For the response to a `Finalize` request,
    /// `flush_position` is the end of the flushed audio.
    fn build_result(
        &mut self,
        channel_index: usize,
        utterance: Option<&LiveUtterance>,
        flush_position: Option<Time>,
    ) -> Value {
        let channel_count = self.channels.len();
        let channel = &mut self.channels[channel_index];
        let is_final = utterance.is_none_or(|utterance| utterance.is_final);
        let start = utterance.map_or(channel.finalized_until, |utterance| utterance.start.min(channel.finalized_until));
        let last_word_end = utterance.map(|utterance| utterance.end);
        let end = last_word_end.max(flush_position).unwrap_or(start);
        if is_final {
            channel.finalized_until = channel.finalized_until.max(end);
            channel.last_word_end = channel.last_word_end.max(last_word_end);
        }
        let is_endpoint =
            last_word_end.is_some() && channel.split_times.iter().all(|time| time.distance(end) > SPLIT_TOLERANCE);
        let spoken = utterance.map(|utterance| (utterance.speaker, utterance.words.as_slice()));
        json!({
            "type": "Results",
            "channel_index": [channel_index, channel_count],
            "start": start,
            "duration": end - start,
            "is_final": is_final,
            "speech_final": is_final && is_endpoint && self.marks_endpoints,
            "from_finalize": flush_position.is_some(),
            "channel": { "alternatives": [self.formatter.format_alternative(spoken)] },
            "metadata": self.formatter.format_result_metadata(),
        })
    }
}
