//! Remembers the voice of a meeting's speaker, and deletes remembered voices.

use std::sync::Arc;

use super::{MeetingRegistry, ServiceError};
use crate::diarization::RememberedVoice;
use crate::storage::Write;
use crate::types::SpeakerId;

impl MeetingRegistry {
    /// Stores the voice of `speaker` under `name`, together with what is already remembered under that name.
    pub fn remember_voice(&self, name: String, meeting_id: &str, speaker: SpeakerId) -> Result<(), ServiceError> {
        if self.storage().directory.is_none() {
            return Err(ServiceError::Conflict("nothing is stored in this run; start it with --data DIR"));
        }
        let voiceprints = self.get(meeting_id)?.create_voiceprints(speaker)?;
        if voiceprints.is_empty() {
            return Err(ServiceError::Conflict(
                "a voice needs 5 s of speech, in a meeting that is running or has ended within a day and since the \
                 daemon started; `scribed voices add` remembers one from a recording",
            ));
        }
        self.storage().add_voice(RememberedVoice { name, voiceprints })?;
        self.publish_voices()
    }

    pub fn delete_voice(&self, name: &str) -> Result<(), ServiceError> {
        let voices = self.storage().reader.list_voices()?;
        let voice = RememberedVoice::find(&voices, name).ok_or(ServiceError::NotFound("voice"))?;
        let result = self.storage().writer.execute(Write::DeleteVoice { name: voice.name.clone() });
        self.publish_voices()?;
        Ok(result?)
    }

    /// Replaces the copy of the voices that each open meeting has, if they have changed since the last call.
    pub fn publish_voices(&self) -> Result<(), ServiceError> {
        let voices = Arc::new(self.storage().reader.list_voices()?);
        if self.published_voices.swap(voices.clone()) != voices {
            let voices: Arc<[RememberedVoice]> = voices[..].into();
            for meeting in self.list_open() {
                meeting.set_remembered_voices(voices.clone());
            }
        }
        Ok(())
    }
}
