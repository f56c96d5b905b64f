//! Runs the layout that is configured, or else the one that is detected.

use std::collections::{BTreeSet, VecDeque};

use super::array::ArrayLayout;
use super::detector::LayoutDetector;
use super::headsets::HeadsetLayout;
use super::single::SingleLayout;
use super::{HEADSET_TRACK_BASE, MONO_TRACK_INDEX, TurnDetector};
use crate::audio::{AudioError, LayoutChoice};
use crate::dsp::{HOP, HOP_TIME};
use crate::frontend::segment::TrackInfo;
use crate::frontend::{ExtractionSpec, FrontEndOptions};
use crate::types::{SourceLayout, SourceNotice, Time, TrackId, TrackKind, TurnEvent};

/// The audio that is replayed into a newly detected layout: 3 s.
const MAX_REPLAY_HOPS: usize = 188;
/// How long a turn is deferred while the layout is unknown. The detector's best estimate is then used.
const DETECTION_TIMEOUT_HOPS: usize = 25;

struct MultichannelLayouts {
    array: ArrayLayout,
    headsets: HeadsetLayout,
}

impl MultichannelLayouts {
    fn new(
        source_index: usize,
        channel_count: usize,
        options: &FrontEndOptions,
        start: Time,
    ) -> Result<Self, AudioError> {
        options.array.validate(channel_count)?;
        let mut array = ArrayLayout::new(source_index, channel_count, options);
        array.resume(start);
        let mut headsets = HeadsetLayout::new(source_index, channel_count, options.segment);
        headsets.resume(start);
        Ok(Self { array, headsets })
    }
}

pub struct LayoutSelector {
    source_index: usize,
    channel_count: usize,
    /// Whether all channels have one sample clock, which an array needs.
    pub has_common_clock: bool,
    single: SingleLayout,
    /// `None` if there is one channel.
    multichannel: Option<MultichannelLayouts>,
    /// `None` if the settings or the channel count determine the layout.
    layout_detector: Option<LayoutDetector>,
    /// While this is `None` the array layout runs, its events are deferred, and the audio is kept for replay.
    current_layout: Option<SourceLayout>,
    deferred_events: Vec<TurnEvent>,
    /// The number of hops since the first turn in `deferred_events` opened.
    deferred_hop_count: usize,
    /// The interleaved frames of each recent hop.
    replay_buffer: VecDeque<Vec<f32>>,
    /// The headset tracks that have had a turn.
    active_headset_tracks: BTreeSet<TrackId>,
    position: Time,
}

impl LayoutSelector {
    pub fn new(
        source_index: usize,
        channel_count: usize,
        options: &FrontEndOptions,
        start: Time,
    ) -> Result<Self, AudioError> {
        let name_count = options.channel_names.len();
        // On one channel, the names only list who is present.
        if name_count > 0 && channel_count > 1 && name_count != channel_count {
            return Err(AudioError::NameCountMismatch { names: name_count, channels: channel_count });
        }
        let current_layout = match options.audio.layout {
            _ if channel_count == 1 => Some(SourceLayout::Single),
            LayoutChoice::Headsets => Some(SourceLayout::Headsets),
            LayoutChoice::Auto if name_count > 0 => Some(SourceLayout::Headsets),
            LayoutChoice::Auto if !options.array.describes_channels() => None,
            _ => Some(SourceLayout::Array),
        };
        let multichannel = if channel_count > 1 {
            Some(MultichannelLayouts::new(source_index, channel_count, options, start)?)
        } else {
            None
        };
        let mono_track = TrackId { source: source_index, index: MONO_TRACK_INDEX };
        Ok(Self {
            source_index,
            channel_count,
            has_common_clock: true,
            single: SingleLayout::new(options.segment, mono_track, 0, start),
            multichannel,
            layout_detector: current_layout.is_none().then(|| LayoutDetector::new(channel_count)),
            current_layout,
            deferred_events: Vec::new(),
            deferred_hop_count: 0,
            replay_buffer: VecDeque::new(),
            active_headset_tracks: BTreeSet::new(),
            position: start,
        })
    }

    pub fn current_layout(&self) -> Option<SourceLayout> {
        self.current_layout
    }

    /// Processes one hop of interleaved `frames`.
    pub fn push(&mut self, frames: &[f32], events: &mut Vec<TurnEvent>) {
        if let Some(layout) = self.layout_detector.as_mut().and_then(|detector| detector.push(frames)) {
            self.switch_layout(layout, events);
        } else if self.deferred_hop_count > DETECTION_TIMEOUT_HOPS {
            self.force_layout_decision(events);
        }
        self.position += HOP_TIME;
        if self.current_layout.is_some() {
            self.get_turn_detector().push(frames, events);
            self.record_headset_tracks(events);
        } else {
            let mut deferred_events = std::mem::take(&mut self.deferred_events);
            self.get_turn_detector().push(frames, &mut deferred_events);
            if deferred_events.iter().any(|event| !matches!(event, TurnEvent::Notice(_))) {
                self.deferred_hop_count += 1;
            }
            self.deferred_events = deferred_events;
        }
        // Only one channel of duplicated mono is processed, so without replay, speech that starts on another is missed.
        let is_idle_mono = self.current_layout == Some(SourceLayout::Single) && !self.single.segmenter.has_open_turn();
        if self.current_layout.is_none() || is_idle_mono && self.layout_detector.is_some() {
            self.replay_buffer.push_back(frames.into());
            self.replay_buffer.drain(..self.replay_buffer.len().saturating_sub(MAX_REPLAY_HOPS));
        } else {
            self.replay_buffer.clear();
        }
    }

