//! The array's live stage: tracks the talkers, and outputs a beamformed signal and an activity for each.

use std::collections::BTreeMap;

use super::beamformer::Beamformer;
use super::noise_covariance::NoiseCovariance;
use super::simd::{Bins, ComplexLanes, LANE_COUNT, Lanes};
use super::track::Track;
use super::tracker::{TrackMerge, Tracker, UPDATE_INTERVAL_HOPS};
use super::{ArraySettings, BLOCK_COUNT, FFT_SIZE, LATENCY_HOPS, find_old_indices};
use crate::dsp::{Complex32, Hop, NoiseFloorEstimator, Stft};
use crate::nn::Kernel;

/// The other beams keep a null on a track for this long after it was last dominant.
const NULL_HOLD_HOPS: usize = 60;

/// One hop of one track's beam.
pub struct BeamOutput {
    pub track_id: usize,
    pub samples: Hop,
    /// The onset mass from the track's direction, in bins, minus the leakage from other tracks.
    pub activity: f32,
    /// Whether the track is known to be a talker.
    pub is_confirmed: bool,
    /// Whether the track's activity in the last second has been reassigned to a new track.
    pub was_reassigned: bool,
}

#[derive(Clone)]
struct ChannelState {
    stft: Stft,
    noise_floor: NoiseFloorEstimator,
}

pub struct TrackingBeamformer {
    kernel: Kernel,
    is_superdirective: bool,
    channels: Vec<ChannelState>,
    /// The channels that are beamformed.
    microphones: Vec<usize>,
    noise: NoiseCovariance,
    tracker: Tracker,
    /// The beamformer of each candidate track, by the track's id.
    beamformers: BTreeMap<usize, Beamformer>,
}

impl TrackingBeamformer {
    pub fn new(kernel: Kernel, settings: &ArraySettings, channel_count: usize) -> Self {
        let channel =
            ChannelState { stft: Stft::new(FFT_SIZE), noise_floor: NoiseFloorEstimator::new(FFT_SIZE / 2 + 1) };
        Self {
            kernel,
            is_superdirective: settings.superdirective,
            channels: vec![channel; channel_count],
            microphones: Vec::new(),
            noise: NoiseCovariance::new(kernel, 1),
            tracker: Tracker::new(kernel),
            beamformers: BTreeMap::new(),
        }
    }

    /// Beamforms the channels `microphones` of one hop of interleaved `frames`, and returns the newest hop of each
    /// track. The first output for a track also includes the last second, oldest hop first.
    pub fn push(&mut self, frames: &[f32], microphones: &[usize]) -> Vec<BeamOutput> {
        let microphones_changed = self.microphones != microphones;
        if microphones_changed {
            self.noise = self.noise.remap_microphones(&find_old_indices(&self.microphones, microphones));
            self.tracker.remap_microphones(&self.noise, &self.microphones, microphones);
            self.microphones = microphones.into();
        }
        let (spectra, noise_power) = self.compute_spectra(frames);
        let frame = self.noise.push(spectra, &noise_power);
        self.tracker.push(&self.noise, frame);
        let is_update_due = self.tracker.hop_count.is_multiple_of(UPDATE_INTERVAL_HOPS);
        if is_update_due {
            self.noise.update_background();
            self.tracker.update_tracks(&self.noise);
        }
        self.beamformers.retain(|id, _| self.tracker.tracks.iter().any(|track| track.id == *id));
        self.beamform_tracks(microphones_changed || is_update_due)
    }

    /// Returns the spectra, `[block][microphone]`, and the noise power of each bin, summed over the microphones.
    fn compute_spectra(&mut self, frames: &[f32]) -> (Vec<ComplexLanes>, Bins) {
        let channel_count = self.channels.len();
        let microphone_count = self.microphones.len();
        let mut spectra = vec![ComplexLanes::ZERO; BLOCK_COUNT * microphone_count];
        let mut noise_power = Bins::default();
        let mut spectrum = [Complex32::ZERO; FFT_SIZE / 2 + 1];
        for (channel, ChannelState { stft, noise_floor }) in self.channels.iter_mut().enumerate() {
            stft.push(frames[channel..].iter().step_by(channel_count).copied(), &mut spectrum);
            // The first frames are partly zero padding, which would keep the noise floor too low for seconds.
            if self.tracker.hop_count >= LATENCY_HOPS {
                noise_floor.push(&spectrum);
            }
            let Some(index) = self.microphones.iter().position(|microphone| *microphone == channel) else { continue };
            for (block, power) in noise_floor.noise_power().as_chunks::<LANE_COUNT>().0.iter().enumerate() {
                spectra[block * microphone_count + index] = ComplexLanes::gather(&spectrum, block);
                noise_power[block] += Lanes(*power);
            }
        }
        (spectra, noise_power)
    }

    fn beamform_tracks(&mut self, update_weights: bool) -> Vec<BeamOutput> {
        let tracker = &self.tracker;
        let mut outputs = Vec::new();
        for track in tracker.tracks.iter().filter(|track| track.is_candidate()) {
            let is_new = !self.beamformers.contains_key(&track.id);
            let beamformer = self.beamformers.entry(track.id).or_insert_with(|| Beamformer::new(self.kernel));
            if is_new || update_weights {
                let is_interferer = |other: &&Track| {
                    other.id != track.id
                        && other.is_confirmed()
                        && tracker.hop_count - other.last_dominant_hop < NULL_HOLD_HOPS
                };
                let interferers: Vec<_> =
                    tracker.tracks.iter().filter(is_interferer).map(|other| &other.direction.steering[..]).collect();
                let target = &track.direction.steering;
                beamformer.update_weights(&self.noise, target, self.is_superdirective.then_some(&interferers));
            }
            let past_activity = if is_new { track.compute_past_activity() } else { Vec::new() };
            let frames = tracker.history.range(tracker.history.len() - past_activity.len() - 1..);
            let activities = past_activity.into_iter().chain([tracker.compute_net_activity(track)]);
            for (frame, activity) in frames.zip(activities) {
                outputs.push(BeamOutput {
                    track_id: track.id,
                    samples: beamformer.push(frame),
                    activity,
                    is_confirmed: track.is_confirmed(),
                    was_reassigned: track.was_reassigned && !is_new,
                });
            }
        }
        outputs
    }

    /// Returns the merges since the last call.
    pub fn take_merges(&mut self) -> Vec<TrackMerge> {
        std::mem::take(&mut self.tracker.pending_merges)
    }

    /// Creates a track for speech that has no measurable direction.
    pub fn add_fallback_track(&mut self) {
        self.tracker.add_fallback_track(&self.noise);
    }

    pub fn microphones(&self) -> &[usize] {
        &self.microphones
    }

    /// Returns a track's delay at each microphone, in samples. A delay that has not been measured is NaN.
    pub fn get_delays(&self, track_id: usize) -> Option<&[f32]> {
        self.tracker.tracks.iter().find(|track| track.id == track_id).map(|track| &track.delays[..])
    }
}
