//! Deepgram's and OpenAI's APIs, as adapters over transcription jobs. `docs/integrations.md` lists what they support.

mod deepgram;
mod openai;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};

use super::errors::{ApiError, ApiResult, ErrorFormatter};
use super::{AppState, limits::MAX_UPLOAD_BYTES};
use crate::asr::decode::Language;

const MODEL_NAME: &str = "parakeet-tdt-0.6b-v3";

pub fn build_router() -> Router<Arc<AppState>> {
    let upload_limit = DefaultBodyLimit::max(MAX_UPLOAD_BYTES.try_into().unwrap_or(usize::MAX));
    Router::new()
        .route("/v1/listen", get(deepgram::open_live_socket).post(deepgram::transcribe_prerecorded))
        .route("/v1/audio/transcriptions", post(openai::create_transcription).layer(upload_limit))
        .route("/v1/models", get(openai::list_models))
        .route("/v1/models/{id}", get(openai::get_model))
}

/// Returns the error formatter of the vendor whose API has `path`, or `None` for scribed's own API.
pub fn get_error_formatter(path: &str) -> Option<ErrorFormatter> {
    match path.strip_prefix("/v1/")? {
        "listen" => Some(deepgram::format_error),
        _ => Some(openai::format_error),
    }
}

/// Parses a language tag such as `en-US`. `None` asks for language detection.
fn parse_language_tag(tag: &str) -> ApiResult<Option<Language>> {
    let code = tag.split(['-', '_']).next().unwrap_or_default().to_lowercase();
    match code.as_str() {
        "" | "multi" | "auto" => Ok(None),
        code => code.parse().map(Some).map_err(ApiError::bad_request),
    }
}
