//! The errors of the data directory and the database.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use super::data_directory::get_database_path;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot use {}: {cause}; check its owner and free space, or pass another --data", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("another scribed is using {}; stop it, or pass another --data", .0.display())]
    InUse(PathBuf),
    #[error("no meetings are kept in {}; pass the daemon's directory as --data", .0.display())]
    Empty(PathBuf),
    #[error("the meetings are stored in format {0}, which needs a newer scribed")]
    NewerFormat(usize),
    #[error("the database failed: {0}")]
    Database(rusqlite::Error),
    #[error(
        "{} is damaged ({cause}); bring back a backup with `scribed restore`, or move the file away to start empty",
        path.display()
    )]
    Corrupt { path: PathBuf, cause: String },
    #[error("{} is there without its database; put the database back, or move this file away too", .0.display())]
    OrphanedWal(PathBuf),
    #[error(
        "{} has been removed or replaced; move it back, or export the meetings from the archive before you restart",
        .0.display()
    )]
    Removed(PathBuf),
    #[error("{} does not hold a valid token; delete the file, and the next start generates a new one", .0.display())]
    InvalidToken(PathBuf),
    #[error("{} is not empty; give a new directory for the backup", .0.display())]
    BackupExists(PathBuf),
    #[error("cannot copy {} to {}: {cause}; check the permissions and the free space", from.display(), to.display())]
    Copy { from: PathBuf, to: PathBuf, cause: io::Error },
    #[error("another program is reading the database, so deleted text stays in its log until that has finished")]
    WalInUse,
    #[error("the database takes no more writes, because its queue is full or it is closed")]
    WriterUnavailable,
}

impl From<rusqlite::Error> for StorageError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Corrupt { path: get_database_path(Path::new("")), cause: error.to_string() }
            }
            _ => Self::Database(error),
        }
    }
}

impl StorageError {
    /// Completes the path in a corruption error: SQLite's errors do not name their file.
    pub fn in_directory(self, directory: &Path) -> Self {
        match self {
            Self::Corrupt { cause, .. } => Self::Corrupt { path: get_database_path(directory), cause },
            other => other,
        }
    }

    /// Returns whether another program holds the write lock.
    pub(super) fn is_busy(&self) -> bool {
        matches!(self, Self::Database(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }
}
