//! Multi-target tracking: creates a track for sound that no other track explains, and merges tracks that coincide.
//!
//! Data association is soft: a track measures its delays on every bin, weighted by the posterior probability that the
//! bin belongs to it and not to another track or the background.

use std::collections::VecDeque;

use super::gcc_phat::{CorrelationFft, CrossSpectra, TdoaMeasurement};
use super::noise_covariance::{NoiseCovariance, StftFrame};
use super::posteriors::{DirectionModel, Posterior, compute_posteriors};
use super::simd::ComplexLanes;
use super::track::{CONFIRMED_DOMINANCE, Track, robust_tdoa_distance, standard_deviation, tdoa_distance};
use super::{BLOCK_COUNT, find_old_indices};
use crate::nn::Kernel;

/// A track with less activity is never the dominant one.
const MIN_DOMINANT_ACTIVITY: f32 = 3.0;
/// The association gate as a fraction of the aperture: about 11° on a compact array.
const GATE_FRACTION: f32 = 0.2;
/// Reverberation alone shifts a measurement by this much.
const MIN_GATE_SAMPLES: f32 = 0.4;
/// The standard deviation of a talker's movement between updates, as a fraction of the aperture.
const PROCESS_NOISE_FRACTION: f32 = 0.02;
/// The interval between updates of the delays.
pub const UPDATE_INTERVAL_HOPS: usize = 6;
/// The length of the history, which lets a new track be beamformed from its first word.
const HISTORY_FRAMES: usize = 64;
/// The number of newest frames that decide whether a track is created.
const INITIATION_FRAMES: usize = 16;
/// With fewer microphones, separating talkers raises the WER, so one track follows them all.
const MIN_SEPARATION_MICROPHONES: usize = 3;
const MAX_TRACKS: usize = 16;
/// An unconfirmed track is deleted when it has not been dominant for this long. A confirmed one never times out.
const UNCONFIRMED_TIMEOUT_HOPS: usize = 200;
/// The posterior mass, in bins, that is needed to measure a track's delays.
const MIN_MEASUREMENT_MASS: f32 = 15.0;
/// The posterior mass, in bins, that is needed to create a track.
const MIN_INITIATION_MASS: f32 = 60.0;
/// The leakage that is assumed between two tracks until it is measured.
const DEFAULT_LEAKAGE: f32 = 0.05;

/// The ids of two tracks that turned out to be one talker.
pub struct TrackMerge {
    pub from: usize,
    pub into: usize,
}

pub struct Tracker {
    kernel: Kernel,
    pub tracks: Vec<Track>,
    /// The tracks that are suspended while there are too few microphones to follow them.
    suspended_tracks: Vec<Track>,
    /// The channels to which the delays of `suspended_tracks` refer.
    suspended_microphones: Vec<usize>,
    pub history: VecDeque<StftFrame>,
    /// The background's posterior in each frame of `history`.
    background_posteriors: VecDeque<Posterior>,
    correlation_fft: CorrelationFft,
    pub hop_count: usize,
    next_id: usize,
    /// The association gate: TDOA vectors that are closer than this, in samples, are one location.
    gate: f32,
    /// The merges that the caller has not taken yet.
    pub pending_merges: Vec<TrackMerge>,
}

/// Returns how much `activity` adds to a track's dominance, given the highest activity among the other tracks.
fn compute_dominance_increment(activity: f32, runner_up_activity: f32) -> f32 {
    (activity - 1.5 * runner_up_activity).max(0.0)
}

impl Tracker {
    pub fn new(kernel: Kernel) -> Self {
        Self {
            kernel,
            tracks: Vec::new(),
            suspended_tracks: Vec::new(),
            suspended_microphones: Vec::new(),
            history: VecDeque::new(),
            background_posteriors: VecDeque::new(),
            correlation_fft: CorrelationFft::default(),
            hop_count: 0,
            next_id: 0,
            gate: 1.0,
            pending_merges: Vec::new(),
        }
    }

    pub fn push(&mut self, noise: &NoiseCovariance, frame: StftFrame) {
        let directions: Vec<_> = self.tracks.iter().map(|track| &track.direction).collect();
        let mut posteriors = compute_posteriors(self.kernel, noise, &frame, &directions);
        self.background_posteriors.extend(posteriors.pop());
        self.history.push_back(frame);
        for (track, posterior) in self.tracks.iter_mut().zip(posteriors) {
            track.push_posterior(posterior);
        }
        if self.history.len() > HISTORY_FRAMES {
            self.history.pop_front();
            self.background_posteriors.pop_front();
            for track in &mut self.tracks {
                track.mass_history.pop_front();
            }
        }
        self.hop_count += 1;
        self.update_dominance();
    }

