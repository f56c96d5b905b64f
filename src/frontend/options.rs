//! The options of a front end.

use crate::array::ArraySettings;
use crate::audio::AudioSettings;
use crate::nn::KernelChoice;
use crate::types::Time;
use crate::vad::VadSettings;

/// The settings of one source's front end.
#[derive(Clone, Debug)]
pub struct FrontEndOptions {
    pub audio: AudioSettings,
    pub segment: VadSettings,
    pub array: ArraySettings,
    /// The name of each channel's speaker. Empty if the channels have no names.
    pub channel_names: Vec<String>,
    pub kernel: KernelChoice,
    pub join_limits: JoinLimits,
}

/// The limits within which turns of one track are joined into a segment for the second pass.
#[derive(Clone, Copy, Debug)]
pub struct JoinLimits {
    /// The limit on the time between two turns.
    pub max_gap: Time,
    /// The limit on the time from the start of the first turn to the end of the last.
    pub max_span: Time,
}
