//! One talker's TDOA vector, tracked by a Kalman filter.

use std::collections::{HashMap, VecDeque};

use super::gcc_phat::TdoaMeasurement;
use super::posteriors::{DirectionModel, Posterior};
use super::simd::Bins;

/// Thresholds on [`Track::dominance`], which take about a syllable, a word and a phrase to reach.
const CANDIDATE_DOMINANCE: f32 = 20.0;
pub const CONFIRMED_DOMINANCE: f32 = 100.0;
const CONVERGED_DOMINANCE: f32 = 300.0;
/// The weight of a new frame in a track's activity.
const ACTIVITY_SMOOTHING: f32 = 0.15;
/// The variance of a measured delay, multiplied by the measurement's information.
const MEASUREMENT_NOISE: f32 = 2.0;
/// The variance of a new track's delays, in square samples.
const INITIAL_VARIANCE: f32 = 0.1;
/// A track that keeps less than this fraction of its recent mass has lost that speech to a new track.
const MIN_RETAINED_MASS: f32 = 0.3;
/// The fraction of a track's past activity that counts as its own, since leakage was not measured then.
const PAST_ACTIVITY_DISCOUNT: f32 = 0.7;

pub struct Track {
    pub id: usize,
    /// The delay at each microphone, in samples. NaN for a microphone that was added since the talker last spoke.
    pub delays: Vec<f32>,
    /// The delays at which the track converged.
    pub anchor_delays: Vec<f32>,
    pub direction: DirectionModel,
    /// The variance of each delay, in square samples.
    pub variance: f32,
    /// The posterior mass in each frame of the tracker's history, newest last.
    pub mass_history: VecDeque<f32>,
    /// The posterior weights in each frame since the last update of the delays.
    pub pending_weights: Vec<Bins>,
    /// The posterior mass, smoothed over about a syllable.
    pub activity: f32,
    /// The activity accumulated while this track was clearly the most active, in bins summed over frames.
    /// It stays low for a reflection.
    pub dominance: f32,
    /// By the id of another track: the median ratio of this track's activity to that one's, while that one dominates.
    pub leakage: HashMap<usize, f32>,
    pub last_dominant_hop: usize,
    /// Whether the track was created for speech with no direction. It merges with the first track to be confirmed.
    pub is_fallback: bool,
    /// Whether its recent activity was reassigned to a new track in this hop.
    pub was_reassigned: bool,
}

impl Track {
    pub fn new(
        id: usize,
        delays: Vec<f32>,
        direction: DirectionModel,
        mass_history: VecDeque<f32>,
        current_hop: usize,
    ) -> Self {
        Self {
            id,
            anchor_delays: delays.clone(),
            delays,
            direction,
            variance: INITIAL_VARIANCE,
            mass_history,
            pending_weights: Vec::new(),
            activity: 0.0,
            dominance: 0.0,
            leakage: HashMap::new(),
            last_dominant_hop: current_hop,
            is_fallback: false,
            was_reassigned: false,
        }
    }

    /// Returns whether the track may be a talker, and so gets a beamformer.
    pub fn is_candidate(&self) -> bool {
        self.is_fallback || self.dominance >= CANDIDATE_DOMINANCE
    }

    /// Returns whether the track is a talker, and not a reflection or a spurious peak.
    pub fn is_confirmed(&self) -> bool {
        self.is_fallback || self.dominance >= CONFIRMED_DOMINANCE
    }

    /// Returns whether there has been enough speech for the delays to be reliable.
    pub fn is_converged(&self) -> bool {
        self.dominance >= CONVERGED_DOMINANCE
    }

    /// Returns whether the delay is known at every microphone.
    pub fn has_all_delays(&self) -> bool {
        !self.delays.iter().any(|delay| delay.is_nan())
    }

    /// Returns how far the talker may have moved since the last measurement, relative to a seated talker.
    /// `gate` is the TDOA distance up to which a measurement is associated with a track.
    pub fn estimate_mobility(&self, gate: f32) -> f32 {
        const WALKING_MOBILITY: f32 = 2.0;
        if tdoa_distance(&self.delays, &self.anchor_delays) > 0.5 * gate { WALKING_MOBILITY } else { 1.0 }
    }

