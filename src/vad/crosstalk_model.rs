//! The cross-talk gain between each pair of headsets, learned from the hops in which one wearer clearly dominates.

use ndarray::Array2;

/// The limit on a channel's estimated gain, relative to the median channel.
const MAX_GAIN_OFFSET_DB: f32 = 8.0;
const MAX_FLOOR_RISE_DB_PER_HOP: f32 = 0.008;
/// The cross-talk that is assumed between channels of equal gain until it is measured.
const DEFAULT_CROSSTALK_DB: f32 = -15.0;
const MIN_CROSSTALK_DB: f32 = -50.0;
/// The range of the margin by which a wearer's own speech must exceed the cross-talk.
const MIN_MARGIN_DB: f32 = 8.0;
const MAX_MARGIN_DB: f32 = 20.0;

fn db_to_power(decibels: f32) -> f32 {
    10f32.powf(decibels / 10.0)
}

#[derive(Clone, Default)]
struct CrosstalkEstimate {
    median_db: f32,
    observation_count: u32,
}

/// Ratios of the power in a receiving channel to the power in the talker's channel.
pub(super) struct CrosstalkRatios {
    /// The ratio that cross-talk alone causes.
    pub expected: f32,
    /// The ratio above which the sound is the speech of the receiving channel's own wearer.
    pub threshold: f32,
}

#[derive(Clone)]
pub struct CrosstalkModel {
    /// Each channel's minimum level. The room's noise is the same for all channels, so this indicates the gain.
    noise_floors_db: Vec<Option<f32>>,
    gains_db: Vec<f32>,
    /// `[receiving channel][talker's channel]`
    estimates: Array2<CrosstalkEstimate>,
}

impl CrosstalkModel {
    pub fn new(channel_count: usize) -> Self {
        Self {
            noise_floors_db: vec![None; channel_count],
            gains_db: vec![0.0; channel_count],
            estimates: Array2::default((channel_count, channel_count)),
        }
    }

    pub fn channel_count(&self) -> usize {
        self.gains_db.len()
    }

    /// Updates the noise floors and the gains from each channel's level, which is `None` while it is muted.
    pub(super) fn update_noise_floors(&mut self, levels_db: impl Iterator<Item = Option<f32>>) {
        for (floor, level) in self.noise_floors_db.iter_mut().zip(levels_db) {
            if let Some(level) = level {
                *floor = Some(floor.map_or(level, |floor| level.min(floor + MAX_FLOOR_RISE_DB_PER_HOP)));
            }
        }
        let mut sorted: Vec<f32> = self.noise_floors_db.iter().flatten().copied().collect();
        sorted.sort_by(f32::total_cmp);
        let subtract_median = |floor: f32| floor - sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2]);
        for (gain, floor) in self.gains_db.iter_mut().zip(&self.noise_floors_db) {
            *gain = floor.map_or(0.0, subtract_median).clamp(-MAX_GAIN_OFFSET_DB, MAX_GAIN_OFFSET_DB);
        }
    }

    pub(super) fn get_noise_floor_db(&self, channel: usize) -> f32 {
        self.noise_floors_db[channel].unwrap_or(f32::MAX)
    }

    pub(super) fn get_gain_db(&self, channel: usize) -> f32 {
        self.gains_db[channel]
    }

    /// Adds the level of the channel `receiver` relative to the channel `talker`. The estimate is a running median,
    /// which is robust to the speech of the receiver's own wearer.
    pub(super) fn add_observation(&mut self, receiver: usize, talker: usize, relative_level_db: f32) {
        let observed_db = relative_level_db.max(MIN_CROSSTALK_DB);
        let estimate = &mut self.estimates[[receiver, talker]];
        estimate.observation_count = estimate.observation_count.saturating_add(1);
        if estimate.observation_count == 1 {
            estimate.median_db = observed_db;
        } else {
            let max_step_db = (40.0 / estimate.observation_count as f32).max(0.1);
            estimate.median_db += (observed_db - estimate.median_db).clamp(-max_step_db, max_step_db);
        }
    }

    pub(super) fn get_ratios(&self, receiver: usize, talker: usize) -> CrosstalkRatios {
        let relative_gain_db = self.gains_db[receiver] - self.gains_db[talker];
        let estimate = &self.estimates[[receiver, talker]];
        let crosstalk_db =
            if estimate.observation_count == 0 { relative_gain_db + DEFAULT_CROSSTALK_DB } else { estimate.median_db };
        let threshold_db = relative_gain_db.clamp(crosstalk_db + MIN_MARGIN_DB, crosstalk_db + MAX_MARGIN_DB);
        CrosstalkRatios { expected: db_to_power(crosstalk_db), threshold: db_to_power(threshold_db) }
    }
}
