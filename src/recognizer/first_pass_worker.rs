//! The first-pass thread of one class: finals first, then partials in the time that is left, and load shedding.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::first_pass::FirstPass;
use super::overload::OverloadDetector;
use super::second_pass_queue::SecondPassQueue;
use super::stream::Stream;
use super::{Engine, Metrics, Recognizer, StreamEvent, Work, WorkloadClass};
use crate::frontend::FrontEndEvent;
use crate::nn::Compute;
use crate::types::SourceNotice;

/// With this many hops of speech queued, which is 16 s, the finals get all the time there is.
const OVERLOAD_QUEUE_LENGTH: usize = 1024;
/// Live audio is lost when the queue is full, so its queue is this many times as long.
const LIVE_QUEUE_FACTOR: usize = 8;
/// After this long with nothing to decode, the lag is reported as zero.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// The fraction of the time that partials leave to a second pass with `LONG_BACKLOG_ITEMS` queued.
const MAX_SECOND_PASS_FRACTION: f32 = 0.9;
const LONG_BACKLOG_ITEMS: f32 = 10.0;
const MAX_PAUSE_BETWEEN_PARTIALS: Duration = Duration::from_secs(2);

pub fn get_queue_capacity(class: WorkloadClass) -> usize {
    OVERLOAD_QUEUE_LENGTH * if class == WorkloadClass::Live { LIVE_QUEUE_FACTOR } else { 1 }
}

pub struct FirstPassWorker {
    engine: Arc<Engine>,
    class: WorkloadClass,
    first_pass: FirstPass,
    second_pass: Arc<SecondPassQueue>,
    /// The fraction of the time that partials leave to a second pass with nothing queued.
    min_second_pass_fraction: f32,
    overload: OverloadDetector,
    metrics: Option<Metrics>,
}

impl FirstPassWorker {
    pub fn new(recognizer: &Recognizer, class: WorkloadClass, second_pass: Arc<SecondPassQueue>) -> Self {
        Self {
            engine: recognizer.engine.clone(),
            class,
            first_pass: FirstPass::new(recognizer.first_pass_settings),
            second_pass,
            min_second_pass_fraction: recognizer.second_pass_settings.min_time_percent.to_fraction(),
            overload: OverloadDetector::default(),
            metrics: recognizer.get_metrics(class),
        }
    }

    pub fn run(mut self, input: &Receiver<(Arc<Stream>, Work)>) {
        let is_live = self.class == WorkloadClass::Live;
        let mut next_partials_at = Instant::now();
        loop {
            let deadline =
                if self.first_pass.has_due_partials() { next_partials_at } else { Instant::now() + IDLE_TIMEOUT };
            let first = input.recv_deadline(deadline);
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            let round_start = Instant::now();
            let has_timed_out = first.is_err();
            let is_overloaded = input.len() > OVERLOAD_QUEUE_LENGTH;
            if let Some(metrics) = &self.metrics {
                metrics.set_queue_length("first_pass", input.len());
                metrics.set_queue_length("revision", self.second_pass.len());
            }
            // Taking all that is queued is what makes the partials rarer under load.
            let deferred_work = self.accept_work(first.into_iter().chain(input.try_iter().take(input.len())));
            let mut active_streams = if is_live { self.first_pass.get_active_streams() } else { Vec::new() };
            // Other audio may come faster than real time, and then its lag says nothing of the load.
            let partial_lag = Duration::from_millis(if is_live { self.first_pass.get_max_lag().millis() } else { 0 });

            let mut has_decoded = self.run_due_finals();
            for (stream, work) in deferred_work {
                if matches!(work, Work::End { .. }) {
                    active_streams.retain(|active| !Arc::ptr_eq(active, &stream));
                }
                self.forward_work(&stream, work, is_overloaded);
            }
            let partials_start = Instant::now();
            let has_spare_time = !is_live || input.len() < OVERLOAD_QUEUE_LENGTH / 4;
            if has_spare_time && partials_start >= next_partials_at && self.first_pass.has_due_partials() {
                self.run_on_pool(FirstPass::run_partials);
                self.run_due_finals();
                next_partials_at = Instant::now() + self.get_pause_after(partials_start.elapsed());
                has_decoded = true;
            }
            if has_decoded || has_timed_out {
                let lag = round_start.elapsed().max(partial_lag);
                if let Some(metrics) = &self.metrics {
                    metrics.lag_seconds.set(lag.as_secs_f64());
                }
                self.overload.record_round(lag, active_streams);
            }
        }
    }

