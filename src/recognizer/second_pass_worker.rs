//! A second-pass thread. It decodes segments and embeds their phrases in batches, and then labels each stream's in order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::isolation::run_isolated;
use super::second_pass_queue::{SecondPassQueue, StreamBatch, Tier, get_segment};
use super::speaker_labeler::{PendingRevision, SpeakerLabeler};
use super::stream::{Feedback, Stream};
use super::{Engine, StreamEvent, StreamOptions, Work, WorkloadClass};
use crate::asr::decode::BiasingContext;
use crate::asr::second_pass::{Revision, SecondPassSettings, SecondPassState, SegmentRequest, decode_segments};
use crate::diarization::{ModelIds, SpeakerSegment};
use crate::nn::Priority;
use crate::threads::catch_panic;
use crate::types::Time;

/// The audio in one batch of short files, for each thread.
const SHORT_BATCH_DURATION: Time = Time::from_millis(30_000);
/// After a batch of short files, long files get this fraction of its duration, so that they are never starved.
const LONG_FILE_FRACTION: f32 = 1.0 / 3.0;
const MAX_SHORT_FILE_DELAY: Duration = Duration::from_millis(300);

/// What the second pass carries from one segment of a stream to the next.
pub struct StreamState {
    asr: SecondPassState,
    speakers: SpeakerLabeler,
}

impl StreamState {
    pub fn new(options: &StreamOptions, model_ids: Arc<ModelIds>) -> Self {
        Self { asr: SecondPassState::default(), speakers: SpeakerLabeler::new(options, model_ids) }
    }

    pub(super) fn get_feedback(&self) -> Feedback {
        Feedback { speakers: Arc::new(self.speakers.tracker.get_snapshot()), language: self.asr.language() }
    }
}

/// The result of the batched part of the work on one segment.
struct AnalyzedSegment {
    revision: Revision,
    speaker_segments: Vec<SpeakerSegment>,
}

pub struct SecondPassWorker {
    engine: Arc<Engine>,
    settings: SecondPassSettings,
    tier: Tier,
    priority: Priority,
    batch_duration: Time,
}

impl SecondPassWorker {
    pub fn new(engine: Arc<Engine>, settings: SecondPassSettings, class: WorkloadClass, tier: Tier) -> Self {
        let (priority, duration_per_thread) = match tier {
            Tier::Normal => (class.second_pass_priority(), class.batch_duration()),
            Tier::Short => (Priority::ShortBatch, SHORT_BATCH_DURATION),
        };
        let batch_duration = duration_per_thread * engine.pool.thread_count();
        Self { engine, settings, tier, priority, batch_duration }
    }

    pub fn run(self, queue: &SecondPassQueue) {
        let mut next_short_batch_at = Instant::now();
        loop {
            let mut batches = queue.take_batch(self.tier, self.batch_duration);
            for batch in batches.iter_mut().filter(|batch| batch.stream.is_cancelled()) {
                batch.items.retain(|work| get_segment(work).is_none());
            }
            let has_segments = batches.iter().flat_map(|batch| &batch.items).any(|work| get_segment(work).is_some());
            let preempts_long_files = self.tier == Tier::Short && has_segments && queue.has_work_for(Tier::Normal);
            if preempts_long_files {
                std::thread::sleep(next_short_batch_at.saturating_duration_since(Instant::now()));
            }
            let start = Instant::now();
            let analyzed = self.analyze_segments(&mut batches);
            if preempts_long_files {
                next_short_batch_at =
                    Instant::now() + start.elapsed().mul_f32(LONG_FILE_FRACTION).min(MAX_SHORT_FILE_DELAY);
            }

            let mut analyzed = analyzed.into_iter();
            for StreamBatch { stream, items, mut state } in batches {
                let has_ended = matches!(items.last(), Some(Work::End { .. }));
                for work in items {
                    let segment = get_segment(&work).and_then(|_| analyzed.next().flatten());
                    process_item(&stream, &mut state, &work, segment);
                }
                queue.complete(&stream, (!has_ended).then_some(state));
            }
        }
    }

