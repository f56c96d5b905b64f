//! Writes an uploaded recording from the request body to a temporary file.

use std::{fs::File, io, time::Duration};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::{Stream, StreamExt};
use tokio::io::AsyncWriteExt;

use super::errors::{ApiError, ApiResult};
use super::{AppState, limits::MAX_UPLOAD_BYTES};
use crate::service::UploadSlot;

/// An upload that makes no progress for this long fails, which releases its permit.
pub const UPLOAD_STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Checks the declared size of `body`, and reserves a slot for it. The body is returned unread.
pub async fn admit_upload(state: &AppState, body: Body) -> ApiResult<(UploadSlot, Body)> {
    check_size(body.size_hint().lower())?;
    match state.run_blocking(|service| service.jobs.reserve_upload_slot()).await {
        Ok(slot) => Ok((slot, body)),
        Err(error) => {
            // With the body unread, the client would see a reset connection in place of the status that makes it retry.
            let drain_body = body.into_data_stream().all(async |chunk| chunk.is_ok());
            let _ = tokio::time::timeout(UPLOAD_STALL_TIMEOUT, drain_body).await;
            Err(error)
        }
    }
}

/// Appends all `chunks` to `file`.
pub async fn write_chunks<E>(chunks: impl Stream<Item = Result<Bytes, E>>, file: &File) -> ApiResult<()> {
    let mut chunks = std::pin::pin!(chunks);
    let mut file = tokio::fs::File::from(file.try_clone().map_err(to_write_error)?);
    let mut byte_count = 0;
    while let Some(chunk) = tokio::time::timeout(UPLOAD_STALL_TIMEOUT, chunks.next()).await.map_err(to_read_error)? {
        let chunk = chunk.map_err(to_read_error)?;
        byte_count += chunk.len() as u64;
        check_size(byte_count)?;
        file.write_all(&chunk).await.map_err(to_write_error)?;
    }
    file.flush().await.map_err(to_write_error)
}

fn check_size(byte_count: u64) -> ApiResult<()> {
    if byte_count > MAX_UPLOAD_BYTES {
        let message = format!("an upload may have {} GB", MAX_UPLOAD_BYTES / 1_000_000_000);
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(())
}

pub fn to_write_error(cause: io::Error) -> ApiError {
    ApiError::new(StatusCode::INSUFFICIENT_STORAGE, format!("cannot keep the upload: {cause}"))
}

pub fn to_read_error<E>(_cause: E) -> ApiError {
    ApiError::bad_request("the upload broke off")
}
