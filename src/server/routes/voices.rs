//! The routes for remembered voices, and for the choices that a person has when naming a speaker.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::server::AppState;
use crate::server::errors::{ApiError, ApiResult};
use crate::server::limits::{MAX_NAME_CHARS, validate_line};
use crate::transcript::normalize_line;
use crate::types::SpeakerId;

#[derive(Serialize, ToSchema)]
pub struct VoiceSummary {
    name: String,
    /// The speech that the voice was learned from.
    seconds: f32,
    /// The ids of the speaker models that can recognize it.
    models: Vec<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVoice {
    name: String,
    meeting: String,
    #[schema(value_type = String, example = "S2")]
    speaker: SpeakerId,
}

/// The name is not a path segment, since it may be `..`.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct VoiceQuery {
    name: String,
}

#[derive(Serialize, ToSchema)]
pub struct SpeakerChoices {
    /// The room's `speakers.names`.
    attendees: Vec<String>,
    /// The speakers whose voice can be remembered now.
    #[schema(value_type = Vec<String>)]
    rememberable: Vec<SpeakerId>,
}

/// List the remembered voices
#[utoipa::path(get, path = "/voices", responses((status = 200, description = "By name", body = Vec<VoiceSummary>)))]
pub async fn list_voices(State(state): State<Arc<AppState>>) -> ApiResult<Json<Vec<VoiceSummary>>> {
    let voices = state.run_blocking(|service| Ok(service.storage().reader.list_voices()?)).await?;
    let summaries = voices.into_iter().map(|voice| VoiceSummary {
        seconds: voice.get_seconds().round(),
        name: voice.name,
        models: voice.voiceprints.into_iter().map(|voiceprint| voiceprint.model_id).collect(),
    });
    Ok(Json(summaries.collect()))
}

/// Remember a speaker's voice, so that later meetings name them
#[utoipa::path(post, path = "/voices", request_body = NewVoice,
    responses(
        (status = 204, description = "Done"),
        (status = 409, description = "The speaker has too little speech, or the meeting ended too long ago"),
    ))]
pub async fn remember_voice(
    State(state): State<Arc<AppState>>,
    Json(NewVoice { name, meeting, speaker }): Json<NewVoice>,
) -> ApiResult<StatusCode> {
    let name = validate_line(&name, MAX_NAME_CHARS)?;
    if name.is_empty() {
        return Err(ApiError::bad_request("name must not be empty"));
    }
    state.run_blocking(move |service| service.meetings.remember_voice(name, &meeting, speaker)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erase a remembered voice
#[utoipa::path(delete, path = "/voices", params(VoiceQuery), responses((status = 204, description = "Erased")))]
pub async fn delete_voice(
    State(state): State<Arc<AppState>>,
    Query(VoiceQuery { name }): Query<VoiceQuery>,
) -> ApiResult<StatusCode> {
    state.run_blocking(move |service| service.meetings.delete_voice(&normalize_line(&name))).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the names to offer for a meeting's speakers, and whose voice can be remembered
#[utoipa::path(get, path = "/meetings/{id}/speakers",
    responses((status = 200, description = "The choices", body = SpeakerChoices)))]
pub async fn get_speaker_choices(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
) -> ApiResult<Json<SpeakerChoices>> {
    let choices = state.run_blocking(move |service| {
        let room = service.rooms.get(&service.meetings.get_metadata(&id)?.room);
        let meeting = service.meetings.find_open(&id).filter(|_| service.storage().directory.is_some());
        Ok(SpeakerChoices {
            attendees: room.iter().flat_map(|room| room.get_attendees()).map(|name| normalize_line(name)).collect(),
            rememberable: meeting.map_or(Ok(Vec::new()), |meeting| meeting.list_rememberable_speakers())?,
        })
    });
    Ok(Json(choices.await?))
}
