//! The thread that writes a meeting's recording, so that a slow disk never delays the captions.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use crossbeam_channel::{Receiver, Sender};

use crate::audio::{WavRecorder, erase_recorded_span};
use crate::threads::{call_task, send_command, spawn_thread};
use crate::types::Time;

/// Hops in one write. That is half a second, and the most that a crash can lose.
const BLOCK_HOPS: usize = 32;
/// Blocks that may wait for the disk.
const QUEUE_CAPACITY: usize = 128;

enum Command {
    Write(Block),
    Erase(Range<Time>, Sender<io::Result<()>>),
    /// The reply tells that all blocks before it are written.
    CloseSource(usize, Sender<()>),
    Stop(Sender<()>),
}

#[derive(Default)]
struct Block {
    source: usize,
    channel_count: usize,
    start: Time,
    /// Interleaved frames.
    samples: Vec<f32>,
}

/// The thread exits when all clones have been dropped.
#[derive(Clone)]
pub struct MeetingRecorder {
    commands: Sender<Command>,
    error: Arc<ArcSwapOption<String>>,
}

impl MeetingRecorder {
    pub(super) fn start(directory: PathBuf) -> Self {
        let (commands, queue) = crossbeam_channel::bounded(QUEUE_CAPACITY);
        let recorder = Self { commands, error: Arc::default() };
        let error = recorder.error.clone();
        spawn_thread("recorder", move || run_recorder(&directory, &queue, &error));
        recorder
    }

    /// Creates the queue for one source. If `is_lossless`, its audio waits for a slow disk; otherwise it is dropped.
    pub fn create_queue(&self, source: usize, channel_count: usize, is_lossless: bool) -> RecordingQueue {
        RecordingQueue {
            recorder: self.clone(),
            block: Block { source, channel_count, ..Block::default() },
            is_lossless,
        }
    }

    /// Returns why the last write failed, if it did.
    pub fn get_error(&self) -> Option<String> {
        self.error.load().as_deref().cloned()
    }

    /// Overwrites `span` with zeros, also where it has yet to be written.
    pub(super) fn erase(&self, span: Range<Time>) -> io::Result<()> {
        self.call(|reply| Command::Erase(span, reply))
    }

    /// Makes the recorder drop all later audio.
    pub(super) fn stop(&self) {
        self.call(Command::Stop);
    }

    fn call<T>(&self, create_command: impl FnOnce(Sender<T>) -> Command) -> T {
        call_task(&self.commands, create_command).expect("the recorder replies to every command")
    }
}

fn run_recorder(directory: &Path, queue: &Receiver<Command>, last_error: &ArcSwapOption<String>) {
    let mut writers: HashMap<usize, WavRecorder> = HashMap::new();
    let mut erased_spans = Vec::new();
    let mut is_stopped = false;
    for command in queue {
        match command {
            Command::Write(_) if is_stopped => {}
            Command::Write(Block { source, channel_count, start, mut samples }) => {
                let writer =
                    writers.entry(source).or_insert_with(|| WavRecorder::new(directory.into(), source, channel_count));
                let result = writer.write(start, &mut samples, &erased_spans);
                let error = result.err().map(|error| Arc::new(format!("audio is not being recorded: {error}")));
                if let (None, Some(message)) = (last_error.swap(error.clone()), error) {
                    tracing::error!("{message}");
                }
            }
            Command::Erase(span, reply) => {
                erased_spans.push(span.clone());
                let _ = reply.send(if directory.exists() { erase_recorded_span(directory, span) } else { Ok(()) });
            }
            Command::CloseSource(source, reply) => {
                writers.remove(&source);
                let _ = reply.send(());
            }
            Command::Stop(reply) => {
                writers.clear();
                is_stopped = true;
                let _ = reply.send(());
            }
        }
    }
}

/// Gathers one source's hops into blocks for the recorder. Dropping it waits until all are written.
pub struct RecordingQueue {
    recorder: MeetingRecorder,
    block: Block,
    is_lossless: bool,
}

impl RecordingQueue {
    /// Takes one hop of interleaved frames, which starts at `time`.
    pub fn push(&mut self, time: Time, hop: &[f32]) {
        if self.block.samples.is_empty() {
            self.block.start = time;
        }
        self.block.samples.extend(hop);
        if self.block.samples.len() >= BLOCK_HOPS * hop.len() {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let block = Block { samples: std::mem::take(&mut self.block.samples), ..self.block };
        if self.recorder.commands.is_full() && !self.is_lossless {
            tracing::warn!("the disk is too slow, so the recording has a hole at {} s", block.start);
        } else if !block.samples.is_empty() {
            send_command(&self.recorder.commands, Command::Write(block));
        }
    }
}

impl Drop for RecordingQueue {
    fn drop(&mut self) {
        self.flush();
        self.recorder.call(|reply| Command::CloseSource(self.block.source, reply));
    }
}
