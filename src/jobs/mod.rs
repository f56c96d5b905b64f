//! Work outside the rooms: files that are uploaded into the archive, and the streams and files of API clients.

mod api_job;
mod audio_pipe;
mod permits;
#[cfg(test)]
mod tests;
mod upload;

use std::fs::File;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use api_job::{ApiJob, JobEvent, JobOptions, Transcription};
pub use audio_pipe::StreamInput;
pub use permits::{Permit, PermitPool};

use crate::config::{Config, UPLOADS_ROOM};
use crate::meeting::{MeetingRegistry, ServiceError};
use crate::recognizer::StreamFactory;
use crate::storage::StorageError;

pub struct JobRunner {
    /// The general settings, without those that describe local microphones.
    config: Config,
    recognizer: Arc<dyn StreamFactory>,
    meetings: Arc<MeetingRegistry>,
    upload_permits: PermitPool,
    stream_permits: PermitPool,
    shutdown: CancellationToken,
    running_jobs: TaskTracker,
}

/// A file that a request's body is written to, and its slot among the files that may be transcribed at once.
pub struct UploadSlot {
    /// It has no name, so no crash can leave it behind.
    pub file: File,
    permit: Permit,
}

impl JobRunner {
    /// Once `shutdown` is cancelled, no job starts and no file is read further.
    pub fn new(
        config: &Config,
        recognizer: Arc<dyn StreamFactory>,
        meetings: Arc<MeetingRegistry>,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            config: config.for_external_audio(),
            recognizer,
            meetings,
            upload_permits: PermitPool::new(
                config.server.max_uploads.get(),
                "too many recordings are being transcribed",
            ),
            stream_permits: PermitPool::new(config.server.max_streams.get(), "too many streams are open"),
            shutdown,
            running_jobs: TaskTracker::new(),
        }
    }

    pub fn reserve_upload_slot(&self) -> Result<UploadSlot, ServiceError> {
        let permit = self.upload_permits.try_acquire()?;
        let directory = self.meetings.storage().directory.as_ref();
        let path = directory.map_or_else(std::env::temp_dir, |directory| directory.path.clone());
        let file = tempfile::tempfile_in(&path).map_err(|cause| StorageError::Io { path, cause })?;
        Ok(UploadSlot { file, permit })
    }

    /// Interrupts the uploads, and waits for all jobs. The shutdown token must have been cancelled.
    pub async fn stop(&self) {
        for meeting in self.meetings.list_open() {
            if meeting.get_metadata().room == UPLOADS_ROOM {
                meeting.interrupt_upload();
            }
        }
        self.running_jobs.close();
        self.running_jobs.wait().await;
    }

    fn check_not_stopping(&self) -> Result<(), ServiceError> {
        if self.shutdown.is_cancelled() { Err(ServiceError::STOPPING) } else { Ok(()) }
    }
}