    /// Closes the open turns.
    pub fn finish(&mut self, events: &mut Vec<TurnEvent>) {
        if !self.replay_buffer.is_empty() {
            self.force_layout_decision(events);
        }
        self.get_turn_detector().finish(events);
    }

    /// Prepares for more audio after [`Self::finish`].
    pub fn resume(&mut self) {
        let position = self.position;
        self.get_turn_detector().resume(position);
    }

    pub fn get_track_info(&self, track: TrackId) -> TrackInfo {
        match (&self.multichannel, track.index) {
            (Some(layouts), ..HEADSET_TRACK_BASE) => {
                let extraction = layouts.array.get_extraction_spec(track);
                let kind = match &extraction {
                    // Two microphones seldom resolve the talkers' locations.
                    ExtractionSpec::Array { microphones, .. } if microphones.len() < 3 => TrackKind::Shared,
                    _ => TrackKind::Spatial,
                };
                TrackInfo { extraction, kind }
            }
            (Some(layouts), ..MONO_TRACK_INDEX) => TrackInfo {
                extraction: layouts.headsets.get_extraction_spec(track),
                kind: self.get_headset_track_kind(),
            },
            _ => TrackInfo { extraction: self.single.get_extraction_spec(track), kind: TrackKind::Shared },
        }
    }

    fn get_headset_track_kind(&self) -> TrackKind {
        if self.layout_detector.is_none() {
            TrackKind::Headset
        } else if self.active_headset_tracks.len() < 2 {
            // The other channels may be dead, with all talkers on this one.
            TrackKind::Shared
        } else if self.current_layout == Some(SourceLayout::Call) {
            TrackKind::Spatial
        } else {
            TrackKind::Headset
        }
    }

    /// Returns the channel that belongs to `track` alone, if there is one.
    pub fn get_dedicated_channel(&self, track: TrackId) -> Option<usize> {
        if self.channel_count == 1 {
            return Some(0);
        }
        track.index.checked_sub(HEADSET_TRACK_BASE).filter(|channel| *channel < self.channel_count)
    }

    fn get_turn_detector(&mut self) -> &mut dyn TurnDetector {
        match (&mut self.multichannel, self.current_layout) {
            (Some(layouts), None | Some(SourceLayout::Array)) => &mut layouts.array,
            (Some(layouts), Some(SourceLayout::Headsets | SourceLayout::Call)) => &mut layouts.headsets,
            _ => &mut self.single,
        }
    }

    /// Switches to the detector's best estimate, if the layout is still unknown.
    fn force_layout_decision(&mut self, events: &mut Vec<TurnEvent>) {
        if self.current_layout.is_none()
            && let Some(detector) = &self.layout_detector
        {
            self.switch_layout(detector.estimate_layout(), events);
        }
    }

    fn switch_layout(&mut self, layout: SourceLayout, events: &mut Vec<TurnEvent>) {
        use SourceLayout::{Array, Call, Headsets};
        let layout = if layout == Array && !self.has_common_clock { Headsets } else { layout };
        if self.current_layout == Some(layout) {
            return;
        }
        events.push(TurnEvent::Notice(SourceNotice::Layout { source: self.source_index, layout }));
        let deferred_events = std::mem::take(&mut self.deferred_events);
        let replay_buffer = std::mem::take(&mut self.replay_buffer);
        let keeps_turn_detector =
            matches!((self.current_layout, layout), (None, Array) | (Some(Headsets | Call), Headsets | Call));
        if keeps_turn_detector {
            events.extend(deferred_events);
            self.current_layout = Some(layout);
            return;
        }
        if self.current_layout.is_some() {
            self.get_turn_detector().finish(events);
        }
        self.current_layout = Some(layout);
        let replay_start = self.position - Time::from_samples(HOP * replay_buffer.len());
        let turn_detector = self.get_turn_detector();
        turn_detector.resume(replay_start);
        for frames in &replay_buffer {
            turn_detector.push(frames, events);
        }
    }

    fn record_headset_tracks(&mut self, events: &[TurnEvent]) {
        for event in events {
            if let TurnEvent::AudioAppended { id, .. } = event
                && (HEADSET_TRACK_BASE..MONO_TRACK_INDEX).contains(&id.track.index)
            {
                self.active_headset_tracks.insert(id.track);
            }
        }
    }
}
