//! `scribed serve`.

use anyhow::{bail, ensure};

use super::arguments::ServerArgs;
use super::runtime::ServiceRuntime;
use crate::config::{Config, StartMode};
use crate::recognizer::WorkloadClass;
use crate::service::RoomKind;
use crate::storage::DataDirectory;

const DEFAULT_ROOM: &str = "room";

pub fn run_serve(
    mut config: Config,
    devices: Vec<String>,
    is_system_service: bool,
    mut arguments: ServerArgs,
) -> anyhow::Result<()> {
    arguments.data.get_or_insert_with(DataDirectory::get_default_path);
    arguments.override_config(&mut config);
    config.update_all_rooms(|config| {
        if is_system_service && config.meetings.start == StartMode::Now {
            config.meetings.start = StartMode::Operator;
        }
    });
    let rooms = get_room_configs(&config, devices)?;
    let runtime = ServiceRuntime::new(&config, &arguments, WorkloadClass::Live, is_system_service)?;
    for (name, config) in rooms {
        let kind = if config.audio.remote { RoomKind::Remote } else { RoomKind::Devices };
        runtime.service.rooms.add(&name, kind, config)?;
    }
    runtime.service.start(true)?;
    runtime.run(std::future::pending::<()>())
}

/// Returns the rooms of `config` by name. If it has none, there is one room, which uses `devices` if any are given.
pub fn get_room_configs(config: &Config, devices: Vec<String>) -> anyhow::Result<Vec<(String, Config)>> {
    if config.rooms.is_empty() {
        let mut config = config.clone();
        if !devices.is_empty() {
            config.audio.devices = devices;
        }
        return Ok(vec![(DEFAULT_ROOM.into(), config)]);
    }
    ensure!(devices.is_empty(), "the settings have rooms, so give each its audio.devices in place of --device");
    // A room without devices takes the default one, which may be another room's microphone.
    if config.rooms.len() > 1
        && let Some((name, _)) =
            config.rooms.iter().find(|(_, room)| room.audio.devices.is_empty() && !room.audio.remote)
    {
        bail!("with several rooms, each needs its own; set rooms.{name}.audio.devices");
    }
    Ok(config.rooms.clone().into_iter().collect())
}
