use std::collections::HashSet;
use std::time::Duration;

use jiff::{SignedDuration, ZonedDateTime};
use rusqlite::Connection;

use super::data_directory::get_database_path;
use super::*;
use crate::transcript::{Edit, SequenceCounter, Transcript, create_partial, create_revision, create_turn};
use crate::types::SpeakerId;

struct TestMeeting {
    metadata: MeetingMetadata,
    transcript: Transcript,
}

impl TestMeeting {
    fn new(id: &str, age_in_hours: i64, counter: &SequenceCounter) -> Self {
        let started = &ZonedDateTime::now() - SignedDuration::from_hours(age_in_hours);
        let metadata = MeetingMetadata { id: id.into(), ..MeetingMetadata::new("room", &started) };
        Self { metadata, transcript: Transcript::new("room".into(), counter.clone(), Vec::new()) }
    }

    /// Returns the id of the new utterance.
    fn add_utterance(&mut self, script: &str) -> u64 {
        self.transcript.apply(create_revision(&[], &[(1, script)]))[0].utterance().unwrap().id
    }

    fn create_write(&mut self, checkpoint: Option<Checkpoint>) -> Write {
        let (pending, added_events, removed_seqs) = self.transcript.log.begin_save();
        self.transcript.log.confirm_save(pending);
        Write::UpdateMeeting(Box::new(MeetingUpdate {
            metadata: self.metadata.clone(),
            added_events,
            removed_seqs,
            checkpoint,
        }))
    }

    fn save(&mut self, storage: &Storage) {
        storage.writer.execute(self.create_write(None)).unwrap();
    }
}

fn read_all_files(directory: &Path) -> Vec<u8> {
    std::fs::read_dir(directory).unwrap().flat_map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect()
}

#[test]
fn no_page_keeps_a_copy_of_a_deleted_utterance() {
    let directory = tempfile::tempdir().unwrap();
    let _lock = DataDirectory::open_exclusive(directory.path()).unwrap();
    let (connection, file) = connection::open_writable(directory.path()).unwrap();
    connection.pragma_update(None, "synchronous", "OFF").unwrap();
    let writer = StorageWriter::start(connection, Some(file));
    let mut meeting = TestMeeting::new("today", 0, &SequenceCounter::new(0));
    let mut rng = fastrand::Rng::with_seed(12);
    let mut stored = Vec::new();
    let mut deleted = Vec::new();
    for _ in 0..1500 {
        let secret: String = std::iter::repeat_with(|| rng.lowercase()).take(16).collect();
        let id = meeting.add_utterance(&format!("{secret}@0-1 {}", "filler@1-2 ".repeat(rng.usize(0..12))));
        stored.push((id, secret));
        writer.execute(meeting.create_write(None)).unwrap();
        if rng.bool() {
            let (id, secret) = stored.swap_remove(rng.usize(..stored.len()));
            meeting
                .transcript
                .edit(Edit::Utterance { id, revision: 1, text: Some(String::new()), speaker: None })
                .unwrap();
            writer.execute(meeting.create_write(None)).unwrap();
            deleted.push(secret);
        }
    }
    let bytes = read_all_files(directory.path());
    // The search index leaves out the prefix that a word shares with the one before it.
    let fragments: HashSet<&[u8]> = bytes.windows(10).collect();
    let is_on_disk = |secret: &String| fragments.contains(&secret.as_bytes()[6..]);
    assert!(stored.iter().all(|(_, secret)| is_on_disk(secret)));
    assert_eq!(deleted.iter().filter(|secret| is_on_disk(secret)).count(), 0);
}