    /// Converts the history and the tracks from the channels `old_microphones` to `new_microphones`.
    pub fn remap_microphones(&mut self, noise: &NoiseCovariance, old_microphones: &[usize], new_microphones: &[usize]) {
        let mut old_indices = find_old_indices(old_microphones, new_microphones);
        for frame in &mut self.history {
            let blocks = frame.spectra.chunks_exact(frame.spectra.len() / BLOCK_COUNT);
            frame.spectra = blocks
                .flat_map(|block| old_indices.iter().map(|old| old.map_or(ComplexLanes::ZERO, |index| block[index])))
                .collect();
        }
        let could_separate = old_microphones.len() >= MIN_SEPARATION_MICROPHONES;
        let can_separate = new_microphones.len() >= MIN_SEPARATION_MICROPHONES;
        if could_separate && !can_separate {
            self.suspended_tracks = std::mem::take(&mut self.tracks);
            self.suspended_microphones = old_microphones.into();
        } else if can_separate && !could_separate {
            self.tracks = std::mem::take(&mut self.suspended_tracks);
            old_indices = find_old_indices(&self.suspended_microphones, new_microphones);
        }
        for track in &mut self.tracks {
            if !could_separate {
                track.mass_history = vec![0.0; self.history.len()].into();
                track.activity = 0.0;
                track.pending_weights = Vec::new();
            }
            for delays in [&mut track.delays, &mut track.anchor_delays] {
                *delays = old_indices.iter().map(|old| old.map_or(f32::NAN, |index| delays[index])).collect();
            }
            track.direction = DirectionModel::new(self.kernel, noise, &track.delays);
        }
    }

    /// Returns the activity of `track` minus the largest leakage from another track.
    pub fn compute_net_activity(&self, track: &Track) -> f32 {
        let estimate_leakage = |other: &Track| {
            let measured_ratio = DEFAULT_LEAKAGE + 2.0 * track.leakage.get(&other.id).unwrap_or(&DEFAULT_LEAKAGE);
            // Two tracks that are close together are often one talker, so only the stronger may be active.
            let proximity_ratio = 2.5 * (self.gate / tdoa_distance(&track.delays, &other.delays).max(1e-3)).powi(2);
            other.activity * measured_ratio.max(proximity_ratio).min(1.0)
        };
        let others = self.tracks.iter().filter(|other| other.id != track.id);
        track.activity - others.map(estimate_leakage).fold(0.0, f32::max)
    }

    /// Adds to the dominance of the most active track, and updates its leakage into the others.
    fn update_dominance(&mut self) {
        let active = self.tracks.iter().enumerate().filter(|(_, track)| track.activity >= MIN_DOMINANT_ACTIVITY);
        let Some((dominant_index, &Track { id, activity, .. })) =
            active.max_by(|a, b| a.1.activity.total_cmp(&b.1.activity))
        else {
            return;
        };
        let mut runner_up_activity = 0.0f32;
        for track in self.tracks.iter_mut().filter(|track| track.id != id) {
            // Steps of a fixed ratio converge on the median, which is robust to occasional overlapping speech.
            let leakage = track.leakage.entry(id).or_insert(DEFAULT_LEAKAGE);
            let step = if track.activity > *leakage * activity { 1.01 } else { 0.99 };
            *leakage = (*leakage * step).max(0.005);
            runner_up_activity = runner_up_activity.max(track.activity);
        }
        let dominant = &mut self.tracks[dominant_index];
        dominant.dominance += compute_dominance_increment(activity, runner_up_activity);
        dominant.last_dominant_hop = self.hop_count;
        dominant.is_fallback &= !dominant.is_converged();
    }

    /// Measures the delays, then merges, deletes and creates tracks.
    /// Call it every `UPDATE_INTERVAL_HOPS`, after [`NoiseCovariance::update_background`].
    pub fn update_tracks(&mut self, noise: &NoiseCovariance) {
        let aperture = self.estimate_aperture();
        self.gate = if noise.microphone_count < MIN_SEPARATION_MICROPHONES {
            f32::INFINITY
        } else {
            (GATE_FRACTION * aperture).max(MIN_GATE_SAMPLES)
        };
        let mut unassociated = self.update_delays(noise, aperture);
        self.merge_first_coinciding_pair();
        self.remove_expired_tracks();
        unassociated.extend(self.search_background(noise));
        for measurement in unassociated {
            self.associate_measurement(noise, measurement);
        }
    }

