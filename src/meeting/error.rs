//! The errors of requests to meetings, rooms and jobs, sorted by what the caller can do about them.

use std::sync::Arc;

use crate::audio::AudioError;
use crate::lm::LmError;
use crate::storage::StorageError;
use crate::transcript::EditError;

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error("there is no such {0}")]
    NotFound(&'static str),
    /// The request does not fit the current state.
    #[error("{0}")]
    Conflict(&'static str),
    /// The request is wrong in any state.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}; try again later")]
    Unavailable(&'static str),
    /// The change has been made in memory, and its write is retried.
    #[error("that is in effect, but would be forgotten by a restart, because {0}")]
    NotStored(Arc<StorageError>),
    /// A panic was caught while the request was handled.
    #[error("an internal error")]
    Internal,
    #[error(transparent)]
    Audio(#[from] AudioError),
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    Storage(#[from] Arc<StorageError>),
    #[error(transparent)]
    Lm(#[from] LmError),
}

impl ServiceError {
    pub const STOPPING: Self = Self::Unavailable("the daemon is stopping");
}

impl From<StorageError> for ServiceError {
    fn from(error: StorageError) -> Self {
        Self::Storage(error.into())
    }
}
