//! The table of remembered voices.

use std::sync::Arc;

use rusqlite::{Connection, Row, params};

use super::migrations::{VOICES_FORMAT, get_format_version};
use super::{Storage, StorageError, StorageReader, Write};
use crate::diarization::{RememberedVoice, Voiceprint};

impl Storage {
    /// Stores `voice` together with what is already remembered under its name, and returns the result.
    pub fn add_voice(&self, voice: RememberedVoice) -> Result<RememberedVoice, Arc<StorageError>> {
        let voice = voice.merge_with_existing(&self.reader.list_voices()?);
        self.writer.execute(Write::StoreVoice(voice.clone()))?;
        Ok(voice)
    }
}

impl StorageReader {
    /// Returns the remembered voices in the order of their names.
    pub fn list_voices(&self) -> Result<Vec<RememberedVoice>, StorageError> {
        self.run_query(|connection| {
            if get_format_version(connection)? < VOICES_FORMAT {
                return Ok(Vec::new());
            }
            let mut voices: Vec<RememberedVoice> = Vec::new();
            let mut query = connection.prepare_cached("SELECT * FROM voices ORDER BY name, model")?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let name: String = row.get("name")?;
                let voiceprint = parse_voiceprint(row)?;
                match voices.last_mut() {
                    Some(voice) if voice.name == name => voice.voiceprints.push(voiceprint),
                    _ => voices.push(RememberedVoice { name, voiceprints: vec![voiceprint] }),
                }
            }
            Ok(voices)
        })
    }
}

fn parse_voiceprint(row: &Row) -> rusqlite::Result<Voiceprint> {
    let bytes: Vec<u8> = row.get("embedding")?;
    let centroid = bytes.as_chunks().0.iter().map(|value| f32::from_le_bytes(*value)).collect();
    Ok(Voiceprint { model_id: row.get("model")?, seconds: row.get("seconds")?, centroid })
}

/// Replaces the voiceprints that `voice.name` has for the same models.
pub(super) fn store_voice(connection: &Connection, voice: &RememberedVoice) -> rusqlite::Result<()> {
    for Voiceprint { model_id, seconds, centroid } in &voice.voiceprints {
        let bytes: Vec<u8> = centroid.iter().flat_map(|value| value.to_le_bytes()).collect();
        connection.execute("REPLACE INTO voices VALUES (?, ?, ?, ?)", params![voice.name, model_id, seconds, bytes])?;
    }
    Ok(())
}
