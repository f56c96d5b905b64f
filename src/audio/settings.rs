//! The `[audio]` settings: which devices and channels to capture, and their layout.

use serde::Deserialize;

use super::{ChannelList, MAX_CHANNELS};
use crate::types::Bounded;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AudioSettings {
    pub devices: Vec<String>,
    pub remote: bool,
    pub layout: LayoutChoice,
    pub channels: Option<ChannelList>,
    pub device_channels: Option<Bounded<1, { MAX_CHANNELS as u32 }>>,
}

// The doc comments of the variants are printed by `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LayoutChoice {
    /// Worked out from the first speech
    Auto,
    /// One microphone, or a mix of all channels
    Single,
    /// Distant microphones, in any arrangement
    Array,
    /// A microphone for each person
    Headsets,
}
