//! The routes that list, search, read, export, upload and delete meetings.

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use qrcode::{QrCode, render::svg};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::config::UPLOADS_ROOM;
use crate::export::ExportFormat;
use crate::server::errors::{ApiError, ApiResult};
use crate::server::limits::{MAX_NAME_CHARS, validate_line};
use crate::server::upload::{admit_upload, write_chunks};
use crate::server::{AppState, auth::Caller, percent_encode};
use crate::service::Service;
use crate::storage::{MeetingMetadata, SearchHit};
use crate::types::Time;

const DEFAULT_PAGE_SIZE: u32 = 50;
const MAX_PAGE_SIZE: u32 = 1000;
const MAX_CLIP_SECONDS: f64 = 60.0;
const MAX_FILE_NAME_CHARS: usize = 2 * MAX_NAME_CHARS;

#[derive(Serialize, ToSchema)]
#[schema(as = Summary)]
pub struct MeetingSummary {
    id: String,
    room: String,
    title: Option<String>,
    #[schema(format = DateTime)]
    started: String,
    seconds: f64,
    ended: bool,
    has_audio: bool,
    /// From 0 to 1, while an upload is transcribed.
    progress: Option<f64>,
    /// Why an upload was not transcribed to its end.
    failure: Option<String>,
}

impl MeetingSummary {
    pub fn new(service: &Service, metadata: MeetingMetadata) -> Self {
        let is_running_upload = metadata.room == UPLOADS_ROOM && !metadata.has_ended;
        let upload = is_running_upload.then(|| service.meetings.find_open(&metadata.id)).flatten();
        Self {
            has_audio: service.storage().get_audio_directory(&metadata.id).is_some_and(|directory| directory.exists()),
            progress: upload.map(|meeting| meeting.get_status().get_progress()),
            id: metadata.id,
            room: metadata.room,
            title: metadata.title,
            started: metadata.started.to_string(),
            seconds: metadata.duration.seconds(),
            ended: metadata.has_ended,
            failure: metadata.failure,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Found)]
pub struct SearchResult {
    meeting: String,
    room: String,
    title: Option<String>,
    #[schema(format = DateTime)]
    started: String,
    utterance: u64,
    start: f64,
    #[serde(rename = "who")]
    speaker_name: String,
    text: String,
}

impl From<SearchHit> for SearchResult {
    fn from(hit: SearchHit) -> Self {
        let SearchHit { meeting, utterance } = hit;
        Self {
            meeting: meeting.id,
            room: meeting.room,
            title: meeting.title,
            started: meeting.started.to_string(),
            utterance: utterance.id,
            start: utterance.start.seconds(),
            speaker_name: utterance.get_name_or_label(),
            text: utterance.text,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Link)]
pub struct LinkResponse {
    pub url: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = Title)]
pub struct TitleRequest {
    title: Option<String>,
}

impl TitleRequest {
    /// Returns the title as one line, or `None` if it is missing or empty.
    pub fn validate_title(&self) -> ApiResult<Option<String>> {
        let title = validate_line(self.title.as_deref().unwrap_or_default(), MAX_NAME_CHARS)?;
        Ok(if title.is_empty() { None } else { Some(title) })
    }
}

#[derive(Deserialize, IntoParams)]
pub struct PaginationQuery {
    /// The last meeting of the page before.
    before: Option<String>,
    /// 50 by default, and at most 1000.
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
pub struct SearchQuery {
    /// Words that must all be there. The last may be unfinished.
    #[serde(rename = "q")]
    terms: String,
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
pub struct ExportQuery {
    #[param(inline)]
    format: ExportFormat,
}

/// A time range, in seconds since the start of the meeting.
#[derive(Deserialize, IntoParams)]
pub struct ClipQuery {
    start: f64,
    end: f64,
}

#[derive(Deserialize, IntoParams)]
pub struct FileNameQuery {
    pub name: String,
}

fn get_page_size(requested_size: Option<u32>) -> u32 {
    requested_size.unwrap_or(DEFAULT_PAGE_SIZE).min(MAX_PAGE_SIZE)
}

/// List the meetings, newest first
#[utoipa::path(get, path = "/meetings", operation_id = "list_meetings", params(PaginationQuery),
    responses((status = 200, description = "OK", body = [MeetingSummary])))]
pub async fn list_meetings(
    State(state): State<Arc<AppState>>,
    Query(query): Query<PaginationQuery>,
) -> ApiResult<Json<Vec<MeetingSummary>>> {
    let summaries = state.run_blocking(move |service| {
        let meetings = service.meetings.list(query.before.as_deref(), get_page_size(query.limit))?;
        Ok(meetings.into_iter().map(|metadata| MeetingSummary::new(service, metadata)).collect())
    });
    Ok(Json(summaries.await?))
}

/// Search what was said
#[utoipa::path(get, path = "/search", operation_id = "search", params(SearchQuery),
    responses((status = 200, description = "OK", body = [SearchResult])))]
pub async fn search_utterances(
    State(state): State<Arc<AppState>>,
    Query(query): Query<SearchQuery>,
) -> ApiResult<Json<Vec<SearchResult>>> {
    let terms = validate_line(&query.terms, MAX_NAME_CHARS)?;
    let page_size = get_page_size(query.limit);
    let hits = state.run_blocking(move |service| Ok(service.storage().reader.search(&terms, page_size)?)).await?;
    Ok(Json(hits.into_iter().map(SearchResult::from).collect()))
}

/// Get a meeting
#[utoipa::path(get, path = "/meetings/{id}", operation_id = "summary",
    responses((status = 200, description = "OK", body = MeetingSummary)))]