    /// Returns a result for each segment of `batches`, which is `None` if its work panicked.
    fn analyze_segments(&self, batches: &mut [StreamBatch]) -> Vec<Option<AnalyzedSegment>> {
        let revisions = self.recognize_segments(batches);
        let requests: Vec<_> = revisions.iter().flatten().map(PendingRevision::create_request).collect();
        let phrases = run_isolated(&requests, |requests| {
            self.engine.pool.run(self.priority, |compute| self.engine.diarizer.extract_phrases(compute, requests))
        });
        let mut phrases = phrases.into_iter();
        let mut add_phrases =
            |PendingRevision { revision, .. }| Some(AnalyzedSegment { revision, speaker_segments: phrases.next()?? });
        revisions.into_iter().map(|revision| revision.and_then(&mut add_phrases)).collect()
    }

    /// Decodes the segments of `batches` together, and then rescores each stream's in order.
    fn recognize_segments<'a>(&self, batches: &'a mut [StreamBatch]) -> Vec<Option<PendingRevision<'a>>> {
        let Engine { pool, decoder, .. } = &*self.engine;
        let contexts: Vec<Arc<BiasingContext>> = batches.iter().map(|batch| batch.stream.get_context()).collect();
        let mut requests = Vec::new();
        for (batch, context) in batches.iter().zip(&contexts) {
            let segments = batch.items.iter().filter_map(get_segment);
            requests.extend(segments.map(|segment| SegmentRequest { segment, context }));
        }
        let decoded = run_isolated(&requests, |requests| {
            pool.run(self.priority, |compute| decode_segments(compute, decoder, &self.settings, requests))
        });

        let mut decoded = decoded.into_iter();
        let mut revisions = Vec::new();
        for (StreamBatch { stream, items, state }, context) in batches.iter_mut().zip(&contexts) {
            for segment in items.iter().filter_map(get_segment) {
                let request = SegmentRequest { segment, context };
                let revision = decoded.next().flatten().and_then(|decoded| {
                    catch_panic(|| {
                        pool.run(self.priority, |compute| state.asr.rescore_segment(compute, decoder, request, decoded))
                    })
                });
                revisions
                    .push(revision.map(|revision| state.speakers.prepare_revision(&stream.options, segment, revision)));
            }
        }
        revisions
    }
}

/// Emits the events of one item. `analyzed` is `None` for a segment whose analysis panicked.
fn process_item(stream: &Stream, state: &mut StreamState, work: &Work, analyzed: Option<AnalyzedSegment>) {
    let events = catch_panic(|| {
        let Some(segment) = get_segment(work) else { return Some(state.speakers.handle_item(work)) };
        let AnalyzedSegment { mut revision, speaker_segments } = analyzed?;
        let lattices = std::mem::take(&mut revision.lattices).into_iter().filter(|_| stream.options.emits_lattices);
        let mut events: Vec<_> = lattices.map(Box::new).map(StreamEvent::Lattice).collect();
        events.extend(state.speakers.label_revision(segment, revision, speaker_segments));
        Some(events)
    });
    let events = events.flatten().unwrap_or_else(|| {
        let skipped = get_segment(work).map(|segment| StreamEvent::RevisionSkipped { turns: segment.turns.clone() });
        skipped.into_iter().chain([StreamEvent::Fault]).collect()
    });
    if stream.options.class.has_first_pass() {
        let feedback = state.get_feedback();
        // It comes first, so that a consumer can store it together with the revision.
        if get_segment(work).is_some() || matches!(work, Work::TrackerUpdate(_) | Work::End { .. }) {
            stream.emit(StreamEvent::SpeakersUpdated(feedback.speakers.clone()));
        }
        stream.feedback.store(Arc::new(feedback));
    }
    for event in events {
        stream.emit(event);
    }
    if let Work::End { duration } = *work {
        stream.emit(StreamEvent::SpeakersFinished(Box::new(std::mem::take(&mut state.speakers.tracker))));
        stream.emit(StreamEvent::Ended { duration });
    }
}
