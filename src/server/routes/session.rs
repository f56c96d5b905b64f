//! The routes that describe the caller and set the session cookie.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header::ORIGIN};
use axum::{Extension, Json};
use axum_extra::extract::CookieJar;
use serde::Serialize;
use utoipa::ToSchema;

use crate::server::{AppState, auth::Caller};
use crate::service::Grant;

#[derive(Serialize, ToSchema)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Session {
    Operator,
    Viewer { room: String, meeting: String },
    Screen { room: String },
}

impl From<Caller> for Session {
    fn from(caller: Caller) -> Self {
        match caller {
            Caller::Operator => Self::Operator,
            Caller::Reader { grant: Grant::Viewer { room, meeting }, .. } => Self::Viewer { room, meeting },
            Caller::Reader { grant: Grant::Screen { room }, .. } => Self::Screen { room },
        }
    }
}

/// Say what the token or cookie allows
#[utoipa::path(get, path = "/session", operation_id = "session",
    responses((status = 200, description = "OK", body = Session)))]
pub async fn get_session(Extension(caller): Extension<Caller>) -> Json<Session> {
    Json(caller.into())
}

/// Trade the token for a cookie, since a browser cannot put a header on a WebSocket
#[utoipa::path(post, path = "/session", operation_id = "open_session",
    responses((status = 200, description = "OK", body = Session)))]
pub async fn open_session(
    State(state): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> (CookieJar, Json<Session>) {
    // Behind a proxy that terminates TLS, only the origin shows that the browser uses it.
    let has_https_origin = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = state.authenticator.create_cookie(&caller, state.site.uses_tls || has_https_origin);
    (CookieJar::new().add(cookie), Json(caller.into()))
}
