//! The interface to a meeting's task.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use tokio::sync::watch;

use super::command::{Command, Reply};
use super::task::MeetingTask;
use super::{MeetingRecorder, MeetingStatus, ServiceError, StopReason, Subscription, TermsUpdate, recovery};
use crate::audio::erase_recorded_span;
use crate::diarization::{RememberedVoice, Voiceprint};
use crate::export::Document;
use crate::recognizer::{StreamHandle, StreamOptions};
use crate::storage::{MeetingMetadata, Storage, StorageError};
use crate::threads::{call_task, send_command, spawn_thread};
use crate::transcript::{Edit, EventPayload, Utterance};
use crate::types::{SpeakerId, Time};

const COMMAND_QUEUE_CAPACITY: usize = 256;

/// A method that returns a `Result` waits for the task, so async code must call it on a blocking thread.
/// One that changes the meeting returns once the change is stored, or has gone out with `"stored": false`.
#[derive(Clone)]
pub struct MeetingHandle(Arc<SharedHandle>);

struct SharedHandle {
    id: String,
    storage: Arc<Storage>,
    audio_directory: Option<PathBuf>,
    commands: Sender<Command>,
    status: watch::Receiver<MeetingStatus>,
}

pub struct MeetingStreamOptions {
    pub stream: StreamOptions,
    /// For a live room, the instant from which the meeting's clock also follows the wall clock.
    pub wall_clock_start: Option<Instant>,
    pub records_audio: bool,
}

/// The inputs for a meeting's audio.
pub struct MeetingStream {
    pub handle: StreamHandle,
    pub recorder: Option<MeetingRecorder>,
}

impl MeetingHandle {
    pub(super) fn spawn(task: MeetingTask, id: String, storage: Arc<Storage>) -> Self {
        let audio_directory = storage.get_audio_directory(&id);
        let (commands, queue) = crossbeam_channel::bounded(COMMAND_QUEUE_CAPACITY);
        let status = task.watch_status();
        spawn_thread("meeting", move || task.run(&queue));
        Self(Arc::new(SharedHandle { id, storage, audio_directory, commands, status }))
    }

