use std::io::Write;
use std::time::Duration;

use super::*;
use crate::audio::{AudioFormat, RawEncoding, create_wav_header};
use crate::meeting::TermsUpdate;
use crate::recognizer::{FakeRecognizer, StreamEvent};
use crate::storage::Storage;
use crate::transcript::{create_partial, create_turn};
use crate::types::Time;

fn create_runner() -> (JobRunner, Arc<FakeRecognizer>) {
    let recognizer = Arc::new(FakeRecognizer::default());
    let meetings = MeetingRegistry::new(
        Arc::new(Storage::open(None).unwrap()),
        recognizer.clone(),
        FakeRecognizer::create_context(),
    );
    (
        JobRunner::new(&Config::default(), recognizer.clone(), Arc::new(meetings.unwrap()), CancellationToken::new()),
        recognizer,
    )
}

fn create_header() -> Vec<u8> {
    create_wav_header(RawEncoding::Linear16, AudioFormat { sample_rate: 16_000, channel_count: 1 })
}

#[test]
fn the_audio_of_a_client_that_reads_no_results_is_not_taken() {
    let (runner, recognizer) = create_runner();
    let (inputs, mut job) = runner.start_stream_job(JobOptions::default()).unwrap();
    inputs.blocking_send(StreamInput::Audio(create_header().into())).unwrap();
    assert!(matches!(job.events.blocking_recv(), Some(JobEvent::Opened { .. })));
    for _ in 0..2000 {
        recognizer.emit(create_partial(create_turn(0), "We@0-200"));
    }
    inputs.blocking_send(StreamInput::Audio(vec![0; 32_000].into())).unwrap();
    drop(inputs);
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(recognizer.get_last_stream().position(), Time::ZERO);

    let last_event = std::iter::from_fn(|| job.events.blocking_recv()).last();
    assert!(
        matches!(last_event, Some(JobEvent::Stream(0, StreamEvent::Ended { duration })) if duration == Time::from_millis(1000))
    );
}

#[test]
fn an_upload_takes_a_new_vocabulary_and_is_cancelled_by_its_deletion() {
    let (runner, recognizer) = create_runner();
    let mut slot = runner.reserve_upload_slot().unwrap();
    slot.file.write_all(&create_header()).unwrap();
    // An hour of silence, which takes no space.
    slot.file.set_len(3600 * 32_000).unwrap();
    let meeting = runner.start_upload(slot, "board.wav".into()).unwrap();
    let stream = recognizer.get_last_stream();
    meeting.update_terms(TermsUpdate::SetVocabulary("Siobhán".into())).unwrap();
    assert!(!Arc::ptr_eq(&stream.get_context(), stream.base_context()));
    runner.meetings.delete(meeting.id()).unwrap();
    assert!(stream.is_cancelled());
}
