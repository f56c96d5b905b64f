//! Drives a meeting's task by hand, with a fake recognizer, a database in memory and a clock that the test advances.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use jiff::{SignedDuration, ZonedDateTime};
use serde_json::{Value, json};

use super::command::Command;
use super::registry::MeetingDependencies;
use super::task::MeetingTask;
use super::*;
use crate::config::Config;
use crate::recognizer::{FakeRecognizer, LoadState, StreamEvent, StreamHandle, WorkloadClass};
use crate::storage::{Checkpoint, MeetingMetadata, Storage, StorageError, StoredMeeting};
use crate::transcript::{
    EndReason, EventPayload, SequenceCounter, WireEvent, create_final, create_partial, create_turn,
};
use crate::types::{ChannelCondition, DeviceState, SpeakerId, Time};

const MEETING_ID: &str = "today";

struct Fixture {
    task: MeetingTask,
    now: Instant,
    storage: Arc<Storage>,
    recognizer: Arc<FakeRecognizer>,
    broadcast: Receiver<Arc<WireEvent>>,
    _stream: Option<StreamHandle>,
}

impl Fixture {
    /// Creates a running meeting whose start is stored and has been taken from the broadcast.
    fn start() -> Self {
        let metadata = MeetingMetadata { id: MEETING_ID.into(), ..MeetingMetadata::new("room", &ZonedDateTime::now()) };
        let empty = StoredMeeting { metadata, events: Vec::new(), checkpoint: Checkpoint::default() };
        let mut fixture = Self::load(Arc::new(Storage::open(None).unwrap()), empty);
        fixture.task.announce_start(fixture.now);
        fixture.open_stream();
        fixture.complete_writes();
        assert_eq!(fixture.take_events(), ["meeting started"]);
        fixture
    }

    fn load(storage: Arc<Storage>, stored: StoredMeeting) -> Self {
        let recognizer = Arc::new(FakeRecognizer::default());
        let dependencies = MeetingDependencies {
            storage: storage.clone(),
            recognizer: recognizer.clone(),
            default_context: FakeRecognizer::create_context(),
            sequence_counter: SequenceCounter::new(storage.reader.get_last_seq().unwrap()),
        };
        let (observer, broadcast) = crossbeam_channel::unbounded();
        let now = Instant::now();
        Self {
            task: MeetingTask::load(dependencies, stored, Some(observer), now),
            now,
            storage,
            recognizer,
            broadcast,
            _stream: None,
        }
    }

    fn load_stored(&self) -> StoredMeeting {
        self.storage.reader.load_meeting(MEETING_ID).unwrap().unwrap()
    }

    /// Drops the task as a crash would, and loads what it has stored.
    fn restart(self) -> Self {
        Self::load(self.storage.clone(), self.load_stored())
    }

    fn open_stream(&mut self) {
        let options =
            Box::new(Config::default().stream_options("room", WorkloadClass::Live, FakeRecognizer::create_context()));
        let wall_clock_start = Some(self.now);
        self._stream = Some(
            self.call(|reply| Command::OpenStream { options, wall_clock_start, recorder: None, reply })
                .recv()
                .unwrap()
                .0,
        );
    }

    fn send(&mut self, command: Command) {
        self.task.handle_command(command, self.now);
        self.task.advance(self.now);
    }

    fn call<T>(&mut self, create_command: impl FnOnce(Sender<T>) -> Command) -> Receiver<T> {
        let (reply, result) = crossbeam_channel::bounded(1);
        self.send(create_command(reply));
        result
    }

    fn emit(&mut self, event: StreamEvent) {
        self.task.handle_stream_event(event, self.now);
        self.task.advance(self.now);
    }

    fn advance_clock(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.task.advance(self.now);
    }

    /// Passes the task the results of its writes. Until then, the disk seems slow to it.
    fn complete_writes(&mut self) {
        self.task.advance(self.now);
        while let Some(result) = self.task.get_pending_result().map(|result| result.recv().unwrap()) {
            self.task.handle_write_result(&result, self.now);
            self.task.advance(self.now);
        }
    }

    fn take_json(&self) -> Vec<Value> {
        self.broadcast.try_iter().map(|event| json!(event)).collect()
    }

    fn take_events(&self) -> Vec<String> {
        self.take_json().iter().map(summarize_event).collect()
    }

    fn get_phase(&self) -> MeetingPhase {
        self.task.watch_status().borrow().phase
    }
}

