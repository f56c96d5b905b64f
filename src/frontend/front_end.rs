//! Runs the stages of one source hop by hop: format conversion, drift compensation, the layout and the segment builder.

use std::{collections::HashSet, fmt};

use super::layouts::LayoutSelector;
use super::segment_builder::SegmentBuilder;
use super::{FrontEndEvent, FrontEndOptions, Segment};
use crate::audio::{AudioError, AudioFormat, ClippingDetector, FormatConverter};
use crate::dsp::{HOP, HOP_TIME};
use crate::threads::catch_panic;
use crate::types::{SourceLayout, SourceNotice, Time, TrackId, TurnEvent};
use crate::vad::DriftCompensator;

/// The audio that is skipped after a panic, so that a persistent fault does not flood the log.
const FAULT_BACKOFF: Time = Time::from_millis(1000);

/// A source that starts no more than this after its stream is not reported as having lost audio.
pub const MAX_STARTUP_DELAY: Time = Time::from_millis(2000);

/// A callback that receives the start time and the interleaved samples of each hop, after format conversion.
pub type AudioTap = Box<dyn FnMut(Time, &[f32]) + Send>;

/// Converts one source's frames to [`FrontEndEvent`]s. Its turns and segments do not depend on the sizes of the pushes.
pub struct FrontEnd {
    source_index: usize,
    options: FrontEndOptions,
    converter: FormatConverter,
    clipping_detector: ClippingDetector,
    /// The number of frames pushed, at the source's sample rate.
    input_frame_count: u64,
    /// The converted samples that have not been processed. Between pushes they are less than a hop.
    pending_samples: Vec<f32>,
    drift_compensator: DriftCompensator,
    layouts: LayoutSelector,
    segment_builder: SegmentBuilder,
    /// The tracks for which `TrackAdded` has been emitted.
    announced_tracks: HashSet<TrackId>,
    /// The name of each channel's speaker.
    channel_names: Vec<String>,
    /// The time of the first frame.
    origin: Time,
    /// The time at which the next hop starts.
    position: Time,
    /// After a fault, the hops before this time are skipped.
    backoff_end: Time,
    tap: Option<AudioTap>,
}

impl FrontEnd {
    /// Creates the front end of a source. `source_index` identifies it among the sources of its stream.
    pub fn new(source_index: usize, format: AudioFormat, options: &FrontEndOptions) -> Result<Self, AudioError> {
        let converter = FormatConverter::new(format, &options.audio)?;
        let channel_count = converter.channel_count();
        Ok(Self {
            source_index,
            options: options.clone(),
            converter,
            clipping_detector: ClippingDetector::new(format),
            input_frame_count: 0,
            pending_samples: Vec::new(),
            drift_compensator: DriftCompensator::new(channel_count),
            layouts: LayoutSelector::new(source_index, channel_count, options, Time::ZERO)?,
            segment_builder: SegmentBuilder::new(options.join_limits, channel_count, Time::ZERO),
            announced_tracks: HashSet::new(),
            channel_names: options.channel_names.clone(),
            origin: Time::ZERO,
            position: Time::ZERO,
            backoff_end: Time::ZERO,
            tap: None,
        })
    }

    /// Sets the time of the first frame, for a source that joins a stream late. `origin` is rounded down to a hop.
    pub fn starting_at(mut self, origin: Time) -> Self {
        self.origin = HOP_TIME * (origin.samples() / HOP);
        self.position = self.origin;
        self.reset_stages(self.position);
        self
    }

    pub fn with_tap(self, tap: AudioTap) -> Self {
        Self { tap: Some(tap), ..self }
    }

    /// Declares that the channels come from different devices, so that they are never detected as an array.
    pub fn with_independent_clocks(mut self) -> Self {
        self.layouts.has_common_clock = false;
        self
    }

