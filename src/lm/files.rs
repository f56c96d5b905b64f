//! Reads text files within a size limit, writes files atomically, and defines the errors of both.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};

pub const MB: u64 = 1_000_000;
/// The limit on a model or a training text, after decompression.
pub const MAX_TEXT_BYTES: u64 = 2000 * MB;
const MAX_EXCERPT_CHARS: usize = 40;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const WRITE_BUFFER_BYTES: usize = 1 << 16;

#[derive(Debug, thiserror::Error)]
pub enum LmError {
    #[error("cannot open {0}: {1}; check the path")]
    Open(PathBuf, io::Error),
    #[error("cannot write {0}: {1}; check the directory and its free space")]
    Write(PathBuf, io::Error),
    #[error("{0}, {1}")]
    Line(PathBuf, LineError),
    #[error("{0}: {1}")]
    File(PathBuf, String),
}

/// A syntax or encoding error on one line of a text.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line_number}: {message}")]
pub struct LineError {
    /// The first line is number 1.
    pub line_number: usize,
    pub message: String,
}

impl LineError {
    pub(super) fn with_path(self, path: &Path) -> LmError {
        LmError::Line(path.into(), self)
    }
}

/// Returns the start of `text`, quoted and escaped for a one-line message.
pub fn quote_excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_EXCERPT_CHARS).collect::<String>())
}

/// Returns the contents of a file, decompressed if it is gzip. `max_bytes` limits the decompressed size.
pub fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>, LmError> {
    let to_open_error = |error| LmError::Open(path.into(), error);
    let mut file = BufReader::new(File::open(path).map_err(to_open_error)?);
    let is_gzip = file.fill_buf().map_err(to_open_error)?.starts_with(&GZIP_MAGIC);
    let result =
        if is_gzip { read_with_limit(MultiGzDecoder::new(file), max_bytes) } else { read_with_limit(file, max_bytes) };
    result.map_err(|message| LmError::File(path.into(), message))
}

/// Reads `reader` to its end, and fails if it holds more than `max_bytes`.
pub fn read_with_limit(reader: impl Read, max_bytes: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match reader.take(max_bytes + 1).read_to_end(&mut bytes) {
        Err(error) => Err(format!("cannot be read to its end ({error}); copy it again")),
        Ok(length) if length as u64 > max_bytes => {
            Err(format!("holds more than the limit of {} MB; give a smaller file", max_bytes / MB))
        }
        Ok(_) => Ok(bytes),
    }
}

pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, LmError> {
    decode_text(&read_bytes(path, max_bytes)?).map_err(|error| error.with_path(path))
}

/// Decodes `bytes` as UTF-8, or in the encoding of their byte-order mark, and converts line endings to `\n`.
/// Malformed text and NUL characters are errors.
pub fn decode_text(bytes: &[u8]) -> Result<String, LineError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    match text.find(if is_malformed { char::REPLACEMENT_CHARACTER } else { '\0' }) {
        None => Ok(text),
        Some(offset) => Err(LineError {
            line_number: text[..offset].matches('\n').count() + 1,
            message: "this is not UTF-8 text; save the file as plain text in UTF-8".into(),
        }),
    }
}

/// Replaces the file at `path` with the output of `write`, or leaves it unchanged on failure.
/// The output is compressed if `path` ends in `.gz`.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), LmError> {
    let write_contents = |file: &File| {
        if path.extension().is_some_and(|extension| extension == "gz") {
            write_buffered(GzEncoder::new(file, Compression::default()), write)?.finish().map(drop)
        } else {
            write_buffered(file, write).map(drop)
        }
    };
    let replace_file = || {
        // A rename would replace a pipe, a device or a symbolic link with a regular file.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return write_contents(&File::create(path)?);
        }
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let directory = target.parent().unwrap_or(&target);
        let temporary_file = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        write_contents(temporary_file.as_file())?;
        temporary_file.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    replace_file().map_err(|error| LmError::Write(path.into(), error))
}

/// Calls `write` with a buffer around `sink`, flushes the buffer, and returns `sink`.
fn write_buffered<W: Write>(sink: W, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<W> {
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, sink);
    write(&mut writer)?;
    Ok(writer.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_temporary_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("model.gz");
        write_atomically(&path, |output| output.write_all(b"old")).unwrap();
        write_atomically(&path, |output| output.write_all(&[1; 100_000]).and(Err(io::Error::other("full"))))
            .unwrap_err();
        assert_eq!(read_text(&path, MB).unwrap(), "old");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }

    #[test]
    fn the_size_limit_applies_after_decompression() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("text.gz");
        write_atomically(&path, |output| output.write_all(&vec![b'a'; MB as usize + 1])).unwrap();
        assert!(read_text(&path, MB).unwrap_err().to_string().contains("limit of 1 MB"));
    }
}