    /// Returns the time that a round of partials leaves to the second pass. An API client never sees that pass's words,
    /// so its backlog does not count.
    fn get_pause_after(&self, round_duration: Duration) -> Duration {
        let queued_count = if self.class == WorkloadClass::ApiStream { 0 } else { self.second_pass.len() };
        let backlog = (queued_count as f32 / LONG_BACKLOG_ITEMS).min(1.0);
        let fraction =
            self.min_second_pass_fraction + (MAX_SECOND_PASS_FRACTION - self.min_second_pass_fraction) * backlog;
        round_duration.mul_f32(fraction / (1.0 - fraction)).min(MAX_PAUSE_BETWEEN_PARTIALS)
    }

    /// Adds the turns' audio to the first pass. Returns the work that must wait for the finals before it.
    fn accept_work(&mut self, items: impl Iterator<Item = (Arc<Stream>, Work)>) -> Vec<(Arc<Stream>, Work)> {
        let mut deferred_work = Vec::new();
        for (stream, work) in items {
            match work {
                Work::FrontEnd(FrontEndEvent::Turn(event)) => self.first_pass.push_turn_event(stream, event),
                Work::FrontEnd(FrontEndEvent::Notice(SourceNotice::TracksMerged { .. })) => {
                    deferred_work.push((stream, work))
                }
                // A turn must have its bearing before its first words are emitted.
                Work::FrontEnd(FrontEndEvent::Notice(notice)) => {
                    if let SourceNotice::TurnWithdrawn(turn) = notice {
                        self.first_pass.withdraw_turn(&stream, turn);
                    }
                    stream.emit(StreamEvent::Notice(notice));
                }
                _ => {
                    if let Work::FrontEnd(FrontEndEvent::Fault { source }) = work {
                        self.first_pass.close_turns(&stream, source);
                    }
                    deferred_work.push((stream, work));
                }
            }
        }
        deferred_work
    }

    /// Returns whether any final was due.
    fn run_due_finals(&mut self) -> bool {
        let is_due = self.first_pass.has_due_finals();
        if is_due {
            self.run_on_pool(FirstPass::run_finals);
        }
        is_due
    }

    fn run_on_pool(&mut self, run: fn(&mut FirstPass, Compute, &Engine)) {
        self.engine
            .pool
            .run(self.class.first_pass_priority(), |compute| run(&mut self.first_pass, compute, &self.engine));
    }

    fn forward_work(&mut self, stream: &Arc<Stream>, work: Work, is_overloaded: bool) {
        match work {
            Work::FrontEnd(FrontEndEvent::Segment(mut segment)) => {
                segment.first_pass_encodings = self.first_pass.take_encodings(stream, &segment.turns);
                if is_overloaded || self.class.skips_segments() && self.second_pass.is_full(stream) {
                    stream.emit(StreamEvent::RevisionSkipped { turns: segment.turns });
                } else {
                    self.second_pass.push(stream, Work::FrontEnd(FrontEndEvent::Segment(segment)));
                }
            }
            Work::FrontEnd(FrontEndEvent::Gap { start, end }) => stream.emit(StreamEvent::Gap { start, end }),
            Work::FrontEnd(FrontEndEvent::Fault { .. }) => stream.emit(StreamEvent::Fault),
            Work::Barrier(barrier, position) => stream.emit(StreamEvent::Barrier(barrier, position)),
            Work::End { .. } => {
                self.first_pass.remove_stream(stream);
                self.overload.remove_stream(stream);
                self.second_pass.push(stream, work);
            }
            // The tracker must get new and merged tracks in their order among the segments.
            Work::FrontEnd(_) | Work::TrackerUpdate(_) => self.second_pass.push(stream, work),
        }
    }
}
