//! Selects the channels that are fit for beamforming, by comparing each with the others at regular intervals.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::{MAX_MICROPHONES, select_evenly_spaced};
use crate::dsp::HOP;
use crate::types::ChannelCondition;

const CLASSIFICATION_INTERVAL_HOPS: usize = 8;
/// The forgetting factor of the running statistics for each hop, which gives a time constant of about 2 s.
const FORGETTING_FACTOR: f32 = 0.992;
/// The number of samples that are summed into one for the low band, in which close microphones are coherent.
const LOW_BAND_DECIMATION: usize = 16;
/// A hop with no more than this power is digital silence.
const SILENCE_POWER: f32 = 1e-12;
/// The SNR that stands for digital silence.
const SILENCE_SNR_DB: f32 = f32::MIN;
/// The median SNR of the other microphones above which there is speech in the room.
const ROOM_SPEECH_SNR_DB: f32 = 10.0;
/// A channel that misses more hops of the room's speech is classified as uncorrelated.
const MAX_MISSED_HOPS: f32 = 32.0;
/// The SNR by which a channel must exceed a selected microphone to replace it.
const SELECTION_HYSTERESIS_DB: f32 = 4.0;

#[derive(Clone)]
struct ChannelState {
    condition: ChannelCondition,
    smoothed_power: f32,
    noise_floor: f32,
    /// The SNR of the newest hop.
    snr_db: f32,
    /// The running mean of the SNR while there is speech in the room.
    speech_snr_db: f32,
    /// Rises while the channel misses speech that the others pick up, and falls while it picks it up too.
    missed_hops: f32,
    /// Whether the channel is in the same sound field as the others.
    is_coherent: bool,
    peak: f32,
    /// The running fraction of samples that are close to `peak`.
    clipped_fraction: f32,
}

struct Classification {
    condition: ChannelCondition,
    is_coherent: bool,
}

pub struct ChannelHealthMonitor {
    channels: Vec<ChannelState>,
    low_band_covariance: Array2<f32>,
    full_band_covariance: Array2<f32>,
    microphones: Vec<usize>,
    hop_count: usize,
}

/// Returns the upper median, or zero if `values` is empty.
fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.collect();
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

/// Returns the correlation coefficient of the channels `a` and `b`.
fn compute_correlation(covariance: &Array2<f32>, a: usize, b: usize) -> f32 {
    covariance[[a, b]] / (covariance[[a, a]].sqrt() * covariance[[b, b]].sqrt()).max(1e-30)
}

/// Returns the first difference of `samples`, `[frame][channel]`, along time.
fn differentiate(samples: ArrayView2<f32>) -> Array2<f32> {
    &samples.slice(s![1.., ..]) - &samples.slice(s![..-1, ..])
}

impl ChannelState {
    fn update_levels(&mut self, power: f32, peak: f32, near_peak_count: usize) {
        self.peak = peak;
        self.clipped_fraction +=
            (1.0 - FORGETTING_FACTOR) * (near_peak_count as f32 / HOP as f32 - self.clipped_fraction);
        if power > SILENCE_POWER {
            let previous = self.smoothed_power;
            self.smoothed_power = if previous == 0.0 { power } else { previous + 0.3 * (power - previous) };
            // The noise floor may rise by 2 dB a second.
            self.noise_floor = self.smoothed_power.min(self.noise_floor * 1.0075);
            self.snr_db = 10.0 * (power / self.noise_floor).log10();
        } else {
            self.snr_db = SILENCE_SNR_DB;
        }
    }

    /// `room_snr_db` is the median SNR of the other microphones in the newest hop.
    fn update_speech_statistics(&mut self, room_snr_db: f32) {
        let room_has_speech = room_snr_db > ROOM_SPEECH_SNR_DB;
        let may_recover = self.is_coherent || self.condition != ChannelCondition::Uncorrelated;
        let increment = match self.snr_db {
            SILENCE_SNR_DB if room_snr_db > SILENCE_SNR_DB => 8.0,
            ..2.5 if room_has_speech => 1.0,
            5.0.. if room_has_speech && may_recover => -1.0,
            _ => 0.0,
        };
        self.missed_hops = (self.missed_hops + increment).clamp(0.0, 2.0 * MAX_MISSED_HOPS);
        if room_has_speech && self.snr_db > SILENCE_SNR_DB {
            self.speech_snr_db += 0.005 * (self.snr_db.max(0.0) - self.speech_snr_db);
        }
    }
}

