//! Distinguishes each headset's wearer from cross-talk, by level and by TDOA, and removes the cross-talk by spectral
//! subtraction.

use std::ops::Range;

use super::{CrosstalkModel, power_to_db};
use crate::dsp::{Complex32, HOP, Hop, InverseStft, NoiseFloorEstimator, Stft};

const FFT_SIZE: usize = 2 * HOP;
const BIN_COUNT: usize = FFT_SIZE / 2 + 1;
/// 190 Hz to 4 kHz, which is above breath noise and within the telephone band.
const SPEECH_BINS: Range<usize> = 6..128;
/// The fraction of a sound's power that reverberation carries into the next hop.
const REVERBERATION_DECAY: f32 = 0.75;
const MIN_SPEECH_SNR_DB: f32 = 12.0;
/// The margin over the second loudest channel that identifies the talker by level alone.
const DOMINANCE_MARGIN_DB: f32 = 8.0;
/// The margin over the dominant channel at which another replaces it, while the talker is not identified.
const SWITCH_MARGIN_DB: f32 = DOMINANCE_MARGIN_DB - 3.0;
/// The multiple of the noise power that a bin must exceed to count as the wearer's speech.
const NOISE_THRESHOLD_FACTOR: f32 = 4.0;
const OVERSUBTRACTION_FACTOR: f32 = 3.0;
const MIN_GAIN: f32 = 0.05;
/// The plausible TDOAs: a mouth is from 20 cm to 3.5 m further from another headset than from its own.
const TDOA_RANGE_SAMPLES: Range<usize> = 8..168;

type Bins = [f32; BIN_COUNT];

/// One hop of one channel's output, which lags the input by a hop.
pub struct SuppressedHop {
    /// The signal with the cross-talk removed.
    pub samples: Hop,
    /// The mean level of the speech bins above both the noise and the cross-talk.
    pub excess_db: f32,
    /// Whether this channel is nearest to the loudest talker. It then also carries a talker who has no headset.
    pub is_dominant: bool,
}

struct ChannelState {
    stft: Stft,
    inverse_stft: InverseStft,
    noise_floor: NoiseFloorEstimator,
    spectrum: [Complex32; BIN_COUNT],
    /// The power above the noise, with a decay that models reverberation.
    power_envelope: Bins,
    suppression_gains: Bins,
    /// The smoothed power in the speech band.
    speech_power: f32,
}

pub struct CrosstalkSuppressor {
    channels: Vec<ChannelState>,
    model: CrosstalkModel,
    dominant_channel: usize,
    /// The two channels to which `cross_spectrum` refers.
    loudest_pair: [usize; 2],
    /// The smoothed, PHAT-normalised cross-spectrum.
    cross_spectrum: [Complex32; BIN_COUNT],
    correlation_fft: InverseStft,
}

/// Sums `get_power(bin)` over the speech band, weighted by frequency.
fn sum_speech_power(get_power: impl Fn(usize) -> f32) -> f32 {
    SPEECH_BINS.map(|bin| get_power(bin) * bin as f32).sum()
}

impl ChannelState {
    fn new() -> Self {
        Self {
            stft: Stft::new(FFT_SIZE),
            inverse_stft: InverseStft::new(FFT_SIZE),
            noise_floor: NoiseFloorEstimator::new(BIN_COUNT),
            spectrum: [Complex32::ZERO; BIN_COUNT],
            power_envelope: [0.0; BIN_COUNT],
            suppression_gains: [1.0; BIN_COUNT],
            speech_power: 0.0,
        }
    }

    fn push(&mut self, hop: impl Iterator<Item = f32>) {
        self.stft.push(hop, &mut self.spectrum);
        self.noise_floor.push(&self.spectrum);
        self.speech_power += 0.5 * (sum_speech_power(|bin| self.spectrum[bin].norm_sqr()) - self.speech_power);
        let bins = self.power_envelope.iter_mut().zip(&self.spectrum).zip(self.noise_floor.noise_power());
        for ((envelope, value), noise_power) in bins {
            *envelope = (value.norm_sqr() - noise_power).max(*envelope * REVERBERATION_DECAY).max(1e-20);
        }
    }

    /// Returns the level of the speech band, or `None` if the channel is muted.
    fn get_level_db(&self) -> Option<f32> {
        let is_muted = self.spectrum.iter().all(|bin| *bin == Complex32::ZERO);
        if is_muted { None } else { Some(power_to_db(self.speech_power)) }
    }
}

impl CrosstalkSuppressor {
    pub fn new(model: CrosstalkModel) -> Self {
        Self {
            channels: (0..model.channel_count()).map(|_| ChannelState::new()).collect(),
            model,
            dominant_channel: 0,
            loudest_pair: [0, 0],
            cross_spectrum: [Complex32::ZERO; BIN_COUNT],
            correlation_fft: InverseStft::new(FFT_SIZE),
        }
    }

    pub fn model(&self) -> &CrosstalkModel {
        &self.model
    }

