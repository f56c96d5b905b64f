//! `scribed backup` and `scribed restore`.

use std::path::{Path, PathBuf};

use crate::storage::{DataDirectory, create_backup, restore_backup};

pub fn run_backup(destination: &Path, data_directory: Option<PathBuf>) -> anyhow::Result<()> {
    let meeting_count = create_backup(&data_directory.unwrap_or_else(DataDirectory::get_default_path), destination)?;
    tracing::info!("backed up {} to {}", format_meeting_count(meeting_count), destination.display());
    Ok(())
}

pub fn run_restore(source: &Path, data_directory: Option<PathBuf>) -> anyhow::Result<()> {
    let data_directory = data_directory.unwrap_or_else(DataDirectory::get_default_path);
    let (meeting_count, replaced_directory) = restore_backup(source, &data_directory)?;
    tracing::info!("restored {} to {}", format_meeting_count(meeting_count), data_directory.display());
    if let Some(directory) = replaced_directory {
        tracing::info!("the previous data is in {}; delete that when you no longer need it", directory.display());
    }
    Ok(())
}

fn format_meeting_count(count: usize) -> String {
    format!("{count} meeting{}", if count == 1 { "" } else { "s" })
}
