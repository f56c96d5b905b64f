//! Pins a model to one revision of a Hugging Face repository, and each of its files to a hash.

use std::{collections::BTreeMap, io, path::Path};

use serde::Deserialize;

use super::ModelError;

/// Describes one pinned model.
pub struct Manifest {
    /// What messages call the model, such as "speech model".
    pub description: &'static str,
    /// The disk space that its downloads and converted files take together, for error messages.
    required_bytes: u64,
    pub(super) repository: String,
    pub(super) revision: String,
    /// Keyed by the name of the file's TOML table.
    pub(super) files: BTreeMap<String, PinnedFile>,
}

#[derive(Deserialize)]
struct ManifestFile {
    repository: String,
    revision: String,
    #[serde(flatten)]
    files: BTreeMap<String, PinnedFile>,
}

#[derive(Deserialize)]
pub(super) struct PinnedFile {
    /// The path in the repository.
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

impl Manifest {
    /// Parses a built-in manifest, and panics if it is invalid.
    ///
    /// `text` is TOML with `repository`, `revision`, and for each file a table with `name`, `bytes` and `sha256`.
    pub fn from_toml(text: &str, description: &'static str, required_bytes: u64) -> Self {
        let ManifestFile { repository, revision, files } =
            toml::from_str(text).expect("the built-in manifest is valid");
        Self { description, required_bytes, repository, revision, files }
    }

    /// Returns the commit hash of the pinned revision.
    pub fn revision(&self) -> &str {
        &self.revision
    }

    pub(super) fn create_cache_error(&self, path: &Path, cause: io::Error) -> ModelError {
        ModelError::Cache { path: path.into(), cause, required_bytes: self.required_bytes }
    }

    pub(super) fn create_read_error(&self, path: &Path, cause: io::Error) -> ModelError {
        let mut file_names: Vec<String> = self.files.values().map(|file| file.name.clone()).collect();
        file_names.sort();
        ModelError::Unreadable { path: path.into(), cause, file_names }
    }
}
