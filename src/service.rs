//! Starts and stops the meetings, rooms and jobs. The server and the command line reach them only through here.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

pub use crate::jobs::{ApiJob, JobEvent, JobOptions, Permit, PermitPool, StreamInput, Transcription, UploadSlot};
pub use crate::meeting::{Grant, GrantTable, MeetingHandle, ServiceError, StopReason, Subscription, TermsUpdate};
pub use crate::room::{
    ChannelLevel, IngestConnection, IngestMessage, RECONNECT_TIMEOUT, ReplayOptions, RoomActivity, RoomHandle,
    RoomKind, RoomStatus, RunningReplay,
};

use crate::audio::read_recorded_clip;
use crate::config::Config;
use crate::jobs::JobRunner;
use crate::meeting::{MeetingRegistry, find_expired_meetings, get_resume_time};
use crate::recognizer::{Metrics, Recognizer, WorkloadClass};
use crate::room::RoomRegistry;
use crate::storage::Storage;
use crate::threads::spawn_thread;
use crate::types::Time;

const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);
const RETENTION_INTERVAL: Duration = Duration::from_secs(60);

pub struct Service {
    pub meetings: Arc<MeetingRegistry>,
    pub rooms: RoomRegistry,
    pub jobs: JobRunner,
    pub metrics: Metrics,
    /// It is cancelled when the service begins to stop.
    pub shutdown: CancellationToken,
    config: Config,
}

impl Service {
    /// Creates a service that has no rooms yet. Their streams will have `room_class`.
    pub fn new(
        config: &Config,
        storage: Storage,
        recognizer: Recognizer,
        room_class: WorkloadClass,
    ) -> Result<Arc<Self>, ServiceError> {
        let recognizer = Arc::new(recognizer);
        let default_context = recognizer.engine.default_context.clone();
        let meetings = Arc::new(MeetingRegistry::new(Arc::new(storage), recognizer.clone(), default_context)?);
        let shutdown = CancellationToken::new();
        Ok(Arc::new(Self {
            rooms: RoomRegistry::new(config.clone(), room_class, meetings.clone()),
            metrics: recognizer.metrics.clone(),
            jobs: JobRunner::new(config, recognizer, meetings.clone(), shutdown.clone()),
            meetings,
            shutdown,
            config: config.clone(),
        }))
    }

    pub fn storage(&self) -> &Storage {
        self.meetings.storage()
    }

    /// Resumes or closes the meetings that the last run left unfinished, and then opens the rooms that have been added.
    /// A meeting of a dynamic room is resumed only if `resumes_dynamic_rooms`.
    pub fn start(self: &Arc<Self>, resumes_dynamic_rooms: bool) -> Result<(), ServiceError> {
        for metadata in self.storage().reader.list_unfinished_meetings()? {
            let Some(stored) = self.storage().reader.load_meeting(&metadata.id)? else { continue };
            let resumption = get_resume_time(&stored, Timestamp::now()).and_then(|time| {
                let creates_room = stored.checkpoint.is_dynamic_room && resumes_dynamic_rooms;
                let room =
                    if creates_room { self.rooms.add_dynamic(&metadata.room) } else { self.rooms.get(&metadata.room) };
                Some((room.ok()?, time))
            });
            let meeting = self.meetings.open_unfinished(stored);
            if resumption.is_none_or(|(room, time)| room.resume_meeting(meeting.clone(), time).is_err()) {
                meeting.close()?;
            }
        }
        for room in self.rooms.list() {
            room.open()?;
        }
        for meeting in self.meetings.list_open() {
            meeting.wait_for_storage()?;
        }
        let service = self.clone();
        spawn_thread("maintenance", move || service.run_maintenance());
        Ok(())
    }

    /// Deletes a meeting that is over, or an upload at any stage.
    pub fn delete_meeting(&self, id: &str) -> Result<(), ServiceError> {
        for room in self.rooms.list() {
            if room.get_status().meeting.is_some_and(|meeting| meeting.id() == id) {
                room.clear_meeting(id)?;
            }
        }
        self.meetings.delete(id)
    }

    /// Returns `span` of a meeting's recording as a WAV file.
    pub fn read_audio_clip(&self, meeting_id: &str, span: Range<Time>) -> Result<Vec<u8>, ServiceError> {
        let directory = self.storage().get_audio_directory(&self.meetings.get_metadata(meeting_id)?.id);
        directory
            .and_then(|directory| read_recorded_clip(&directory, span).ok())
            .ok_or(ServiceError::NotFound("recording"))
    }

    /// Stops all meetings for `reason`, and waits for their last revisions and for all jobs.
    pub async fn stop(self: &Arc<Self>, reason: StopReason) {
        self.shutdown.cancel();
        let service = self.clone();
        tokio::task::spawn_blocking(move || service.rooms.stop(reason))
            .await
            .expect("stopping the rooms does not panic");
        self.jobs.stop().await;
        for meeting in self.meetings.list_open() {
            meeting.wait_until_inactive().await;
        }
    }

    /// Writes what is not stored yet, and closes the database. [`Self::stop`] must have completed.
    pub fn close_storage(&self) -> Result<(), ServiceError> {
        for meeting in self.meetings.list_open() {
            meeting.flush()?;
        }
        Ok(self.storage().close()?)
    }

    fn run_maintenance(&self) {
        let mut was_file_present = true;
        let mut next_retention = Instant::now();
        while !self.shutdown.is_cancelled() {
            let presence = self.storage().check_file_present();
            if let Err(error) = &presence
                && was_file_present
            {
                tracing::error!("{error}");
            }
            was_file_present = presence.is_ok();
            self.meetings.evict_unused(Instant::now());
            if Instant::now() >= next_retention {
                next_retention = Instant::now() + RETENTION_INTERVAL;
                if let Err(error) = self.delete_expired_meetings() {
                    tracing::error!("cannot erase old meetings: {error}");
                }
                // `scribed voices` may have changed them.
                if let Err(error) = self.meetings.publish_voices() {
                    tracing::error!("cannot read the remembered voices: {error}");
                }
            }
            std::thread::sleep(MAINTENANCE_INTERVAL);
        }
    }

    fn delete_expired_meetings(&self) -> Result<(), ServiceError> {
        for (id, days) in find_expired_meetings(&self.storage().reader, &self.config, Timestamp::now())? {
            self.delete_meeting(&id)?;
            tracing::info!("erased meeting {id}, which was over {days} days old");
        }
        Ok(())
    }
}
