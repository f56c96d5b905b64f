//! Turns the messages of an API client's live stream into the bytes that an audio decoder reads.

use std::io::{self, Read};

use bytes::Bytes;
use tokio::sync::mpsc;

pub enum StreamInput {
    Audio(Bytes),
    /// Finalises the open turns of one channel, or of all.
    Flush {
        channel: Option<usize>,
    },
}

/// The decoder reads only when it has returned all earlier audio, so that is the moment at which a flush is done.
pub struct AudioPipe<F> {
    inputs: mpsc::Receiver<StreamInput>,
    unread: Bytes,
    flush: F,
}

impl<F: FnMut(Option<usize>)> AudioPipe<F> {
    pub fn new(inputs: mpsc::Receiver<StreamInput>, flush: F) -> Self {
        Self { inputs, unread: Bytes::new(), flush }
    }
}

impl<F: FnMut(Option<usize>)> Read for AudioPipe<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.inputs.blocking_recv() {
                Some(StreamInput::Audio(bytes)) => self.unread = bytes,
                Some(StreamInput::Flush { channel }) => (self.flush)(channel),
                None => return Ok(0),
            }
        }
        (&self.unread.split_to(buffer.len().min(self.unread.len()))[..]).read(buffer)
    }
}
