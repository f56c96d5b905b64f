//! Reads a meeting's audio block by block: one file or stream, or several files as the channels of one source.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};

use super::FileStems;
use super::peek_reader::PeekReader;
use super::reader::AudioReader;
use crate::audio::format::copy_into_channels;
use crate::audio::{AudioError, AudioFormat, MAX_CHANNELS};

/// The path that selects standard input.
pub const STANDARD_INPUT: &str = "-";
/// The files of one meeting may differ in duration by this much without a warning.
const MAX_DURATION_DIFFERENCE_SECONDS: f64 = 1.0;

pub struct AudioFile {
    pub format: AudioFormat,
    inputs: Vec<FileInput>,
    channel_names: Vec<String>,
    /// The interleaved frames that `read` last returned.
    block: Vec<f32>,
    frames_read: u64,
    /// The error of the first input that failed. It is returned once the other inputs have ended.
    first_error: Option<AudioError>,
    progress_callback: Option<Box<dyn Fn(f64) + Send>>,
}

struct FileInput {
    reader: AudioReader,
    pending_samples: Vec<f32>,
    has_logged_early_end: bool,
}

fn open_reader(path: &Path) -> Result<AudioReader, AudioError> {
    let is_stdin = path == Path::new(STANDARD_INPUT);
    if is_stdin && io::stdin().is_terminal() {
        return Err(AudioError::StdinIsTerminal);
    }
    let result = if is_stdin { open_stdin() } else { File::open(path).map(PeekReader::new) };
    let name = if is_stdin { Path::new("standard input") } else { path };
    AudioReader::new(result.map_err(|cause| AudioError::Open { path: name.into(), cause })?, name)
}

/// Opens standard input as a file, so that it can seek if the shell has redirected it from one.
#[cfg(unix)]
fn open_stdin() -> io::Result<PeekReader> {
    Ok(PeekReader::new(File::from(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?)))
}

#[cfg(not(unix))]
fn open_stdin() -> io::Result<PeekReader> {
    Ok(PeekReader::from_stream(io::stdin()))
}

impl AudioFile {
    /// Opens the built-in meeting, which has four channels at 16 kHz. `demo/meeting.stm` has its turns.
    pub fn open_demo() -> Self {
        static DEMO_AUDIO: &[u8] = include_bytes!("../../../demo/meeting.flac");
        Self::from_bytes(DEMO_AUDIO, Path::new("meeting.flac")).expect("the built-in meeting is valid")
    }

    /// Opens the file at `path`, or standard input for [`STANDARD_INPUT`].
    pub fn open(path: &Path) -> Result<Self, AudioError> {
        Ok(Self::new(vec![open_reader(path)?]))
    }

