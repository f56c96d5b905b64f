//! `scribed transcribe`. The main thread reads the files in turn, and an output thread writes their transcripts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::{fs, io};

use anyhow::{anyhow, ensure};
use crossbeam_channel::{Receiver, Sender};

use super::arguments::InputArgs;
use super::inputs::{OpenRecording, list_recordings};
use super::progress::BatchProgress;
use super::voices::read_voices;
use super::{AlreadyReported, report_error, write_stdout};
use crate::asr::decode::Lattice;
use crate::config::Config;
use crate::diarization::RememberedVoice;
use crate::export::{Document, ExportFormat};
use crate::recognizer::{Recognizer, StreamEvent, StreamFactory, WorkloadClass};
use crate::storage::DataDirectory;
use crate::threads::{join_thread, spawn_thread};
use crate::transcript::Transcript;

/// How many files may be read ahead of the output. Short files share one encoder batch only if they are.
const MAX_OPEN_STREAMS: usize = 256;

pub fn run_transcribe(
    config: &Config,
    inputs: &InputArgs,
    format: ExportFormat,
    output_directory: Option<PathBuf>,
    lattice_directory: Option<PathBuf>,
    data_directory: Option<PathBuf>,
) -> anyhow::Result<()> {
    let recordings = list_recordings(inputs)?;
    let holds_one_recording = matches!(format, ExportFormat::Srt | ExportFormat::Vtt | ExportFormat::Docx);
    ensure!(
        recordings.len() == 1 || output_directory.is_some() || !holds_one_recording,
        "in this format, several files need --output DIR"
    );
    let voices = load_voices(data_directory)?;
    let output = Arc::new(Output {
        format,
        output_directory,
        lattice_directory,
        prints_headings: recordings.len() > 1 && format == ExportFormat::Text,
        progress: Arc::new(BatchProgress::new(&recordings)),
    });

    // The model loads with the first readable file, so that a wrong path never starts a download.
    let mut transcriber = None;
    let mut has_failed = false;
    for recording in &recordings {
        let result = match (recording.open(config), &transcriber) {
            (Ok(recording), None) => {
                transcriber.insert(Transcriber::start(config, &output, &voices)?).transcribe(config, recording)
            }
            (Ok(recording), Some(transcriber)) => transcriber.transcribe(config, recording),
            (Err(error), _) => Err(error),
        };
        has_failed |= result.inspect_err(|error| report_error(error)).is_err();
    }
    has_failed |= transcriber.is_some_and(|transcriber| !transcriber.finish());
    output.progress.finish();
    ensure!(!has_failed, AlreadyReported);
    Ok(())
}

/// A directory that the user has not named must not keep a file from being transcribed.
fn load_voices(data_directory: Option<PathBuf>) -> anyhow::Result<Vec<RememberedVoice>> {
    if let Some(directory) = data_directory {
        ensure!(directory.is_dir(), "{} is not a directory; pass the daemon's as --data", directory.display());
        return Ok(read_voices(&directory)?);
    }
    let voices = read_voices(&DataDirectory::get_default_path());
    Ok(voices.inspect_err(|error| tracing::warn!("nobody is named by voice: {error}")).unwrap_or_default())
}

struct Transcriber {
    voices: Arc<[RememberedVoice]>,
    recognizer: Recognizer,
    output: Arc<Output>,
    /// Each recording's name and events.
    streams: Sender<(String, Receiver<StreamEvent>)>,
    /// Returns whether all went well.
    output_thread: JoinHandle<bool>,
}

