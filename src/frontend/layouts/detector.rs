//! Detects a source's layout from the level differences and correlations between its channels during speech.
//!
//! At an array every talker has a similar level in each microphone. With headsets, one channel is far above the rest.

use ndarray::{Array2, ArrayView2, Axis, Zip, s};

use crate::dsp::HOP;
use crate::types::SourceLayout;

/// A hop is active, and counts as evidence, if some channel has this SNR.
const ACTIVE_SNR_DB: f32 = 12.0;
/// The SNR above which a channel picks up the sound at all.
const AUDIBLE_SNR_DB: f32 = 5.0;
/// The margin over every other channel that indicates a headset.
const DOMINANT_MARGIN_DB: f32 = 10.0;
/// The margin over every other channel that indicates one side of a call.
const ISOLATED_MARGIN_DB: f32 = 38.0;
/// The margins at which coherent channels are a panned source: above an array's, and below electrical cross-talk.
const PANNED_MARGINS_DB: std::ops::Range<f32> = 2.0..20.0;
/// The fraction of panned hops that marks the source as an edited stereo programme.
const MIN_PANNED_FRACTION: f32 = 0.7;
const MAX_FLOOR_RISE_DB_PER_HOP: f32 = 0.016;
/// The number of samples that are summed into one for the low band, in which close microphones are coherent.
const LOW_BAND_DECIMATION: usize = 16;
/// The number of active hops before the first decision.
const MIN_ACTIVE_HOPS: usize = 14;
/// The time constant of the votes, in active hops.
const VOTE_MEMORY_HOPS: usize = 80;
/// The active hops without a dominant channel after which headsets are reclassified as an array. It is long because
/// headsets pick up a talker who has none just as distributed microphones would.
const DOMINANCE_TIMEOUT_HOPS: usize = 1000;

/// The running fraction of the active hops that have each property.
#[derive(Default)]
struct Votes {
    /// All channels carry the same signal, at any levels.
    duplicated: f32,
    /// Two channels carry one signal at different levels.
    panned: f32,
    /// One channel exceeds the others by `DOMINANT_MARGIN_DB`.
    dominant: f32,
    /// One channel exceeds the others by `ISOLATED_MARGIN_DB`.
    isolated: f32,
}

#[derive(Clone)]
struct ChannelLevel {
    smoothed_power: f32,
    noise_floor_db: f32,
}

/// The largest of some values.
struct Maximum {
    index: usize,
    /// The difference from the second largest.
    margin: f32,
}

pub struct LayoutDetector {
    channels: Vec<ChannelLevel>,
    /// The low-band covariance of each pair of channels, over the hops in which both are audible.
    pair_covariances: Array2<f32>,
    /// The low-band energy of each pair's first channel, over the same hops.
    pair_energies: Array2<f32>,
    votes: Votes,
    active_hop_count: usize,
    /// The number of hops with an isolated channel minus the number without, including inactive hops.
    isolation_balance: isize,
    hops_since_dominant: usize,
    is_stereo_programme: bool,
    decision: Option<SourceLayout>,
}

/// Returns the unnormalised covariance of the first difference of `samples`, `[frame][channel]`.
/// The difference removes any DC offset, and the rumble that would mask the speech.
fn compute_difference_covariance(samples: ArrayView2<f32>) -> Array2<f32> {
    let differences = &samples.slice(s![1.., ..]) - &samples.slice(s![..-1, ..]);
    differences.t().dot(&differences)
}

/// Returns whether two channels, whose levels differ by `margin_db`, have one signal apart from their noise.
/// An edited stereo programme has that, whereas a headset hears the other wearer late and through the room.
fn is_panned_source(covariance: ArrayView2<f32>, snrs_db: &[f32], margin_db: f32) -> bool {
    let coherence = covariance[[0, 1]].powi(2) / (covariance[[0, 0]] * covariance[[1, 1]]);
    let noise_limit: f32 = snrs_db.iter().map(|snr_db| 1.0 - 10f32.powf(-snr_db / 10.0)).product();
    PANNED_MARGINS_DB.contains(&margin_db) && coherence > 0.9 * noise_limit.max(0.5)
}

fn find_maximum(values: &[f32]) -> Maximum {
    let index = (0..values.len()).max_by(|a, b| values[*a].total_cmp(&values[*b])).expect("`values` is not empty");
    let others = values.iter().enumerate().filter(|(other, _)| *other != index);
    let runner_up = others.fold(f32::MIN, |max, (_, value)| max.max(*value));
    Maximum { index, margin: values[index] - runner_up }
}

impl ChannelLevel {
    /// Adds the `power` of one hop, and returns the smoothed level in decibels.
    fn push(&mut self, power: f32) -> f32 {
        let previous = self.smoothed_power;
        self.smoothed_power = if previous == 0.0 || power == 0.0 { power } else { previous + 0.4 * (power - previous) };
        let level_db = 10.0 * self.smoothed_power.max(1e-12).log10();
        if power > 0.0 {
            self.noise_floor_db = level_db.min(self.noise_floor_db + MAX_FLOOR_RISE_DB_PER_HOP);
        }
        level_db
    }
}

impl LayoutDetector {
    pub fn new(channel_count: usize) -> Self {
        Self {
            channels: vec![ChannelLevel { smoothed_power: 0.0, noise_floor_db: f32::MAX }; channel_count],
            pair_covariances: Array2::zeros((channel_count, channel_count)),
            pair_energies: Array2::zeros((channel_count, channel_count)),
            votes: Votes::default(),
            active_hop_count: 0,
            isolation_balance: 0,
            hops_since_dominant: 0,
            is_stereo_programme: false,
            decision: None,
        }
    }