    /// Reads a file that is in memory. `name` is used only in messages.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static, name: &Path) -> Result<Self, AudioError> {
        Ok(Self::new(vec![AudioReader::new(PeekReader::new(io::Cursor::new(bytes)), name)?]))
    }

    /// Reads `file` from its start.
    pub fn from_file(mut file: File, name: &Path) -> Result<Self, AudioError> {
        file.rewind().map_err(|cause| AudioError::Open { path: name.into(), cause })?;
        Ok(Self::new(vec![AudioReader::new(PeekReader::new(file), name)?]))
    }

    /// Reads `stream` without seeking, so that audio is returned as it arrives. Blocks until the header has arrived.
    pub fn from_reader(stream: impl Read + Send + 'static, name: &Path) -> Result<Self, AudioError> {
        Ok(Self::new(vec![AudioReader::new(PeekReader::from_stream(stream), name)?]))
    }

    /// Opens files that start at the same time as one source, with their channels in the order of `paths`.
    /// The shorter files are padded with silence.
    pub fn open_together(paths: &[PathBuf]) -> Result<Self, AudioError> {
        let readers = paths.iter().map(|path| open_reader(path)).collect::<Result<Vec<_>, _>>()?;
        if let Some([first, second]) =
            readers.array_windows().find(|[a, b]| a.format.sample_rate != b.format.sample_rate)
        {
            return Err(AudioError::SampleRateMismatch {
                first_path: first.path.clone(),
                first_rate: first.format.sample_rate,
                second_path: second.path.clone(),
                second_rate: second.format.sample_rate,
            });
        }
        let mut file = Self::new(readers);
        if !(1..=MAX_CHANNELS).contains(&file.format.channel_count) {
            return Err(AudioError::TooManyChannels(file.format.channel_count));
        }
        if paths.len() > 1 {
            for (name, input) in FileStems::from_paths(paths).unique_names.into_iter().zip(&file.inputs) {
                match input.reader.format.channel_count {
                    1 => file.channel_names.push(name),
                    count => file.channel_names.extend((1..=count).map(|number| format!("{name}-{number}"))),
                }
            }
        }
        Ok(file)
    }

    fn new(readers: Vec<AudioReader>) -> Self {
        let format = AudioFormat {
            sample_rate: readers.first().map_or(0, |reader| reader.format.sample_rate),
            channel_count: readers.iter().map(|reader| reader.format.channel_count).sum(),
        };
        let create_input = |reader| FileInput { reader, pending_samples: Vec::new(), has_logged_early_end: false };
        Self {
            format,
            inputs: readers.into_iter().map(create_input).collect(),
            channel_names: Vec::new(),
            block: Vec::new(),
            frames_read: 0,
            first_error: None,
            progress_callback: None,
        }
    }

    /// Returns a name for each channel, before any channel selection, if several files were opened together.
    /// Otherwise the slice is empty.
    pub fn channel_names(&self) -> &[String] {
        &self.channel_names
    }

    /// Returns the expected duration. A stream may declare none, and a corrupt file a wrong one.
    pub fn duration_seconds(&self) -> Option<f64> {
        self.inputs.iter().try_fold(0.0, |max_seconds, input| Some(input.reader.duration_seconds?.max(max_seconds)))
    }

    /// Sets the function that [`Self::report_progress`] calls with the seconds read so far.
    pub fn set_progress_callback(&mut self, callback: impl Fn(f64) + Send + 'static) {
        self.progress_callback = Some(Box::new(callback));
    }

    /// Reports that all audio read so far has been processed.
    pub fn report_progress(&self) {
        if let Some(callback) = &self.progress_callback {
            callback(self.get_position_seconds());
        }
    }

    fn get_position_seconds(&self) -> f64 {
        self.frames_read as f64 / f64::from(self.format.sample_rate)
    }

    /// Returns the next interleaved frames, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<&[f32]>, AudioError> {
        self.refill_inputs();
        let pending_counts =
            self.inputs.iter().map(|input| input.pending_samples.len() / input.reader.format.channel_count);
        let Some(frame_count) = pending_counts.filter(|&count| count > 0).min() else {
            return self.first_error.take().map_or(Ok(None), Err);
        };
        self.frames_read += frame_count as u64;
        self.block.clear();
        if let [input] = &mut self.inputs[..] {
            std::mem::swap(&mut self.block, &mut input.pending_samples);
            return Ok(Some(&self.block));
        }
        self.block.resize(frame_count * self.format.channel_count, 0.0);
        let mut first_channel = 0;
        for FileInput { reader, pending_samples, .. } in &mut self.inputs {
            let end_channel = first_channel + reader.format.channel_count;
            copy_into_channels(pending_samples, first_channel..end_channel, &mut self.block, self.format.channel_count);
            pending_samples.drain(..pending_samples.len().min(frame_count * reader.format.channel_count));
            first_channel = end_channel;
        }
        Ok(Some(&self.block))
    }

    /// Reads from each input that has no pending samples.
    fn refill_inputs(&mut self) {
        let position_seconds = self.get_position_seconds();
        for input in self.inputs.iter_mut().filter(|input| input.pending_samples.is_empty()) {
            if let Err(error) = input.reader.read_frames(&mut input.pending_samples) {
                match self.first_error {
                    None => self.first_error = Some(error),
                    Some(_) => tracing::warn!("{error}"),
                }
            }
            let end_seconds = input.reader.get_position_seconds();
            if position_seconds - end_seconds > MAX_DURATION_DIFFERENCE_SECONDS && !input.has_logged_early_end {
                input.has_logged_early_end = true;
                tracing::warn!(
                    "{} ends after {end_seconds:.1} s, before the others; the rest of it counts as silence",
                    input.reader.path.display()
                );
            }
        }
    }
}
