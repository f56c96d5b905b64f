//! The options of a stream, and the state that its handle and the workers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arc_swap::ArcSwap;
use crossbeam_channel::Sender;

use super::second_pass_queue::SecondPassQueue;
use super::{Metrics, StreamEvent, WorkloadClass};
use crate::asr::decode::{BiasingContext, Language};
use crate::diarization::{RememberedVoice, SpeakerSettings, SpeakerSnapshot, TrackerUpdate};
use crate::types::{SourceNotice, SpeakerId, Time};

pub struct StreamOptions {
    /// Names the stream in the log.
    pub name: String,
    pub class: WorkloadClass,
    pub context: Arc<BiasingContext>,
    pub speakers: SpeakerSettings,
    /// The speakers of the stream that this one continues, if there was one.
    pub speaker_history: Option<SpeakerHistory>,
    /// The people who are named when their voice is recognized.
    pub remembered_voices: Arc<[RememberedVoice]>,
    /// Whether the consumer may want to remember a voice, for which even a headset needs embeddings.
    pub needs_voiceprints: bool,
    pub emits_partials: bool,
    pub emits_lattices: bool,
    /// How long after the end of the last turn [`super::Barrier::Silence`] is sent.
    pub silence_timeout: Option<Time>,
    /// The length of the audio, if it is known. It only affects scheduling.
    pub expected_duration: Option<Time>,
    /// Setting it cancels the stream. Several streams may share one.
    pub cancellation: Arc<AtomicBool>,
}

#[derive(Clone, Debug)]
pub struct SpeakerHistory {
    /// New labels follow this one.
    pub last_speaker: SpeakerId,
    /// The bytes of [`SpeakerSnapshot::to_checkpoint`], if any were stored.
    pub checkpoint: Option<Vec<u8>>,
}

impl StreamOptions {
    pub fn new(name: &str, class: WorkloadClass, context: Arc<BiasingContext>, speakers: SpeakerSettings) -> Self {
        Self {
            name: name.into(),
            class,
            context,
            speakers,
            speaker_history: None,
            remembered_voices: Arc::default(),
            needs_voiceprints: false,
            emits_partials: true,
            emits_lattices: false,
            silence_timeout: None,
            expected_duration: None,
            cancellation: Arc::default(),
        }
    }
}

/// What the second pass has learned that the first pass uses. It is replaced whole, so reading it takes no lock.
pub(super) struct Feedback {
    pub speakers: Arc<SpeakerSnapshot>,
    pub language: Option<Language>,
}

struct VersionedContext {
    version: u64,
    context: Arc<BiasingContext>,
}

pub(super) struct Stream {
    pub options: StreamOptions,
    pub feedback: ArcSwap<Feedback>,
    context: ArcSwap<VersionedContext>,
    /// How far the audio has been pushed, in samples.
    position: AtomicUsize,
    events: Sender<StreamEvent>,
    metrics: Option<Metrics>,
}

impl Stream {
    pub fn new(
        options: StreamOptions,
        feedback: Feedback,
        events: Sender<StreamEvent>,
        metrics: Option<Metrics>,
    ) -> Self {
        let context = ArcSwap::from_pointee(VersionedContext { version: 0, context: options.context.clone() });
        Self { options, feedback: ArcSwap::from_pointee(feedback), context, position: 0.into(), events, metrics }
    }

    pub fn get_context(&self) -> Arc<BiasingContext> {
        self.context.load().context.clone()
    }

    pub fn position(&self) -> Time {
        Time::from_samples(self.position.load(Ordering::Relaxed))
    }

    pub fn advance_position(&self, position: Time) {
        self.position.fetch_max(position.samples(), Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.options.cancellation.load(Ordering::Relaxed)
    }

    pub fn count_unread_events(&self) -> usize {
        self.events.len()
    }

    /// Sends `event` to the consumer. It never blocks.
    pub fn emit(&self, event: StreamEvent) {
        self.log_event(&event);
        if let Some(metrics) = &self.metrics {
            metrics.set_queue_length("transcript", self.events.len());
            metrics.count_event(&event, self.position());
        }
        // The consumer may have gone.
        let _ = self.events.send(event);
    }

    fn log_event(&self, event: &StreamEvent) {
        let name = &self.options.name;
        match event {
            StreamEvent::Gap { start, end } => tracing::warn!("{name}: audio from {start} s to {end} s was lost"),
            StreamEvent::Fault => tracing::error!("{name}: an internal error cost some captions"),
            StreamEvent::RevisionSkipped { .. } => {
                tracing::warn!("{name}: the processor is behind, so a revision was skipped");
            }
            StreamEvent::Notice(SourceNotice::Channel { channel, condition, .. }) => {
                tracing::info!("{name}: channel {channel} {}", condition.get_description());
            }
            StreamEvent::Notice(SourceNotice::Clipping { channel, .. }) => {
                tracing::warn!("{name}: channel {channel} is clipping; turn its gain down");
            }
            StreamEvent::Notice(SourceNotice::Layout { layout, .. }) => {
                tracing::info!("{name}: the layout is {layout}")
            }
            _ => {}
        }
    }
}

/// The part of a [`super::StreamHandle`] that other threads may use.
#[derive(Clone)]
pub struct StreamControl {
    pub(super) stream: Arc<Stream>,
    pub(super) second_pass: Arc<SecondPassQueue>,
}

impl StreamControl {
    /// Returns how far the audio has been pushed.
    pub fn position(&self) -> Time {
        self.stream.position()
    }

    /// Returns the context that the stream was opened with.
    pub fn base_context(&self) -> &Arc<BiasingContext> {
        &self.stream.options.context
    }

    /// Uses `context` for all audio that is not decoded yet, unless one with a higher `version` has been set.
    pub fn set_context(&self, context: Arc<BiasingContext>, version: u64) {
        let new = Arc::new(VersionedContext { version, context });
        self.stream.context.rcu(|current| if current.version > version { current.clone() } else { new.clone() });
    }

    /// Passes `update` to the speaker tracker ahead of the queued audio. It is ignored once the tracker has finished.
    pub fn update_tracker(&self, update: TrackerUpdate) {
        self.second_pass.push_update(&self.stream, update);
    }

    #[cfg(test)]
    pub fn get_context(&self) -> Arc<BiasingContext> {
        self.stream.get_context()
    }

    /// Drops the work that is queued. The stream still ends with [`StreamEvent::Ended`], once its handle has gone.
    pub fn cancel(&self) {
        self.stream.options.cancellation.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.stream.is_cancelled()
    }
}
