//! Transcribes an uploaded file into a new meeting, in the time that the rooms leave.

use jiff::ZonedDateTime;

use super::{JobRunner, UploadSlot};
use crate::audio::AudioFile;
use crate::config::UPLOADS_ROOM;
use crate::frontend::FrontEnd;
use crate::meeting::{MeetingHandle, MeetingStream, MeetingStreamOptions, ServiceError};
use crate::recognizer::WorkloadClass;
use crate::storage::MeetingMetadata;
use crate::threads::{catch_panic, spawn_thread};
use crate::types::Time;

impl JobRunner {
    /// Returns once the file has a meeting, whose title is `file_name`.
    pub fn start_upload(
        &self,
        UploadSlot { file, permit }: UploadSlot,
        file_name: String,
    ) -> Result<MeetingHandle, ServiceError> {
        let file = AudioFile::from_file(file, file_name.as_ref())?;
        let mut front_end = FrontEnd::new(0, file.format, &self.config.front_end_options())?;
        let running_job = self.running_jobs.token();
        self.check_not_stopping()?;

        let metadata =
            MeetingMetadata { title: Some(file_name), ..MeetingMetadata::new(UPLOADS_ROOM, &ZonedDateTime::now()) };
        let meeting = self.meetings.create(metadata.into());
        let mut options =
            self.config.stream_options(UPLOADS_ROOM, WorkloadClass::Batch, self.meetings.default_context().clone());
        options.expected_duration = file.duration_seconds().map(Time::from_seconds);
        let options = MeetingStreamOptions {
            stream: options,
            wall_clock_start: None,
            records_audio: self.config.meetings.record,
        };
        let MeetingStream { handle: mut stream, recorder } = meeting.open_stream(options)?;
        // `stop` may have missed this meeting.
        if self.shutdown.is_cancelled() {
            meeting.interrupt_upload();
        }
        if let Some(recorder) = recorder {
            let mut recording = recorder.create_queue(0, front_end.channel_count(), true);
            front_end = front_end.with_tap(Box::new(move |time, hop| recording.push(time, hop)));
        }

        let own_meeting = meeting.clone();
        spawn_thread("upload", move || {
            let _guards = (permit, running_job);
            catch_panic(|| {
                if let Err(error) = stream.push_file(file, front_end) {
                    own_meeting.set_failure(error.to_string());
                }
                stream.finish();
            });
            own_meeting.block_until_inactive();
        });
        meeting.wait_for_storage()?;
        Ok(meeting)
    }
}