fn summarize_event(event: &Value) -> String {
    let fields = ["type", "state", "condition", "reason", "text"].map(|name| event[name].as_str());
    fields
        .into_iter()
        .chain([(event["stored"] == false).then_some("(unstored)")])
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_final_and_all_after_it_wait_until_it_is_stored() {
    let mut fixture = Fixture::start();
    fixture.emit(create_partial(create_turn(0), "We@0-200"));
    assert_eq!(fixture.take_events(), ["utterance partial We"]);

    fixture.emit(create_final(create_turn(0), "We@0-200 agreed.@200-500"));
    fixture.emit(create_partial(create_turn(1000), "Next@1000-1200"));
    let subscription = fixture.call(|reply| Command::Subscribe { after_seq: 0, reply });
    fixture.emit(create_partial(create_turn(1000), "Next@1000-1200 item@1200-1400"));
    fixture.advance_clock(499);
    assert!(fixture.take_events().is_empty() && subscription.is_empty());

    fixture.complete_writes();
    assert_eq!(
        fixture.take_events(),
        ["utterance final We agreed.", "utterance partial Next", "utterance partial Next item"]
    );
    let Subscription { missed_events, mut live_events } = subscription.recv().unwrap();
    let missed: Vec<_> = missed_events.iter().map(|event| summarize_event(&json!(event))).collect();
    assert_eq!(missed, ["meeting started", "utterance final We agreed.", "utterance partial Next"]);
    assert_eq!(summarize_event(&json!(live_events.try_recv().unwrap())), "utterance partial Next item");
    assert!(live_events.is_empty());
}

#[test]
fn events_go_out_unstored_while_the_disk_is_slow_and_ok_comes_once_all_are_stored() {
    let mut fixture = Fixture::start();
    fixture.emit(create_final(create_turn(0), "One.@0-500"));
    fixture.advance_clock(500);
    assert_eq!(fixture.take_events(), ["utterance final One. (unstored)", "storage failing (unstored)"]);
    fixture.emit(create_final(create_turn(1000), "Two.@1000-1500"));
    assert_eq!(fixture.take_events(), ["utterance final Two. (unstored)"]);

    // The slow write succeeds, but says nothing about the next one.
    fixture.complete_writes();
    assert!(fixture.take_events().is_empty());
    fixture.advance_clock(500);
    fixture.complete_writes();
    assert_eq!(fixture.take_events(), ["storage ok"]);
    assert_eq!(fixture.load_stored().events.iter().filter_map(|event| event.utterance()).count(), 2);
}

#[test]
fn a_failed_write_is_retried_also_after_the_end() {
    let mut fixture = Fixture::start();
    fixture.emit(StreamEvent::Ended { duration: Time::ZERO });
    assert_eq!(fixture.get_phase(), MeetingPhase::Running);
    fixture.task.handle_write_result(&Err(StorageError::WriterUnavailable.into()), fixture.now);
    fixture.advance_clock(999);
    assert_eq!(fixture.take_events(), ["meeting ended (unstored)", "storage failing (unstored)"]);
    assert!(fixture.get_phase() == MeetingPhase::Ended && fixture.task.get_pending_result().is_none());
    fixture.advance_clock(1);
    fixture.complete_writes();
    assert_eq!(fixture.take_events(), ["storage ok"]);
    assert!(fixture.load_stored().metadata.has_ended && fixture.task.watch_status().borrow().is_saved);
}

#[test]
fn after_a_crash_stable_words_survive_and_alerts_are_reset() {
    let mut fixture = Fixture::start();
    fixture.emit(StreamEvent::Load(LoadState::Behind));
    fixture.send(Command::Announce(EventPayload::Device { source: 0, state: DeviceState::Stalled }));
    fixture.send(Command::Announce(EventPayload::Channel {
        source: 0,
        channel: 1,
        condition: ChannelCondition::Degraded,
    }));
    fixture.complete_writes();
    fixture.emit(create_partial(create_turn(0), "We@0-200 agreed@200-500 | two@500-600"));
    let partial = fixture.take_json().pop().unwrap();
    fixture.advance_clock(2000);
    fixture.complete_writes();

    // A second crash before the meeting is resumed loses nothing either.
    let mut fixture = fixture.restart();
    fixture.send(Command::SetTitle(Some("Board".into())));
    fixture.complete_writes();
    let mut fixture = fixture.restart();
    fixture.send(Command::Resume { time: Time::from_millis(9000), is_off_record: false });
    fixture.open_stream();
    fixture.complete_writes();
    let events = fixture.take_json();
    let expected = [
        "utterance final We agreed",
        "load normal",
        "device closed",
        "channel good",
        "meeting resumed",
        "gap",
        "record",
    ];
    assert_eq!(events.iter().map(summarize_event).collect::<Vec<_>>(), expected);
    assert!(events[0]["id"] == partial["id"] && events[0]["revision"].as_u64() > partial["revision"].as_u64());
    assert_eq!([&events[5]["start"], &events[5]["end"]], [2.0, 9.0]);
    assert_eq!(fixture.recognizer.get_last_speaker_history().unwrap().last_speaker, SpeakerId(1));
    assert!(fixture.load_stored().checkpoint.partials.is_empty());
}

#[test]
fn a_suspended_meeting_is_resumed_within_the_crash_window_and_closed_after_it() {
    let mut fixture = Fixture::start();
    fixture.advance_clock(30_000);
    fixture.send(Command::Stop(StopReason::Suspend));
    fixture.advance_clock(5000);
    fixture.emit(StreamEvent::Ended { duration: Time::ZERO });
    fixture.complete_writes();
    assert!(fixture.get_phase() == MeetingPhase::Suspended && fixture.take_events().is_empty());

    let stored = fixture.load_stored();
    let get_time_after =
        |seconds| get_resume_time(&stored, stored.metadata.started + SignedDuration::from_secs(seconds));
    assert_eq!(
        [10, 28, 629, 630].map(|seconds| get_time_after(seconds).map(Time::seconds)),
        [None, Some(30.0), Some(629.0), None]
    );
    let mut fixture = fixture.restart();
    fixture.send(Command::Close);
    fixture.complete_writes();
    assert_eq!(fixture.take_events(), ["meeting ended shutdown"]);
}

#[test]
fn only_the_first_reason_to_stop_counts() {
    let mut fixture = Fixture::start();
    fixture.send(Command::Stop(StopReason::End(EndReason::Normal)));
    fixture.send(Command::Stop(StopReason::Suspend));
    fixture.emit(StreamEvent::Ended { duration: Time::ZERO });
    fixture.send(Command::Announce(EventPayload::Fault));
    fixture.complete_writes();
    assert_eq!(fixture.take_events(), ["meeting ended"]);
}

#[test]
fn of_two_vocabulary_updates_the_later_wins_in_whatever_order_they_are_applied() {
    let mut fixture = Fixture::start();
    let [earlier, later] = ["Siobhán", ""].map(|text| {
        fixture
            .call(|reply| Command::UpdateTerms(TermsUpdate::SetVocabulary(text.into()), reply))
            .recv()
            .unwrap()
            .unwrap()
    });
    later.apply();
    earlier.apply();
    let stream = fixture.recognizer.get_last_stream();
    assert!(Arc::ptr_eq(&stream.get_context(), stream.base_context()));
}

#[test]
fn a_meeting_has_one_task_and_a_late_change_cannot_bring_a_deleted_one_back() {
    let storage = Arc::new(Storage::open(None).unwrap());
    let registry =
        MeetingRegistry::new(storage.clone(), Arc::new(FakeRecognizer::default()), FakeRecognizer::create_context())
            .unwrap();
    let metadata = MeetingMetadata::new("room", &ZonedDateTime::now());
    let id = metadata.id.clone();
    let meeting = registry.create(metadata.clone().into());
    meeting.close().unwrap();
    registry.evict_unused(Instant::now());
    registry.get(&id).unwrap().set_title(Some("Board".into())).unwrap();
    assert_eq!(meeting.get_metadata().title.as_deref(), Some("Board"));
    drop(meeting);
    registry.evict_unused(Instant::now());
    assert!(registry.find_open(&id).is_none());

    let meeting = registry.get(&id).unwrap();
    assert!(registry.grants.get(&metadata.viewer_token).is_some());
    registry.delete(&id).unwrap();
    meeting.set_title(None).unwrap();
    assert!(
        matches!(registry.get(&id), Err(ServiceError::NotFound(_)))
            && registry.grants.get(&metadata.viewer_token).is_none()
    );
    assert_eq!(registry.create(metadata.into()).id(), format!("{id}-2"));
    assert_eq!(storage.reader.get_metadata(&id).unwrap(), None);
}

#[test]
fn an_unfinished_meeting_that_is_loaded_on_demand_is_closed() {
    let storage = Fixture::start().storage;
    let registry =
        MeetingRegistry::new(storage, Arc::new(FakeRecognizer::default()), FakeRecognizer::create_context()).unwrap();
    let meeting = registry.get(MEETING_ID).unwrap();
    meeting.wait_for_storage().unwrap();
    assert_eq!(meeting.get_status().phase, MeetingPhase::Ended);
}

#[test]
fn a_slow_write_of_ok_does_not_report_another_failure() {
    let mut fixture = Fixture::start();
    fixture.emit(StreamEvent::Ended { duration: Time::ZERO });
    fixture.advance_clock(600);
    fixture.complete_writes();
    fixture.advance_clock(400);
    fixture.task.handle_write_result(&Ok(()), fixture.now);
    fixture.advance_clock(0);
    fixture.advance_clock(600);
    fixture.complete_writes();
    assert_eq!(fixture.take_events(), ["meeting ended (unstored)", "storage failing (unstored)", "storage ok"]);
    assert!(fixture.task.watch_status().borrow().is_saved);
}
