//! The `[segment]` section of the settings.

use serde::Deserialize;

use crate::types::Bounded;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VadSettings {
    /// The speech probability, in percent, above which a hop is evidence for speech.
    pub threshold: Bounded<1, 99>,
    /// The HMM's cost of a transition between speech and silence, in log-odds.
    pub switch_penalty: Bounded<0, 50>,
    #[serde(rename = "shortest_speech_ms")]
    pub min_speech_ms: Bounded<16, 1000>,
    /// The duration of silence that closes a turn.
    pub pause_ms: Bounded<100, 2000>,
    /// The audio that a turn includes before and after its speech.
    pub padding_ms: Bounded<0, 500>,
    #[serde(rename = "longest_turn_ms")]
    pub max_turn_ms: Bounded<4000, 30_000>,
}
