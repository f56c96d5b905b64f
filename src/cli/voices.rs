//! `scribed voices`. The doc comments of the commands and options are the `--help` text.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use clap::Subcommand;

use super::inputs::{OpenRecording, Recording};
use super::write_stdout;
use crate::config::{Config, MAX_NAME_CHARS};
use crate::diarization::{MIN_ENROLLMENT_SECONDS, RememberedVoice, SpeakerSettings, Voiceprint};
use crate::recognizer::{Recognizer, StreamEvent, StreamFactory, WorkloadClass};
use crate::storage::{DataDirectory, Storage, StorageError, StorageReader, Write};
use crate::threads::{join_thread, spawn_thread};
use crate::transcript::normalize_line;

/// A recording in which no speaker has this fraction of the speech is not one person's.
const MIN_MAIN_SPEAKER_FRACTION: f32 = 0.7;

#[derive(Subcommand)]
pub enum VoicesCommand {
    /// Remember a person's voice from recordings in which they speak alone; 30 seconds are enough
    Add {
        name: String,
        #[arg(required = true, value_name = "FILE")]
        paths: Vec<PathBuf>,
    },
    /// List the remembered voices
    List,
    /// Erase a remembered voice
    Remove { name: String },
}

pub fn run_voices(config: Config, command: VoicesCommand, data_directory: Option<PathBuf>) -> anyhow::Result<()> {
    let data_directory = data_directory.unwrap_or_else(DataDirectory::get_default_path);
    match command {
        VoicesCommand::Add { name, paths } => add_voice(config, &data_directory, &name, &paths),
        VoicesCommand::List => {
            for voice in read_voices(&data_directory)? {
                let model_ids: Vec<_> =
                    voice.voiceprints.iter().map(|voiceprint| format!("{:.8}", voiceprint.model_id)).collect();
                write_stdout(|output| {
                    writeln!(output, "{}\t{:.0} s\t{}", voice.name, voice.get_seconds(), model_ids.join(" "))
                });
            }
            Ok(())
        }
        VoicesCommand::Remove { name } => {
            let voices = read_voices(&data_directory)?;
            let voice = RememberedVoice::find(&voices, &normalize_line(&name))
                .ok_or_else(|| anyhow!("no voice is remembered as {name:?}; `scribed voices list` shows the names"))?;
            let storage = Storage::open_shared(&data_directory)?;
            storage.writer.execute(Write::DeleteVoice { name: voice.name.clone() })?;
            tracing::info!("erased the voice of {}; backups that were made before still have it", voice.name);
            Ok(storage.close()?)
        }
    }
}

/// Returns the voices in `data_directory` without changing it. There are none if it has no database.
pub fn read_voices(data_directory: &Path) -> Result<Vec<RememberedVoice>, StorageError> {
    match StorageReader::open_read_only(data_directory) {
        Err(StorageError::Empty(_)) => Ok(Vec::new()),
        reader => reader?.list_voices().map_err(|error| error.in_directory(data_directory)),
    }
}

fn add_voice(mut config: Config, data_directory: &Path, name: &str, paths: &[PathBuf]) -> anyhow::Result<()> {
    let name = normalize_line(name);
    ensure!(
        (1..=MAX_NAME_CHARS).contains(&name.chars().count()),
        "the name must have 1 to {MAX_NAME_CHARS} characters"
    );
    let count = config.speakers.count.filter(|count| count.get() == 1);
    config.speakers = SpeakerSettings { voices: true, count, names: Vec::new(), ..config.speakers };
    let recordings: Vec<_> =
        paths.chunks(1).map(|paths| Recording { name: paths[0].display().to_string(), paths }).collect();
    let recordings = recordings.iter().map(|recording| recording.open(&config)).collect::<Result<Vec<_>, _>>()?;
    let recognizer = config.load_recognizer()?;

    let mut voice = RememberedVoice { name: name.clone(), voiceprints: Vec::new() };
    for recording in recordings {
        let voiceprints = compute_voiceprints(&config, &recognizer, recording)?;
        voice = RememberedVoice { name: name.clone(), voiceprints }.merge_with_existing(&[voice]);
    }
    ensure!(
        voice.get_seconds() >= MIN_ENROLLMENT_SECONDS,
        "the recordings have {:.1} s of speech, but a voice needs at least {MIN_ENROLLMENT_SECONDS} s",
        voice.get_seconds()
    );
    let storage = Storage::open_shared(data_directory)?;
    let voice = storage.add_voice(voice)?;
    tracing::info!("remembered {} from {:.0} s of speech", voice.name, voice.get_seconds());
    Ok(storage.close()?)
}

/// Returns the voiceprints of the main speaker of `recording`.
fn compute_voiceprints(
    config: &Config,
    recognizer: &Recognizer,
    OpenRecording { name, file, front_end }: OpenRecording,
) -> anyhow::Result<Vec<Voiceprint>> {
    let mut options = config.stream_options(&name, WorkloadClass::Offline, recognizer.engine.default_context.clone());
    options.needs_voiceprints = true;
    let (mut stream, events) = recognizer.open_stream(options);
    let consumer = spawn_thread("voiceprint", move || {
        events.iter().find_map(|event| match event {
            StreamEvent::SpeakersFinished(tracker) => Some(tracker.get_snapshot()),
            _ => None,
        })
    });
    stream.push_file(file, front_end)?;
    stream.finish();
    let snapshot = join_thread(consumer).expect("every stream hands over its tracker");

    let speakers = snapshot.list_speakers();
    let total_seconds: f32 = speakers.iter().map(|(_, seconds)| seconds).sum();
    let Some((speaker, seconds)) = speakers.iter().copied().max_by(|(_, a), (_, b)| a.total_cmp(b)) else {
        bail!("{name} has no speech");
    };
    ensure!(
        seconds >= MIN_MAIN_SPEAKER_FRACTION * total_seconds,
        "{name} seems to have {} speakers; give a recording of one person, or pass --speakers 1 if it is one",
        speakers.len()
    );
    Ok(snapshot.create_voiceprints(&[speaker]))
}
