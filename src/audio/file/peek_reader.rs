//! A buffered reader of a file or stream, with lookahead that works on a pipe too.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use symphonia::core::io::{MediaSource, ReadOnlySource};

const FILL_BYTES: usize = 32 << 10;
/// Small reads keep `bytes_read` close to what a demuxer has really consumed.
pub const MAX_READ_BYTES: usize = 128;

pub struct PeekReader {
    source: Box<dyn MediaSource>,
    buffer: Vec<u8>,
    /// The offset in `buffer` of the first byte that is not consumed.
    offset: usize,
    /// Makes a demuxer treat a file as a stream.
    pub is_seeking_disabled: bool,
    /// The total that [`Read::read`] has returned.
    pub bytes_read: Arc<AtomicU64>,
}

impl PeekReader {
    pub fn new(source: impl MediaSource + 'static) -> Self {
        Self {
            source: Box::new(source),
            buffer: Vec::new(),
            offset: 0,
            is_seeking_disabled: false,
            bytes_read: Arc::default(),
        }
    }

    pub fn from_stream(stream: impl Read + Send + 'static) -> Self {
        Self::new(ReadOnlySource::new(SyncReader(Mutex::new(stream))))
    }

    /// Returns the buffered bytes without consuming them: at least `min_length`, unless the source ends first.
    pub fn peek(&mut self, min_length: usize) -> io::Result<&[u8]> {
        while self.buffer.len() - self.offset < min_length {
            self.buffer.drain(..std::mem::take(&mut self.offset));
            let filled = self.buffer.len();
            self.buffer.resize(filled + FILL_BYTES, 0);
            let result = self.source.read(&mut self.buffer[filled..]);
            self.buffer.truncate(filled + result.as_ref().unwrap_or(&0));
            match result {
                Ok(0) => break,
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(&self.buffer[self.offset..])
    }

    /// Consumes `byte_count` of the bytes that `peek` has returned.
    pub fn consume(&mut self, byte_count: usize) {
        self.offset += byte_count;
    }
}

impl Read for PeekReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.peek(1)?.take(MAX_READ_BYTES as u64).read(output)?;
        self.consume(byte_count);
        self.bytes_read.fetch_add(byte_count as u64, Ordering::Relaxed);
        Ok(byte_count)
    }
}

impl Seek for PeekReader {
    fn seek(&mut self, mut target: SeekFrom) -> io::Result<u64> {
        if let SeekFrom::Current(delta) = &mut target {
            *delta = delta.saturating_sub((self.buffer.len() - self.offset) as i64);
        }
        let position = self.source.seek(target)?;
        self.offset = self.buffer.len();
        Ok(position)
    }
}

impl MediaSource for PeekReader {
    fn is_seekable(&self) -> bool {
        !self.is_seeking_disabled && self.source.is_seekable()
    }

    fn byte_len(&self) -> Option<u64> {
        self.source.byte_len().filter(|_| self.is_seekable())
    }
}

/// Makes a reader `Sync`, as Symphonia requires.
struct SyncReader<R>(Mutex<R>);

impl<R: Read> Read for SyncReader<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        self.0.get_mut().read(output)
    }
}
