//! Formats a transcription in each of OpenAI's response formats.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::asr::decode::Language;
use crate::export::{Document, ExportFormat};
use crate::service::Transcription;
use crate::transcript::Utterance;
use crate::types::{SpeakerId, Word, mean_confidence};

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResponseFormat {
    #[default]
    Json,
    Text,
    Srt,
    Vtt,
    VerboseJson,
    DiarizedJson,
}

/// Labels the first 26 speakers A to Z. Later speakers keep their own label, such as S27.
fn format_speaker_label(speaker: SpeakerId) -> String {
    ('A'..='Z').nth(speaker.0.wrapping_sub(1)).map_or_else(|| speaker.to_string(), String::from)
}

pub fn format_diarized_segment(utterance: &Utterance) -> Value {
    json!({
        "type": "transcript.text.segment",
        "id": format!("seg_{}", utterance.id),
        "start": utterance.start,
        "end": utterance.end,
        "text": utterance.text,
        "speaker": format_speaker_label(utterance.speaker),
    })
}

/// Formats a segment of `verbose_json`. The fields that only Whisper computes have neutral values.
fn format_whisper_segment(index: usize, utterance: &Utterance) -> Value {
    json!({
        "id": index,
        "start": utterance.start,
        "end": utterance.end,
        "text": utterance.text,
        "avg_logprob": mean_confidence(&utterance.words).max(0.001).ln(),
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "compression_ratio": 1.0,
        "no_speech_prob": 0.0,
    })
}

fn format_word(word: &Word) -> Value {
    json!({ "word": word.strip_punctuation(), "start": word.start, "end": word.end })
}

impl ResponseFormat {
    /// `language` and `granularities` are those of the request. Only `verbose_json` uses them.
    pub fn build_response(
        self,
        transcription: Transcription,
        language: Option<Language>,
        granularities: &[String],
    ) -> Response {
        let duration = transcription.duration;
        let utterances = transcription.channels.concat();
        let text = utterances.iter().map(|utterance| utterance.text.as_str()).collect::<Vec<_>>().join(" ");
        let mut body = json!({ "text": text, "usage": { "type": "duration", "seconds": duration } });
        let is_requested = |name: &str| granularities.iter().any(|granularity| granularity == name);
        match self {
            Self::Json => return Json(body).into_response(),
            Self::Text => return (text + "\n").into_response(),
            Self::Srt | Self::Vtt => {
                let format = if self == Self::Srt { ExportFormat::Srt } else { ExportFormat::Vtt };
                let subtitles = Document { utterances, ..Document::default() }.export(format);
                return ([(CONTENT_TYPE, "text/plain; charset=utf-8")], subtitles).into_response();
            }
            Self::DiarizedJson => body["segments"] = utterances.iter().map(format_diarized_segment).collect(),
            Self::VerboseJson => {
                let language = language.or_else(|| Language::detect(&text));
                body["language"] = json!(language.map_or("unknown", Language::name).to_lowercase());
                if is_requested("word") {
                    body["words"] = utterances.iter().flat_map(|utterance| &utterance.words).map(format_word).collect();
                }
                if is_requested("segment") || !is_requested("word") {
                    let indexed = utterances.iter().enumerate();
                    body["segments"] =
                        indexed.map(|(index, utterance)| format_whisper_segment(index, utterance)).collect();
                }
            }
        }
        body["task"] = json!("transcribe");
        body["duration"] = json!(duration);
        Json(body).into_response()
    }
}
