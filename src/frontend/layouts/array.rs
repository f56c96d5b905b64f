//! The layout for far-field microphones. The healthy channels are beamformed. A standalone channel, which carries sound
//! from outside the room such as the far end of a call, is segmented on its own.

use std::collections::BTreeMap;

use super::single::SingleLayout;
use super::track_segmenters::TrackSegmenters;
use super::{STANDALONE_TRACK_BASE, TurnDetector};
use crate::array::{
    ArraySettings, ChannelHealthMonitor, LATENCY_HOPS, MAX_MICROPHONES, TrackingBeamformer, estimate_bearing,
    select_evenly_spaced,
};
use crate::dsp::{HOP, HOP_TIME};
use crate::frontend::{ExtractionSpec, FrontEndOptions};
use crate::nn::Kernel;
use crate::types::{ChannelCondition, SourceNotice, Time, TrackId, Turn, TurnEvent};
use crate::vad::VadSettings;

/// How long the acoustic echo may last after the far end has stopped speaking.
const ECHO_TAIL: Time = Time::from_millis(300);
/// The time that the health monitor may take to detect that a microphone has recovered.
const MAX_RECOVERY_DELAY: Time = Time::from_millis(3000);

pub struct ArrayLayout {
    source_index: usize,
    channel_count: usize,
    array_settings: ArraySettings,
    vad_settings: VadSettings,
    /// The channels that may be microphones.
    candidate_channels: Vec<usize>,
    /// Its channel numbers are indices into `candidate_channels`.
    health_monitor: ChannelHealthMonitor,
    segmenters: TrackSegmenters,
    standalone_channels: BTreeMap<usize, SingleLayout>,
    /// Until this time the microphones may pick up the far end's speech.
    echo_end: Time,
    position: Time,
}

impl ArrayLayout {
    /// `options.array` must have been validated for `channel_count`.
    pub fn new(source_index: usize, channel_count: usize, options: &FrontEndOptions) -> Self {
        let candidate_channels = options.array.get_candidate_channels(channel_count);
        // An unsupported kernel is reported when the engine loads.
        let kernel = Kernel::new(options.kernel).unwrap_or_else(|_| Kernel::detect_best());
        let beamformer = TrackingBeamformer::new(kernel, &options.array, channel_count);
        Self {
            source_index,
            channel_count,
            array_settings: options.array.clone(),
            vad_settings: options.segment,
            health_monitor: ChannelHealthMonitor::new(candidate_channels.len()),
            candidate_channels,
            segmenters: TrackSegmenters::new(source_index, options.segment, beamformer),
            standalone_channels: BTreeMap::new(),
            echo_end: Time::ZERO,
            position: Time::ZERO,
        }
    }

    fn get_standalone_track_id(&self, channel: usize) -> TrackId {
        TrackId { source: self.source_index, index: STANDALONE_TRACK_BASE + channel }
    }

    fn is_far_end_active(&self) -> bool {
        self.position < self.echo_end
    }

    /// Returns the channels to beamform, and adds a notice to `events` for each channel whose condition has changed.
    fn select_microphones(&mut self, frames: &[f32], events: &mut Vec<TurnEvent>) -> Vec<usize> {
        if !self.array_settings.monitor_channel_health {
            return select_evenly_spaced(&self.candidate_channels, MAX_MICROPHONES);
        }
        let previous_conditions: Vec<ChannelCondition> = self.health_monitor.conditions().collect();
        let candidate_frames: Vec<f32> = frames
            .chunks_exact(self.channel_count)
            .flat_map(|frame| self.candidate_channels.iter().map(|&channel| frame[channel]))
            .collect();
        self.health_monitor.push(&candidate_frames);
        let conditions = self.candidate_channels.iter().zip(self.health_monitor.conditions());
        for ((&channel, condition), previous) in conditions.zip(previous_conditions) {
            if condition != previous {
                events.push(TurnEvent::Notice(SourceNotice::Channel { source: self.source_index, channel, condition }));
            }
        }
        self.health_monitor.microphones().iter().map(|&index| self.candidate_channels[index]).collect()
    }

