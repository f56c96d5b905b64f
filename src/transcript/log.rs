//! Numbers a meeting's events, keeps those that are not outdated, and tracks which of them are stored.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Event, EventPayload, Utterance};

/// More sequence numbers than partials can have used since the last event that was stored.
const UNSTORED_SEQ_MARGIN: u64 = 10_000_000;

/// The source of `seq` for all rooms.
#[derive(Clone)]
pub struct SequenceCounter(Arc<AtomicU64>);

impl SequenceCounter {
    /// Starts from the wall clock in microseconds, or past `last_stored_seq` if the clock has been set back.
    pub fn new(last_stored_seq: u64) -> Self {
        let microseconds = jiff::Timestamp::now().as_microsecond().max(0) as u64;
        Self(Arc::new(microseconds.max(last_stored_seq + UNSTORED_SEQ_MARGIN).into()))
    }

    fn next_seq(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }
}

/// What an event is about. A newer event with the same key outdates it.
#[derive(PartialEq, Eq, Hash)]
enum StateKey {
    Utterance(u64),
    Device { source: usize },
    Channel { source: usize, channel: usize },
    Clipping { source: usize, channel: usize },
    Storage,
    Load,
    Fault,
}

impl StateKey {
    fn from_payload(payload: &EventPayload) -> Option<Self> {
        Some(match *payload {
            EventPayload::Utterance(Utterance { id, .. }) | EventPayload::Retract { id, .. } => Self::Utterance(id),
            EventPayload::Device { source, .. } => Self::Device { source },
            EventPayload::Channel { source, channel, .. } => Self::Channel { source, channel },
            EventPayload::Clipping { source, channel } => Self::Clipping { source, channel },
            EventPayload::Storage { .. } => Self::Storage,
            EventPayload::Load { .. } => Self::Load,
            EventPayload::Fault => Self::Fault,
            _ => return None,
        })
    }
}

/// Identifies a write that [`EventLog::begin_save`] has described.
#[derive(Clone, Copy)]
pub struct PendingSave {
    last_seq: u64,
    outdated_count: usize,
}

pub struct EventLog {
    room: String,
    counter: SequenceCounter,
    /// By `seq`.
    events: BTreeMap<u64, Arc<Event>>,
    latest_seqs: HashMap<StateKey, u64>,
    /// All events up to this `seq` are stored.
    saved_seq: u64,
    /// Events up to this `seq` may be stored, since a write that failed can still have reached the disk.
    submitted_seq: u64,
    /// The events that may be stored and are outdated.
    outdated_seqs: Vec<u64>,
}

impl EventLog {
    pub fn new(room: String, counter: SequenceCounter, stored_events: Vec<Event>) -> Self {
        let last_seq = stored_events.last().map_or(0, |event| event.seq);
        let mut log = Self {
            room,
            counter,
            events: BTreeMap::new(),
            latest_seqs: HashMap::new(),
            saved_seq: last_seq,
            submitted_seq: last_seq,
            outdated_seqs: Vec::new(),
        };
        for event in stored_events {
            log.insert(event);
        }
        log
    }

    /// Numbers the event, and drops those that it outdates. An utterance gets a higher revision than it had.
    pub(super) fn append(&mut self, mut payload: EventPayload) -> Arc<Event> {
        if let EventPayload::Utterance(utterance) = &mut payload {
            utterance.revision = self.get_utterance(utterance.id).map_or(utterance.revision, |old| old.revision) + 1;
        }
        self.insert(Event { payload, seq: self.counter.next_seq(), room: self.room.clone() })
    }

    /// Returns the current state of all that has changed after `seq`, in order.
    pub fn get_events_after(&self, seq: u64) -> Vec<Arc<Event>> {
        self.events.range(seq.saturating_add(1)..).map(|(_, event)| event.clone()).collect()
    }

    /// Returns the events to add to the stored ones, and the `seq` of those to delete.
    pub fn begin_save(&mut self) -> (PendingSave, Vec<Arc<Event>>, Vec<u64>) {
        let mut added = self.get_events_after(self.saved_seq);
        added.retain(|event| !event.is_partial());
        self.submitted_seq = self.events.last_key_value().map_or(0, |(seq, _)| *seq);
        let pending = PendingSave { last_seq: self.submitted_seq, outdated_count: self.outdated_seqs.len() };
        (pending, added, self.outdated_seqs.clone())
    }

    /// Notes that the write from the last call of [`Self::begin_save`] has succeeded.
    pub fn confirm_save(&mut self, pending: PendingSave) {
        self.saved_seq = pending.last_seq;
        self.outdated_seqs.drain(..pending.outdated_count);
    }

    pub fn is_unsaved(&self, event: &Event) -> bool {
        event.seq > self.saved_seq && !event.is_partial()
    }

    pub fn get_utterance(&self, id: u64) -> Option<&Utterance> {
        self.events.get(self.latest_seqs.get(&StateKey::Utterance(id))?)?.utterance()
    }

    pub fn payloads(&self) -> impl Iterator<Item = &EventPayload> {
        self.events.values().map(|event| &event.payload)
    }

    /// Returns the utterances in the order of their last change.
    pub fn utterances(&self) -> impl Iterator<Item = &Utterance> {
        self.events.values().filter_map(|event| event.utterance())
    }

    fn insert(&mut self, event: Event) -> Arc<Event> {
        let replaced_ids = event.utterance().into_iter().flat_map(|utterance| &utterance.replaces);
        for key in replaced_ids.map(|id| StateKey::Utterance(*id)).chain(StateKey::from_payload(&event.payload)) {
            if let Some(old) = self.latest_seqs.remove(&key).and_then(|seq| self.events.remove(&seq))
                && old.seq <= self.submitted_seq
                && !old.is_partial()
            {
                self.outdated_seqs.push(old.seq);
            }
        }
        if let Some(key) = StateKey::from_payload(&event.payload) {
            self.latest_seqs.insert(key, event.seq);
        }
        self.events.entry(event.seq).or_insert(Arc::new(event)).clone()
    }
}
