//! `scribed replay` and `scribed demo`.

use anyhow::ensure;

use super::arguments::{InputArgs, ReplayArgs};
use super::inputs::{OpenRecording, list_recordings};
use super::printer::EventPrinter;
use super::runtime::ServiceRuntime;
use super::{AlreadyReported, report_error};
use crate::audio::AudioFile;
use crate::config::Config;
use crate::frontend::FrontEnd;
use crate::recognizer::WorkloadClass;
use crate::service::{ReplayOptions, RoomKind};
use crate::threads::join_thread;

pub fn run_replay(config: Config, inputs: &InputArgs, arguments: &ReplayArgs) -> anyhow::Result<()> {
    let recordings = list_recordings(inputs)?;
    let opened: Vec<_> = recordings
        .iter()
        .filter_map(|recording| recording.open(&config).inspect_err(|error| report_error(error)).ok())
        .collect();
    let have_all_opened = opened.len() == recordings.len();
    if !opened.is_empty() {
        play_recordings(config, opened, arguments)?;
    }
    ensure!(have_all_opened, AlreadyReported);
    Ok(())
}

pub fn run_demo(config: Config, arguments: &ReplayArgs) -> anyhow::Result<()> {
    let file = AudioFile::open_demo();
    let front_end = FrontEnd::new(0, file.format, &config.front_end_options())?;
    play_recordings(config, vec![OpenRecording { name: "meeting".into(), file, front_end }], arguments)
}

/// Plays all `recordings` at the same time, each in a room of its own.
fn play_recordings(mut config: Config, recordings: Vec<OpenRecording>, arguments: &ReplayArgs) -> anyhow::Result<()> {
    arguments.server.override_config(&mut config);
    ensure!(arguments.server.data.is_some() || !config.meetings.record, "a replay records only with --data DIR");
    let class = if arguments.speed > 1.0 { WorkloadClass::Lossless } else { WorkloadClass::Live };
    let runtime = ServiceRuntime::new(&config, &arguments.server, class, false)?;
    runtime.service.start(false)?;

    let printer = EventPrinter::start(arguments.format, recordings.len() > 1);
    let mut replays = Vec::new();
    for OpenRecording { name, file, front_end } in recordings {
        tracing::info!("replaying {name}: {front_end}");
        let room = runtime.service.rooms.add(&name, RoomKind::Replay, config.clone())?;
        replays.push(room.start_replay(ReplayOptions {
            file,
            front_end,
            speed: arguments.speed,
            observer: printer.create_sender(),
        })?);
    }
    runtime.run(async {
        for replay in &replays {
            replay.meeting.wait_until_inactive().await;
        }
        if !arguments.once {
            tracing::info!("the replay is over; the page stays up until Ctrl-C");
            std::future::pending::<()>().await;
        }
    })?;
    printer.finish();
    let errors = replays.into_iter().filter_map(|replay| join_thread(replay.player).err());
    ensure!(errors.inspect(|error| report_error(error)).count() == 0, AlreadyReported);
    Ok(())
}
