//! The data directory, which only its owner can read and only one daemon can use.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::{StorageError, generate_token, is_bearer_token};
use crate::private_files;

pub(super) const AUDIO_DIRECTORY: &str = "audio";
/// A generated token has 32 characters. One under this length is truncated, and could be guessed.
const MIN_TOKEN_CHARS: usize = 16;

pub(super) fn get_database_path(directory: &Path) -> PathBuf {
    directory.join("meetings.sqlite")
}

pub struct DataDirectory {
    pub path: PathBuf,
    _lock: File,
}

impl DataDirectory {
    pub fn get_default_path() -> PathBuf {
        dirs::data_dir().unwrap_or_default().join("scribed")
    }

    /// Creates the directory if it is missing, and locks it until the result is dropped.
    pub fn open_exclusive(path: &Path) -> Result<Self, StorageError> {
        let io_error = |cause| StorageError::Io { path: path.into(), cause };
        private_files::create_directory(path).map_err(io_error)?;
        // A directory that holds other files may be shared on purpose. Our files in it are private all the same.
        #[cfg(unix)]
        if fs::read_dir(path).map_err(io_error)?.next().is_none() {
            let _ = fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        }
        let lock = private_files::create_file(&path.join("lock")).map_err(io_error)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StorageError::InUse(path.into()),
            TryLockError::Error(cause) => io_error(cause),
        })?;
        Ok(Self { path: path.into(), _lock: lock })
    }

    pub(super) fn get_audio_directory(&self, meeting_id: &str) -> PathBuf {
        self.path.join(AUDIO_DIRECTORY).join(meeting_id)
    }

    pub fn get_token_path(&self) -> PathBuf {
        self.path.join("token")
    }

    /// Returns the operator's token, which is generated on first use. It is kept so that open pages outlive a restart.
    pub fn load_token(&self) -> Result<String, StorageError> {
        let path = self.get_token_path();
        let io_error = |cause| StorageError::Io { path: path.clone(), cause };
        if !path.exists() {
            private_files::write_file(&path, &(generate_token() + "\n")).map_err(io_error)?;
        }
        let token = String::from_utf8_lossy(&fs::read(&path).map_err(io_error)?).trim().to_owned();
        if token.len() < MIN_TOKEN_CHARS || !is_bearer_token(&token) {
            return Err(StorageError::InvalidToken(path));
        }
        Ok(token)
    }
}
