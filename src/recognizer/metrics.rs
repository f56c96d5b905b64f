//! The recognizer's metrics for Prometheus.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;

use super::StreamEvent;
use crate::types::{Time, Word};

/// A family of metrics with one label.
type Labeled<M> = Family<[(&'static str, &'static str); 1], M>;

#[derive(Clone)]
pub struct Metrics {
    /// The duration of the first pass's last round, which is how long new audio waits.
    pub lag_seconds: Gauge<f64, AtomicU64>,
    queue_lengths: Labeled<Gauge>,
    delays: Labeled<Histogram>,
    gap_count: Counter,
    lost_seconds: Counter<f64>,
    skipped_revision_count: Counter,
    fault_count: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            lag_seconds: Gauge::default(),
            queue_lengths: Family::default(),
            delays: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.125, 2.0, 10))),
            gap_count: Counter::default(),
            lost_seconds: Counter::default(),
            skipped_revision_count: Counter::default(),
            fault_count: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        // The workers set these, but start only with the first meeting.
        for stage in ["first_pass", "revision"] {
            let _ = self.queue_lengths.get_or_create(&[("stage", stage)]);
        }
        let metrics = self.clone();
        registry.register("lag_seconds", "How long new audio waits for the first pass", metrics.lag_seconds);
        registry.register("queue_length", "Items that wait for a stage", metrics.queue_lengths);
        registry.register(
            "delay_seconds",
            "Audio heard between an utterance's last word and its event",
            metrics.delays,
        );
        registry.register("overruns", "Gaps in the audio", metrics.gap_count);
        registry.register("audio_lost_seconds", "The length of those gaps", metrics.lost_seconds);
        registry.register("revisions_skipped", "Revisions left out under overload", metrics.skipped_revision_count);
        registry.register("faults", "Internal errors that were contained", metrics.fault_count);
    }

    pub(super) fn set_queue_length(&self, stage: &'static str, length: usize) {
        self.queue_lengths.get_or_create(&[("stage", stage)]).set(length as i64);
    }

    /// Counts an event that is emitted when the stream's audio has reached `position`.
    pub(super) fn count_event(&self, event: &StreamEvent, position: Time) {
        let observe_delay = |state, words: &[Word]| {
            if let Some(last) = words.last() {
                self.delays.get_or_create(&[("state", state)]).observe((position - last.end).seconds());
            }
        };
        match event {
            StreamEvent::Partial(hypothesis) => observe_delay("partial", &hypothesis.words),
            StreamEvent::Final(hypothesis) => observe_delay("final", &hypothesis.words),
            StreamEvent::Revised { utterances, .. } => {
                for utterance in utterances {
                    observe_delay("revised", &utterance.words);
                }
            }
            StreamEvent::Gap { start, end } => {
                self.lost_seconds.inc_by((*end - *start).seconds());
                self.gap_count.inc();
            }
            StreamEvent::Fault => _ = self.fault_count.inc(),
            StreamEvent::RevisionSkipped { .. } => _ = self.skipped_revision_count.inc(),
            _ => {}
        }
    }
}
