//! Creates, finds and deletes meetings. It keeps one task for each meeting that is in use, so each has one writer.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;
use std::{fs, io};

use arc_swap::ArcSwap;
use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::command::Command;
use super::task::MeetingTask;
use super::{Grant, GrantTable, MeetingHandle, ServiceError};
use crate::asr::decode::BiasingContext;
use crate::diarization::RememberedVoice;
use crate::recognizer::StreamFactory;
use crate::storage::{Checkpoint, MeetingMetadata, Storage, StorageError, StoredMeeting, Write};
use crate::transcript::{SequenceCounter, WireEvent};

/// How many ended meetings may wait in memory until they can be stored.
const MAX_UNSAVED_MEETINGS: usize = 32;
/// How many ended meetings stay in memory for the sake of their speaker embeddings.
const MAX_MEETINGS_WITH_EMBEDDINGS: usize = 8;
const NOT_FOUND: ServiceError = ServiceError::NotFound("meeting");

/// What all meetings' tasks share.
#[derive(Clone)]
pub struct MeetingDependencies {
    pub storage: Arc<Storage>,
    pub recognizer: Arc<dyn StreamFactory>,
    pub default_context: Arc<BiasingContext>,
    pub sequence_counter: SequenceCounter,
}

pub struct NewMeeting {
    /// Its id gets a number if it is taken.
    pub metadata: MeetingMetadata,
    pub is_dynamic_room: bool,
    /// Gets every event from the first, however far it lags.
    pub observer: Option<Sender<Arc<WireEvent>>>,
}

impl From<MeetingMetadata> for NewMeeting {
    fn from(metadata: MeetingMetadata) -> Self {
        Self { metadata, is_dynamic_room: false, observer: None }
    }
}

pub struct MeetingRegistry {
    pub grants: GrantTable,
    pub(super) published_voices: ArcSwap<Vec<RememberedVoice>>,
    dependencies: MeetingDependencies,
    /// It is never held across a query or a call to a task.
    state: Mutex<RegistryState>,
}

#[derive(Default)]
struct RegistryState {
    /// The meetings that have a task, oldest first.
    open: Vec<MeetingHandle>,
    /// The ids of all stored meetings and of all since then. A deleted meeting's id is not given out again.
    taken_ids: HashSet<String>,
    ids_being_deleted: HashSet<String>,
    /// Counts the removals from `open`. A meeting that was read before one may be outdated.
    generation: u64,
}

impl RegistryState {
    fn find_open(&self, id: &str) -> Result<Option<MeetingHandle>, ServiceError> {
        if self.ids_being_deleted.contains(id) {
            return Err(NOT_FOUND);
        }
        Ok(self.open.iter().find(|meeting| meeting.id() == id).cloned())
    }
}

impl MeetingRegistry {
    pub fn new(
        storage: Arc<Storage>,
        recognizer: Arc<dyn StreamFactory>,
        default_context: Arc<BiasingContext>,
    ) -> Result<Self, StorageError> {
        let stored = storage.reader.list_meetings(None, u32::MAX)?;
        let sequence_counter = SequenceCounter::new(storage.reader.get_last_seq()?);
        let taken_ids = stored.iter().map(|metadata| metadata.id.clone()).collect();
        let registry = Self {
            grants: GrantTable::default(),
            published_voices: ArcSwap::from_pointee(storage.reader.list_voices()?),
            dependencies: MeetingDependencies { storage, recognizer, default_context, sequence_counter },
            state: Mutex::new(RegistryState { taken_ids, ..RegistryState::default() }),
        };
        for metadata in &stored {
            registry.add_viewer_grant(metadata);
        }
        Ok(registry)
    }

    pub fn storage(&self) -> &Storage {
        &self.dependencies.storage
    }

    /// Returns the biasing context of the general settings.
    pub fn default_context(&self) -> &Arc<BiasingContext> {
        &self.dependencies.default_context
    }

    /// Starts a meeting. It does not wait for the disk.
    pub fn create(&self, NewMeeting { mut metadata, is_dynamic_room, observer }: NewMeeting) -> MeetingHandle {
        let mut state = self.state.lock();
        let numbered_ids = (2..).map(|number| format!("{}-{number}", metadata.id));
        let id = std::iter::once(metadata.id.clone()).chain(numbered_ids).find(|id| !state.taken_ids.contains(id));
        metadata.id = id.expect("the numbers never run out");
        state.taken_ids.insert(metadata.id.clone());
        self.add_viewer_grant(&metadata);

        let id = metadata.id.clone();
        let checkpoint = Checkpoint { is_dynamic_room, ..Checkpoint::default() };
        let empty = StoredMeeting { metadata, events: Vec::new(), checkpoint };
        let mut task = MeetingTask::load(self.dependencies.clone(), empty, observer, Instant::now());
        task.announce_start(Instant::now());
        state.open.push_mut(self.spawn_task(task, id)).clone()
    }

    /// Returns the meeting's handle, and loads the meeting if it has no task.
    pub fn get(&self, id: &str) -> Result<MeetingHandle, ServiceError> {
        loop {
            let generation = {
                let state = self.state.lock();
                if let Some(meeting) = state.find_open(id)? {
                    return Ok(meeting);
                }
                state.generation
            };
            let stored = self.storage().reader.load_meeting(id)?.ok_or(NOT_FOUND)?;
            let mut task = MeetingTask::load(self.dependencies.clone(), stored, None, Instant::now());
            // If its end was never stored, as after a failed deletion, no stream is left to end it.
            task.handle_command(Command::Close, Instant::now());
            let mut state = self.state.lock();
            if state.generation == generation && state.find_open(id)?.is_none() {
                return Ok(state.open.push_mut(self.spawn_task(task, id.into())).clone());
            }
        }
    }

