//! Runs blocking and CPU-heavy work outside the async worker threads.

use std::sync::Arc;

use axum::body::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::errors::{ApiError, ApiResult};
use super::{AppState, auth::Caller, limits::MAX_READER_DOWNLOAD_BYTES};
use crate::service::{Service, ServiceError};

impl AppState {
    /// Runs `task` on the blocking pool. A query needs it, and so does a call to a meeting's or a room's task.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Arc<Service>) -> Result<T, ServiceError> + Send + 'static,
    ) -> ApiResult<T> {
        let service = self.service.clone();
        let result = tokio::task::spawn_blocking(move || task(&service)).await.map_err(|_| ApiError::internal())?;
        Ok(result?)
    }

    /// Builds a large response body. For a reader, `build` runs on one of the readers' threads, and the body counts
    /// against [`MAX_READER_DOWNLOAD_BYTES`] until it has been sent.
    pub async fn build_download(
        &self,
        caller: &Caller,
        build: impl FnOnce(&Arc<Service>) -> Result<Vec<u8>, ServiceError> + Send + 'static,
    ) -> ApiResult<Bytes> {
        if caller.is_operator() {
            return self.run_blocking(build).await.map(Bytes::from);
        }
        let thread_permit = self.limits.reader_threads.clone().acquire_owned().await;
        // The task owns the permit, because it goes on if the request is cancelled.
        let (bytes, _) = self.run_blocking(move |service| Ok((build(service)?, thread_permit))).await?;
        let byte_count = bytes.len().min(MAX_READER_DOWNLOAD_BYTES) as u32;
        let permit = self.limits.reader_download_bytes.clone().try_acquire_many_owned(byte_count);
        let permit = permit.map_err(|_| ServiceError::Unavailable("too many downloads are under way"))?;
        Ok(Bytes::from_owner(ReaderDownload { bytes, _memory_permit: permit }))
    }
}

struct ReaderDownload {
    bytes: Vec<u8>,
    _memory_permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for ReaderDownload {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
