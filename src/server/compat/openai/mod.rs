//! OpenAI's transcription and model routes.

mod form;
mod formats;
mod sse;

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Multipart, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::MODEL_NAME;
use crate::server::AppState;
use crate::server::errors::{ApiError, ApiResult};
use crate::server::upload::admit_upload;
use crate::service::JobEvent;
use form::TranscriptionForm;
use formats::ResponseFormat;

pub fn format_error(status: StatusCode, message: &str) -> Value {
    let error_type = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
    let code = match status {
        StatusCode::UNAUTHORIZED => Some("invalid_api_key"),
        StatusCode::TOO_MANY_REQUESTS => Some("rate_limit_exceeded"),
        _ => None,
    };
    json!({ "error": { "message": message, "type": error_type, "param": null, "code": code } })
}

fn format_model(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 0, "owned_by": "scribed" })
}

/// Every model id selects the same model. `whisper-1` is listed because some clients offer only ids that they know.
pub async fn list_models() -> Json<Value> {
    Json(json!({ "object": "list", "data": [format_model(MODEL_NAME), format_model("whisper-1")], "has_more": false }))
}

pub async fn get_model(Path(id): Path<String>) -> Json<Value> {
    Json(format_model(&id))
}

pub async fn create_transcription(State(state): State<Arc<AppState>>, request: Request) -> ApiResult<Response> {
    let (head, body) = request.into_parts();
    let (slot, body) = admit_upload(&state, body).await?;
    let multipart =
        Multipart::from_request(Request::from_parts(head, body), &()).await.map_err(ApiError::bad_request)?;
    let TranscriptionForm { options, format, granularities, is_streaming } =
        TranscriptionForm::read(multipart, &slot.file).await?;
    let language = options.language;
    let mut job = state.service.jobs.start_file_job(slot, options)?;
    if is_streaming {
        // The first event says whether the file is audio, while an error status can still be sent.
        if let Some(JobEvent::Failed(error)) = job.events.recv().await {
            return Err(error.into());
        }
        return Ok(sse::stream_transcription(job, format == ResponseFormat::DiarizedJson).into_response());
    }
    let transcription = job.collect_transcription().await?;
    state.run_blocking(move |_| Ok(format.build_response(transcription, language, &granularities))).await
}
