//! Like `scribed replay --once --format events FILE`, while 30 s second-pass clips run back to back in the same pool.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::Context;
use scribed::config::Config;
use scribed::frontend::FrontEnd;
use scribed::nn::Priority;
use scribed::recognizer::WorkloadClass;
use scribed::service::{ReplayOptions, RoomKind, Service};
use scribed::storage::Storage;
use scribed::transcript::{EventPayload, MeetingState};
use scribed::{audio::AudioFile, types::SAMPLE_RATE};

const CLIP_SECONDS: u32 = 30;

fn main() -> anyhow::Result<()> {
    let path = PathBuf::from(std::env::args_os().nth(1).context("usage: busy_replay FILE")?);
    let config = Config::default();
    let file = AudioFile::open(&path)?;
    let front_end = FrontEnd::new(0, file.format, &config.front_end_options())?;
    let recognizer = config.load_recognizer()?;
    let engine = recognizer.engine.clone();
    engine.warm_up();

    let service = Service::new(&config, Storage::open(None)?, recognizer, WorkloadClass::Live)?;
    let room = service.rooms.add(&path.file_stem().unwrap_or_default().to_string_lossy(), RoomKind::Replay, config)?;
    let (observer, events) = crossbeam_channel::unbounded();
    let replay = room.start_replay(ReplayOptions { file, front_end, speed: 1.0, observer })?;

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let noise: Vec<f32> = (0..CLIP_SECONDS * SAMPLE_RATE).map(|_| fastrand::f32() - 0.5).collect();
            while !is_done.load(Ordering::Relaxed) {
                engine.decode_and_discard(Priority::Background, &noise);
            }
        });
        for event in &events {
            println!("{}", event.json());
            if matches!(event.event.payload, EventPayload::Meeting { state: MeetingState::Ended(_), .. }) {
                break;
            }
        }
        is_done.store(true, Ordering::Relaxed);
    });
    Ok(scribed::threads::join_thread(replay.player)?)
}