    /// Analyses one hop of interleaved `frames`, which have two or more channels, and updates the model.
    pub fn push(&mut self, frames: &[f32]) {
        let channel_count = self.channels.len();
        for (index, channel) in self.channels.iter_mut().enumerate() {
            channel.push(frames[index..].iter().step_by(channel_count).copied());
        }
        self.model.update_noise_floors(self.channels.iter().map(ChannelState::get_level_db));
        let levels_db: Vec<f32> = self
            .channels
            .iter()
            .map(|channel| power_to_db(sum_speech_power(|bin| channel.power_envelope[bin])))
            .collect();
        if let Some(talker) = self.identify_talker(&levels_db) {
            for receiver in (0..channel_count).filter(|&receiver| receiver != talker) {
                self.model.add_observation(receiver, talker, levels_db[receiver] - levels_db[talker]);
            }
        }
    }

    /// Returns the channel of the talker, if that is unambiguous, and updates `dominant_channel`.
    fn identify_talker(&mut self, levels_db: &[f32]) -> Option<usize> {
        let normalized_db: Vec<f32> =
            levels_db.iter().enumerate().map(|(index, level)| level - self.model.get_gain_db(index)).collect();
        let mut ranking: Vec<usize> = (0..levels_db.len()).collect();
        ranking.sort_by(|a, b| normalized_db[*b].total_cmp(&normalized_db[*a]));
        let loudest = ranking[0];
        let runner_up = ranking[1];
        let has_speech = levels_db[loudest] - self.model.get_noise_floor_db(loudest) > MIN_SPEECH_SNR_DB;
        let talker = if !has_speech {
            None
        } else if normalized_db[loudest] - normalized_db[runner_up] > DOMINANCE_MARGIN_DB {
            Some(loudest)
        } else {
            self.find_earlier_channel([loudest.min(runner_up), loudest.max(runner_up)])
        };
        if let Some(talker) = talker {
            self.dominant_channel = talker;
        } else if normalized_db[loudest] - normalized_db[self.dominant_channel] > SWITCH_MARGIN_DB {
            self.dominant_channel = loudest;
        }
        talker
    }

    /// Returns the channel of `pair` that the sound reaches first, if GCC-PHAT has one clear peak.
    fn find_earlier_channel(&mut self, pair: [usize; 2]) -> Option<usize> {
        let forgetting_factor = if self.loudest_pair == pair { 0.85 } else { 0.0 };
        self.loudest_pair = pair;
        let [first, second] = pair.map(|index| &self.channels[index].spectrum);
        for bin in SPEECH_BINS {
            let product = second[bin] * first[bin].conj();
            self.cross_spectrum[bin] =
                self.cross_spectrum[bin] * forgetting_factor + product * (0.15 / product.norm().max(1e-20));
        }
        let correlation = self.correlation_fft.compute_inverse_fft(&mut self.cross_spectrum.clone());
        let find_peak = |to_index: fn(usize) -> usize| {
            TDOA_RANGE_SAMPLES.map(|delay| correlation[to_index(delay)].abs()).fold(0.0, f32::max)
        };
        let peaks = [find_peak(|delay| delay), find_peak(|delay| FFT_SIZE - delay)];
        let is_clear = |side: &usize| peaks[*side] > (0.4 * SPEECH_BINS.len() as f32).max(2.0 * peaks[1 - side]);
        (0..2).find(is_clear).map(|side| pair[side])
    }

    /// Returns the next hop of `channel`. Call it once after every [`Self::push`] for each channel that is needed.
    pub fn suppress_crosstalk(&mut self, channel: usize) -> SuppressedHop {
        let mut crosstalk_power = [0.0; BIN_COUNT];
        let mut threshold_power = [0.0; BIN_COUNT];
        for (talker, other) in self.channels.iter().enumerate().filter(|(talker, _)| *talker != channel) {
            let ratios = self.model.get_ratios(channel, talker);
            for bin in 0..BIN_COUNT {
                crosstalk_power[bin] += ratios.expected * other.power_envelope[bin];
                threshold_power[bin] = f32::max(threshold_power[bin], ratios.threshold * other.power_envelope[bin]);
            }
        }
        let ChannelState { spectrum, noise_floor, suppression_gains, inverse_stft, .. } = &mut self.channels[channel];
        let excess_ratios = SPEECH_BINS.map(|bin| {
            spectrum[bin].norm_sqr()
                / (threshold_power[bin] + NOISE_THRESHOLD_FACTOR * noise_floor.noise_power()[bin] + 1e-20)
        });
        let excess_db =
            excess_ratios.filter(|ratio| *ratio > 1.0).map(power_to_db).sum::<f32>() / SPEECH_BINS.len() as f32;
        let mut filtered = *spectrum;
        for ((value, gain), crosstalk) in filtered.iter_mut().zip(suppression_gains).zip(crosstalk_power) {
            let target_gain = (1.0 - OVERSUBTRACTION_FACTOR * crosstalk / value.norm_sqr().max(1e-20)).max(MIN_GAIN);
            let smoothing = if target_gain > *gain { 0.8 } else { 0.5 };
            *gain += smoothing * (target_gain - *gain);
            *value *= *gain;
        }
        SuppressedHop {
            samples: inverse_stft.push(&mut filtered),
            excess_db,
            is_dominant: channel == self.dominant_channel,
        }
    }
}