    /// Runs each track's Kalman filter. Returns the measurements that fell outside their track's gate.
    fn update_delays(&mut self, noise: &NoiseCovariance, aperture: f32) -> Vec<TdoaMeasurement> {
        let mut rejected = Vec::new();
        for track in &mut self.tracks {
            let mobility = track.estimate_mobility(self.gate);
            track.variance = (track.variance + (PROCESS_NOISE_FRACTION * mobility.powi(2) * aperture).powi(2)).min(1.0);
            let weights = std::mem::take(&mut track.pending_weights);
            if noise.microphone_count > 1
                && track.has_all_delays()
                && track.mass_history.iter().rev().take(weights.len()).sum::<f32>() > MIN_MEASUREMENT_MASS
            {
                let frames = self.history.iter().rev().zip(weights.iter().rev());
                let measurement = CrossSpectra::from_frames(self.kernel, noise, frames).refine_delays(&track.delays);
                // A jump comes from a neighbouring talker, not from movement.
                if track.is_converged()
                    && tdoa_distance(&measurement.delays, &track.delays) > 0.8 * mobility * self.gate
                {
                    rejected.push(measurement);
                } else {
                    track.apply_measurement(&measurement);
                }
            }
            track.direction = DirectionModel::new(self.kernel, noise, &track.delays);
        }
        rejected
    }

    fn remove_expired_tracks(&mut self) {
        self.tracks.retain(|track| {
            track.is_confirmed() || self.hop_count - track.last_dominant_hop < UNCONFIRMED_TIMEOUT_HOPS
        });
        let remaining_ids: Vec<usize> = self.tracks.iter().map(|track| track.id).collect();
        for track in &mut self.tracks {
            track.leakage.retain(|id, _| remaining_ids.contains(id));
        }
    }

    /// Measures the delays of the recent onsets that no track explains, if they have enough mass.
    fn search_background(&self, noise: &NoiseCovariance) -> Option<TdoaMeasurement> {
        let recent = self.history.iter().zip(&self.background_posteriors).rev().take(INITIATION_FRAMES);
        let mass: f32 = recent.clone().map(|(_, posterior)| posterior.mass).sum();
        if noise.microphone_count > 1 && mass >= MIN_INITIATION_MASS {
            let frames = recent.map(|(frame, posterior)| (frame, &posterior.weights));
            Some(CrossSpectra::from_frames(self.kernel, noise, frames).search_delays(&self.correlation_fft))
        } else {
            None
        }
    }

    /// Estimates the size of the array, in samples, from the spread of the tracks' delays. It needs no geometry.
    fn estimate_aperture(&self) -> f32 {
        let mut weighted_variance = 1.0;
        let mut total_weight = 1.0;
        for track in &self.tracks {
            let weight = track.dominance.min(1000.0);
            weighted_variance += weight * standard_deviation(track.delays.iter().copied()).powi(2);
            total_weight += weight;
        }
        (weighted_variance / total_weight).sqrt().max(0.5)
    }

    fn merge_first_coinciding_pair(&mut self) {
        let should_merge = |older: &Track, newer: &Track| {
            tdoa_distance(&older.delays, &newer.delays) < self.gate || older.is_fallback && newer.is_confirmed()
        };
        let mut pairs = (0..self.tracks.len()).flat_map(|newer| (0..newer).map(move |older| (older, newer)));
        let Some((older_index, newer_index)) =
            pairs.find(|&(older, newer)| should_merge(&self.tracks[older], &self.tracks[newer]))
        else {
            return;
        };
        let [older, newer] = self.tracks.get_disjoint_mut([older_index, newer_index]).expect("the indices differ");
        // A talker who walks through the location of an inactive track is not that track's talker.
        let is_same_talker = !(older.is_converged() && newer.is_converged())
            || tdoa_distance(&older.anchor_delays, &newer.anchor_delays) < 3.0 * self.gate;
        let keep_older = if is_same_talker {
            older.is_confirmed() || !newer.is_confirmed()
        } else {
            older.last_dominant_hop >= newer.last_dominant_hop
        };
        let (kept, removed) = if keep_older { (older, newer) } else { (newer, older) };
        if removed.last_dominant_hop > kept.last_dominant_hop || kept.is_fallback {
            kept.delays = removed.delays.clone();
            kept.last_dominant_hop = removed.last_dominant_hop;
        }
        let min_dominance = if kept.is_fallback { CONFIRMED_DOMINANCE } else { 0.0 };
        kept.dominance = (kept.dominance + removed.dominance).max(min_dominance);
        kept.is_fallback = false;
        if is_same_talker {
            self.pending_merges.push(TrackMerge { from: removed.id, into: kept.id });
        }
        self.tracks.remove(if keep_older { newer_index } else { older_index });
    }