impl Transcriber {
    fn start(config: &Config, output: &Arc<Output>, voices: &[RememberedVoice]) -> anyhow::Result<Self> {
        for directory in output.output_directory.iter().chain(&output.lattice_directory) {
            fs::create_dir_all(directory).map_err(|cause| create_write_error(directory, &cause))?;
        }
        let recognizer = config.load_recognizer()?;
        let (streams, queue) = crossbeam_channel::bounded::<(String, Receiver<StreamEvent>)>(MAX_OPEN_STREAMS);
        let writer = output.clone();
        let output_thread = spawn_thread("output", move || {
            queue.iter().filter(|(name, events)| !writer.write_stream(name, events)).count() == 0
        });
        Ok(Self { voices: voices.into(), recognizer, output: output.clone(), streams, output_thread })
    }

    /// Returns once the file has been read. The audio before an error is still transcribed.
    fn transcribe(
        &self,
        config: &Config,
        OpenRecording { name, mut file, front_end }: OpenRecording,
    ) -> anyhow::Result<()> {
        let mut options =
            config.stream_options(&name, WorkloadClass::Offline, self.recognizer.engine.default_context.clone());
        options.remembered_voices = self.voices.clone();
        options.emits_lattices = self.output.lattice_directory.is_some();
        let (mut stream, events) = self.recognizer.open_stream(options);
        self.output.progress.track_file(&name, &mut file);
        assert!(self.streams.send((name, events)).is_ok(), "the output thread runs while it has a sender");
        let result = stream.push_file(file, front_end);
        stream.finish();
        Ok(result?)
    }

    /// Waits for all transcripts. Returns whether each is complete and has been written.
    fn finish(self) -> bool {
        drop(self.streams);
        join_thread(self.output_thread)
    }
}

struct Output {
    format: ExportFormat,
    output_directory: Option<PathBuf>,
    lattice_directory: Option<PathBuf>,
    prints_headings: bool,
    progress: Arc<BatchProgress>,
}

impl Output {
    /// Reads `events` to their end, and writes the lattices and the transcript. Returns whether all went well.
    fn write_stream(&self, name: &str, events: &Receiver<StreamEvent>) -> bool {
        let mut transcript = Transcript::detached();
        let mut lattice_count = 0;
        let mut has_succeeded = true;
        for event in events {
            match event {
                StreamEvent::Ended { .. } => break,
                StreamEvent::Fault => has_succeeded = false,
                StreamEvent::Lattice(lattice) => {
                    lattice_count += 1;
                    has_succeeded &= self.write_lattice(&format!("{name}-{lattice_count:05}"), &lattice);
                }
                event => {
                    transcript.apply(event);
                    self.progress.advance(name, transcript.last_speech_end().seconds());
                }
            }
        }
        self.progress.complete(name);
        self.write_transcript(name, &transcript) && has_succeeded
    }

    fn write_transcript(&self, name: &str, transcript: &Transcript) -> bool {
        // Nobody has seen the labels from before the renumbering.
        let document = Document { meeting_labels: Default::default(), ..Document::new(name, None, transcript) };
        let contents = document.export(self.format);
        if let Some(directory) = &self.output_directory {
            return write_file(&directory.join(format!("{name}.{}", self.format.extension())), |output| {
                output.write_all(&contents)
            });
        }
        write_stdout(|output| {
            if self.prints_headings {
                writeln!(output, "== {name} ==")?;
            }
            output.write_all(&contents)
        });
        true
    }

    fn write_lattice(&self, name: &str, lattice: &Lattice) -> bool {
        let Some(directory) = &self.lattice_directory else { return true };
        write_file(&directory.join(format!("{name}.slf")), |output| lattice.write_slf(output, name))
            && write_file(&directory.join(format!("{name}.nbest")), |output| lattice.write_n_best(output))
    }
}

/// Reports an error itself, and returns whether it has succeeded.
fn write_file(path: &Path, write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> bool {
    let mut bytes = Vec::new();
    let result = write(&mut bytes).and_then(|()| fs::write(path, bytes));
    result.inspect_err(|cause| report_error(&create_write_error(path, cause))).is_ok()
}

fn create_write_error(path: &Path, cause: &io::Error) -> anyhow::Error {
    anyhow!("cannot write {}: {cause}; pass another directory", path.display())
}
