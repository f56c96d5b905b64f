//! Drives a room's task by hand, with a fake recognizer, a database in memory and a clock that the test advances.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::command::{Command, Reply};
use super::remote_source::{ConnectionId, IngestResult};
use super::status::RoomSpec;
use super::task::RoomTask;
use super::*;
use crate::audio::AudioFormat;
use crate::config::Config;
use crate::meeting::{MeetingHandle, MeetingPhase, MeetingRegistry, NewMeeting, ServiceError, StopReason, TermsUpdate};
use crate::recognizer::{FakeRecognizer, WorkloadClass};
use crate::storage::{MeetingMetadata, RoomRecord, Storage};
use crate::types::Time;

const FORMAT: AudioFormat = AudioFormat { sample_rate: 16_000, channel_count: 1 };
const POLL_MILLIS: u64 = 50;

struct Fixture {
    task: RoomTask,
    now: Instant,
    meetings: Arc<MeetingRegistry>,
    is_muted: Arc<AtomicBool>,
}

impl Fixture {
    fn open(kind: RoomKind, settings: &[&str]) -> Self {
        let context = FakeRecognizer::create_context();
        let storage = Arc::new(Storage::open(None).unwrap());
        let meetings =
            Arc::new(MeetingRegistry::new(storage, Arc::new(FakeRecognizer::default()), context.clone()).unwrap());
        let config =
            Config::load(None, &settings.iter().map(|setting| setting.to_string()).collect::<Vec<_>>()).unwrap();
        let spec = Arc::new(RoomSpec { name: "annex".into(), kind, config, context, class: WorkloadClass::Live });
        let now = Instant::now();
        let is_muted = Arc::new(AtomicBool::new(false));
        let task = RoomTask::new(spec, meetings.clone(), RoomRecord::default(), None, is_muted.clone(), now);
        let mut fixture = Self { task, now, meetings, is_muted };
        fixture.call(Command::Open).unwrap();
        fixture
    }

    fn call<T>(&mut self, create_command: impl FnOnce(Reply<T>) -> Command) -> Result<T, ServiceError> {
        let (reply, result) = crossbeam_channel::bounded(1);
        self.task.handle_command(create_command(reply), self.now);
        self.task.poll(self.now);
        result.recv().unwrap()
    }

    fn advance_clock(&mut self, millis: u64) {
        for _ in 0..millis / POLL_MILLIS {
            self.now += Duration::from_millis(POLL_MILLIS);
            self.task.poll(self.now);
        }
    }

    fn start_meeting(&mut self) -> Result<MeetingHandle, ServiceError> {
        self.call(|reply| Command::StartMeeting { title: None, reply })
    }

    fn connect(&mut self, feed_id: &str) -> ConnectionId {
        self.call(|reply| Command::Connect { feed_id: feed_id.into(), format: FORMAT, reply }).unwrap().0
    }

    fn ingest(&mut self, connection: ConnectionId, message: IngestMessage) -> IngestResult {
        let (reply, mut result) = oneshot::channel();
        self.task.handle_command(Command::Ingest { connection, message, arrived_at: self.now, reply }, self.now);
        self.task.poll(self.now);
        result.try_recv().unwrap()
    }

    fn send_silence(&mut self, connection: ConnectionId, millis: u64) {
        for _ in 0..millis / 100 {
            self.advance_clock(100);
            assert!(matches!(
                self.ingest(connection, IngestMessage::Audio(vec![0; 3200].into())),
                IngestResult::Accepted { .. }
            ));
        }
    }

    fn get_status(&self) -> RoomStatus {
        self.task.watch_status().borrow().clone()
    }

    /// Lets the meeting that is ending finish, and returns it.
    fn finish_meeting(&mut self) -> MeetingHandle {
        let status = self.get_status();
        assert_eq!(status.activity, RoomActivity::Ending);
        self.advance_clock(POLL_MILLIS);
        let meeting = status.meeting.unwrap();
        meeting.block_until_inactive();
        self.task.poll(self.now);
        meeting
    }
}

fn get_events(meeting: &MeetingHandle, event_type: &str) -> Vec<Value> {
    meeting
        .subscribe(0)
        .unwrap()
        .missed_events
        .iter()
        .map(|event| json!(event))
        .filter(|event| event["type"] == event_type)
        .collect()
}

#[test]
fn an_operator_can_start_a_meeting_in_a_speech_room_whose_source_has_left() {
    let mut fixture = Fixture::open(RoomKind::Remote, &["meetings.start=speech"]);
    let connection = fixture.connect("laptop");
    fixture.send_silence(connection, 1000);
    fixture.ingest(connection, IngestMessage::End);
    assert!(!fixture.get_status().has_active_meeting());
    fixture.start_meeting().unwrap();
    fixture.advance_clock(200_000);
    assert_eq!(fixture.get_status().activity, RoomActivity::Running);

    let connection = fixture.connect("laptop");
    fixture.ingest(connection, IngestMessage::End);
    let gaps = get_events(&fixture.finish_meeting(), "gap");
    assert!(gaps.len() == 1 && gaps[0]["start"].as_f64() < Some(0.2) && gaps[0]["end"] == 200.0, "{gaps:?}");
}