    /// Returns whether this is the only handle of its meeting.
    pub(super) fn is_unique(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn get_status(&self) -> MeetingStatus {
        self.0.status.borrow().clone()
    }

    pub fn get_metadata(&self) -> MeetingMetadata {
        self.get_status().get_metadata()
    }

    pub fn is_active(&self) -> bool {
        self.0.status.borrow().phase.is_active()
    }

    /// Completes once the recognizer's last event has been broadcast.
    pub async fn wait_until_inactive(&self) {
        let _ = self.0.status.clone().wait_for(|status| !status.phase.is_active()).await;
    }

    /// Like [`Self::wait_until_inactive`], for a thread outside the async runtime.
    pub fn block_until_inactive(&self) {
        let runtime =
            tokio::runtime::Builder::new_current_thread().build().expect("a runtime without drivers cannot fail");
        runtime.block_on(self.wait_until_inactive());
    }

    /// Opens the one stream whose events make the transcript. The meeting ends when it does, unless [`Self::stop`]
    /// has said otherwise. The stream gets the meeting's own terms, its speakers from before a restart, and the
    /// remembered voices.
    pub fn open_stream(&self, mut options: MeetingStreamOptions) -> Result<MeetingStream, ServiceError> {
        match self.0.storage.reader.list_voices() {
            Ok(voices) => options.stream.remembered_voices = voices.into(),
            Err(error) => tracing::warn!("cannot read the remembered voices, so nobody is named by voice: {error}"),
        }
        let recorder = self.0.audio_directory.clone().filter(|_| options.records_audio).map(MeetingRecorder::start);
        let (handle, context_update) = self.call(|reply| Command::OpenStream {
            options: Box::new(options.stream),
            wall_clock_start: options.wall_clock_start,
            recorder: recorder.clone(),
            reply,
        })?;
        if let Some(update) = context_update {
            update.apply();
        }
        Ok(MeetingStream { handle, recorder })
    }

    /// Adds an event that changes no utterance, unless the meeting is over.
    pub fn announce(&self, payload: EventPayload) {
        self.send(Command::Announce(payload));
    }

    /// Stops the wall clock, and sets what happens when the stream ends. Only the first call counts.
    pub fn stop(&self, reason: StopReason) {
        self.send(Command::Stop(reason));
    }

    /// Goes on with a meeting that the last run of the daemon left unfinished. The outage until `time` becomes a gap.
    pub fn resume(&self, time: Time, is_off_record: bool) {
        self.send(Command::Resume { time, is_off_record });
    }

    /// Ends a meeting that has no stream, such as one that the last run of the daemon left unfinished.
    pub fn close(&self) -> Result<(), ServiceError> {
        self.send(Command::Close);
        self.wait_for_storage()
    }

    /// Notes why an upload's transcript is incomplete.
    pub fn set_failure(&self, failure: String) {
        self.send(Command::SetFailure { failure, cancels_stream: false });
    }

    /// Cancels an upload that is still being transcribed, because the daemon is stopping.
    pub fn interrupt_upload(&self) {
        self.send(Command::SetFailure { failure: recovery::UPLOAD_INTERRUPTED.into(), cancels_stream: true });
    }

    pub fn set_title(&self, title: Option<String>) -> Result<(), ServiceError> {
        self.send(Command::SetTitle(title));
        self.wait_for_storage()
    }

    /// Changes the meeting's own terms, which then apply to all audio that is not decoded yet.
    pub fn update_terms(&self, update: TermsUpdate) -> Result<(), ServiceError> {
        if let Some(context_update) = self.call(|reply| Command::UpdateTerms(update, reply))? {
            context_update.apply();
        }
        self.wait_for_storage()
    }

    /// Applies `edit`, and its consequences to the vocabulary and the recording.
    /// Returns the last utterance that it changed or added.
    pub fn edit(&self, edit: Edit) -> Result<Option<Utterance>, ServiceError> {
        let outcome = self.call(|reply| Command::Edit(edit, reply))??;
        if let Some(update) = outcome.context_update {
            update.apply();
        }
        if let Some(span) = outcome.erased_span {
            self.erase_audio(span, outcome.recorder)?;
        }
        self.wait_for_storage()?;
        Ok(outcome.utterance)
    }

    /// Returns the speakers for whom [`Self::create_voiceprints`] has a result.
    pub fn list_rememberable_speakers(&self) -> Result<Vec<SpeakerId>, ServiceError> {
        self.call(Command::ListRememberableSpeakers)
    }

    pub(super) fn create_voiceprints(&self, speaker: SpeakerId) -> Result<Vec<Voiceprint>, ServiceError> {
        self.call(|reply| Command::CreateVoiceprints(speaker, reply))
    }

    pub(super) fn set_remembered_voices(&self, voices: Arc<[RememberedVoice]>) {
        self.send(Command::SetRememberedVoices(voices));
    }

    pub fn subscribe(&self, after_seq: u64) -> Result<Subscription, ServiceError> {
        self.call(|reply| Command::Subscribe { after_seq, reply })
    }

    pub fn get_document(&self) -> Result<Document, ServiceError> {
        self.call(Command::GetDocument)
    }

    /// Waits until all changes so far are stored, or have gone out with `"stored": false`.
    pub fn wait_for_storage(&self) -> Result<(), ServiceError> {
        self.call(Command::WaitForStorage)
    }

    /// Queues a write of all that is not stored, without waiting for the next retry or for the result.
    pub fn flush(&self) -> Result<(), ServiceError> {
        self.call(Command::Flush)
    }

    /// Cancels the stream. When it returns, the task begins no more writes and the recorder has stopped.
    pub(super) fn detach(&self) -> Result<(), ServiceError> {
        if let Some(recorder) = self.call(Command::Detach)? {
            recorder.stop();
        }
        Ok(())
    }

    fn erase_audio(&self, span: Range<Time>, recorder: Option<MeetingRecorder>) -> Result<(), StorageError> {
        let Some(path) = self.0.audio_directory.clone() else { return Ok(()) };
        let result = match recorder {
            Some(recorder) => recorder.erase(span),
            None if path.exists() => erase_recorded_span(&path, span),
            None => Ok(()),
        };
        result.map_err(|cause| StorageError::Io { path, cause })
    }

    fn send(&self, command: Command) {
        send_command(&self.0.commands, command);
    }

    fn call<T>(&self, create_command: impl FnOnce(Reply<T>) -> Command) -> Result<T, ServiceError> {
        call_task(&self.0.commands, create_command).map_err(|_| ServiceError::Internal)
    }
}