    fn process_standalone_channels(&mut self, frames: &[f32], events: &mut Vec<TurnEvent>) {
        let channels: Vec<usize> = self
            .candidate_channels
            .iter()
            .zip(self.health_monitor.conditions())
            .filter(|(_, condition)| *condition == ChannelCondition::Uncorrelated)
            .map(|(channel, _)| *channel)
            .chain(self.array_settings.playback_channels())
            .collect();
        for (_, mut recovered) in self.standalone_channels.extract_if(.., |channel, _| !channels.contains(channel)) {
            match recovered.segmenter.open_turn() {
                // What the microphone picked up while it recovered is speech in the room, which already has a turn.
                Some(turn) if self.position - turn.start < MAX_RECOVERY_DELAY => {
                    events.push(TurnEvent::Notice(SourceNotice::TurnWithdrawn(turn)))
                }
                _ => recovered.finish(events),
            }
        }
        for channel in channels {
            let track = self.get_standalone_track_id(channel);
            let standalone = self
                .standalone_channels
                .entry(channel)
                .or_insert_with(|| SingleLayout::new(self.vad_settings, track, channel, self.position));
            standalone.push(frames, events);
            if standalone.segmenter.is_last_hop_speech() {
                self.echo_end = self.position + ECHO_TAIL;
            }
        }
    }

    /// Prepends to `events` a bearing notice for each turn that they open or close.
    fn prepend_bearing_notices(&self, events: &mut Vec<TurnEvent>) {
        let Some(positions) = &self.array_settings.positions else { return };
        let beamformer = &self.segmenters.beamformer;
        let get_position = |channel: &usize| {
            let index = self.candidate_channels.iter().position(|candidate| candidate == channel);
            positions[index.expect("every microphone is a candidate channel")]
        };
        let create_notice = |event: &TurnEvent| {
            let turn = match event {
                // Only the event that opens a turn has more than one hop.
                TurnEvent::AudioAppended { id, samples, .. } if samples.len() > HOP => *id,
                TurnEvent::Closed(Turn { id, .. }) => *id,
                _ => return None,
            };
            let microphone_positions: Vec<_> = beamformer.microphones().iter().map(get_position).collect();
            let bearing = estimate_bearing(&microphone_positions, beamformer.get_delays(turn.track.index)?)?;
            Some(TurnEvent::Notice(SourceNotice::Bearing { turn, bearing }))
        };
        let notices: Vec<_> = events.iter().filter_map(create_notice).collect();
        events.splice(0..0, notices);
    }
}

impl TurnDetector for ArrayLayout {
    fn push(&mut self, frames: &[f32], events: &mut Vec<TurnEvent>) {
        let microphones = self.select_microphones(frames, events);
        self.process_standalone_channels(frames, events);
        self.segmenters.push(frames, &microphones, self.is_far_end_active(), events);
        self.prepend_bearing_notices(events);
        self.position += HOP_TIME;
    }

    fn finish(&mut self, events: &mut Vec<TurnEvent>) {
        let microphones = self.segmenters.beamformer.microphones().to_vec();
        if !microphones.is_empty() {
            // Silence flushes the beamformer's latency.
            let silence = vec![0.0; HOP * self.channel_count];
            for _ in 0..LATENCY_HOPS {
                self.segmenters.push(&silence, &microphones, self.is_far_end_active(), events);
            }
        }
        self.segmenters.finish(events);
        for standalone in self.standalone_channels.values_mut() {
            standalone.finish(events);
        }
        self.prepend_bearing_notices(events);
    }

    fn resume(&mut self, start: Time) {
        self.position = start;
        self.standalone_channels.clear();
        self.segmenters.resume(start);
    }

    fn get_extraction_spec(&self, track: TrackId) -> ExtractionSpec {
        if let Some(channel) = track.index.checked_sub(STANDALONE_TRACK_BASE) {
            return ExtractionSpec::Channel(channel);
        }
        let microphones = self.segmenters.beamformer.microphones();
        if let &[channel] = microphones {
            return ExtractionSpec::Channel(channel);
        }
        let far_end_tracks: Vec<TrackId> =
            self.standalone_channels.keys().map(|&channel| self.get_standalone_track_id(channel)).collect();
        ExtractionSpec::Array {
            microphones: microphones.into(),
            locations: self.segmenters.get_locations(&far_end_tracks),
        }
    }
}
