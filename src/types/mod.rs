//! The values that all modules share: times, ids, turns, words, notices and bounded settings.

mod bounded;
mod ids;
mod notice;
mod time;
mod turn;
mod word;

pub use bounded::Bounded;
pub use ids::{SpeakerId, TrackId, TurnId};
pub use notice::{ChannelCondition, DeviceState, SourceLayout, SourceNotice};
pub use time::{SAMPLE_RATE, Time};
pub use turn::{TrackKind, Turn, TurnEvent};
#[cfg(test)]
pub use word::parse_words;
pub use word::{Alternative, Word, join_words, mean_confidence};

/// Returns one section of `config/default.toml`, with the keys of the TOML text `overrides` laid over it.
#[cfg(test)]
pub fn load_test_settings<T: serde::de::DeserializeOwned>(section: &str, overrides: &str) -> T {
    let defaults: toml::Table = include_str!("../../config/default.toml").parse().unwrap();
    let mut settings = defaults[section].as_table().unwrap().clone();
    settings.extend(overrides.parse::<toml::Table>().unwrap());
    settings.try_into().unwrap()
}
