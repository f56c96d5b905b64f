//! The data directory and its SQLite database. `docs/daemon.md` describes what is stored.
//!
//! All writes go through one [`StorageWriter`] thread. Queries use the connections of a [`StorageReader`].

mod backup;
mod connection;
mod data_directory;
mod error;
mod event_record;
mod migrations;
mod reader;
mod records;
mod search;
mod statements;
#[cfg(test)]
mod tests;
mod token;
mod voices;
mod writer;

use std::path::{Path, PathBuf};

pub use backup::{create_backup, restore_backup};
pub use data_directory::DataDirectory;
pub use error::StorageError;
pub use reader::StorageReader;
pub use records::{Checkpoint, CustomTerms, MeetingMetadata, RoomRecord, StoredMeeting};
pub use search::SearchHit;
pub use statements::{MeetingUpdate, Write};
pub use token::{generate_token, is_bearer_token};
pub use writer::{StorageWriter, WriteResult};

use connection::DatabaseFile;

/// A long query delays other queries only when all of these are in use.
const READER_COUNT: usize = 3;

pub struct Storage {
    pub reader: StorageReader,
    pub writer: StorageWriter,
    /// Without one, the database is in memory and no audio is recorded.
    pub directory: Option<DataDirectory>,
    file: Option<DatabaseFile>,
}

impl Storage {
    /// Locks `data_directory` and opens its database, which is created or migrated if necessary.
    pub fn open(data_directory: Option<&Path>) -> Result<Self, StorageError> {
        let Some(path) = data_directory else {
            let location = PathBuf::from(format!("file:/{}?vfs=memdb", generate_token()));
            let connection = connection::open_in_memory(&location)?;
            let reader = StorageReader::open(&location, READER_COUNT)?;
            return Ok(Self { reader, writer: StorageWriter::start(connection, None), directory: None, file: None });
        };
        Self::open_database(path, Some(DataDirectory::open_exclusive(path)?))
    }

    /// Opens the database in `data_directory` for a brief change, also beside a daemon that has locked the directory.
    pub fn open_shared(data_directory: &Path) -> Result<Self, StorageError> {
        match DataDirectory::open_exclusive(data_directory) {
            // An older daemon must not have its database migrated under it.
            Err(StorageError::InUse(_)) if migrations::is_current(&connection::open_read_only(data_directory)?)? => {
                Self::open_database(data_directory, None)
            }
            directory => Self::open_database(data_directory, Some(directory?)),
        }
    }

    fn open_database(path: &Path, directory: Option<DataDirectory>) -> Result<Self, StorageError> {
        let (connection, file) = connection::open_writable(path).map_err(|error| error.in_directory(path))?;
        // SQLite would take a relative path that starts with `file:` for a URI.
        let location =
            std::path::absolute(&file.path).map_err(|cause| StorageError::Io { path: path.into(), cause })?;
        let reader = StorageReader::open(&location, READER_COUNT)?;
        let writer = StorageWriter::start(connection, Some(file.clone()));
        Ok(Self { reader, writer, directory, file: Some(file) })
    }

    /// Returns the directory for the recording of `meeting_id`, which may not exist.
    pub fn get_audio_directory(&self, meeting_id: &str) -> Option<PathBuf> {
        self.directory.as_ref().map(|directory| directory.get_audio_directory(meeting_id))
    }

    /// Fails if the database file has been removed or replaced.
    pub fn check_file_present(&self) -> Result<(), StorageError> {
        self.file.as_ref().map_or(Ok(()), DatabaseFile::check_present)
    }

    /// Finishes the queued writes, moves the WAL into the database file and closes it. Every later query fails.
    pub fn close(&self) -> WriteResult {
        self.check_file_present()?;
        self.reader.close()?;
        self.writer.close()
    }
}