impl ChannelHealthMonitor {
    pub fn new(channel_count: usize) -> Self {
        let initial_state = ChannelState {
            condition: ChannelCondition::Good,
            smoothed_power: 0.0,
            noise_floor: 1e30,
            snr_db: 0.0,
            speech_snr_db: 0.0,
            missed_hops: 0.0,
            is_coherent: true,
            peak: 0.0,
            clipped_fraction: 0.0,
        };
        Self {
            channels: vec![initial_state; channel_count],
            low_band_covariance: Array2::zeros((channel_count, channel_count)),
            full_band_covariance: Array2::zeros((channel_count, channel_count)),
            microphones: select_evenly_spaced(&(0..channel_count).collect::<Vec<_>>(), MAX_MICROPHONES),
            hop_count: 0,
        }
    }

    pub fn conditions(&self) -> impl Iterator<Item = ChannelCondition> {
        self.channels.iter().map(|channel| channel.condition)
    }

    /// Returns the channels to beamform, in ascending order. There is at least one.
    pub fn microphones(&self) -> &[usize] {
        &self.microphones
    }

    /// Processes one hop of interleaved `frames`.
    pub fn push(&mut self, frames: &[f32]) {
        let channel_count = self.channels.len();
        let samples = ArrayView2::from_shape((HOP, channel_count), frames).expect("`frames` is one hop");
        // The first difference removes any DC offset, and the rumble that would mask the speech.
        let full_band = differentiate(samples);
        let blocks = samples
            .into_shape_with_order((HOP / LOW_BAND_DECIMATION, LOW_BAND_DECIMATION, channel_count))
            .expect("`frames` is contiguous");
        let low_band = differentiate(blocks.sum_axis(Axis(1)).view());
        let hop_covariance = full_band.t().dot(&full_band);
        let powers: Array1<f32> = &hop_covariance.diag() / HOP as f32;
        self.low_band_covariance = &self.low_band_covariance * FORGETTING_FACTOR + low_band.t().dot(&low_band);
        self.full_band_covariance = &self.full_band_covariance * FORGETTING_FACTOR + hop_covariance;
        for ((channel, samples), power) in self.channels.iter_mut().zip(samples.columns()).zip(powers) {
            let peak = samples.fold(channel.peak * 0.9999, |peak, sample| peak.max(sample.abs()));
            let near_peak_count = samples.iter().filter(|sample| sample.abs() > 0.98 * peak).count();
            channel.update_levels(power, peak, near_peak_count);
        }
        for index in 0..channel_count {
            let room_snr_db = self.compute_room_snr_db(index);
            self.channels[index].update_speech_statistics(room_snr_db);
        }
        self.hop_count += 1;
        if self.hop_count.is_multiple_of(CLASSIFICATION_INTERVAL_HOPS) {
            self.apply_classifications(self.classify_channels());
            self.select_microphones();
        }
    }

    fn get_other_microphones(&self, channel: usize) -> impl Iterator<Item = usize> {
        self.microphones.iter().copied().filter(move |&other| other != channel)
    }

    fn is_only_microphone(&self, channel: usize) -> bool {
        self.get_other_microphones(channel).next().is_none()
    }

    /// Returns the median SNR of the microphones other than `channel`.
    fn compute_room_snr_db(&self, channel: usize) -> f32 {
        if self.is_only_microphone(channel) {
            return SILENCE_SNR_DB;
        }
        median(self.get_other_microphones(channel).map(|other| self.channels[other].snr_db))
    }

    /// Returns the second highest low-band correlation of `channel` with another microphone. The highest would
    /// mislead, because two processed channels correlate with each other.
    fn compute_coherence(&self, channel: usize) -> f32 {
        let mut correlations: Vec<f32> = self
            .get_other_microphones(channel)
            .map(|other| compute_correlation(&self.low_band_covariance, channel, other))
            .collect();
        correlations.sort_by(|a, b| b.total_cmp(a));
        correlations.get(1).or(correlations.first()).copied().unwrap_or(0.0)
    }

