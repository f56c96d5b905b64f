//! Transcribes a live stream or a file for an API client. Nothing is stored, and no transcript is kept.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Select};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::audio_pipe::{AudioPipe, StreamInput};
use super::{JobRunner, Permit, UploadSlot};
use crate::asr::decode::{BiasingContext, Language};
use crate::audio::{AudioError, AudioFile, AudioFormat, ChannelList};
use crate::config::Config;
use crate::export::renumber_speakers;
use crate::frontend::FrontEnd;
use crate::lm::parse_entries;
use crate::meeting::{ServiceError, find_prompt_terms};
use crate::recognizer::{Barrier, StreamEvent, StreamFactory, StreamHandle, WorkloadClass};
use crate::threads::{catch_panic, join_thread, spawn_thread};
use crate::transcript::{Transcript, Utterance};
use crate::types::{Bounded, Time};

const INPUT_QUEUE_CAPACITY: usize = 8;
/// A client that does not read fills this queue, and then its audio is not read either.
const EVENT_QUEUE_CAPACITY: usize = 64;
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct JobOptions {
    pub language: Option<Language>,
    /// Vocabulary entries, and running text that contains more.
    pub terms: Vec<String>,
    pub prompt: String,
    /// Whether each channel gets its own stream.
    pub splits_channels: bool,
    pub emits_partials: bool,
    /// Overrides `segment.pause_ms`.
    pub pause_ms: Option<u32>,
    /// The silence after the last speech at which [`Barrier::Silence`] is sent.
    pub silence_timeout: Option<Time>,
}

pub enum JobEvent {
    /// The audio's header has been read.
    Opened {
        format: AudioFormat,
        stream_count: usize,
    },
    /// An event of the stream with this index, which is its channel if the channels are split.
    Stream(usize, StreamEvent),
    Failed(ServiceError),
}

/// Dropping it cancels the work.
pub struct ApiJob {
    /// It closes after the last event.
    pub events: mpsc::Receiver<JobEvent>,
    cancellation: Arc<AtomicBool>,
    _permit: Permit,
}

/// The revised text of a file.
#[derive(Default)]
pub struct Transcription {
    /// The utterances of each stream.
    pub channels: Vec<Vec<Utterance>>,
    pub duration: Time,
}

impl ApiJob {
    pub async fn collect_transcription(mut self) -> Result<Transcription, ServiceError> {
        let mut transcripts = Vec::new();
        let mut duration = Time::ZERO;
        while let Some(event) = self.events.recv().await {
            match event {
                JobEvent::Opened { stream_count, .. } => transcripts.resize_with(stream_count, Transcript::detached),
                JobEvent::Failed(error) => return Err(error),
                JobEvent::Stream(_, StreamEvent::Fault) => return Err(ServiceError::Internal),
                JobEvent::Stream(_, StreamEvent::Ended { duration: stream_duration }) => duration = stream_duration,
                JobEvent::Stream(index, event) => _ = transcripts[index].apply(event),
            }
        }
        let mut channels: Vec<_> = transcripts.iter().map(Transcript::get_utterances).collect();
        for utterances in &mut channels {
            renumber_speakers(utterances);
        }
        Ok(Transcription { channels, duration })
    }
}

impl Drop for ApiJob {
    fn drop(&mut self) {
        self.cancellation.store(true, Ordering::Relaxed);
    }
}

/// Only the job's thread uses these. The mutex lets the pipe flush them from inside the decoder's `read`.
type SharedStreams = Arc<Mutex<Vec<StreamHandle>>>;

impl JobRunner {
    /// The audio ends when the sender is dropped.
    pub fn start_stream_job(&self, options: JobOptions) -> Result<(mpsc::Sender<StreamInput>, ApiJob), ServiceError> {
        let permit = self.stream_permits.try_acquire()?;
        let (sender, inputs) = mpsc::channel(INPUT_QUEUE_CAPACITY);
        let open_audio = |streams: SharedStreams, events: mpsc::Sender<JobEvent>| {
            let flush = move |channel| flush_streams(&mut streams.lock(), channel, &events);
            AudioFile::from_reader(AudioPipe::new(inputs, flush), Path::new("the stream"))
        };
        Ok((sender, self.start_job(WorkloadClass::ApiStream, options, permit, open_audio)?))
    }

    pub fn start_file_job(
        &self,
        UploadSlot { file, permit }: UploadSlot,
        options: JobOptions,
    ) -> Result<ApiJob, ServiceError> {
        self.start_job(WorkloadClass::Batch, options, permit, |_, _| {
            AudioFile::from_file(file, Path::new("the upload"))
        })
    }

    fn start_job(
        &self,
        class: WorkloadClass,
        options: JobOptions,
        permit: Permit,
        open_audio: impl FnOnce(SharedStreams, mpsc::Sender<JobEvent>) -> Result<AudioFile, AudioError> + Send + 'static,
    ) -> Result<ApiJob, ServiceError> {
        let running_job = self.running_jobs.token();
        self.check_not_stopping()?;
        let (event_sender, events) = mpsc::channel(EVENT_QUEUE_CAPACITY);
        let job = ApiJob { events, cancellation: Arc::default(), _permit: permit };
        let thread = JobThread {
            class,
            options,
            config: self.config.clone(),
            recognizer: self.recognizer.clone(),
            default_context: self.meetings.default_context().clone(),
            shutdown: self.shutdown.clone(),
            cancellation: job.cancellation.clone(),
            streams: SharedStreams::default(),
            events: event_sender,
        };
        spawn_thread("job", move || {
            let _running_job = running_job;
            thread.run(|thread| open_audio(thread.streams.clone(), thread.events.clone()));
        });
        Ok(job)
    }
}

