//! Provides the files of every pinned model: from a local directory, from the Hugging Face cache, or by download.
//!
//! A model's own module describes it in a [`Manifest`] and opens a [`ModelCache`] for it. Under the cache's lock it
//! fetches the published files, which are verified against their hashes, and may store a converted form of them.

mod cache;
mod download;
mod error;
mod hub;
mod manifest;
mod optional;

use std::path::PathBuf;

use serde::Deserialize;

pub use cache::{LockedCache, ModelCache};
pub use error::ModelError;
pub use manifest::Manifest;
pub use optional::{RetryPolicy, load_optional_model};

/// The `[model]` section of the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    /// A directory that holds the published files, for offline use. Nothing is downloaded if it is set.
    #[serde(rename = "folder")]
    pub source_directory: Option<PathBuf>,
    /// The directory for downloads and converted files. The default is `scribed` in `HF_HOME` or the user's cache.
    #[serde(rename = "cache")]
    pub cache_directory: Option<PathBuf>,
}
