//! The input side of a stream. It runs a front end for each source, on the caller's thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::endpoints::EndpointDetector;
use super::second_pass_worker::StreamState;
use super::stream::Stream;
use super::{Barrier, Metrics, StreamControl, StreamEvent, StreamOptions, Work, WorkQueues, WorkloadClass};
use crate::audio::{AudioError, AudioFile};
use crate::diarization::ModelIds;
use crate::frontend::{FrontEnd, FrontEndEvent};
use crate::types::Time;

/// Audio that can wait is not taken while the consumer is this far behind, which bounds the event queue.
const MAX_UNREAD_EVENTS: usize = 1024;
const CONSUMER_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it without [`StreamHandle::finish`] cancels the stream.
///
/// The methods that take audio block while the workers' queues are full.
pub struct StreamHandle {
    /// By source index.
    front_ends: BTreeMap<usize, FrontEnd>,
    sender: WorkSender,
    /// The duration of the longest source that has finished.
    duration: Time,
    is_finished: bool,
}

/// Passes the front ends' events to the workers.
struct WorkSender {
    stream: Arc<Stream>,
    queues: WorkQueues,
    endpoints: EndpointDetector,
}

impl WorkSender {
    fn send_event(&mut self, event: FrontEndEvent) {
        if self.queues.first_pass.is_some()
            && let Some(endpoint) = self.endpoints.observe(&event)
        {
            self.stream.emit(endpoint);
        }
        self.send(Work::FrontEnd(event));
    }

    fn send(&self, work: Work) {
        match (&self.queues.first_pass, work) {
            (Some(first_pass), work) => {
                assert!(first_pass.send((self.stream.clone(), work)).is_ok(), "the first-pass worker never exits");
            }
            (None, Work::FrontEnd(FrontEndEvent::Turn(_))) => {}
            (None, work) => self.queues.second_pass.push(&self.stream, work),
        }
    }
}

impl StreamHandle {
    pub(super) fn open(
        options: StreamOptions,
        queues: WorkQueues,
        model_ids: Arc<ModelIds>,
        metrics: Option<Metrics>,
    ) -> (Self, Receiver<StreamEvent>) {
        let (event_sender, events) = crossbeam_channel::unbounded();
        let state = StreamState::new(&options, model_ids);
        let stream = Arc::new(Stream::new(options, state.get_feedback(), event_sender, metrics));
        queues.second_pass.add_stream(stream.clone(), state);
        let sender = WorkSender { stream, queues, endpoints: EndpointDetector::default() };
        (Self { front_ends: BTreeMap::new(), sender, duration: Time::ZERO, is_finished: false }, events)
    }

    pub fn control(&self) -> StreamControl {
        StreamControl { stream: self.sender.stream.clone(), second_pass: self.sender.queues.second_pass.clone() }
    }

    /// Adds a source, and returns its index for the other methods.
    pub fn add_source(&mut self, front_end: FrontEnd) -> usize {
        let source = front_end.source_index();
        self.finish_source(source);
        self.front_ends.insert(source, front_end);
        source
    }

    /// Takes interleaved frames in the source's own format.
    pub fn push_audio(&mut self, source: usize, samples: &[f32]) {
        let stream = &self.sender.stream;
        while stream.options.class != WorkloadClass::Live
            && stream.count_unread_events() > MAX_UNREAD_EVENTS
            && !stream.is_cancelled()
        {
            std::thread::sleep(CONSUMER_POLL_INTERVAL);
        }
        self.run_front_end(source, |front_end, sender| front_end.push(samples, &mut |event| sender.send_event(event)));
    }

    /// Reports that `frames` frames are missing. They count as silence, so that later times stay right.
    pub fn push_gap(&mut self, source: usize, frames: u64) {
        self.run_front_end(source, |front_end, sender| {
            front_end.push_gap(frames, &mut |event| sender.send_event(event))
        });
    }

    /// Reports that silence stands in for lost audio in the `frames` that start `offset` frames after the last pushed.
    pub fn report_loss(&mut self, source: usize, offset: i64, frames: u64) {
        self.run_front_end(source, |front_end, sender| {
            front_end.report_loss(offset, frames, &mut |event| sender.send_event(event));
        });
    }

    /// Pushes all of `file` as one source, unless the stream is cancelled. The audio before an error is kept.
    pub fn push_file(&mut self, mut file: AudioFile, front_end: FrontEnd) -> Result<(), AudioError> {
        let source = self.add_source(front_end);
        while !self.sender.stream.is_cancelled()
            && let Some(samples) = file.read()?
        {
            self.push_audio(source, samples);
            // Reading runs minutes ahead of busy workers, and then says nothing of the progress.
            if self.sender.queues.second_pass.is_empty() {
                file.report_progress();
            }
        }
        Ok(())
    }

    /// Closes the open turns, so that their finals come at once.
    pub fn flush(&mut self) {
        self.sender.stream.emit(StreamEvent::FlushStarted);
        for front_end in self.front_ends.values_mut() {
            front_end.flush(&mut |event| self.sender.send_event(event));
        }
        self.sender.endpoints.note_flush();
        self.sender.send(Work::Barrier(Barrier::Flushed, self.sender.stream.position()));
    }

    /// Ends one source, and closes its open turns.
    pub fn finish_source(&mut self, source: usize) {
        if let Some(front_end) = self.front_ends.remove(&source) {
            self.duration = self.duration.max(front_end.duration());
            front_end.finish(&mut |event| self.sender.send_event(event));
        }
    }

    /// Ends the audio. The remaining finals and revisions follow, and then [`StreamEvent::Ended`].
    pub fn finish(mut self) {
        while let Some(&source) = self.front_ends.keys().next() {
            self.finish_source(source);
        }
        self.is_finished = true;
    }

    /// Returns the stream position at which a turn last had audio.
    pub fn last_speech_position(&self) -> Time {
        self.sender.endpoints.last_speech_position()
    }

    fn run_front_end(&mut self, source: usize, run: impl FnOnce(&mut FrontEnd, &mut WorkSender)) {
        let front_end = self.front_ends.get_mut(&source).expect("the source has been added");
        run(front_end, &mut self.sender);
        let position = front_end.position();
        self.sender.stream.advance_position(position);
        if self.sender.endpoints.advance(position, self.sender.stream.options.silence_timeout) {
            self.sender.send(Work::Barrier(Barrier::Silence, position));
        }
    }
}

impl Drop for StreamHandle {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // The segments that are queued are still revised.
            self.sender.stream.emit(StreamEvent::Fault);
        } else if !self.is_finished {
            self.control().cancel();
        }
        // A source's tap may have audio to write, which must be on the disk before the stream ends.
        self.front_ends.clear();
        if self.sender.queues.first_pass.is_some() {
            self.sender.send(Work::Barrier(Barrier::FirstPassEnded, self.duration));
        }
        self.sender.send(Work::End { duration: self.duration });
    }
}