    /// Starts the task of a meeting that the last run of the daemon left unfinished. It must be resumed or closed.
    pub fn open_unfinished(&self, stored: StoredMeeting) -> MeetingHandle {
        let id = stored.metadata.id.clone();
        let task = MeetingTask::load(self.dependencies.clone(), stored, None, Instant::now());
        self.state.lock().open.push_mut(self.spawn_task(task, id)).clone()
    }

    /// Returns the meeting's handle if it has a task.
    pub fn find_open(&self, id: &str) -> Option<MeetingHandle> {
        self.state.lock().find_open(id).ok().flatten()
    }

    pub fn list_open(&self) -> Vec<MeetingHandle> {
        self.state.lock().open.clone()
    }

    /// Does not load the transcript.
    pub fn get_metadata(&self, id: &str) -> Result<MeetingMetadata, ServiceError> {
        let open = self.state.lock().find_open(id)?;
        match open {
            Some(meeting) => Ok(meeting.get_metadata()),
            None => self.storage().reader.get_metadata(id)?.ok_or(NOT_FOUND),
        }
    }

    /// Returns the meetings newest first, from the one after the id `before`.
    /// The first page also has those that are not in the database yet.
    pub fn list(&self, before: Option<&str>, limit: u32) -> Result<Vec<MeetingMetadata>, ServiceError> {
        // These come first, or a meeting that is stored in between would be missed.
        let statuses: Vec<_> = self.list_open().iter().map(MeetingHandle::get_status).collect();
        let mut page = self.storage().reader.list_meetings(before, limit)?;
        for status in statuses {
            match page.iter_mut().find(|stored| stored.id == status.metadata.id) {
                Some(stored) => *stored = status.get_metadata(),
                None if before.is_none() && !status.is_in_database => page.insert(0, status.get_metadata()),
                None => {}
            }
        }
        Ok(page)
    }

    /// Deletes a meeting, its recording and its link. Its stream is cancelled, if it has one.
    pub fn delete(&self, id: &str) -> Result<(), ServiceError> {
        let metadata = self.get_metadata(id)?;
        let open = {
            let mut state = self.state.lock();
            let open = state.find_open(id)?;
            state.open.retain(|meeting| meeting.id() != id);
            state.ids_being_deleted.insert(id.into());
            open
        };
        self.grants.revoke(&metadata.viewer_token);
        let result = self.delete_stored_data(id, open);
        let mut state = self.state.lock();
        state.ids_being_deleted.remove(id);
        state.generation += 1;
        result
    }

    /// Returns why some meeting is not stored whole, or why the next one would not be.
    pub fn get_storage_error(&self) -> Option<String> {
        let removal = self.storage().check_file_present().err().map(|error| error.to_string());
        removal.or_else(|| {
            self.list_open().iter().find_map(|meeting| Some(meeting.get_status().storage_error?.to_string()))
        })
    }

    /// Stops the tasks of the meetings that are over, stored and not in use at `now`.
    pub fn evict_unused(&self, now: Instant) {
        let mut state = self.state.lock();
        let has_embeddings =
            |meeting: &&MeetingHandle| meeting.get_status().embeddings_expire_at.is_some_and(|expiry| now < expiry);
        let retained = state.open.iter().rev().filter(has_embeddings).take(MAX_MEETINGS_WITH_EMBEDDINGS);
        let retained_ids: Vec<String> = retained.map(|meeting| meeting.id().to_owned()).collect();
        let is_unused = |meeting: &MeetingHandle| {
            meeting.is_unique() && !meeting.is_active() && !retained_ids.iter().any(|id| id == meeting.id())
        };
        let open_count = state.open.len();
        state.open.retain(|meeting| !is_unused(meeting) || !meeting.get_status().is_saved);
        let excess_count =
            state.open.iter().filter(|meeting| is_unused(meeting)).count().saturating_sub(MAX_UNSAVED_MEETINGS);
        let lost: Vec<_> = state.open.extract_if(.., |meeting| is_unused(meeting)).take(excess_count).collect();
        state.generation += u64::from(state.open.len() < open_count);
        drop(state);
        for meeting in lost {
            tracing::error!(
                "the rest of meeting {} is lost: {MAX_UNSAVED_MEETINGS} later ones wait to be stored",
                meeting.id()
            );
        }
    }

    fn delete_stored_data(&self, id: &str, open: Option<MeetingHandle>) -> Result<(), ServiceError> {
        open.map_or(Ok(()), |meeting| meeting.detach())?;
        // The audio goes first, since on a full disk the database needs space to delete.
        if let Some(path) = self.storage().get_audio_directory(id)
            && let Err(cause) = fs::remove_dir_all(&path)
            && cause.kind() != io::ErrorKind::NotFound
        {
            return Err(StorageError::Io { path, cause }.into());
        }
        Ok(self.storage().writer.execute(Write::DeleteMeeting { id: id.into() })?)
    }

    fn spawn_task(&self, task: MeetingTask, id: String) -> MeetingHandle {
        MeetingHandle::spawn(task, id, self.dependencies.storage.clone())
    }

    fn add_viewer_grant(&self, metadata: &MeetingMetadata) {
        self.grants.insert(
            &metadata.viewer_token,
            Grant::Viewer { room: metadata.room.clone(), meeting: metadata.id.clone() },
        );
    }
}
