//! The `[array]` section of the settings.

use serde::Deserialize;

use crate::audio::{AudioError, ChannelList};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArraySettings {
    microphones: Option<ChannelList>,
    /// The channels that carry the far end of a call.
    playback: Option<ChannelList>,
    /// The `[x, y]` position of each microphone, in metres.
    pub positions: Option<Vec<[f32; 2]>>,
    #[serde(rename = "health")]
    pub monitor_channel_health: bool,
    pub superdirective: bool,
}

impl ArraySettings {
    /// Returns whether any setting describes the channels, which implies the array layout.
    pub fn describes_channels(&self) -> bool {
        self.microphones.is_some() || self.playback.is_some() || self.positions.is_some()
    }

    pub fn playback_channels(&self) -> impl Iterator<Item = usize> {
        self.playback.iter().flat_map(|list| list.0.iter().copied())
    }

    /// Returns the channels that may be microphones, in the order of `positions`.
    pub fn get_candidate_channels(&self, channel_count: usize) -> Vec<usize> {
        let listed = self.microphones.as_ref().map_or_else(|| (0..channel_count).collect(), |list| list.0.clone());
        listed.into_iter().filter(|channel| self.playback_channels().all(|playback| playback != *channel)).collect()
    }

    /// Checks that the settings fit a source with `channel_count` channels.
    pub fn validate(&self, channel_count: usize) -> Result<(), AudioError> {
        let candidates = self.get_candidate_channels(channel_count);
        let out_of_range =
            candidates.iter().copied().chain(self.playback_channels()).find(|&channel| channel >= channel_count);
        if let Some(channel) = out_of_range {
            return Err(AudioError::ArraySettingsMismatch(format!(
                "they name channel {channel}, but there are only {channel_count}, counted from 0"
            )));
        }
        if candidates.is_empty() {
            return Err(AudioError::ArraySettingsMismatch("array.playback leaves no microphone".into()));
        }
        if let Some(positions) = &self.positions
            && positions.len() != candidates.len()
        {
            return Err(AudioError::ArraySettingsMismatch(format!(
                "array.positions has {} positions for {} microphones",
                positions.len(),
                candidates.len()
            )));
        }
        Ok(())
    }
}
