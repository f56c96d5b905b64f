//! The routes for the vocabulary and the agenda of a meeting, and of a room's next meeting.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::meetings::FileNameQuery;
use crate::server::errors::{ApiError, ApiResult};
use crate::server::{AppState, limits::MAX_AGENDA_BYTES};
use crate::service::{Service, ServiceError, TermsUpdate};
use crate::storage::CustomTerms;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Words)]
pub struct VocabularyBody {
    /// One entry a line, as in a vocabulary file.
    text: String,
    /// The key phrases of the agendas.
    #[serde(default)]
    #[schema(read_only)]
    agenda: Vec<String>,
    /// Names the pages of the agenda that could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(read_only)]
    warning: Option<String>,
}

/// The meeting that a vocabulary and an agenda belong to.
#[derive(Clone)]
enum VocabularyOwner {
    Meeting { id: String },
    NextMeeting { room: String },
}

impl VocabularyOwner {
    fn get_terms(&self, service: &Service) -> Result<CustomTerms, ServiceError> {
        match self {
            Self::Meeting { id } => Ok(service.meetings.get_metadata(id)?.terms),
            Self::NextMeeting { room } => Ok(service.rooms.get(room)?.get_status().record.next_meeting_terms.clone()),
        }
    }

    fn update_terms(&self, service: &Service, update: TermsUpdate) -> Result<(), ServiceError> {
        match self {
            Self::Meeting { id } => service.meetings.get(id)?.update_terms(update),
            Self::NextMeeting { room } => service.rooms.get(room)?.update_next_meeting_terms(update),
        }
    }
}

async fn read_vocabulary(state: &AppState, owner: VocabularyOwner) -> ApiResult<Json<VocabularyBody>> {
    let CustomTerms { vocabulary, agenda } = state.run_blocking(move |service| owner.get_terms(service)).await?;
    Ok(Json(VocabularyBody { text: vocabulary, agenda: agenda.lines().map(String::from).collect(), warning: None }))
}

async fn write_vocabulary(
    state: &AppState,
    owner: VocabularyOwner,
    vocabulary: VocabularyBody,
) -> ApiResult<StatusCode> {
    state
        .run_blocking(move |service| owner.update_terms(service, TermsUpdate::from_vocabulary(&vocabulary.text)?))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Adds the key phrases of the document in `body` to the vocabulary of `owner`, and returns that vocabulary.
async fn import_agenda(
    state: &AppState,
    owner: VocabularyOwner,
    file_name: String,
    body: Body,
) -> ApiResult<Json<VocabularyBody>> {
    let to_size_error = |_| {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("an agenda may have {} MB", MAX_AGENDA_BYTES / 1_000_000))
    };
    let contents = to_bytes(body, MAX_AGENDA_BYTES).await.map_err(to_size_error)?;
    let agenda_owner = owner.clone();
    let import = state.run_blocking(move |service| {
        let (update, warning) = TermsUpdate::from_agenda(&file_name, &contents)?;
        agenda_owner.update_terms(service, update)?;
        Ok(warning)
    });
    let warning = import.await?;
    let Json(vocabulary) = read_vocabulary(state, owner).await?;
    Ok(Json(VocabularyBody { warning, ..vocabulary }))
}

/// Get the words that the meeting adds to its room's vocabulary
#[utoipa::path(get, path = "/meetings/{id}/vocabulary", operation_id = "vocabulary",
    responses((status = 200, description = "OK", body = VocabularyBody)))]
pub async fn get_vocabulary(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
) -> ApiResult<Json<VocabularyBody>> {
    read_vocabulary(&state, VocabularyOwner::Meeting { id }).await
}

/// Replace those words
#[utoipa::path(put, path = "/meetings/{id}/vocabulary", operation_id = "set_vocabulary", request_body = VocabularyBody,
    responses((status = 204, description = "Done")))]
pub async fn set_vocabulary(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    Json(vocabulary): Json<VocabularyBody>,
) -> ApiResult<StatusCode> {
    write_vocabulary(&state, VocabularyOwner::Meeting { id }, vocabulary).await
}

/// Take the names and terms from a text, Markdown, PDF or Word file
#[utoipa::path(post, path = "/meetings/{id}/agenda", operation_id = "agenda", params(FileNameQuery),
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "OK", body = VocabularyBody)))]
pub async fn add_agenda(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    Query(query): Query<FileNameQuery>,
    body: Body,
) -> ApiResult<Json<VocabularyBody>> {
    import_agenda(&state, VocabularyOwner::Meeting { id }, query.name, body).await
}

/// Get the words that the room's next meeting starts with
#[utoipa::path(get, path = "/rooms/{room}/vocabulary", operation_id = "get_next_vocabulary",
    responses((status = 200, description = "OK", body = VocabularyBody)))]
pub async fn get_next_vocabulary(
    State(state): State<Arc<AppState>>,
    Path(room): Path<String>,
) -> ApiResult<Json<VocabularyBody>> {
    read_vocabulary(&state, VocabularyOwner::NextMeeting { room }).await
}

/// Replace the words that the room's next meeting starts with
#[utoipa::path(put, path = "/rooms/{room}/vocabulary", operation_id = "set_next_vocabulary",
    request_body = VocabularyBody, responses((status = 204, description = "Done")))]
pub async fn set_next_vocabulary(
    State(state): State<Arc<AppState>>,
    Path(room): Path<String>,
    Json(vocabulary): Json<VocabularyBody>,
) -> ApiResult<StatusCode> {
    write_vocabulary(&state, VocabularyOwner::NextMeeting { room }, vocabulary).await
}

/// Take the names and terms for the room's next meeting from a text, Markdown, PDF or Word file
#[utoipa::path(post, path = "/rooms/{room}/agenda", operation_id = "add_next_agenda", params(FileNameQuery),
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "OK", body = VocabularyBody)))]
pub async fn add_next_agenda(
    State(state): State<Arc<AppState>>,
    Path(room): Path<String>,
    Query(query): Query<FileNameQuery>,
    body: Body,
) -> ApiResult<Json<VocabularyBody>> {
    import_agenda(&state, VocabularyOwner::NextMeeting { room }, query.name, body).await
}