    /// Applies `measurement` to the nearest track within the gate, or else tries to create a track from it.
    fn associate_measurement(&mut self, noise: &NoiseCovariance, measurement: TdoaMeasurement) {
        // The gate widens only for a talker who is speaking while they walk.
        let get_gate_scale = |track: &Track| {
            let is_recently_active = self.hop_count - track.last_dominant_hop < HISTORY_FRAMES;
            if is_recently_active { track.estimate_mobility(self.gate) } else { 1.0 }
        };
        let nearest = self
            .tracks
            .iter_mut()
            .filter(|track| track.has_all_delays())
            .map(|track| (tdoa_distance(&track.delays, &measurement.delays) / get_gate_scale(track), track))
            .filter(|(distance, _)| *distance < self.gate)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        match nearest {
            Some((_, track)) => track.apply_measurement(&measurement),
            None => self.initiate_track(noise, measurement.delays),
        }
    }

    /// Creates a track at `delays`, if that direction explains enough of the recent frames.
    fn initiate_track(&mut self, noise: &NoiseCovariance, delays: Vec<f32>) {
        let direction = DirectionModel::new(self.kernel, noise, &delays);
        // Class 0 is the new direction. The existing tracks follow, and the background is last.
        let directions: Vec<_> =
            std::iter::once(&direction).chain(self.tracks.iter().map(|track| &track.direction)).collect();
        let get_posteriors = |frame| compute_posteriors(self.kernel, noise, frame, &directions);
        let mut masses = vec![0.0; directions.len() + 1];
        for frame in self.history.iter().rev().take(INITIATION_FRAMES) {
            for (mass, posterior) in masses.iter_mut().zip(get_posteriors(frame)) {
                *mass += posterior.mass;
            }
        }
        let max_of = |masses: &[f32]| masses.iter().copied().fold(0.0, f32::max);
        if masses[0] < MIN_INITIATION_MASS.max(0.3 * max_of(&masses[1..])) {
            return;
        }
        // A track that matches on all microphones but one is the same talker, with that delay unknown or wrong.
        if let Some(index) =
            self.tracks.iter().position(|track| robust_tdoa_distance(&track.delays, &delays) < 0.7 * self.gate)
        {
            if masses[0] > 1.5 * masses[1 + index] {
                self.tracks[index].reset_delays(delays, direction);
            }
            return;
        }
        let frame_masses: Vec<Vec<f32>> = self
            .history
            .iter()
            .map(|frame| get_posteriors(frame).iter().map(|posterior| posterior.mass).collect())
            .collect();
        let get_mass_history = |class: usize| frame_masses.iter().map(|masses| masses[class]).collect();
        // The delays were fitted to these same frames, so they count for half.
        let dominance = 0.5 * compute_dominance_increment(masses[0], max_of(&masses[1..directions.len()]));
        // The new talker's sound has so far been assigned to the nearest existing track.
        for (track, class) in self.tracks.iter_mut().zip(1..) {
            track.replace_mass_history(get_mass_history(class));
        }
        let activity = masses[0] / INITIATION_FRAMES as f32;
        let track = Track::new(self.next_id, delays, direction, get_mass_history(0), self.hop_count);
        self.add_track(Track { activity, dominance, ..track });
    }

    pub fn add_fallback_track(&mut self, noise: &NoiseCovariance) {
        let delays = vec![0.0; noise.microphone_count];
        let direction = DirectionModel::new(self.kernel, noise, &delays);
        let mass_history = vec![0.0; self.history.len()].into();
        let track = Track::new(self.next_id, delays, direction, mass_history, self.hop_count);
        self.add_track(Track { is_fallback: true, ..track });
    }

    /// At `MAX_TRACKS`, evicts the least recently dominant track, an unconfirmed one if there is any.
    fn add_track(&mut self, track: Track) {
        if self.tracks.len() == MAX_TRACKS {
            let evicted_index = (0..MAX_TRACKS)
                .min_by_key(|&index| (self.tracks[index].is_confirmed(), self.tracks[index].last_dominant_hop));
            self.tracks.remove(evicted_index.expect("MAX_TRACKS is positive"));
        }
        self.next_id += 1;
        self.tracks.push(track);
    }
}
