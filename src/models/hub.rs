//! The conventions of the Hugging Face hub: its environment variables, its URLs and the layout of its local cache.

use std::{env, ffi::OsString, path::PathBuf};

use super::manifest::{Manifest, PinnedFile};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// Returns `HF_HOME` if it is set.
pub fn get_home_directory() -> Option<PathBuf> {
    read_variable("HF_HOME").map(PathBuf::from)
}

/// Returns the directory in which Hugging Face's own tools cache the pinned revision. It may not exist.
pub fn get_snapshot_directory(manifest: &Manifest) -> Option<PathBuf> {
    let home = get_home_directory().or_else(|| Some(dirs::home_dir()?.join(".cache/huggingface")))?;
    let repository = format!("models--{}", manifest.repository.replace('/', "--"));
    Some(home.join("hub").join(repository).join("snapshots").join(&manifest.revision))
}

/// Returns the URL of `file` at `HF_ENDPOINT`, or at the public hub if that is unset.
pub fn get_file_url(manifest: &Manifest, file: &PinnedFile) -> String {
    let endpoint = read_variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
    let endpoint = endpoint.to_string_lossy();
    format!("{}/{}/resolve/{}/{}", endpoint.trim_end_matches('/'), manifest.repository, manifest.revision, file.name)
}

/// Reads an environment variable. An empty value counts as unset, since container files often leave variables empty.
fn read_variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
