//! Derives the names of recordings and rooms from file paths.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::audio::{FileStems, STANDARD_INPUT};

/// Returns the stem of each of `paths`. A duplicate gets a numeric suffix, so that no two files share a room, an
/// output file or a recording id.
pub fn derive_unique_names(paths: &[PathBuf]) -> Vec<String> {
    let mut used_keys = HashSet::new();
    let mut names = Vec::new();
    for path in paths {
        let stem = if path == Path::new(STANDARD_INPUT) {
            "stdin".into()
        } else {
            sanitize_name(&path.file_stem().unwrap_or_default().to_string_lossy())
        };
        let mut name = stem.clone();
        let mut suffix = 1;
        // Some file systems ignore case, and the NIST formats write white space as `_`.
        while !used_keys.insert(name.to_lowercase().replace(char::is_whitespace, "_")) {
            suffix += 1;
            name = format!("{stem}-{suffix}");
        }
        names.push(name);
    }
    names
}

/// Returns the name of the meeting that `paths` record: the common part of their stems, or else their directory.
pub fn derive_meeting_name(paths: &[PathBuf]) -> String {
    let common_part = FileStems::from_paths(paths).shared;
    if !common_part.is_empty() {
        return sanitize_name(&common_part);
    }
    let directory_name = paths.first().and_then(|path| path.parent()?.file_name()).unwrap_or_default();
    sanitize_name(&directory_name.to_string_lossy())
}

/// Replaces control characters, which could end a line, and leading `;`, which starts a comment in the NIST formats.
fn sanitize_name(name: &str) -> String {
    let trimmed = name.trim_start_matches(';');
    let sanitized = "_".repeat(name.len() - trimmed.len()) + &trimmed.replace(char::is_control, "_");
    if sanitized.is_empty() { "meeting".into() } else { sanitized }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duplicate_stems_get_numeric_suffixes() {
        let paths = ["a/board.wav", "b/Board.flac", "board-2.wav", "a b.wav", "a_b.wav", "a\nb.wav"].map(Into::into);
        assert_eq!(derive_unique_names(&paths), ["board", "Board-2", "board-2-2", "a b", "a_b-2", "a_b-3"]);
    }

    #[test]
    fn meeting_name_falls_back_to_the_directory() {
        assert_eq!(derive_meeting_name(&["board/ann.wav", "board/bob.wav"].map(Into::into)), "board");
        assert_eq!(derive_meeting_name(&["ann.wav", "bob.wav"].map(Into::into)), "meeting");
    }
}