    /// Processes one hop of interleaved `frames`. Returns the layout, or `None` before `MIN_ACTIVE_HOPS`.
    pub fn push(&mut self, frames: &[f32]) -> Option<SourceLayout> {
        let channel_count = self.channels.len();
        let samples = ArrayView2::from_shape((HOP, channel_count), frames).expect("`frames` is one hop");
        let covariance = compute_difference_covariance(samples);
        let mut levels_db = Vec::new();
        let mut snrs_db = Vec::new();
        for (channel, &power) in self.channels.iter_mut().zip(covariance.diag()) {
            let level_db = channel.push(power);
            levels_db.push(level_db);
            snrs_db.push((level_db - channel.noise_floor_db).max(0.0));
        }
        let max_level = find_maximum(&levels_db);
        let max_snr = find_maximum(&snrs_db);
        self.isolation_balance += if max_level.margin > ISOLATED_MARGIN_DB { 1 } else { -1 };
        if snrs_db[max_snr.index] < ACTIVE_SNR_DB {
            return self.decision;
        }
        self.update_pair_statistics(samples, &snrs_db);
        let loudest = max_level.index;
        let level_margin_db = if snrs_db[loudest] > AUDIBLE_SNR_DB { max_level.margin } else { 0.0 };
        let is_duplicated = (0..channel_count).all(|other| {
            covariance[[loudest, other]].powi(2) > 0.98 * covariance[[loudest, loudest]] * covariance[[other, other]]
        });
        let is_panned = channel_count == 2 && is_panned_source(covariance.view(), &snrs_db, max_level.margin);
        let is_dominant = level_margin_db.max(max_snr.margin) > DOMINANT_MARGIN_DB;
        let is_isolated = level_margin_db > ISOLATED_MARGIN_DB;

        self.active_hop_count += 1;
        let vote_weight = (self.active_hop_count.min(VOTE_MEMORY_HOPS) as f32).recip();
        let add_vote = |fraction: &mut f32, vote: bool| *fraction += vote_weight * (f32::from(vote) - *fraction);
        add_vote(&mut self.votes.panned, is_panned);
        self.is_stereo_programme |= self.active_hop_count >= MIN_ACTIVE_HOPS && self.votes.panned > MIN_PANNED_FRACTION;
        // Two panned voices at once are not coherent, but each channel still has both.
        let is_mixed = self.is_stereo_programme && max_level.margin < PANNED_MARGINS_DB.end;
        add_vote(&mut self.votes.duplicated, is_duplicated || is_panned || is_mixed);
        add_vote(&mut self.votes.dominant, is_dominant);
        add_vote(&mut self.votes.isolated, is_isolated);
        self.hops_since_dominant = if self.votes.dominant > 0.1 { 0 } else { self.hops_since_dominant + 1 };
        if self.active_hop_count >= MIN_ACTIVE_HOPS {
            self.decision = Some(self.estimate_layout());
        }
        self.decision
    }

    /// Returns the most likely layout, with hysteresis: changing a decision takes more evidence than making the first.
    pub fn estimate_layout(&self) -> SourceLayout {
        use SourceLayout::{Array, Call, Headsets, Single};
        let Votes { duplicated, dominant, isolated, .. } = self.votes;
        let is_stereo = self.channels.len() == 2;
        let close_talk_layout = if isolated > 0.3 * dominant && is_stereo { Call } else { Headsets };
        let duplicated_threshold = if self.decision == Some(Single) { 0.6 } else { 0.9 };
        match self.decision {
            _ if duplicated > duplicated_threshold => Single,
            None if self.isolation_balance > 0 && is_stereo => Call,
            None | Some(Single) if dominant > 0.35 && !self.has_compact_array() => close_talk_layout,
            Some(Array) if dominant > 0.6 && !self.has_compact_array() => close_talk_layout,
            Some(Headsets) if isolated > 0.7 => close_talk_layout,
            Some(current @ (Headsets | Call)) => {
                let is_array =
                    dominant < 0.3 && self.has_compact_array() || self.hops_since_dominant > DOMINANCE_TIMEOUT_HOPS;
                if is_array { Array } else { current }
            }
            _ => Array,
        }
    }

    fn update_pair_statistics(&mut self, samples: ArrayView2<f32>, snrs_db: &[f32]) {
        let blocks = samples
            .into_shape_with_order((HOP / LOW_BAND_DECIMATION, LOW_BAND_DECIMATION, snrs_db.len()))
            .expect("`samples` is contiguous");
        let low_band = compute_difference_covariance(blocks.sum_axis(Axis(1)).view());
        Zip::indexed(&mut self.pair_covariances).and(&mut self.pair_energies).for_each(|(a, b), covariance, energy| {
            if snrs_db[a].min(snrs_db[b]) > AUDIBLE_SNR_DB {
                *covariance = 0.98 * *covariance + low_band[[a, b]];
                *energy = 0.98 * *energy + low_band[[a, a]];
            }
        });
    }

    /// Returns whether three channels have nearly the same signal. A USB array has three such channels, whatever its
    /// processed channel contains.
    fn has_compact_array(&self) -> bool {
        let are_close = |a: usize, b: usize| {
            let energy_a = self.pair_energies[[a, b]];
            let energy_b = self.pair_energies[[b, a]];
            let floor_difference_db = (self.channels[a].noise_floor_db - self.channels[b].noise_floor_db).abs();
            self.pair_covariances[[a, b]] > 0.75 * energy_a.sqrt() * energy_b.sqrt()
                && energy_a.max(energy_b) < 2.0 * energy_a.min(energy_b)
                && floor_difference_db < 3.5
        };
        let channel_count = self.channels.len();
        (0..channel_count).any(|a| (0..channel_count).filter(|&b| are_close(a, b)).count() >= 3)
    }
}
