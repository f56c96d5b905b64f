//! The router, with its middleware, and the handlers of scribed's own API.
//!
//! The doc comments of handlers, of `ToSchema` types and of `IntoParams` fields are published in `/openapi.json`.

mod edits;
mod events;
mod health;
mod ingest;
mod meetings;
mod page;
mod rooms;
mod session;
mod vocabulary;
mod voices;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::header::{CACHE_CONTROL, HeaderName, HeaderValue};
use axum::routing::get;
use axum::{Json, Router, middleware};
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::{router::OpenApiRouter, routes};

pub use health::HEALTHY_BODY;

use super::{AppState, auth, compat, errors, limits, site};

const SECURITY_HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

#[derive(OpenApi)]
#[openapi(info(title = "scribed", description = "Rooms, meetings and their transcripts."), security(("token" = [])))]
struct ApiDocument;

/// Builds the router. Each layer applies only to the routes that are added before it.
pub fn build_router(state: &Arc<AppState>) -> Router {
    let mut router = build_api_router()
        .merge(compat::build_router().route_layer(middleware::from_fn(auth::require_operator)))
        .route_layer(middleware::from_fn_with_state(state.clone(), auth::authenticate_request))
        .fallback(get(page::get_static_file))
        .layer(DefaultBodyLimit::max(limits::MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(state.clone(), site::check_host_and_origin))
        .layer(middleware::from_fn(errors::format_error_response))
        .layer(SetResponseHeaderLayer::if_not_present(CACHE_CONTROL, HeaderValue::from_static("no-store")));
    for (name, value) in SECURITY_HEADERS {
        let layer = SetResponseHeaderLayer::overriding(HeaderName::from_static(name), HeaderValue::from_static(value));
        router = router.layer(layer);
    }
    // A supervisor's probe may have any `Host`, and these responses reveal nothing.
    router.route("/healthz", get(HEALTHY_BODY)).route("/readyz", get(health::get_readiness)).with_state(state.clone())
}

/// Builds the routes that `/openapi.json` describes, and that route itself.
fn build_api_router() -> Router<Arc<AppState>> {
    let (router, mut document) = OpenApiRouter::with_openapi(ApiDocument::openapi())
        .routes(routes!(rooms::get_status))
        .routes(routes!(rooms::start_meeting, rooms::end_meeting))
        .routes(routes!(rooms::set_off_record))
        .routes(routes!(rooms::get_screen_link, rooms::renew_screen_link, rooms::revoke_screen_link))
        .routes(routes!(ingest::open_ingest_socket))
        .routes(routes!(meetings::list_meetings))
        .routes(routes!(meetings::search_utterances))
        .routes(routes!(meetings::set_title, meetings::delete_meeting))
        .routes(routes!(meetings::get_viewer_link))
        .routes(routes!(meetings::get_viewer_qr_code))
        .routes(routes!(meetings::get_audio_clip))
        .routes(routes!(edits::edit_utterance))
        .routes(routes!(edits::edit_speaker))
        .routes(routes!(edits::add_utterance, edits::move_utterances))
        .routes(routes!(edits::split_utterance))
        .routes(routes!(edits::join_utterances))
        .routes(routes!(voices::get_speaker_choices))
        .routes(routes!(voices::list_voices, voices::remember_voice, voices::delete_voice))
        .routes(routes!(vocabulary::get_vocabulary, vocabulary::set_vocabulary))
        .routes(routes!(vocabulary::add_agenda))
        .routes(routes!(vocabulary::get_next_vocabulary, vocabulary::set_next_vocabulary))
        .routes(routes!(vocabulary::add_next_agenda))
        .routes(routes!(health::get_metrics))
        .route_layer(RequestBodyTimeoutLayer::new(limits::STALL_TIMEOUT))
        // An upload has its own, longer timeout.
        .routes(routes!(meetings::upload_recording))
        .route_layer(middleware::from_fn(auth::require_operator))
        // These handlers check a reader's access themselves.
        .routes(routes!(session::get_session, session::open_session))
        .routes(routes!(rooms::list_rooms))
        .routes(routes!(events::open_event_socket))
        .routes(routes!(meetings::get_summary))
        .routes(routes!(meetings::get_transcript))
        .routes(routes!(meetings::export_transcript))
        .split_for_parts();
    document.info.license = None;
    let bearer_scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer_scheme);
    router.route("/openapi.json", get(async move || Json(document)))
}
