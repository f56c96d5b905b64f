//! One progress bar for a whole batch, on a terminal's standard error. It is suspended for log lines and results.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::inputs::Recording;
use crate::audio::AudioFile;

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
/// The weight of a pipe, which has no size.
const MIN_RECORDING_BYTES: u64 = 1 << 10;

static PROGRESS_BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Hides the bar while `write` writes to the terminal.
pub fn suspend_bar<T>(write: impl FnOnce() -> T) -> T {
    match PROGRESS_BAR.get().filter(|bar| !bar.is_hidden()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Writes whole lines to standard error.
pub struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // The logger reports a failed write with `eprintln!`, which would panic once the terminal has closed.
        let _ = suspend_bar(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// The bar counts bytes, which are known before a file is opened.
pub struct BatchProgress {
    /// By the recording's name.
    recordings: Mutex<HashMap<String, RecordingProgress>>,
    total_bytes: u64,
}

#[derive(Clone, Copy)]
struct RecordingProgress {
    start_bytes: u64,
    size_bytes: u64,
    duration_seconds: Option<f64>,
    done_seconds: f64,
    is_complete: bool,
}

impl BatchProgress {
    pub fn new(recordings: &[Recording]) -> Self {
        let mut by_name = HashMap::new();
        let mut total_bytes = 0;
        for recording in recordings {
            let sizes = recording.paths.iter().filter_map(|path| Some(path.metadata().ok()?.len()));
            let size_bytes = sizes.sum::<u64>().max(MIN_RECORDING_BYTES);
            let progress = RecordingProgress {
                start_bytes: total_bytes,
                size_bytes,
                duration_seconds: None,
                done_seconds: 0.0,
                is_complete: false,
            };
            by_name.insert(recording.name.clone(), progress);
            total_bytes += size_bytes;
        }
        Self { recordings: Mutex::new(by_name), total_bytes }
    }

    /// Follows the reading of `file`. The bar appears with the first file, after that of the model's download.
    pub fn track_file(self: &Arc<Self>, name: &str, file: &mut AudioFile) {
        let bar = PROGRESS_BAR.get_or_init(|| ProgressBar::new(self.total_bytes));
        if bar.is_hidden() {
            return;
        }
        let duration_seconds = file.duration_seconds();
        let template =
            if duration_seconds.is_some() { "{msg} {wide_bar} {percent:>3}%, {eta} left" } else { "{msg} {spinner}" };
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.enable_steady_tick(REDRAW_INTERVAL);
        self.recordings.lock().entry(name.into()).and_modify(|recording| recording.duration_seconds = duration_seconds);
        let progress = self.clone();
        let name = name.to_owned();
        file.set_progress_callback(move |seconds| progress.advance(&name, seconds));
    }

    /// Notes that the recording `name` is transcribed up to `seconds`.
    pub fn advance(&self, name: &str, seconds: f64) {
        self.update(name, |recording| recording.done_seconds = recording.done_seconds.max(seconds));
    }

    pub fn complete(&self, name: &str) {
        self.update(name, |recording| recording.is_complete = true);
    }

    pub fn finish(&self) {
        if let Some(bar) = PROGRESS_BAR.get() {
            bar.finish_and_clear();
        }
    }

    fn update(&self, name: &str, update: impl FnOnce(&mut RecordingProgress)) {
        let updated = self.recordings.lock().get_mut(name).map(|recording| {
            update(recording);
            *recording
        });
        let (Some(bar), Some(recording)) = (PROGRESS_BAR.get(), updated) else { return };
        let fraction = match recording.duration_seconds {
            _ if recording.is_complete => 1.0,
            Some(duration) => (recording.done_seconds / duration).min(1.0),
            None => 0.0,
        };
        let position = recording.start_bytes + (fraction * recording.size_bytes as f64) as u64;
        if position >= bar.position() {
            bar.set_message(format!(
                "{name} {}",
                FormattedDuration(Duration::from_secs(recording.done_seconds as u64))
            ));
            bar.set_position(position);
        }
    }
}