    /// Sets the speakers' names, unless the options have any. `names` has an entry for each of the source's channels.
    pub fn set_default_channel_names(&mut self, names: &[String]) {
        if self.channel_names.is_empty() && self.channel_count() > 1 {
            self.channel_names =
                self.converter.selected_channels().iter().filter_map(|channel| names.get(*channel).cloned()).collect();
        }
    }

    pub fn source_index(&self) -> usize {
        self.source_index
    }

    /// Returns the number of channels after channel selection and downmixing.
    pub fn channel_count(&self) -> usize {
        self.converter.channel_count()
    }

    /// Returns the layout, or `None` until it has been detected.
    pub fn layout(&self) -> Option<SourceLayout> {
        self.layouts.current_layout()
    }

    /// Returns the time at which the next hop starts.
    pub fn position(&self) -> Time {
        self.position
    }

    /// Returns the duration of all the audio that has been pushed, including gaps.
    pub fn duration(&self) -> Time {
        Time::from_frames(self.input_frame_count, self.converter.format.sample_rate)
    }

    /// Processes interleaved `samples` in the source's format.
    pub fn push(&mut self, samples: &[f32], emit: &mut impl FnMut(FrontEndEvent)) {
        self.input_frame_count += (samples.len() / self.converter.format.channel_count) as u64;
        for clipped_channel in self.clipping_detector.push(samples) {
            if let Some(channel) =
                self.converter.selected_channels().iter().position(|channel| *channel == clipped_channel)
            {
                emit(FrontEndEvent::Notice(SourceNotice::Clipping { source: self.source_index, channel }));
            }
        }
        self.converter.push(samples, &mut self.pending_samples);
        self.process_pending_hops(emit);
    }

    /// Emits a gap for `frame_count` frames that start `offset` frames after the last one pushed.
    pub fn report_loss(&self, offset: i64, frame_count: u64, emit: &mut impl FnMut(FrontEndEvent)) {
        let get_time = |offset| {
            let frame = self.input_frame_count.saturating_add_signed(offset);
            self.origin + Time::from_frames(frame, self.converter.format.sample_rate)
        };
        emit(FrontEndEvent::Gap { start: get_time(offset), end: get_time(offset + frame_count as i64) });
    }

    /// Reports `frame_count` lost frames, and processes silence in their place so that later times stay correct.
    pub fn push_gap(&mut self, frame_count: u64, emit: &mut impl FnMut(FrontEndEvent)) {
        let format = self.converter.format;
        if self.input_frame_count > 0 || Time::from_frames(frame_count, format.sample_rate) > MAX_STARTUP_DELAY {
            self.report_loss(0, frame_count, emit);
        }
        let silence = vec![0.0; format.sample_rate as usize * format.channel_count];
        for first_frame in (0..frame_count).step_by(format.sample_rate as usize) {
            let chunk_frames = (frame_count - first_frame).min(format.sample_rate.into()) as usize;
            self.push(&silence[..chunk_frames * format.channel_count], emit);
        }
    }

    /// Processes all buffered audio, padded to a whole hop, and then flushes.
    pub fn finish(mut self, emit: &mut impl FnMut(FrontEndEvent)) {
        self.converter.finish(&mut self.pending_samples);
        let channel_count = self.channel_count();
        let delayed_sample_count = self.drift_compensator.buffered_duration().samples() * channel_count;
        let sample_count = self.pending_samples.len() + delayed_sample_count;
        self.pending_samples.resize(sample_count.next_multiple_of(HOP * channel_count), 0.0);
        self.process_pending_hops(emit);
        self.flush(emit);
    }

    /// Closes the open turns, and emits their segments. More audio may follow.
    pub fn flush(&mut self, emit: &mut impl FnMut(FrontEndEvent)) {
        if catch_panic(|| self.close_open_turns(emit)).is_none() {
            self.recover_from_panic(emit);
        }
    }