/// A `channel` that has no stream stands for all.
fn flush_streams(streams: &mut [StreamHandle], channel: Option<usize>, events: &mpsc::Sender<JobEvent>) {
    if streams.is_empty() {
        let _ = events.blocking_send(JobEvent::Stream(0, StreamEvent::Barrier(Barrier::Flushed, Time::ZERO)));
    } else if let Some(stream) = channel.and_then(|channel| streams.get_mut(channel)) {
        stream.flush();
    } else {
        streams.iter_mut().for_each(StreamHandle::flush);
    }
}

/// Decodes a job's audio and pushes it into its streams.
struct JobThread {
    class: WorkloadClass,
    options: JobOptions,
    config: Config,
    recognizer: Arc<dyn StreamFactory>,
    default_context: Arc<BiasingContext>,
    shutdown: CancellationToken,
    cancellation: Arc<AtomicBool>,
    streams: SharedStreams,
    events: mpsc::Sender<JobEvent>,
}

impl JobThread {
    fn run(self, open_audio: impl FnOnce(&Self) -> Result<AudioFile, AudioError>) {
        let mut forwarder = None;
        let result = catch_panic(|| {
            let audio = open_audio(&self)?;
            let receivers = self.open_streams(&audio)?;
            let events = self.events.clone();
            let _ = events.blocking_send(JobEvent::Opened { format: audio.format, stream_count: receivers.len() });
            forwarder = Some(spawn_thread("job-events", move || forward_events(&receivers, &events)));
            self.push_audio(audio)
        });
        if let Err(error) = result.unwrap_or(Err(ServiceError::Internal)) {
            let _ = self.events.blocking_send(JobEvent::Failed(error));
        }
        let streams = std::mem::take(&mut *self.streams.lock());
        streams.into_iter().for_each(StreamHandle::finish);
        forwarder.into_iter().for_each(join_thread);
    }

    fn open_streams(&self, audio: &AudioFile) -> Result<Vec<Receiver<StreamEvent>>, AudioError> {
        let mut front_end_options = self.config.front_end_options();
        if let Some(pause_ms) = self.options.pause_ms {
            front_end_options.segment.pause_ms = Bounded::clamp(pause_ms);
        }
        let stream_count = if self.options.splits_channels { audio.format.channel_count } else { 1 };
        let mut front_ends = Vec::new();
        for channel in 0..stream_count {
            front_end_options.audio.channels = self.options.splits_channels.then(|| ChannelList(vec![channel]));
            front_ends.push(FrontEnd::new(0, audio.format, &front_end_options)?);
        }
        let context = self.create_context();
        let open_stream = |front_end| {
            let mut options = self.config.stream_options("api", self.class, context.clone());
            options.emits_partials = self.options.emits_partials;
            // A turn ends with its padding, which is silence already.
            options.silence_timeout =
                self.options.silence_timeout.map(|timeout| timeout - self.config.segment.padding_ms.to_time());
            options.expected_duration = audio.duration_seconds().map(Time::from_seconds);
            options.cancellation = self.cancellation.clone();
            let (mut stream, events) = self.recognizer.open_stream(options);
            stream.add_source(front_end);
            self.streams.lock().push(stream);
            events
        };
        Ok(front_ends.into_iter().map(open_stream).collect())
    }

    fn create_context(&self) -> Arc<BiasingContext> {
        let base = &self.default_context;
        let entries =
            parse_entries(self.options.terms.iter().cloned().chain(find_prompt_terms(base, &self.options.prompt)));
        let language = self.options.language.or(base.settings.language);
        if entries.is_empty() && language == base.settings.language {
            return base.clone();
        }
        let mut context = base.with_terms(entries, Vec::new());
        context.settings.language = language;
        Arc::new(context)
    }

    fn push_audio(&self, mut audio: AudioFile) -> Result<(), ServiceError> {
        while !self.cancellation.load(Ordering::Relaxed)
            && let Some(samples) = audio.read()?
        {
            // A live stream is ended by its connection, which must first tell the client.
            if self.class == WorkloadClass::Batch && self.shutdown.is_cancelled() {
                return Err(ServiceError::STOPPING);
            }
            for stream in self.streams.lock().iter_mut() {
                stream.push_audio(0, samples);
            }
        }
        Ok(())
    }
}

/// Passes the events of all streams on, until each has ended or the job has been dropped.
fn forward_events(receivers: &[Receiver<StreamEvent>], events: &mpsc::Sender<JobEvent>) {
    let mut select = Select::new();
    for receiver in receivers {
        select.recv(receiver);
    }
    let mut open_count = receivers.len();
    while open_count > 0 {
        let Ok(operation) = select.select_timeout(CANCELLATION_POLL_INTERVAL) else {
            if events.is_closed() {
                return;
            }
            continue;
        };
        let index = operation.index();
        let Ok(event) = operation.recv(&receivers[index]) else { return };
        if matches!(event, StreamEvent::Ended { .. }) {
            select.remove(index);
            open_count -= 1;
        }
        if events.blocking_send(JobEvent::Stream(index, event)).is_err() {
            return;
        }
    }
}
