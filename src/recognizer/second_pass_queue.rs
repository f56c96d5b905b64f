//! The second-pass queues of one class: one for each stream, bounded, and served round-robin.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::second_pass_worker::StreamState;
use super::{Work, WorkloadClass, stream::Stream};
use crate::diarization::TrackerUpdate;
use crate::frontend::{FrontEndEvent, Segment};
use crate::types::Time;

/// With this many items queued in the class, only a stream that has less than its share may add a segment.
const MAX_QUEUED_ITEMS: usize = 32;
/// The raw audio that one stream may have queued.
const MAX_STREAM_BYTES: usize = 128_000_000;
/// A batch stream that is no longer than this is served by [`Tier::Short`].
const MAX_SHORT_DURATION: Time = Time::from_millis(30_000);

/// The streams that one worker serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Normal,
    /// Short files, whose worker has a higher priority and so pauses a long file's batch.
    Short,
}

pub struct SecondPassQueue {
    class: WorkloadClass,
    /// In the order in which they are served.
    streams: Mutex<VecDeque<StreamQueue>>,
    changed: Condvar,
}

struct StreamQueue {
    stream: Arc<Stream>,
    items: VecDeque<Work>,
    /// The duration of the segments that have been taken.
    served_duration: Time,
    /// `None` while a worker has it, which keeps the stream's items in order.
    state: Option<StreamState>,
}

/// The next items of one stream, with the state that they need.
pub struct StreamBatch {
    pub stream: Arc<Stream>,
    pub items: Vec<Work>,
    pub state: StreamState,
}

pub fn get_segment(work: &Work) -> Option<&Segment> {
    if let Work::FrontEnd(FrontEndEvent::Segment(segment)) = work { Some(segment) } else { None }
}

impl StreamQueue {
    fn get_tier(&self) -> Tier {
        let options = &self.stream.options;
        let duration = options.expected_duration.unwrap_or_default().max(self.served_duration);
        if options.class == WorkloadClass::Batch && duration <= MAX_SHORT_DURATION { Tier::Short } else { Tier::Normal }
    }

    fn is_ready_for(&self, tier: Tier) -> bool {
        self.state.is_some() && !self.items.is_empty() && self.get_tier() == tier
    }

    /// Moves the items up to the next segment to `items`, and returns that segment's duration.
    fn take_segment(&mut self, items: &mut Vec<Work>) -> Time {
        while let Some(work) = self.items.pop_front() {
            if let Some(segment) = get_segment(items.push_mut(work)) {
                self.served_duration += segment.span().end - segment.span().start;
                return segment.duration();
            }
        }
        Time::ZERO
    }
}

impl SecondPassQueue {
    pub fn new(class: WorkloadClass) -> Self {
        Self { class, streams: Mutex::default(), changed: Condvar::new() }
    }

    pub fn add_stream(&self, stream: Arc<Stream>, state: StreamState) {
        let queue = StreamQueue { stream, items: VecDeque::new(), served_duration: Time::ZERO, state: Some(state) };
        self.streams.lock().push_back(queue);
    }

