//! Streams a transcription as server-sent events.

use std::collections::HashSet;
use std::convert::Infallible;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::{format_error, formats::format_diarized_segment};
use crate::diarization::LabelCorrection;
use crate::recognizer::StreamEvent;
use crate::server::errors::ApiError;
use crate::service::{ApiJob, JobEvent};
use crate::transcript::{Transcript, Utterance};

/// Sends each utterance of `job` once, as soon as it is revised: as a segment if `sends_segments`, or as a text delta.
pub fn stream_transcription(mut job: ApiJob, sends_segments: bool) -> impl IntoResponse {
    let mut encoder = EventEncoder {
        sends_segments,
        transcript: Transcript::detached(),
        sent_utterance_ids: HashSet::new(),
        full_text: String::new(),
        has_failed: false,
    };
    let job_events = stream::poll_fn(move |context| {
        // The closure must capture the whole job and not only its receiver, because dropping the job cancels it.
        let job = &mut job;
        job.events.poll_recv(context)
    });
    let payloads = job_events.flat_map(move |event| stream::iter(encoder.encode_event(event)));
    let events = payloads.map(|payload| Ok::<_, Infallible>(Event::default().data(payload)));
    Sse::new(events).keep_alive(KeepAlive::default())
}

struct EventEncoder {
    sends_segments: bool,
    /// Gives the utterances their ids and their merged speakers.
    transcript: Transcript,
    sent_utterance_ids: HashSet<u64>,
    full_text: String,
    has_failed: bool,
}

impl EventEncoder {
    /// Returns the `data` of each server-sent event for `event`. Nothing follows an error.
    fn encode_event(&mut self, event: JobEvent) -> Vec<String> {
        match event {
            _ if self.has_failed => Vec::new(),
            // Words that have been sent cannot be taken back, and a relabeling may give them new ids.
            JobEvent::Opened { .. }
            | JobEvent::Stream(_, StreamEvent::LabelCorrected(LabelCorrection::Relabeled(_))) => Vec::new(),
            JobEvent::Failed(error) => vec![self.encode_error(error.into())],
            JobEvent::Stream(_, StreamEvent::Fault) => vec![self.encode_error(ApiError::internal())],
            JobEvent::Stream(_, StreamEvent::Ended { .. }) => {
                vec![json!({ "type": "transcript.text.done", "text": self.full_text }).to_string(), "[DONE]".into()]
            }
            JobEvent::Stream(_, event) => self
                .transcript
                .apply(event)
                .iter()
                .filter_map(|event| self.encode_utterance(event.utterance()?))
                .collect(),
        }
    }

    fn encode_error(&mut self, error: ApiError) -> String {
        self.has_failed = true;
        format_error(error.status, &error.message).to_string()
    }

    /// Returns `None` for an utterance that comes again, with a corrected speaker.
    fn encode_utterance(&mut self, utterance: &Utterance) -> Option<String> {
        if !self.sent_utterance_ids.insert(utterance.id) {
            return None;
        }
        let separator = if self.full_text.is_empty() { "" } else { " " };
        let delta = format!("{separator}{}", utterance.text);
        self.full_text += &delta;
        let event = if self.sends_segments {
            format_diarized_segment(utterance)
        } else {
            json!({ "type": "transcript.text.delta", "delta": delta })
        };
        Some(event.to_string())
    }
}