#[test]
fn a_meeting_outlasts_a_broken_connection_until_the_reconnect_timeout() {
    let mut fixture = Fixture::open(RoomKind::Dynamic, &[]);
    let first_connection = fixture.connect("laptop");
    fixture.send_silence(first_connection, 1000);
    fixture.advance_clock(89_000);
    let meeting = fixture.get_status().meeting.unwrap();
    assert_eq!(get_events(&meeting, "device")[0]["state"], "missing");
    let second_connection = fixture.connect("laptop");
    assert_eq!(second_connection.source_index, first_connection.source_index);
    assert!(matches!(fixture.ingest(first_connection, IngestMessage::End), IngestResult::Closed));
    fixture.advance_clock(89_950);
    assert_eq!(fixture.get_status().activity, RoomActivity::Running);
    fixture.advance_clock(50);
    assert_eq!(fixture.finish_meeting().id(), meeting.id());

    fixture.advance_clock(15 * 60_000 - 50);
    assert!(fixture.get_status().meeting.is_some() && !fixture.task.is_removable(fixture.now));
    fixture.advance_clock(50);
    assert!(fixture.get_status().meeting.is_none() && fixture.task.is_removable(fixture.now));
}

#[test]
fn a_source_that_connects_while_a_meeting_is_ending_starts_the_next() {
    let mut fixture = Fixture::open(RoomKind::Remote, &[]);
    fixture.start_meeting().unwrap();
    let (reply, _ended) = crossbeam_channel::bounded(1);
    // Without a poll in between, the meeting's stream is still open when the source connects.
    fixture.task.handle_command(Command::EndMeeting(reply), fixture.now);
    let first = fixture.get_status().meeting.unwrap();
    fixture.connect("laptop");
    first.block_until_inactive();
    fixture.advance_clock(50);
    let status = fixture.get_status();
    assert!(status.activity == RoomActivity::Running && status.meeting.unwrap().id() != first.id());
}

#[test]
fn a_resumed_meeting_of_a_dynamic_room_ends_if_its_source_does_not_come_back() {
    let mut fixture = Fixture::open(RoomKind::Dynamic, &[]);
    let meeting = fixture.meetings.create(NewMeeting::from(MeetingMetadata::new("annex", &jiff::ZonedDateTime::now())));
    fixture.call(|reply| Command::Resume { meeting, time: Time::from_millis(7000), reply }).unwrap();
    fixture.advance_clock(89_950);
    assert_eq!(fixture.get_status().activity, RoomActivity::Running);
    fixture.advance_clock(50);
    let gaps = get_events(&fixture.finish_meeting(), "gap");
    assert_eq!(
        gaps.iter().map(|gap| json!([gap["start"], gap["end"]])).collect::<Value>(),
        json!([[0.0, 7.0], [7.0, 97.0]])
    );
}

#[test]
fn a_long_silence_ends_the_meeting() {
    let mut fixture = Fixture::open(RoomKind::Remote, &["meetings.end_after_silence_s=60"]);
    fixture.start_meeting().unwrap().wait_for_storage().unwrap();
    fixture.advance_clock(60_000);
    assert_eq!(fixture.get_status().activity, RoomActivity::Running);
    fixture.advance_clock(50);
    fixture.finish_meeting();
}

#[test]
fn the_next_meeting_takes_the_prepared_terms_and_stays_off_the_record() {
    let mut fixture = Fixture::open(RoomKind::Remote, &[]);
    fixture.call(|reply| Command::UpdateTerms(TermsUpdate::SetVocabulary("Siobhán".into()), reply)).unwrap();
    let requested_at = fixture.now;
    fixture.call(|reply| Command::SetOffRecord { is_off_record: true, requested_at, reply }).unwrap();
    assert_eq!(fixture.meetings.storage().reader.get_room("annex").unwrap(), *fixture.get_status().record);

    let meeting = fixture.start_meeting().unwrap();
    assert_eq!(meeting.get_metadata().terms.vocabulary, "Siobhán");
    assert_eq!(*fixture.get_status().record, RoomRecord { is_off_record: true, ..RoomRecord::default() });
    assert_eq!(get_events(&meeting, "record")[0]["off"], true);
    assert!(matches!(fixture.start_meeting(), Err(ServiceError::Conflict(_))));
}

#[test]
fn a_stopped_room_suspends_its_meeting_and_starts_no_other() {
    let mut fixture = Fixture::open(RoomKind::Remote, &[]);
    fixture.connect("laptop");
    let meeting = fixture.get_status().meeting.unwrap();
    fixture.call(|reply| Command::Stop(StopReason::Suspend, reply)).unwrap();
    meeting.block_until_inactive();
    assert!(meeting.get_status().phase == MeetingPhase::Suspended && get_events(&meeting, "ending").is_empty());
    assert!(matches!(fixture.start_meeting(), Err(ServiceError::Unavailable(_))));
}

#[test]
fn the_mute_flag_silences_a_remote_source_before_the_command_arrives() {
    let get_level = |is_muted| {
        let mut fixture = Fixture::open(RoomKind::Remote, &[]);
        let connection = fixture.connect("laptop");
        fixture.is_muted.store(is_muted, Ordering::Relaxed);
        let square_wave: Vec<u8> = (0..1600).flat_map(|index| [8000i16, -8000][index / 20 % 2].to_le_bytes()).collect();
        for _ in 0..20 {
            fixture.advance_clock(100);
            fixture.ingest(connection, IngestMessage::Audio(square_wave.clone().into()));
        }
        let status = fixture.get_status();
        fixture.ingest(connection, IngestMessage::End);
        fixture.advance_clock(POLL_MILLIS);
        status.meeting.as_ref().unwrap().block_until_inactive();
        status.get_levels()[0].dbfs
    };
    let [audible_dbfs, muted_dbfs] = [false, true].map(get_level);
    assert!(audible_dbfs > -30.0 && muted_dbfs == crate::dsp::to_decibels(0.0), "{audible_dbfs} and {muted_dbfs} dBFS");
}
