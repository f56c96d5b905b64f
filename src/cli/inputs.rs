//! Groups the files on a command line into recordings, and opens them.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};

use super::arguments::InputArgs;
use super::names::{derive_meeting_name, derive_unique_names};
use crate::audio::{AudioFile, STANDARD_INPUT};
use crate::config::Config;
use crate::frontend::FrontEnd;

/// One file, or with `--together` several files that are the channels of one meeting.
pub struct Recording<'a> {
    pub name: String,
    pub paths: &'a [PathBuf],
}

pub struct OpenRecording {
    pub name: String,
    pub file: AudioFile,
    pub front_end: FrontEnd,
}

pub fn list_recordings(InputArgs { paths, together }: &InputArgs) -> anyhow::Result<Vec<Recording<'_>>> {
    let stdin_count = paths.iter().filter(|path| *path == Path::new(STANDARD_INPUT)).count();
    ensure!(stdin_count <= 1, "standard input can be read only once; give `-` once");
    if *together && paths.len() > 1 {
        return Ok(vec![Recording { name: derive_meeting_name(paths), paths }]);
    }
    Ok(derive_unique_names(paths)
        .into_iter()
        .zip(paths.chunks(1))
        .map(|(name, paths)| Recording { name, paths })
        .collect())
}

impl Recording<'_> {
    pub fn open(&self, config: &Config) -> anyhow::Result<OpenRecording> {
        let file = AudioFile::open_together(self.paths)?;
        let mut front_end =
            FrontEnd::new(0, file.format, &config.front_end_options()).map_err(|error| match self.paths {
                [path] => anyhow!("{}: {error}", path.display()),
                _ => anyhow!("{}: {error}", self.name),
            })?;
        front_end.set_default_channel_names(file.channel_names());
        Ok(OpenRecording { name: self.name.clone(), file, front_end })
    }
}
