//! The `[meetings]` and `[server]` sections. Their users are above `config` in the import order, so they are defined here.

use std::path::PathBuf;

use serde::Deserialize;

use crate::types::Bounded;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeetingSettings {
    pub start: StartMode,
    pub end_after_silence_s: Option<Bounded<1, 86_400>>,
    pub record: bool,
    pub keep_days: Option<Bounded<1, 36_500>>,
}

/// What starts a room's meeting, beside an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StartMode {
    /// The daemon's start, or a remote source's connection.
    Now,
    Operator,
    Speech,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerSettings {
    pub public_url: Option<String>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub behind_proxy: bool,
    #[serde(rename = "most_clients")]
    pub max_clients: Bounded<1, 50_000>,
    #[serde(rename = "most_requests")]
    pub max_requests: Bounded<10, 1_000_000>,
    #[serde(rename = "most_streams")]
    pub max_streams: Bounded<1, 1000>,
    #[serde(rename = "most_uploads")]
    pub max_uploads: Bounded<1, 1000>,
}
