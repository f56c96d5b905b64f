//! The routes that report on a room, start and end its meetings, and manage its screen link.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::meetings::{LinkResponse, MeetingSummary, TitleRequest};
use crate::server::{AppState, auth::Caller, errors::ApiResult};
use crate::service::{RoomActivity, RoomKind};

#[derive(Serialize, ToSchema)]
pub struct RoomName {
    name: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum RoomState {
    Idle,
    #[serde(rename = "waiting")]
    WaitingForSpeech,
    Running,
    Ending,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Status)]
pub struct RoomStatus {
    name: String,
    state: RoomState,
    /// The one that runs, or has just ended.
    meeting: Option<String>,
    /// The meeting's clock.
    seconds: f64,
    can_start: bool,
    off_record: bool,
    /// Whether audio is kept.
    recording: bool,
    storage_error: Option<String>,
    /// Seconds that new audio waits for the first pass.
    lag: f64,
    levels: Vec<ChannelLevel>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Level)]
struct ChannelLevel {
    source: usize,
    channel: usize,
    /// Of full scale.
    db: f32,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = Record)]
pub struct OffRecordRequest {
    #[serde(rename = "off")]
    is_off_record: bool,
}

/// List the rooms
#[utoipa::path(get, path = "/rooms", operation_id = "list_rooms",
    responses((status = 200, description = "OK", body = [RoomName])))]
pub async fn list_rooms(
    State(state): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
) -> Json<Vec<RoomName>> {
    let names = state.service.rooms.list().into_iter().map(|room| room.name().to_owned());
    Json(names.filter(|name| caller.can_access_room(name)).map(|name| RoomName { name }).collect())
}

/// Get a room's state and levels
#[utoipa::path(get, path = "/rooms/{room}", operation_id = "status",
    responses((status = 200, description = "OK", body = RoomStatus)))]
pub async fn get_status(State(state): State<Arc<AppState>>, Path(room): Path<String>) -> ApiResult<Json<RoomStatus>> {
    let status = state.run_blocking(move |service| {
        let room = service.rooms.get(&room)?;
        let status = room.get_status();
        let levels = status.get_levels().into_iter();
        Ok(RoomStatus {
            name: room.name().into(),
            state: match status.activity {
                RoomActivity::Idle => RoomState::Idle,
                RoomActivity::WaitingForSpeech => RoomState::WaitingForSpeech,
                RoomActivity::Running => RoomState::Running,
                RoomActivity::Ending => RoomState::Ending,
            },
            meeting: status.meeting.as_ref().map(|meeting| meeting.id().into()),
            seconds: status
                .meeting
                .as_ref()
                .map_or(0.0, |meeting| meeting.get_status().get_duration(Instant::now()).seconds()),
            can_start: room.kind() != RoomKind::Replay,
            off_record: room.is_off_record(),
            recording: room.records_audio(),
            storage_error: service.meetings.get_storage_error().or_else(|| status.get_recording_error()),
            lag: service.metrics.lag_seconds.get(),
            levels: levels
                .map(|level| ChannelLevel { source: level.source, channel: level.channel, db: level.dbfs })
                .collect(),
        })
    });
    Ok(Json(status.await?))
}

/// Start a meeting
#[utoipa::path(post, path = "/rooms/{room}/meeting", operation_id = "start", request_body = Option<TitleRequest>,
    responses(
        (status = 201, description = "Started", body = MeetingSummary),
        (status = 409, description = "One is running"),
    ))]
pub async fn start_meeting(
    State(state): State<Arc<AppState>>,
    Path(room): Path<String>,
    request: Option<Json<TitleRequest>>,
) -> ApiResult<(StatusCode, Json<MeetingSummary>)> {
    let title = match request {
        Some(request) => request.validate_title()?,
        None => None,
    };
    let summary = state.run_blocking(move |service| {
        let meeting = service.rooms.get(&room)?.start_meeting(title)?;
        Ok(MeetingSummary::new(service, meeting.get_metadata()))
    });
    Ok((StatusCode::CREATED, Json(summary.await?)))
}

/// End the meeting, and wait for its last revision
#[utoipa::path(delete, path = "/rooms/{room}/meeting", operation_id = "end",
    responses((status = 204, description = "Done"), (status = 409, description = "None is running")))]
pub async fn end_meeting(State(state): State<Arc<AppState>>, Path(room): Path<String>) -> ApiResult<StatusCode> {
    let meeting = state.run_blocking(move |service| service.rooms.get(&room)?.end_meeting()).await?;
    meeting.wait_until_inactive().await;
    Ok(StatusCode::NO_CONTENT)
}

/// Go off the record, or back on it
#[utoipa::path(put, path = "/rooms/{room}/record", operation_id = "record", request_body = OffRecordRequest,
    responses((status = 204, description = "Done")))]
pub async fn set_off_record(
    State(state): State<Arc<AppState>>,
    Path(room): Path<String>,
    Json(request): Json<OffRecordRequest>,
) -> ApiResult<StatusCode> {
    let room = state.service.rooms.get(&room)?;
    let requested_at = Instant::now();
    // Muting must not wait for the blocking pool or the disk.
    if request.is_off_record {
        room.mute();
    }
    state.run_blocking(move |_| room.set_off_record(request.is_off_record, requested_at)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the link of the room's own screen
#[utoipa::path(get, path = "/rooms/{room}/screen", operation_id = "screen",
    responses((status = 200, description = "OK", body = LinkResponse)))]
pub async fn get_screen_link(
    State(state): State<Arc<AppState>>,
    Path(room_name): Path<String>,
) -> ApiResult<Json<LinkResponse>> {
    let room = state.service.rooms.get(&room_name)?;
    let token = room.get_status().record.screen_token.clone();
    let url = token.map(|token| state.site.format_reader_url(&room_name, "&view=display", &token));
    Ok(Json(LinkResponse { url }))
}

/// Make a new link for the screen, and revoke the old
#[utoipa::path(post, path = "/rooms/{room}/screen", operation_id = "renew_screen",
    responses((status = 200, description = "OK", body = LinkResponse)))]
pub async fn renew_screen_link(
    State(state): State<Arc<AppState>>,
    Path(room_name): Path<String>,
) -> ApiResult<Json<LinkResponse>> {
    let room = state.service.rooms.get(&room_name)?;
    state.run_blocking(move |_| room.renew_screen_token()).await?;
    get_screen_link(State(state), Path(room_name)).await
}

/// Revoke the screen's link
#[utoipa::path(delete, path = "/rooms/{room}/screen", operation_id = "revoke_screen",
    responses((status = 204, description = "Done")))]
pub async fn revoke_screen_link(State(state): State<Arc<AppState>>, Path(room): Path<String>) -> ApiResult<StatusCode> {
    state.run_blocking(move |service| service.rooms.get(&room)?.revoke_screen_token()).await?;
    Ok(StatusCode::NO_CONTENT)
}