    fn close_open_turns(&mut self, emit: &mut impl FnMut(FrontEndEvent)) {
        let mut events = Vec::new();
        self.layouts.finish(&mut events);
        let get_track_info = |track| self.layouts.get_track_info(track);
        let mut segments = self.segment_builder.push(&[], &events, get_track_info);
        segments.extend(self.segment_builder.finish(get_track_info));
        self.emit_events(events, segments, emit);
        self.layouts.resume();
    }

    fn process_pending_hops(&mut self, emit: &mut impl FnMut(FrontEndEvent)) {
        let samples_per_hop = HOP * self.channel_count();
        let mut samples = std::mem::take(&mut self.pending_samples);
        for frames in samples.chunks_exact_mut(samples_per_hop) {
            if self.position >= self.backoff_end && catch_panic(|| self.process_hop(frames, emit)).is_none() {
                self.recover_from_panic(emit);
            }
            self.position += HOP_TIME;
        }
        self.pending_samples = samples.split_off(samples.len() - samples.len() % samples_per_hop);
    }

    fn process_hop(&mut self, frames: &mut [f32], emit: &mut impl FnMut(FrontEndEvent)) {
        if let Some(tap) = &mut self.tap {
            tap(self.position, frames);
        }
        if self.layout() == Some(SourceLayout::Headsets) || self.drift_compensator.buffered_duration() > Time::ZERO {
            self.drift_compensator.push(frames);
        }
        let mut events = Vec::new();
        self.layouts.push(frames, &mut events);
        let segments = self.segment_builder.push(frames, &events, |track| self.layouts.get_track_info(track));
        self.emit_events(events, segments, emit);
    }

    fn emit_events(&mut self, events: Vec<TurnEvent>, segments: Vec<Segment>, emit: &mut impl FnMut(FrontEndEvent)) {
        for event in events {
            match event {
                TurnEvent::Notice(notice) => emit(FrontEndEvent::Notice(notice)),
                TurnEvent::AudioAppended { id, .. } if self.announced_tracks.insert(id.track) => {
                    emit(FrontEndEvent::TrackAdded {
                        track: id.track,
                        kind: self.layouts.get_track_info(id.track).kind,
                        name: self.get_track_name(id.track),
                    });
                    emit(FrontEndEvent::Turn(event));
                }
                _ => emit(FrontEndEvent::Turn(event)),
            }
        }
        for segment in segments {
            emit(FrontEndEvent::Segment(Box::new(segment)));
        }
    }

    /// Returns the name of the channel that belongs to `track` alone, with its whitespace normalised.
    fn get_track_name(&self, track: TrackId) -> Option<String> {
        if self.channel_count() == 1 && self.channel_names.len() > 1 {
            return None;
        }
        let name = self.channel_names.get(self.layouts.get_dedicated_channel(track)?)?;
        let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
        if name.is_empty() { None } else { Some(name) }
    }

    fn recover_from_panic(&mut self, emit: &mut impl FnMut(FrontEndEvent)) {
        self.backoff_end = self.position + HOP_TIME * (FAULT_BACKOFF.samples() / HOP);
        self.reset_stages(self.backoff_end);
        emit(FrontEndEvent::Fault { source: self.source_index });
    }

    /// Recreates the stages that follow format conversion. Their first hop is at `start`.
    fn reset_stages(&mut self, start: Time) {
        let channel_count = self.channel_count();
        let has_common_clock = self.layouts.has_common_clock;
        self.layouts = LayoutSelector::new(self.source_index, channel_count, &self.options, start)
            .expect("FrontEnd::new validated the options");
        self.layouts.has_common_clock = has_common_clock;
        self.segment_builder = SegmentBuilder::new(self.options.join_limits, channel_count, start);
        self.drift_compensator = DriftCompensator::new(channel_count);
    }
}

impl fmt::Display for FrontEnd {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let layout = self.layout().map_or("auto".into(), |layout| layout.to_string());
        write!(f, "{}, layout {layout}", self.converter.format)?;
        let channel_count = self.channel_count();
        if channel_count < self.converter.format.channel_count {
            write!(f, " of {channel_count}")?;
        }
        Ok(())
    }
}
