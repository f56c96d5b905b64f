//! Loads the settings: the built-in defaults, then a file, then single overrides.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use toml::{Table, Value};

use super::{Config, is_valid_room_name};

/// The sections that a room may override.
const ROOM_SECTIONS: [&str; 6] = ["audio", "segment", "array", "speakers", "decode", "meetings"];

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}; --config takes a TOML file in UTF-8", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} line {line} is not TOML: {cause}", path.display())]
    Syntax { path: PathBuf, line: usize, cause: String },
    #[error("--set {0} has no value; write KEY=VALUE, as in segment.pause_ms=400")]
    NoValue(String),
    #[error("setting {key}: {cause}")]
    Setting { key: String, cause: String },
}

impl Config {
    /// `overrides` are `KEY=VALUE`, where a value that is not TOML counts as a string.
    pub fn load(file: Option<&Path>, overrides: &[String]) -> Result<Self, ConfigError> {
        let mut table: Table = include_str!("../../config/default.toml").parse().expect("the defaults parse");
        if let Some(path) = file {
            merge_tables(&mut table, read_table(path)?);
        }
        for text in overrides {
            merge_tables(&mut table, parse_override(text)?);
        }
        let rooms = table.remove("rooms").map_or(Ok(BTreeMap::new()), Value::try_into::<BTreeMap<String, Table>>);
        let mut config = deserialize_config(table.clone(), "")?;
        let rooms = rooms.map_err(|_| create_setting_error("rooms".into(), "start each room with [rooms.NAME]"))?;
        for (name, room_overrides) in rooms {
            check_room(&name, &room_overrides)?;
            let mut room_table = table.clone();
            merge_tables(&mut room_table, room_overrides);
            config.rooms.insert(name.clone(), deserialize_config(room_table, &format!("rooms.{name}."))?);
        }
        Ok(config)
    }
}

fn create_setting_error(key: String, cause: &str) -> ConfigError {
    ConfigError::Setting { key, cause: cause.into() }
}

fn check_room(name: &str, overrides: &Table) -> Result<(), ConfigError> {
    if !is_valid_room_name(name) {
        return Err(create_setting_error(format!("rooms.{name:?}"), "give the room another name"));
    }
    if let Some(key) = overrides.keys().find(|key| !ROOM_SECTIONS.contains(&key.as_str())) {
        let cause = format!("a room's settings start with one of {}, as in audio.devices", ROOM_SECTIONS.join(", "));
        return Err(create_setting_error(format!("rooms.{name}.{key}"), &cause));
    }
    if overrides.get("speakers").is_some_and(|speakers| speakers.get("model").is_some()) {
        let cause = "all rooms share one speaker model; set it in [speakers]";
        return Err(create_setting_error(format!("rooms.{name}.speakers.model"), cause));
    }
    Ok(())
}

/// Turns `a.b=1` into the table `{a = {b = 1}}`.
fn parse_override(text: &str) -> Result<Table, ConfigError> {
    let (key, value) = text.split_once('=').ok_or_else(|| ConfigError::NoValue(text.into()))?;
    let value = value.trim().parse().unwrap_or_else(|_| Value::from(value));
    let nested = key.trim().rsplit('.').fold(value, |value, name| Table::from_iter([(name.into(), value)]).into());
    Ok(nested.try_into().expect("a key has at least one part"))
}

fn deserialize_config(table: Table, key_prefix: &str) -> Result<Config, ConfigError> {
    serde_path_to_error::deserialize(table)
        .map_err(|error| create_setting_error(format!("{key_prefix}{}", error.path()), error.inner().message()))
}

fn read_table(path: &Path) -> Result<Table, ConfigError> {
    let text = fs::read_to_string(path).map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
    text.parse().map_err(|error: toml::de::Error| {
        let text_before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = text_before.split(|&byte| byte == b'\n').count();
        ConfigError::Syntax { path: path.into(), line, cause: error.message().into() }
    })
}

fn merge_tables(base: &mut Table, overrides: Table) {
    for (key, value) in overrides {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(overrides)) => merge_tables(base, overrides),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overrides_take_precedence_over_the_file_and_the_file_over_the_defaults() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}[segment]\r\npause_ms = 500\r\npadding_ms = 100\r\n").unwrap();
        let config =
            Config::load(Some(file.path()), &["segment.pause_ms=700".into(), "model.folder=a b/c".into()]).unwrap();
        assert_eq!((config.segment.pause_ms.get(), config.segment.padding_ms.get()), (700, 100));
        assert_eq!(config.segment.threshold.get(), Config::default().segment.threshold.get());
        assert_eq!(config.model.source_directory, Some("a b/c".into()));
    }

    #[test]
    fn a_bad_setting_is_named_in_one_line() {
        for (text, expected) in [
            ("segment.paws=1", "setting segment.paws: unknown field"),
            ("colour=red", "setting colour: unknown field"),
            ("segment.pause_ms=-5", "setting segment.pause_ms: -5 is out of range; use 100 to 2000"),
            ("engine.kernel=gpu", "setting engine.kernel: unknown variant `gpu`"),
            ("audio.channels=3-1", "setting audio.channels: "),
            ("rooms.board.audio.layuot=array", "setting rooms.board.audio.layuot: unknown field"),
            ("rooms.board.engine.threads=1", "a room's settings start with"),
            ("engine.threads", "has no value"),
        ] {
            let message = Config::load(None, &[text.into()]).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains('\n'), "{message}");
        }
    }
}
