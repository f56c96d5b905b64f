//! Copies a data directory to a backup and back. A backup is a data directory itself, so `export` reads it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::OpenFlags;

use super::connection::{connect, get_sidecar_path};
use super::data_directory::{AUDIO_DIRECTORY, get_database_path};
use super::migrations::{CHECKPOINT_FORMAT, get_format_version};
use super::{DataDirectory, StorageError, StorageReader};
use crate::private_files;

const CREDENTIAL_FILES: [&str; 3] = ["token", "certificate.pem", "key.pem"];

/// Copies `data_directory` to the new directory `destination`, which appears complete or not at all.
/// A daemon may be running. Returns the number of meetings.
pub fn create_backup(data_directory: &Path, destination: &Path) -> Result<usize, StorageError> {
    let copy_error = |cause| StorageError::Copy { from: data_directory.into(), to: destination.into(), cause };
    if fs::read_dir(destination).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(StorageError::BackupExists(destination.into()));
    }
    let reader = StorageReader::open_read_only(data_directory)?;
    let destination = std::path::absolute(destination).map_err(copy_error)?;
    let draft = create_draft_directory(destination.parent().unwrap_or(&destination)).map_err(copy_error)?;
    let meeting_count = copy_data(&reader, data_directory, draft.path())?;
    fs::rename(&draft, &destination).map_err(copy_error)?;
    Ok(meeting_count)
}

/// Copies `backup` into `data_directory`, which no daemon may be using. Returns the number of meetings and,
/// if `data_directory` already had data, the subdirectory to which that was moved.
pub fn restore_backup(backup: &Path, data_directory: &Path) -> Result<(usize, Option<PathBuf>), StorageError> {
    let copy_error = |cause| StorageError::Copy { from: backup.into(), to: data_directory.into(), cause };
    let reader = StorageReader::open_read_only(backup)?;
    let _lock = DataDirectory::open_exclusive(data_directory)?;
    // The copy reads every page, so a damaged backup fails here, before anything is replaced.
    let draft = create_draft_directory(data_directory).map_err(copy_error)?;
    let meeting_count = copy_data(&reader, backup, draft.path())?;
    copy_owner(data_directory, draft.path()).map_err(copy_error)?;

    let replaced_directory =
        data_directory.join(jiff::Timestamp::now().strftime("replaced-%Y-%m-%d-%H%M%S%.3f").to_string());
    let has_replaced = move_data(data_directory, &replaced_directory).map_err(copy_error)?;
    move_data(draft.path(), data_directory).map_err(copy_error)?;
    Ok((meeting_count, has_replaced.then_some(replaced_directory)))
}

fn create_draft_directory(parent: &Path) -> io::Result<tempfile::TempDir> {
    private_files::create_directory(parent)?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(".scribed-partial-").tempdir_in(parent)
}

/// Copies a snapshot of the database, its meetings' recordings and the credentials. Returns the number of meetings.
fn copy_data(reader: &StorageReader, source: &Path, destination: &Path) -> Result<usize, StorageError> {
    let copy_error = |cause| StorageError::Copy { from: source.into(), to: destination.into(), cause };
    let database_path = get_database_path(destination);
    let database_file = private_files::create_file(&database_path).map_err(copy_error)?;
    // SQLite would take a relative path that starts with `file:` for a URI.
    let target = std::path::absolute(&database_path).map_err(copy_error)?;
    let snapshot = reader.run_query(|connection| Ok(connection.execute("VACUUM INTO ?", [target.to_string_lossy()])?));
    snapshot.map_err(|error| error.in_directory(source))?;
    delete_speaker_checkpoints(&target).map_err(|error| error.in_directory(destination))?;
    database_file.sync_all().map_err(copy_error)?;

    let meetings = StorageReader::open_read_only(destination)?.list_meetings(None, u32::MAX)?;
    let mut relative_paths: Vec<PathBuf> = CREDENTIAL_FILES.map(PathBuf::from).into();
    for meeting in &meetings {
        let directory = Path::new(AUDIO_DIRECTORY).join(&meeting.id);
        let entries = ignore_not_found(fs::read_dir(source.join(&directory))).map_err(copy_error)?;
        for entry in entries.into_iter().flatten() {
            relative_paths.push(directory.join(entry.map_err(copy_error)?.file_name()));
        }
    }
    for path in relative_paths {
        let (from, to) = (source.join(&path), destination.join(&path));
        copy_file(&from, &to).map_err(|cause| StorageError::Copy { from, to, cause })?;
    }
    Ok(meetings.len())
}

/// A running meeting's speaker embeddings are erased when it ends, so a copy must not keep them.
fn delete_speaker_checkpoints(database_path: &Path) -> Result<(), StorageError> {
    let connection = connect(database_path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    if get_format_version(&connection)? >= CHECKPOINT_FORMAT {
        connection.execute_batch("PRAGMA secure_delete = ON; DELETE FROM speaker_checkpoints;")?;
    }
    Ok(())
}

fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A missing `source` is skipped: the credentials are optional, and a running daemon may erase a recording.
fn copy_file(source: &Path, destination: &Path) -> io::Result<()> {
    let Some(mut reader) = ignore_not_found(File::open(source))? else { return Ok(()) };
    let mut writer = private_files::create_file(destination)?;
    io::copy(&mut reader, &mut writer)?;
    writer.sync_all()
}

/// Gives everything under `root` the owner of `reference`, so that a service can read what root has restored.
fn copy_owner(reference: &Path, root: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, chown};
        let owner = reference.metadata()?;
        let is_root = root.metadata()?.uid() == 0;
        if is_root && owner.uid() != 0 {
            chown(reference.join("lock"), Some(owner.uid()), Some(owner.gid()))?;
            for entry in walkdir::WalkDir::new(root) {
                chown(entry?.path(), Some(owner.uid()), Some(owner.gid()))?;
            }
        }
    }
    Ok(())
}

/// Moves the daemon's files from one directory to another. Returns whether there were any.
fn move_data(source: &Path, destination: &Path) -> io::Result<bool> {
    let database = get_database_path(Path::new(""));
    let sidecars = ["-wal", "-shm"].map(|suffix| get_sidecar_path(&database, suffix));
    let others = CREDENTIAL_FILES.into_iter().chain([AUDIO_DIRECTORY]).map(PathBuf::from);
    let names: Vec<_> = others.chain(sidecars).chain([database]).filter(|name| source.join(name).exists()).collect();
    for name in &names {
        private_files::create_directory(destination)?;
        fs::rename(source.join(name), destination.join(name))?;
    }
    Ok(!names.is_empty())
}
