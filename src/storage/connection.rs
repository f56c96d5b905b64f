//! Opens connections to the database, and detects a file that is damaged or has been removed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags, config::DbConfig};

use super::StorageError;
use super::data_directory::get_database_path;
use super::migrations::{get_format_version, migrate};

/// How long a statement waits for another program's lock.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// Every page size of SQLite is a multiple of this one.
const MIN_PAGE_BYTES: u64 = 512;

/// Identifies the file that a connection has open.
#[derive(Clone)]
pub struct DatabaseFile {
    pub path: PathBuf,
    inode: Option<u64>,
}

impl DatabaseFile {
    /// Fails if the file has been removed or replaced. SQLite would go on writing to the unlinked file.
    pub fn check_present(&self) -> Result<(), StorageError> {
        if get_inode(&self.path) == self.inode { Ok(()) } else { Err(StorageError::Removed(self.path.clone())) }
    }
}

pub fn connect(location: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(location, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

/// Opens the database in `directory` for the writer, and creates or migrates it if necessary.
pub fn open_writable(directory: &Path) -> Result<(Connection, DatabaseFile), StorageError> {
    let path = get_database_path(directory);
    if !path.exists() {
        create_database(directory)?;
    }
    // SQLite deletes the WAL of an empty file when it first reads it, so this check comes before that.
    check_file_size(&path, MIN_PAGE_BYTES)?;
    let connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    get_format_version(&connection)?;
    check_file_size(&path, get_page_bytes(&connection)?)?;
    Ok((prepare_for_writing(connection)?, DatabaseFile { inode: get_inode(&path), path }))
}

/// Creates a database at `uri`, which names one in SQLite's `memdb` file system.
pub fn open_in_memory(uri: &Path) -> Result<Connection, StorageError> {
    prepare_for_writing(connect(uri, OpenFlags::default())?)
}

/// Opens the database in `directory` without changing or creating any file, also beside a running daemon.
pub fn open_read_only(directory: &Path) -> Result<Connection, StorageError> {
    let path = get_database_path(directory);
    if !path.try_exists().map_err(|cause| StorageError::Io { path: directory.into(), cause })? {
        return Err(StorageError::Empty(directory.into()));
    }
    check_file_size(&path, MIN_PAGE_BYTES)?;
    let [has_wal, has_wal_index] = ["-wal", "-shm"].map(|suffix| get_sidecar_path(&path, suffix).exists());
    // SQLite creates whichever of the two is missing, which fails in a read-only directory. A daemon keeps both,
    // so without them nobody is writing, and neither locks nor a shared index are needed.
    let (query, locking_mode) = match (has_wal, has_wal_index) {
        (true, true) => ("", "NORMAL"),
        (true, false) if cfg!(unix) => ("?vfs=unix-none", "EXCLUSIVE"),
        (true, false) => ("", "NORMAL"),
        (false, _) => ("?immutable=1", "NORMAL"),
    };
    let uri = format!("file:{}{query}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
    let connection = connect(uri.as_ref(), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "locking_mode", locking_mode)?;
    if get_format_version(&connection)? == 0 {
        return Err(StorageError::Empty(directory.into()));
    }
    check_file_size(&path, get_page_bytes(&connection)?)?;
    Ok(connection)
}

/// Returns the path of the file that SQLite keeps beside `database` under `suffix`, such as `-wal`.
pub fn get_sidecar_path(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn prepare_for_writing(mut connection: Connection) -> Result<Connection, StorageError> {
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;",
    )?;
    migrate(&mut connection)?;
    Ok(connection)
}

/// Creates the database in one step, so that an empty file is always a damaged one.
fn create_database(directory: &Path) -> Result<(), StorageError> {
    let io_error = |cause| StorageError::Io { path: directory.into(), cause };
    // A temporary file is readable by its owner only, and SQLite gives its WAL the same permissions.
    let draft = tempfile::NamedTempFile::new_in(directory).map_err(io_error)?.into_temp_path();
    drop(prepare_for_writing(connect(&draft, OpenFlags::SQLITE_OPEN_READ_WRITE)?)?);
    let path = get_database_path(directory);
    // The WAL of a database that was moved away would be replayed into the new one.
    let wal_path = get_sidecar_path(&path, "-wal");
    if fs::metadata(&wal_path).is_ok_and(|wal| wal.len() > 0) {
        return Err(StorageError::OrphanedWal(wal_path));
    }
    draft.persist(path).map_err(|error| io_error(error.error))
}

fn get_page_bytes(connection: &Connection) -> rusqlite::Result<u64> {
    connection.pragma_query_value(None, "page_size", |row| row.get::<_, u32>(0)).map(u64::from)
}

/// Detects the truncations that SQLite accepts: it takes an empty file for a new database, and pads a partial page.
fn check_file_size(path: &Path, page_bytes: u64) -> Result<(), StorageError> {
    let size = fs::metadata(path).map_err(|cause| StorageError::Io { path: path.into(), cause })?.len();
    if size == 0 || !size.is_multiple_of(page_bytes) {
        return Err(StorageError::Corrupt { path: path.into(), cause: format!("it is truncated at {size} bytes") });
    }
    Ok(())
}

#[cfg(unix)]
fn get_inode(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().as_ref().map(std::os::unix::fs::MetadataExt::ino)
}

/// Other systems do not let an open file be replaced.
#[cfg(not(unix))]
fn get_inode(path: &Path) -> Option<u64> {
    path.exists().then_some(0)
}
