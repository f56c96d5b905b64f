//! Queries of meetings and rooms, on a pool of connections that the writer never waits for.

use std::path::Path;

use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, params};

use super::migrations::{CHECKPOINT_FORMAT, get_format_version};
use super::{
    Checkpoint, CustomTerms, MeetingMetadata, RoomRecord, StorageError, StoredMeeting, connection, event_record,
};
use crate::transcript::Event;
use crate::types::Time;

pub struct StorageReader {
    idle_connections: Receiver<Connection>,
    returned_connections: Sender<Connection>,
}

/// Returns its connection to the pool when it is dropped.
struct Lease<'a> {
    connection: Option<Connection>,
    pool: &'a Sender<Connection>,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            let _ = self.pool.send(connection);
        }
    }
}

impl StorageReader {
    /// Opens all connections now, so that they still work if the file is removed later.
    pub(super) fn open(location: &Path, connection_count: usize) -> Result<Self, StorageError> {
        let open_connection = |_| {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_URI;
            let connection = connection::connect(location, flags)?;
            // The first query opens the WAL.
            get_format_version(&connection)?;
            Ok(connection)
        };
        Ok(Self::from_connections((0..connection_count).map(open_connection).collect::<Result<_, StorageError>>()?))
    }

    /// Opens the database in `directory` without changing any file. An older format is read as it is.
    pub fn open_read_only(directory: &Path) -> Result<Self, StorageError> {
        let connection = connection::open_read_only(directory).map_err(|error| error.in_directory(directory))?;
        Ok(Self::from_connections(vec![connection]))
    }

    fn from_connections(connections: Vec<Connection>) -> Self {
        let (returned_connections, idle_connections) = crossbeam_channel::bounded(connections.len());
        for connection in connections {
            returned_connections.send(connection).expect("the pool has capacity for all");
        }
        Self { idle_connections, returned_connections }
    }

    /// Runs `query` as soon as a connection is idle.
    pub(super) fn run_query<T>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, StorageError>,
    ) -> Result<T, StorageError> {
        let mut lease = Lease { connection: None, pool: &self.returned_connections };
        query(lease.connection.insert(self.idle_connections.recv().expect("the pool holds its own sender")))
    }

    /// Replaces the idle connections by ones to an empty database.
    pub(super) fn close(&self) -> Result<(), StorageError> {
        for _closed in self.idle_connections.try_iter().collect::<Vec<_>>() {
            let _ = self.returned_connections.send(Connection::open_in_memory()?);
        }
        Ok(())
    }

    /// Returns the highest `seq` that was ever stored.
    pub fn get_last_seq(&self) -> Result<u64, StorageError> {
        self.run_query(|connection| {
            Ok(connection.query_row("SELECT seq FROM numbering", [], |row| row.get::<_, i64>(0))? as u64)
        })
    }

    /// Returns the default for a room that has nothing stored.
    pub fn get_room(&self, name: &str) -> Result<RoomRecord, StorageError> {
        let parse_room = |row: &Row| {
            Ok(RoomRecord {
                is_off_record: row.get("off_record")?,
                screen_token: row.get("screen_token")?,
                next_meeting_terms: parse_terms(row)?,
            })
        };
        self.run_query(|connection| {
            Ok(connection
                .query_row("SELECT * FROM rooms WHERE name = ?", [name], parse_room)
                .optional()?
                .unwrap_or_default())
        })
    }

    pub fn get_metadata(&self, id: &str) -> Result<Option<MeetingMetadata>, StorageError> {
        self.run_query(|connection| Ok(select_meetings(connection, "id = ?", [id])?.pop()))
    }

    /// Returns the meetings newest first, from the one after the id `before`.
    pub fn list_meetings(&self, before: Option<&str>, limit: u32) -> Result<Vec<MeetingMetadata>, StorageError> {
        let condition = "?1 IS NULL OR (started, id) < (SELECT started, id FROM meetings WHERE id = ?1)
            ORDER BY started DESC, id DESC LIMIT ?2";
        self.run_query(|connection| select_meetings(connection, condition, params![before, limit]))
    }

    /// Returns the meetings that have not ended, newest first.
    pub fn list_unfinished_meetings(&self) -> Result<Vec<MeetingMetadata>, StorageError> {
        self.run_query(|connection| select_meetings(connection, "NOT ended ORDER BY started DESC", []))
    }

    /// Returns the meetings that have ended and that started before `timestamp`.
    pub fn list_ended_meetings(&self, timestamp: Timestamp) -> Result<Vec<MeetingMetadata>, StorageError> {
        self.run_query(|connection| select_meetings(connection, "ended AND started < ?", [timestamp.as_millisecond()]))
    }

    /// Reads all of a meeting from one snapshot of the database.
    pub fn load_meeting(&self, id: &str) -> Result<Option<StoredMeeting>, StorageError> {
        self.run_query(|connection| {
            let snapshot = connection.unchecked_transaction()?;
            let Some(metadata) = select_meetings(&snapshot, "id = ?", [id])?.pop() else { return Ok(None) };
            let mut query =
                snapshot.prepare_cached("SELECT seq, meeting, json FROM events WHERE meeting = ? ORDER BY seq")?;
            let events = query.query_map([id], parse_event)?.filter_map(Result::transpose).collect::<Result<_, _>>()?;
            Ok(Some(StoredMeeting { metadata, events, checkpoint: select_checkpoint(&snapshot, id)? }))
        })
    }
}

