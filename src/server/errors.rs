//! The errors of request handlers, and the JSON in which clients receive them.

use axum::body::{HttpBody, to_bytes};
use axum::http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, extract::Request, middleware::Next};
use serde_json::{Value, json};

use super::compat;
use crate::service::ServiceError;
use crate::storage::StorageError;
use crate::transcript::EditError;

pub type ApiResult<T> = Result<T, ApiError>;

/// Builds the JSON body of an error response from its status and message.
pub type ErrorFormatter = fn(StatusCode, &str) -> Value;

/// An error response. Its body is plain text until [`format_error_response`] converts it.
#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden() -> Self {
        Self::new(StatusCode::FORBIDDEN, "this link does not allow that")
    }

    pub fn internal() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "an internal error")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, self.message).into_response()
    }
}

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        Self::from(&error)
    }
}

impl From<&ServiceError> for ApiError {
    fn from(error: &ServiceError) -> Self {
        use ServiceError::*;
        let status = match error {
            NotFound(_) | Edit(EditError::UnknownUtterance(_) | EditError::UnknownSpeaker(_)) => StatusCode::NOT_FOUND,
            Edit(EditError::InvalidSplit { .. } | EditError::InvalidJoin(_)) => StatusCode::BAD_REQUEST,
            Conflict(_) | Edit(_) => StatusCode::CONFLICT,
            Invalid(_) | Audio(_) | Lm(_) => StatusCode::BAD_REQUEST,
            Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            NotStored(_) => StatusCode::INSUFFICIENT_STORAGE,
            Storage(cause) if matches!(**cause, StorageError::Io { .. }) => StatusCode::INSUFFICIENT_STORAGE,
            Storage(_) | Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

fn format_error(_status: StatusCode, message: &str) -> Value {
    json!({ "error": message })
}

/// Middleware that converts a plain-text error, from a handler or from axum, to the JSON of the request's API.
pub async fn format_error_response(request: Request, next: Next) -> Response {
    let has_request_body = !request.body().is_end_stream();
    let formatter = compat::get_error_formatter(request.uri().path()).unwrap_or(format_error);
    let response = next.run(request).await;
    if response.status().as_u16() < 400 {
        return response;
    }
    let (mut head, body) = response.into_parts();
    // An unread request body closes the connection, which the client must know before it sends another request.
    if has_request_body {
        head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if head.status == StatusCode::SERVICE_UNAVAILABLE {
        head.headers.insert(RETRY_AFTER, HeaderValue::from_static("2"));
    }
    if head.headers.get(CONTENT_TYPE).is_some_and(|content_type| content_type == "application/json") {
        return Response::from_parts(head, body);
    }
    let message = match to_bytes(body, usize::MAX).await {
        Ok(bytes) if !bytes.is_empty() => String::from_utf8_lossy(&bytes).into_owned(),
        _ => head.status.to_string(),
    };
    head.headers.remove(CONTENT_TYPE);
    head.headers.remove(CONTENT_LENGTH);
    let error = formatter(head.status, &message);
    (head, Json(error)).into_response()
}