    /// Returns the number of queued items of all streams.
    pub fn len(&self) -> usize {
        count_items(&self.streams.lock())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns whether a stream of `tier` has work that is queued or under way.
    pub fn has_work_for(&self, tier: Tier) -> bool {
        self.streams
            .lock()
            .iter()
            .any(|queue| queue.get_tier() == tier && (queue.state.is_none() || !queue.items.is_empty()))
    }

    /// Returns whether `stream` must wait before it adds a segment.
    pub fn is_full(&self, stream: &Arc<Stream>) -> bool {
        self.is_full_in(&self.streams.lock(), stream)
    }

    fn is_full_in(&self, queues: &VecDeque<StreamQueue>, stream: &Arc<Stream>) -> bool {
        let own_items = &queues[find_stream(queues, stream)].items;
        let own_bytes: usize =
            own_items.iter().filter_map(get_segment).map(|segment| size_of_val(&segment.samples[..])).sum();
        let other_count =
            queues.iter().filter(|queue| !queue.items.is_empty() && !Arc::ptr_eq(&queue.stream, stream)).count();
        let fair_share =
            if self.class == WorkloadClass::Offline { 0 } else { MAX_QUEUED_ITEMS.div_ceil(other_count + 1) };
        own_bytes >= MAX_STREAM_BYTES || count_items(queues) >= MAX_QUEUED_ITEMS && own_items.len() >= fair_share
    }

    /// Queues `work`. For a segment it blocks while the queue is full, unless the class skips segments instead.
    pub fn push(&self, stream: &Arc<Stream>, work: Work) {
        let mut queues = self.streams.lock();
        if get_segment(&work).is_some() && !self.class.skips_segments() {
            self.changed.wait_while(&mut queues, |queues| self.is_full_in(queues, stream));
        }
        let index = find_stream(&queues, stream);
        let items = &mut queues[index].items;
        items.push_back(work);
        // Its worker may be paused for long, and until then they would count against the other streams.
        if stream.is_cancelled() {
            items.retain(|work| matches!(work, Work::End { .. }));
        }
        self.changed.notify_all();
    }

    /// Queues `update` ahead of the stream's audio, unless the stream has ended. It never blocks.
    pub fn push_update(&self, stream: &Arc<Stream>, update: TrackerUpdate) {
        if let Some(queue) = self.streams.lock().iter_mut().find(|queue| Arc::ptr_eq(&queue.stream, stream)) {
            let index = queue.items.iter().take_while(|work| matches!(work, Work::TrackerUpdate(_))).count();
            queue.items.insert(index, Work::TrackerUpdate(update));
            self.changed.notify_all();
        }
    }

    /// Waits for work of `tier`, and takes segments until they hold `max_duration` of audio.
    /// Each [`StreamBatch`] must be handed to [`Self::complete`].
    pub fn take_batch(&self, tier: Tier, max_duration: Time) -> Vec<StreamBatch> {
        let mut queues = self.streams.lock();
        self.changed.wait_while(&mut queues, |queues| !queues.iter().any(|queue| queue.is_ready_for(tier)));
        let is_round_robin = self.class != WorkloadClass::Offline;
        let mut taken: Vec<Vec<Work>> = queues.iter().map(|_| Vec::new()).collect();
        let mut duration = Time::ZERO;
        let mut next_index = 0;
        while duration < max_duration {
            let mut indices = (next_index..queues.len()).chain(0..next_index);
            let Some(index) = indices.find(|index| queues[*index].is_ready_for(tier)) else { break };
            duration += queues[index].take_segment(&mut taken[index]);
            next_index = if is_round_robin { index + 1 } else { 0 };
        }
        let mut batches = Vec::new();
        for (queue, items) in queues.iter_mut().zip(taken).filter(|(_, items)| !items.is_empty()) {
            let state = queue.state.take().expect("a ready stream has its state");
            batches.push(StreamBatch { stream: queue.stream.clone(), items, state });
        }
        queues.rotate_left(next_index);
        self.changed.notify_all();
        batches
    }

    /// Gives a stream's state back, or with `None` removes the stream, which has ended.
    pub fn complete(&self, stream: &Arc<Stream>, state: Option<StreamState>) {
        let mut queues = self.streams.lock();
        let index = find_stream(&queues, stream);
        match state {
            Some(state) => queues[index].state = Some(state),
            None => drop(queues.remove(index)),
        }
        self.changed.notify_all();
    }
}

fn count_items(queues: &VecDeque<StreamQueue>) -> usize {
    queues.iter().map(|queue| queue.items.len()).sum()
}

fn find_stream(queues: &VecDeque<StreamQueue>, stream: &Arc<Stream>) -> usize {
    queues.iter().position(|queue| Arc::ptr_eq(&queue.stream, stream)).expect("a stream is queued until its end")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frontend::ExtractionSpec;
    use crate::recognizer::fake::create_test_options;
    use crate::types::{TrackId, TrackKind, Turn, TurnId};

    fn add_stream(queue: &SecondPassQueue, name: &str, expected_seconds: u64) -> Arc<Stream> {
        let mut options = create_test_options(name, queue.class);
        options.expected_duration = Some(Time::from_millis(1000 * expected_seconds));
        let state = StreamState::new(&options, Arc::default());
        let stream = Arc::new(Stream::new(options, state.get_feedback(), crossbeam_channel::unbounded().0, None));
        queue.add_stream(stream.clone(), state);
        stream
    }

    /// Queues `count` segments of one second on `channel_count` channels.
    fn push_segments(queue: &SecondPassQueue, stream: &Arc<Stream>, count: usize, channel_count: usize) {
        for _ in 0..count {
            let id = TurnId { start: Time::ZERO, track: TrackId { source: 0, index: 0 } };
            let segment = Segment {
                turns: vec![Turn { id, end: Time::from_millis(1000) }],
                other_turns: Vec::new(),
                extraction: ExtractionSpec::Channel(0),
                track_kind: TrackKind::Shared,
                samples: vec![0.0; 16_000 * channel_count],
                origin: Time::ZERO,
                channel_count,
                first_pass_encodings: Vec::new(),
            };
            queue.push(stream, Work::FrontEnd(FrontEndEvent::Segment(Box::new(segment))));
        }
    }

    /// Returns the stream's name for each item of one batch.
    fn serve_batch(queue: &SecondPassQueue, tier: Tier, seconds: u64) -> String {
        let mut names = String::new();
        for batch in queue.take_batch(tier, Time::from_millis(1000 * seconds)) {
            names += &batch.stream.options.name.repeat(batch.items.len());
            queue.complete(&batch.stream, Some(batch.state));
        }
        names
    }

    #[test]
    fn streams_take_turns_except_offline_ones() {
        for (class, expected) in
            [(WorkloadClass::Live, ["ab", "ca", "ba"]), (WorkloadClass::Offline, ["aa", "aa", "bb"])]
        {
            let queue = SecondPassQueue::new(class);
            for (name, count) in [("a", 4), ("b", 2), ("c", 1)] {
                push_segments(&queue, &add_stream(&queue, name, 3600), count, 1);
            }
            assert_eq!([(); 3].map(|()| serve_batch(&queue, Tier::Normal, 2)), expected);
        }
    }

    #[test]
    fn a_short_file_is_served_while_a_long_one_is_in_its_batch() {
        let queue = SecondPassQueue::new(WorkloadClass::Batch);
        push_segments(&queue, &add_stream(&queue, "l", 3600), 20, 1);
        let running = queue.take_batch(Tier::Normal, Time::from_millis(10_000));
        push_segments(&queue, &add_stream(&queue, "s", 3), 2, 1);
        assert_eq!((running[0].items.len(), serve_batch(&queue, Tier::Short, 10)), (10, "ss".into()));
    }

    #[test]
    fn tracker_updates_keep_their_order_ahead_of_the_audio() {
        let queue = SecondPassQueue::new(WorkloadClass::Live);
        let stream = add_stream(&queue, "a", 3600);
        push_segments(&queue, &stream, 1, 1);
        queue.push_update(&stream, TrackerUpdate::ManualLabels(Default::default()));
        queue.push_update(&stream, TrackerUpdate::RememberedVoices(Arc::default()));
        let items = queue.take_batch(Tier::Normal, Time::from_millis(1000)).remove(0).items;
        assert!(matches!(
            items[..],
            [Work::TrackerUpdate(TrackerUpdate::ManualLabels(_)), Work::TrackerUpdate(_), Work::FrontEnd(_)]
        ));
    }

    #[test]
    fn a_backlog_fills_its_own_queue_only() {
        let queue = SecondPassQueue::new(WorkloadClass::Live);
        let [busy, wide, quiet] = ["busy", "wide", "quiet"].map(|name| add_stream(&queue, name, 3600));
        push_segments(&queue, &wide, 2, 1000);
        assert!(queue.is_full(&wide) && !queue.is_full(&busy));
        push_segments(&queue, &busy, MAX_QUEUED_ITEMS, 1);
        assert!(queue.is_full(&busy) && !queue.is_full(&quiet));
    }
}
