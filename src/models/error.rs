//! The errors of providing a model. Each message says what the user can do.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error(
        "cannot download the {model} from {url}: {cause}; check the network and run again, \
         or fetch it elsewhere and pass --set model.folder=DIR"
    )]
    Download { model: &'static str, url: String, cause: String },
    #[error("cannot read {}: {cause}; model.folder must hold the model's {}", path.display(), file_names.join(" and "))]
    Unreadable { path: PathBuf, cause: io::Error, file_names: Vec<String> },
    #[error("{} is not the pinned model file (its SHA-256 differs); download it again", path.display())]
    HashMismatch { path: PathBuf },
    #[error(
        "cannot keep the model in {}: {cause}; it needs {} free, or pass --set model.cache=DIR",
        path.display(),
        format_size(*required_bytes)
    )]
    Cache { path: PathBuf, cause: io::Error, required_bytes: u64 },
}

/// Formats `bytes` for the user, as in `2.5 GB` or `29 MB`.
pub(super) fn format_size(bytes: u64) -> String {
    if bytes >= 1_000_000_000 {
        format!("{:.1} GB", bytes as f64 / 1e9)
    } else {
        format!("{} MB", bytes.div_ceil(1_000_000))
    }
}