    pub fn reset_delays(&mut self, delays: Vec<f32>, direction: DirectionModel) {
        self.anchor_delays = delays.clone();
        self.delays = delays;
        self.direction = direction;
    }

    pub fn push_posterior(&mut self, posterior: Posterior) {
        self.activity += ACTIVITY_SMOOTHING * (posterior.mass - self.activity);
        self.mass_history.push_back(posterior.mass);
        self.pending_weights.push(posterior.weights);
        self.was_reassigned = false;
    }

    /// Stores a `mass_history` that was recomputed with a new track among the classes.
    pub fn replace_mass_history(&mut self, mass_history: VecDeque<f32>) {
        if mass_history.iter().sum::<f32>() < MIN_RETAINED_MASS * self.mass_history.iter().sum::<f32>() {
            self.activity =
                mass_history.iter().fold(0.0, |activity, mass| activity + ACTIVITY_SMOOTHING * (mass - activity));
            self.was_reassigned = true;
        }
        self.mass_history = mass_history;
    }

    /// Returns the activity in each frame of the history except the newest, discounted for unmeasured leakage.
    pub fn compute_past_activity(&self) -> Vec<f32> {
        let smooth = |activity: &mut f32, mass: &f32| {
            *activity += ACTIVITY_SMOOTHING * (mass - *activity);
            Some(PAST_ACTIVITY_DISCOUNT * *activity)
        };
        self.mass_history.iter().take(self.mass_history.len() - 1).scan(0.0, smooth).collect()
    }

    /// Runs the update step of the Kalman filter.
    pub fn apply_measurement(&mut self, measurement: &TdoaMeasurement) {
        let gain = self.variance / (self.variance + MEASUREMENT_NOISE / measurement.information.max(1e-6));
        for (delay, measured) in self.delays.iter_mut().zip(&measurement.delays) {
            *delay += gain * (measured - *delay);
        }
        self.variance *= 1.0 - gain;
        if !self.is_converged() {
            self.anchor_delays.clone_from(&self.delays);
        }
    }
}

/// Returns the standard deviation of the `values` that are not NaN.
pub fn standard_deviation(values: impl Iterator<Item = f32>) -> f32 {
    let mut count = 0.0f32;
    let mut sum = 0.0;
    let mut sum_of_squares = 0.0;
    for value in values.filter(|value| !value.is_nan()) {
        count += 1.0;
        sum += value;
        sum_of_squares += value * value;
    }
    let mean = sum / count;
    (sum_of_squares / count - mean * mean).max(0.0).sqrt()
}

/// Returns the standard deviation of the differences between two TDOA vectors, in samples, or `f32::MAX` if they have
/// too few known delays in common.
pub fn tdoa_distance(a: &[f32], b: &[f32]) -> f32 {
    let differences = a.iter().zip(b).map(|(a, b)| a - b);
    let known_count = differences.clone().filter(|difference| !difference.is_nan()).count();
    if known_count < a.len().min(3) { f32::MAX } else { standard_deviation(differences) }
}

/// Returns [`tdoa_distance`] without one outlying microphone, if enough remain to distinguish locations.
pub fn robust_tdoa_distance(a: &[f32], b: &[f32]) -> f32 {
    const OUTLIER_THRESHOLD_SAMPLES: f32 = 1.0;
    let distance = tdoa_distance(a, b);
    let known_count = a.iter().filter(|delay| !delay.is_nan()).count();
    let distance_without = |excluded: usize| {
        standard_deviation((0..a.len()).filter(|&index| index != excluded).map(|index| a[index] - b[index]))
    };
    if known_count >= 4 && distance > OUTLIER_THRESHOLD_SAMPLES {
        (0..a.len()).map(distance_without).fold(distance, f32::min)
    } else {
        distance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distance_is_large_with_too_few_known_delays() {
        let incomplete = [f32::NAN, f32::NAN, 1.0, 2.0];
        let complete = [-3.0, 0.0, 1.0, 2.0];
        assert!(tdoa_distance(&incomplete, &complete) > 100.0);
        assert!(robust_tdoa_distance(&incomplete, &complete) > 100.0);
        assert_eq!(tdoa_distance(&[f32::NAN, 5.0, 6.0, 7.0], &complete), 0.0);
    }
}