#[test]
fn search_returns_the_newest_meeting_first_whatever_was_edited_when() {
    let mut rng = fastrand::Rng::with_seed(5);
    let storage = Storage::open(None).unwrap();
    let counter = SequenceCounter::new(0);
    let mut meetings: Vec<_> = (0..6).map(|age| TestMeeting::new(&format!("age-{age}"), age, &counter)).collect();
    let mut match_counts = [0; 6];
    for round in 0..120 {
        let index = rng.usize(..meetings.len());
        let meeting = &mut meetings[index];
        let is_match = rng.bool();
        meeting.add_utterance(if is_match { "budget@0-1" } else { "other@0-1" });
        match_counts[index] += usize::from(is_match);
        if round % 7 == 0 {
            meeting.transcript.edit(Edit::Name { speaker: SpeakerId(1), name: format!("Name {round}") }).unwrap();
        }
        meeting.save(&storage);

        let limit = rng.usize(1..30);
        let all_ids = match_counts.iter().enumerate().flat_map(|(age, count)| vec![format!("age-{age}"); *count]);
        let found: Vec<String> =
            storage.reader.search("budg", limit as u32).unwrap().into_iter().map(|hit| hit.meeting.id).collect();
        assert_eq!(found, all_ids.take(limit).collect::<Vec<_>>());
    }
}

#[test]
fn a_write_that_fails_does_not_fail_the_others_of_its_commit() {
    let directory = tempfile::tempdir().unwrap();
    let storage = Storage::open(Some(directory.path())).unwrap();
    let other_program = Connection::open(get_database_path(directory.path())).unwrap();
    let trigger =
        "CREATE TRIGGER refuse BEFORE INSERT ON meetings WHEN new.id = 'bad' BEGIN SELECT RAISE(ABORT, 'no'); END";
    other_program.execute_batch(&format!("{trigger}; BEGIN IMMEDIATE")).unwrap();
    // While the lock is held, the writes behind the first queue up and form one commit.
    let results = ["first", "good", "bad", "last"]
        .map(|id| storage.writer.submit(TestMeeting::new(id, 0, &SequenceCounter::new(0)).create_write(None)));
    other_program.execute_batch("COMMIT").unwrap();
    assert_eq!(results.map(|result| result.recv().unwrap().is_ok()), [true, true, false, true]);
    assert_eq!(storage.reader.list_meetings(None, 10).unwrap().len(), 3);
}

#[test]
fn a_deletion_is_acknowledged_once_no_reader_keeps_its_text_and_other_writes_do_not_wait() {
    let directory = tempfile::tempdir().unwrap();
    let storage = Storage::open(Some(directory.path())).unwrap();
    let mut meeting = TestMeeting::new("today", 0, &SequenceCounter::new(0));
    meeting.add_utterance("xylophone@0-1");
    meeting.save(&storage);
    let other_program = Connection::open(get_database_path(directory.path())).unwrap();
    other_program.execute_batch("BEGIN; SELECT count(*) FROM events").unwrap();

    let deletion = storage.writer.submit(Write::DeleteMeeting { id: "today".into() });
    TestMeeting::new("other", 0, &SequenceCounter::new(0)).save(&storage);
    assert!(deletion.is_empty());
    other_program.execute_batch("COMMIT").unwrap();
    deletion.recv_timeout(Duration::from_secs(30)).unwrap().unwrap();
    assert!(!read_all_files(directory.path()).windows(9).any(|window| window == b"xylophone"));
}

#[test]
fn a_checkpoint_keeps_its_speakers_until_they_are_replaced_and_leaves_no_copy_once_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let storage = Storage::open(Some(directory.path())).unwrap();
    let mut meeting = TestMeeting::new("today", 0, &SequenceCounter::new(0));
    meeting.transcript.apply(create_partial(create_turn(0), "We@0-200 agreed@200-500 | to@500-600"));
    let embedding = b"an embedding of a voice".to_vec();
    for speakers in [Some(embedding.clone()), None] {
        let checkpoint =
            Checkpoint { is_dynamic_room: true, partials: meeting.transcript.get_stable_partials(), speakers };
        storage.writer.execute(meeting.create_write(Some(checkpoint))).unwrap();
    }
    let stored = storage.reader.load_meeting("today").unwrap().unwrap();
    assert!(stored.events.is_empty() && stored.checkpoint.is_dynamic_room);
    assert_eq!(
        (stored.checkpoint.partials[0].text.as_str(), stored.checkpoint.speakers.as_ref()),
        ("We agreed", Some(&embedding))
    );

    meeting.save(&storage);
    assert!(storage.reader.load_meeting("today").unwrap().unwrap().checkpoint.partials.is_empty());
    assert!(!read_all_files(directory.path()).windows(embedding.len()).any(|window| window == embedding));
}
