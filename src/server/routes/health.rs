//! The health checks for supervisors, and the metrics for Prometheus.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::IntoResponse;
use prometheus_client::{encoding::text::encode, metrics::gauge::ConstGauge, registry::Registry};

use crate::server::{AppState, errors::ApiResult};

pub const HEALTHY_BODY: &str = "ok\n";

pub async fn get_readiness(State(state): State<Arc<AppState>>) -> impl IntoResponse {
    if state.service.shutdown.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    } else {
        (StatusCode::OK, HEALTHY_BODY)
    }
}

/// Get the metrics for Prometheus
#[utoipa::path(get, path = "/metrics", operation_id = "metrics",
    responses((status = 200, description = "OK", body = String, content_type = "application/openmetrics-text")))]
pub async fn get_metrics(State(state): State<Arc<AppState>>) -> ApiResult<impl IntoResponse> {
    let client_count = state.shutdown.receiver_count();
    let text = state.run_blocking(move |service| {
        let meeting_count = service.rooms.list().iter().filter(|room| room.get_status().has_active_meeting()).count();
        let is_storage_failing = service.meetings.get_storage_error().is_some();
        let mut registry = Registry::with_prefix("scribed");
        service.metrics.register(&mut registry);
        for (name, help, value) in [
            ("clients", "Open event sockets", client_count),
            ("meetings_running", "Rooms with a meeting", meeting_count),
            ("storage_failing", "Whether captions wait to be stored", is_storage_failing.into()),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a String cannot fail");
        Ok(text)
    });
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text.await?))
}
