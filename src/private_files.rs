//! Creates files and directories that only their owner can read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::path::Path;

/// Creates the directory and its missing parents.
pub fn create_directory(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens the file for writing without truncating it. The file and its directory are created if they are missing.
pub fn create_file(path: &Path) -> io::Result<File> {
    path.parent().map(create_directory).transpose()?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

/// Replaces the file atomically: after a crash it has either the old or the new contents.
pub fn write_file(path: &Path, contents: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