fn select_meetings(
    connection: &Connection,
    condition: &str,
    values: impl Params,
) -> Result<Vec<MeetingMetadata>, StorageError> {
    let mut query = connection.prepare_cached(&format!("SELECT * FROM meetings WHERE {condition}"))?;
    Ok(query.query_map(values, parse_metadata)?.collect::<Result<_, _>>()?)
}

fn select_checkpoint(connection: &Connection, meeting_id: &str) -> Result<Checkpoint, StorageError> {
    if get_format_version(connection)? < CHECKPOINT_FORMAT {
        return Ok(Checkpoint::default());
    }
    let parse_checkpoint = |row: &Row| {
        let partials = row.get_ref("partials")?.as_bytes().ok().and_then(event_record::parse_utterances);
        if partials.is_none() {
            tracing::warn!("the checkpoint of meeting {meeting_id} in meetings.sqlite is damaged and was skipped");
        }
        Ok(Checkpoint {
            is_dynamic_room: row.get("is_dynamic_room")?,
            partials: partials.unwrap_or_default(),
            speakers: row.get("speakers")?,
        })
    };
    let query = "SELECT * FROM checkpoints LEFT JOIN speaker_checkpoints USING (meeting) WHERE meeting = ?";
    Ok(connection.query_row(query, [meeting_id], parse_checkpoint).optional()?.unwrap_or_default())
}

fn parse_terms(row: &Row) -> rusqlite::Result<CustomTerms> {
    Ok(CustomTerms { vocabulary: row.get("vocabulary")?, agenda: row.get("agenda")? })
}

pub(super) fn parse_metadata(row: &Row) -> rusqlite::Result<MeetingMetadata> {
    Ok(MeetingMetadata {
        id: row.get("id")?,
        room: row.get("room")?,
        title: row.get("title")?,
        started: Timestamp::from_millisecond(row.get("started")?).unwrap_or_default(),
        duration: Time::from_millis(row.get::<_, i64>("millis")? as u64),
        has_ended: row.get("ended")?,
        failure: row.get("failure")?,
        viewer_token: row.get("viewer_token")?,
        terms: parse_terms(row)?,
    })
}

/// Parses the event in a row of `events`. An unreadable one is logged and skipped, so that it costs nothing else.
pub(super) fn parse_event(row: &Row) -> rusqlite::Result<Option<Event>> {
    let event = row.get_ref("json")?.as_bytes().ok().and_then(event_record::parse_event);
    if event.is_none() {
        tracing::warn!(
            "event {} of meeting {} in meetings.sqlite is damaged and was skipped; a backup may still have it",
            row.get::<_, i64>("seq")?,
            row.get::<_, String>("meeting")?,
        );
    }
    Ok(event)
}
