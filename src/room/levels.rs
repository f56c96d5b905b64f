//! The level meters of a meeting's channels.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::dsp::{compute_power, extract_channel, to_decibels};

/// The weight of the newest hop in the moving average.
const SMOOTHING_WEIGHT: f32 = 0.15;
const MIN_POWER: f32 = 1e-12;

pub struct ChannelLevel {
    pub source: usize,
    pub channel: usize,
    pub dbfs: f32,
}

#[derive(Clone, Default)]
pub struct LevelMeters {
    /// By source and channel.
    mean_powers: Arc<Mutex<BTreeMap<(usize, usize), f32>>>,
}

impl LevelMeters {
    /// Takes one hop of interleaved frames.
    pub fn push(&self, source: usize, channel_count: usize, hop: &[f32]) {
        let mut mean_powers = self.mean_powers.lock();
        for channel in 0..channel_count {
            let mean = mean_powers.entry((source, channel)).or_default();
            *mean += SMOOTHING_WEIGHT * (compute_power(&extract_channel(hop, channel)).max(MIN_POWER) - *mean);
        }
    }

    pub fn get_levels(&self) -> Vec<ChannelLevel> {
        let to_level =
            |(&(source, channel), mean): (_, &f32)| ChannelLevel { source, channel, dbfs: to_decibels(*mean) };
        self.mean_powers.lock().iter().map(to_level).collect()
    }
}
