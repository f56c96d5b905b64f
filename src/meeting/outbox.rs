//! Holds a meeting's events and replies back, in order, until the changes before them are stored.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use tokio::sync::broadcast;

use super::command::Reply;
use super::{MeetingPhase, Subscription};
use crate::transcript::{Event, EventLog, EventPayload, StorageState, WireEvent};

/// How long an item waits for the disk. After that, events go out with `"stored": false`.
pub const STORE_TIMEOUT: Duration = Duration::from_millis(500);
/// A subscriber that is more events behind than this catches up from the transcript instead.
const BROADCAST_CAPACITY: usize = 128;

pub enum OutboxItem {
    Event(Arc<Event>),
    /// It takes its turn so that the subscriber gets no event twice, and none before it is stored.
    Subscription {
        missed_events: Vec<Arc<Event>>,
        reply: Reply<Subscription>,
    },
    Phase(MeetingPhase),
    Reply(Reply<()>),
}

struct Entry {
    item: OutboxItem,
    /// The version of the meeting that must be stored first.
    version: u64,
    deadline: Instant,
}

pub struct Outbox {
    entries: VecDeque<Entry>,
    subscribers: broadcast::Sender<Arc<WireEvent>>,
    /// Gets every event, however far it lags.
    observer: Option<Sender<Arc<WireEvent>>>,
}

impl Outbox {
    pub fn new(observer: Option<Sender<Arc<WireEvent>>>) -> Self {
        Self { entries: VecDeque::new(), subscribers: broadcast::Sender::new(BROADCAST_CAPACITY), observer }
    }

    pub fn push(&mut self, item: OutboxItem, version: u64, now: Instant) {
        self.entries.push_back(Entry { item, version, deadline: now + STORE_TIMEOUT });
    }

    /// Returns when the oldest item after `saved_version` will have waited for [`STORE_TIMEOUT`].
    pub fn get_deadline(&self, saved_version: u64) -> Option<Instant> {
        // If `ok` could time out, a slow disk would make even an idle meeting alternate between the two states.
        let has_deadline = |entry: &&Entry| !matches!(&entry.item, OutboxItem::Event(event) if is_storage_ok(event));
        self.entries.iter().filter(has_deadline).find(|entry| entry.version > saved_version).map(|entry| entry.deadline)
    }

    /// Releases the items up to `version`. `log` tells which of their events are stored. It never blocks.
    pub fn release(&mut self, version: u64, log: &EventLog, published_phase: &mut MeetingPhase) {
        let to_wire_event = |event: Arc<Event>| {
            let is_unstored = log.is_unsaved(&event);
            WireEvent::new(event, is_unstored)
        };
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.version <= version) {
            match entry.item {
                OutboxItem::Event(event) => self.publish(to_wire_event(event)),
                OutboxItem::Subscription { missed_events, reply } => {
                    let missed_events = missed_events.into_iter().map(to_wire_event).collect();
                    let _ = reply.send(Subscription { missed_events, live_events: self.subscribers.subscribe() });
                }
                OutboxItem::Phase(phase) => *published_phase = phase,
                OutboxItem::Reply(reply) => _ = reply.send(()),
            }
        }
    }

    fn publish(&self, event: Arc<WireEvent>) {
        // `ok` promises that all is stored, which is false if its own write has failed.
        if event.is_unstored && is_storage_ok(&event.event) {
            return;
        }
        // Either fails only when nobody is receiving.
        if let Some(observer) = &self.observer {
            let _ = observer.send(event.clone());
        }
        let _ = self.subscribers.send(event);
    }
}

fn is_storage_ok(event: &Event) -> bool {
    matches!(event.payload, EventPayload::Storage { state: StorageState::Ok })
}
