//! Creates and inspects data directories.

use std::{fs, path::Path};

use serde_json::Value;
use tempfile::TempDir;

use super::{ProcessOutput, create_command, parse_utterances, run_command};

/// Creates a data directory with the demo meeting, as format 1 stored it.
pub fn create_format_1_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("meetings.sqlite"), include_bytes!("../../store/format-1.sqlite")).unwrap();
    directory
}

pub fn open_database(data_directory: impl AsRef<Path>) -> rusqlite::Connection {
    rusqlite::Connection::open(data_directory.as_ref().join("meetings.sqlite")).unwrap()
}

pub fn run_export(data_directory: impl AsRef<Path>, options: &[&str]) -> ProcessOutput {
    run_command(create_command(&["export", "--data"]).arg(data_directory.as_ref()).args(options))
}

/// Returns the utterances of the latest meeting.
pub fn export_utterances(data_directory: impl AsRef<Path>) -> Vec<Value> {
    parse_utterances(&run_export(data_directory, &["--format=json"]).assert_success())
}

/// Returns the relative path and the contents of every file under `directory`, sorted by path.
pub fn read_all_files(directory: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().map(Result::unwrap);
    let read_file =
        |path: &Path| (path.strip_prefix(directory).unwrap().display().to_string(), fs::read(path).unwrap());
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| read_file(entry.path())).collect()
}

/// Returns whether any file under `directory` contains `text`, which must be in lower case.
pub fn contains_text(directory: &Path, text: &str) -> bool {
    read_all_files(directory).iter().any(|(_, bytes)| String::from_utf8_lossy(bytes).to_lowercase().contains(text))
}
