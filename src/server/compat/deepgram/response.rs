//! The JSON objects that Deepgram's prerecorded and live responses share.

use axum::http::StatusCode;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{filter::WordFilter, query::ListenQuery};
use crate::server::{compat::MODEL_NAME, errors::ApiResult};
use crate::transcript::Utterance;
use crate::types::{SpeakerId, Time, Word, mean_confidence};

const MODEL_UUID: &str = "541d1f99-c6b0-43cd-8b11-a95167540bb8";

pub fn format_error(status: StatusCode, message: &str) -> Value {
    let code = match status {
        StatusCode::UNAUTHORIZED => "INVALID_AUTH",
        StatusCode::FORBIDDEN => "INSUFFICIENT_PERMISSIONS",
        _ => status.canonical_reason().unwrap_or_default(),
    };
    json!({ "err_code": code, "err_msg": message, "request_id": generate_id() })
}

fn generate_id() -> String {
    Uuid::new_v4().to_string()
}

fn format_model_info() -> Value {
    json!({ "name": MODEL_NAME, "version": env!("CARGO_PKG_VERSION"), "arch": "scribed" })
}

/// Deepgram numbers speakers from 0.
fn to_speaker_index(speaker: SpeakerId) -> usize {
    speaker.0.saturating_sub(1)
}

/// Formats the responses to one request, with the options of its query.
pub struct ResponseFormatter {
    pub request_id: String,
    audio_hasher: Sha256,
    punctuates: bool,
    diarizes: bool,
    filter: WordFilter,
}

impl ResponseFormatter {
    pub fn new(query: &ListenQuery) -> ApiResult<Self> {
        Ok(Self {
            request_id: generate_id(),
            audio_hasher: Sha256::new(),
            punctuates: query.is_true("punctuate") || query.is_true("smart_format"),
            diarizes: query.requests_diarization(),
            filter: WordFilter::new(query)?,
        })
    }

    /// Adds received `bytes` to the SHA-256 that the metadata reports.
    pub fn hash_audio(&mut self, bytes: &[u8]) {
        self.audio_hasher.update(bytes);
    }

    /// Formats the words of each speaker in `spoken` as one alternative: a transcript, its confidence and its words.
    pub fn format_alternative<'a>(&self, spoken: impl IntoIterator<Item = (SpeakerId, &'a [Word])>) -> Value {
        let mut texts = Vec::new();
        let mut word_objects = Vec::new();
        let mut all_words = Vec::new();
        for (speaker, words) in spoken {
            let words = self.filter.filter_words(words);
            for word in &words {
                let normalized = word.strip_punctuation().to_lowercase();
                let mut object =
                    json!({ "word": normalized, "start": word.start, "end": word.end, "confidence": word.confidence });
                if self.punctuates {
                    object["punctuated_word"] = json!(word.text);
                }
                if self.diarizes {
                    object["speaker"] = json!(to_speaker_index(speaker));
                }
                texts.push(if self.punctuates { word.text.clone() } else { normalized });
                word_objects.push(object);
            }
            all_words.extend(words);
        }
        json!({ "transcript": texts.join(" "), "confidence": mean_confidence(&all_words), "words": word_objects })
    }

    pub fn format_utterance(&self, channel_index: usize, utterance: &Utterance) -> Value {
        let mut object = self.format_alternative([(utterance.speaker, utterance.words.as_slice())]);
        object["id"] = json!(generate_id());
        object["channel"] = json!(channel_index);
        object["start"] = json!(utterance.start);
        object["end"] = json!(utterance.end);
        if self.diarizes {
            object["speaker"] = json!(to_speaker_index(utterance.speaker));
        }
        object
    }

    /// Formats the `metadata` field of a live `Results` message.
    pub fn format_result_metadata(&self) -> Value {
        json!({ "request_id": self.request_id, "model_uuid": MODEL_UUID, "model_info": format_model_info() })
    }

    /// Formats the metadata of the whole request.
    pub fn format_request_metadata(&self, duration: Time, channel_count: usize) -> Value {
        json!({
            "transaction_key": "deprecated",
            "request_id": self.request_id,
            "sha256": hex::encode(self.audio_hasher.clone().finalize()),
            "created": format!("{:.3}", jiff::Timestamp::now()),
            "duration": duration,
            "channels": channel_count,
            "models": [MODEL_UUID],
            "model_info": { MODEL_UUID: format_model_info() },
        })
    }
}