    fn classify_channels(&self) -> Vec<Classification> {
        use ChannelCondition::{Clipped, Degraded, Duplicate, Good, Uncorrelated};
        let coherences: Vec<f32> = (0..self.channels.len()).map(|index| self.compute_coherence(index)).collect();
        let median_coherence = median(self.microphones.iter().map(|&index| coherences[index]));
        let median_snr_db = median(self.microphones.iter().map(|&index| self.channels[index].speech_snr_db));
        let median_clipping = median(self.microphones.iter().map(|&index| self.channels[index].clipped_fraction));
        // Coherence identifies a faulty channel only among three or more microphones that are close together.
        let is_compact = self.microphones.len() >= 3 && median_coherence > 0.7;
        let is_distributed = self.microphones.len() >= 3 && !is_compact;

        let mut classifications: Vec<Classification> = Vec::new();
        for (index, (channel, &coherence)) in self.channels.iter().zip(&coherences).enumerate() {
            // Hysteresis: the thresholds are twice as strict for an excluded channel.
            let tolerance = if channel.condition == Good { 1.0 } else { 0.5 };
            let is_noisy =
                coherence < 0.8 * median_coherence && median_snr_db - channel.speech_snr_db > tolerance * 9.0;
            let is_coherent = is_distributed || coherence * tolerance > 0.25;
            let is_duplicate_of = |earlier: usize| {
                classifications[earlier].condition == Good
                    && classifications[earlier].is_coherent
                    && compute_correlation(&self.full_band_covariance, earlier, index) > 0.999
            };
            let condition = match channel.condition {
                Uncorrelated if is_compact && coherence > 0.6 => Good,
                Uncorrelated if channel.missed_hops > 0.0 => Uncorrelated,
                _ if channel.missed_hops > MAX_MISSED_HOPS => Uncorrelated,
                _ if (0..index).any(is_duplicate_of) => Duplicate,
                _ if channel.clipped_fraction > tolerance * (0.01 + 5.0 * median_clipping) => Clipped,
                Degraded if !is_compact && coherence < 0.5 * median_coherence => Degraded,
                _ if is_compact && (!is_coherent || is_noisy) => Degraded,
                _ => Good,
            };
            let is_coherent = is_coherent || self.is_only_microphone(index);
            classifications.push(Classification { condition, is_coherent });
        }
        classifications
    }

    /// Stores `classifications`, unless they would leave no good channel.
    fn apply_classifications(&mut self, classifications: Vec<Classification>) {
        use ChannelCondition::{Good, Uncorrelated};
        if classifications.iter().all(|classification| classification.condition != Good) {
            return;
        }
        for (index, (channel, classification)) in self.channels.iter_mut().zip(classifications).enumerate() {
            match (channel.condition, classification.condition) {
                (Uncorrelated, Good) => channel.missed_hops = 0.0,
                (Uncorrelated, _) => {}
                // The correlation from before the fault must not make the channel look recovered.
                (_, Uncorrelated) => {
                    self.low_band_covariance.row_mut(index).fill(0.0);
                    self.low_band_covariance.column_mut(index).fill(0.0);
                }
                _ => {}
            }
            channel.condition = classification.condition;
            channel.is_coherent = classification.is_coherent;
        }
    }

    /// Selects the good channels with the highest SNR, with a bias towards those that are already selected.
    fn select_microphones(&mut self) {
        let mut good_channels: Vec<usize> = (0..self.channels.len())
            .filter(|&index| self.channels[index].condition == ChannelCondition::Good)
            .collect();
        let get_score = |index: &usize| {
            let bias_db = if self.microphones.contains(index) { SELECTION_HYSTERESIS_DB } else { 0.0 };
            self.channels[*index].speech_snr_db + bias_db
        };
        good_channels.sort_by(|a, b| get_score(b).total_cmp(&get_score(a)));
        good_channels.truncate(MAX_MICROPHONES);
        good_channels.sort();
        self.microphones = good_channels;
    }
}