pub async fn get_summary(
    State(state): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> ApiResult<Json<MeetingSummary>> {
    caller.check_meeting_access(&id)?;
    state.run_blocking(move |service| Ok(Json(MeetingSummary::new(service, service.meetings.get_metadata(&id)?)))).await
}

/// Give a meeting a title
#[utoipa::path(patch, path = "/meetings/{id}", operation_id = "retitle", request_body = TitleRequest,
    responses((status = 204, description = "Done")))]
pub async fn set_title(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    Json(request): Json<TitleRequest>,
) -> ApiResult<StatusCode> {
    let title = request.validate_title()?;
    state.run_blocking(move |service| service.meetings.get(&id)?.set_title(title)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erase a meeting, its audio and its link
#[utoipa::path(delete, path = "/meetings/{id}", operation_id = "erase",
    responses((status = 204, description = "Done"), (status = 409, description = "It is running")))]
pub async fn delete_meeting(State(state): State<Arc<AppState>>, Path(id): Path<String>) -> ApiResult<StatusCode> {
    state.run_blocking(move |service| service.delete_meeting(&id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the events that still hold
#[utoipa::path(get, path = "/meetings/{id}/transcript", operation_id = "transcript",
    responses((status = 200, description = "OK", body = [Object])))]
pub async fn get_transcript(
    State(state): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> ApiResult<impl IntoResponse> {
    caller.check_meeting_access(&id)?;
    let body = state.build_download(&caller, move |service| {
        let events = service.meetings.get(&id)?.subscribe(0)?.missed_events;
        Ok(serde_json::to_vec(&events).expect("events are serialisable"))
    });
    Ok(([(CONTENT_TYPE, "application/json")], body.await?))
}

/// Download the transcript
#[utoipa::path(get, path = "/meetings/{id}/export", operation_id = "export", params(ExportQuery),
    responses((status = 200, description = "A file")))]
pub async fn export_transcript(
    State(state): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Query(ExportQuery { format }): Query<ExportQuery>,
) -> ApiResult<impl IntoResponse> {
    caller.check_meeting_access(&id)?;
    let content_type = match format {
        ExportFormat::Docx => "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
        ExportFormat::Json => "application/json",
        ExportFormat::Vtt => "text/vtt; charset=utf-8",
        _ => "text/plain; charset=utf-8",
    };
    let disposition = format!("attachment; filename=\"{}.{}\"", percent_encode(&id), format.extension());
    let body =
        state.build_download(&caller, move |service| Ok(service.meetings.get(&id)?.get_document()?.export(format)));
    Ok(([(CONTENT_TYPE, content_type.into()), (CONTENT_DISPOSITION, disposition)], body.await?))
}

async fn get_viewer_url(state: &AppState, meeting_id: String) -> ApiResult<String> {
    let metadata = state.run_blocking(move |service| service.meetings.get_metadata(&meeting_id)).await?;
    Ok(state.site.format_reader_url(&metadata.room, "", &metadata.viewer_token))
}

/// Get the link that reads this meeting and no other
#[utoipa::path(get, path = "/meetings/{id}/link", operation_id = "link",
    responses((status = 200, description = "OK", body = LinkResponse)))]
pub async fn get_viewer_link(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
) -> ApiResult<Json<LinkResponse>> {
    Ok(Json(LinkResponse { url: Some(get_viewer_url(&state, id).await?) }))
}

/// Get that link as a QR code
#[utoipa::path(get, path = "/meetings/{id}/qr", operation_id = "qr",
    responses((status = 200, description = "OK", body = String, content_type = "image/svg+xml")))]
pub async fn get_viewer_qr_code(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
) -> ApiResult<impl IntoResponse> {
    let qr_code = QrCode::new(get_viewer_url(&state, id).await?).map_err(ApiError::bad_request)?;
    Ok(([(CONTENT_TYPE, "image/svg+xml")], qr_code.render::<svg::Color>().build()))
}

/// Get up to a minute of a meeting's recording
#[utoipa::path(get, path = "/meetings/{id}/audio", operation_id = "audio", params(ClipQuery),
    responses((status = 200, description = "OK", content_type = "audio/wav")))]
pub async fn get_audio_clip(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    Query(query): Query<ClipQuery>,
) -> ApiResult<impl IntoResponse> {
    if !(0.0..=MAX_CLIP_SECONDS).contains(&(query.end - query.start)) {
        return Err(ApiError::bad_request(format!("the end must follow the start by at most {MAX_CLIP_SECONDS} s")));
    }
    let span = Time::from_seconds(query.start)..Time::from_seconds(query.end);
    let clip = state.run_blocking(move |service| service.read_audio_clip(&id, span)).await?;
    Ok(([(CONTENT_TYPE, "audio/wav")], clip))
}

/// Transcribe a recording into a new meeting
#[utoipa::path(post, path = "/uploads", operation_id = "upload", params(FileNameQuery),
    request_body(content_type = "application/octet-stream"),
    responses(
        (status = 202, description = "Under way", body = MeetingSummary),
        (status = 503, description = "Too many are waiting"),
    ))]
pub async fn upload_recording(
    State(state): State<Arc<AppState>>,
    Query(query): Query<FileNameQuery>,
    request: Request,
) -> ApiResult<(StatusCode, Json<MeetingSummary>)> {
    let file_name = validate_line(&query.name, MAX_FILE_NAME_CHARS)?;
    let (slot, body) = admit_upload(&state, request.into_body()).await?;
    write_chunks(body.into_data_stream(), &slot.file).await?;
    let summary = state.run_blocking(move |service| {
        let meeting = service.jobs.start_upload(slot, file_name)?;
        Ok(MeetingSummary::new(service, meeting.get_metadata()))
    });
    Ok((StatusCode::ACCEPTED, Json(summary.await?)))
}
