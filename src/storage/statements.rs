//! The writes that the database takes, and their SQL. Each may be repeated, since a commit that was reported as failed
//! can still have reached the disk.

use std::sync::Arc;

use rusqlite::{Transaction, params};

use super::{Checkpoint, CustomTerms, MeetingMetadata, RoomRecord, event_record, voices};
use crate::diarization::RememberedVoice;
use crate::transcript::Event;

pub enum Write {
    UpdateMeeting(Box<MeetingUpdate>),
    DeleteMeeting { id: String },
    UpdateRoom { name: String, record: RoomRecord },
    StoreVoice(RememberedVoice),
    DeleteVoice { name: String },
}

/// The changes to one meeting since its last successful write. The meeting is created if it is missing.
pub struct MeetingUpdate {
    pub metadata: MeetingMetadata,
    pub added_events: Vec<Arc<Event>>,
    pub removed_seqs: Vec<u64>,
    /// `None` deletes the stored one.
    pub checkpoint: Option<Checkpoint>,
}

impl Write {
    /// Returns whether the write has removed something of which the WAL must keep no copy.
    pub(super) fn execute(&self, transaction: &Transaction) -> rusqlite::Result<bool> {
        match self {
            Self::UpdateMeeting(update) => {
                upsert_metadata(transaction, &update.metadata)?;
                update_events(transaction, update)?;
                let has_deleted_checkpoint =
                    update_checkpoint(transaction, &update.metadata.id, update.checkpoint.as_ref())?;
                Ok(has_deleted_checkpoint || update.added_events.iter().any(|event| event.is_edit()))
            }
            Self::DeleteMeeting { id } => {
                transaction.execute("DELETE FROM meetings WHERE id = ?", [id])?;
                Ok(true)
            }
            Self::UpdateRoom { name, record } => {
                let CustomTerms { vocabulary, agenda } = &record.next_meeting_terms;
                let values = params![name, record.is_off_record, record.screen_token, vocabulary, agenda];
                transaction.execute("REPLACE INTO rooms VALUES (?, ?, ?, ?, ?)", values)?;
                Ok(false)
            }
            Self::StoreVoice(voice) => voices::store_voice(transaction, voice).map(|()| true),
            Self::DeleteVoice { name } => {
                transaction.execute("DELETE FROM voices WHERE name = ?", [name])?;
                Ok(true)
            }
        }
    }

    /// Returns whether the write is acknowledged only once the WAL has no copy of what it removed.
    pub(super) fn is_erasure(&self) -> bool {
        matches!(self, Self::DeleteMeeting { .. } | Self::DeleteVoice { .. })
    }
}

fn upsert_metadata(transaction: &Transaction, metadata: &MeetingMetadata) -> rusqlite::Result<usize> {
    let statement = "INSERT INTO meetings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE
        SET title = ?3, millis = ?5, ended = ?6, failure = ?7, vocabulary = ?9, agenda = ?10";
    transaction.prepare_cached(statement)?.execute(params![
        metadata.id,
        metadata.room,
        metadata.title,
        metadata.started.as_millisecond(),
        metadata.duration.millis() as i64,
        metadata.has_ended,
        metadata.failure,
        metadata.viewer_token,
        metadata.terms.vocabulary,
        metadata.terms.agenda,
    ])
}

fn update_events(transaction: &Transaction, update: &MeetingUpdate) -> rusqlite::Result<()> {
    for seq in &update.removed_seqs {
        transaction.prepare_cached("DELETE FROM events WHERE seq = ?")?.execute([*seq as i64])?;
    }
    for event in &update.added_events {
        let text = event.utterance().map(|utterance| &utterance.text);
        let values = params![event.seq as i64, update.metadata.id, text, event_record::format_event(event)];
        transaction.prepare_cached("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)")?.execute(values)?;
    }
    if let Some(last) = update.added_events.last() {
        transaction.prepare_cached("UPDATE numbering SET seq = max(seq, ?)")?.execute([last.seq as i64])?;
    }
    Ok(())
}

/// Returns whether speaker embeddings were deleted.
fn update_checkpoint(
    transaction: &Transaction,
    meeting_id: &str,
    checkpoint: Option<&Checkpoint>,
) -> rusqlite::Result<bool> {
    let Some(checkpoint) = checkpoint else {
        transaction.prepare_cached("DELETE FROM checkpoints WHERE meeting = ?")?.execute([meeting_id])?;
        return Ok(transaction
            .prepare_cached("DELETE FROM speaker_checkpoints WHERE meeting = ?")?
            .execute([meeting_id])?
            > 0);
    };
    let values = params![meeting_id, checkpoint.is_dynamic_room, event_record::format_utterances(&checkpoint.partials)];
    transaction.prepare_cached("REPLACE INTO checkpoints VALUES (?, ?, ?)")?.execute(values)?;
    if let Some(speakers) = &checkpoint.speakers {
        transaction
            .prepare_cached("REPLACE INTO speaker_checkpoints VALUES (?, ?)")?
            .execute(params![meeting_id, speakers])?;
    }
    Ok(false)
}
