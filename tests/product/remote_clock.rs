//! A remote source that sleeps or loses the network: what is kept, what is muted, and what is marked as lost.

use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

fn start_daemon_with_meeting() -> (Client, Process, TempDir) {
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[RARE_PARTIALS]));
    let client = daemon.create_client();
    client.start_meeting("room");
    (client, daemon, data_directory)
}

/// Ends the meeting, and returns its utterances and the span of each gap in seconds.
fn end_meeting(client: &Client) -> (Vec<Value>, Vec<Range<f64>>) {
    client.end_meeting("room");
    let mut events = Vec::new();
    read_until(&mut client.subscribe("room", 0), &mut events, has_ended);
    let gaps = events.iter().filter(|event| event["type"] == "gap");
    (build_transcript(&events), gaps.map(|gap| gap["start"].as_f64().unwrap()..gap["end"].as_f64().unwrap()).collect())
}

#[test]
fn after_a_sleep_the_clock_is_resynchronized_and_muting_follows_capture_time() {
    let (client, _daemon, _data_directory) = start_daemon_with_meeting();
    let mut source = RemoteSource::connect(&client, "room", 1);
    source.send_live(&create_silence(1.0));
    sleep(Duration::from_secs(8));
    let mut source = RemoteSource::connect(&client, "room", 1);
    source.send_live(&load_excerpt(FIRST_TURN).to_mono());

    // The network is down while the second turn is spoken off the record.
    client.set_off_record("room", true);
    sleep(Duration::from_secs_f64(SECOND_TURN.end - SECOND_TURN.start));
    client.set_off_record("room", false);
    source.send_backlog(&load_excerpt(SECOND_TURN).to_mono());
    source.send_live(&load_excerpt(THIRD_TURN).to_mono().concat(&create_silence(0.5)));
    source.close();

    let (utterances, gaps) = end_meeting(&client);
    assert_wer_below(
        &format!("{} {}", reference_text(FIRST_TURN), reference_text(THIRD_TURN)),
        &join_text(&utterances),
        WER_LIMIT,
    );
    assert!(!join_text(&utterances).contains("search"), "{}", join_text(&utterances));
    let Range { start, end } = gaps.into_iter().find(|gap| gap.end - gap.start > 7.5).unwrap();
    assert!(start >= 0.9 && utterances[0]["start"].as_f64().unwrap() > end, "{start} to {end}: {}", utterances[0]);
}

#[test]
fn on_record_backlog_is_kept_when_the_room_goes_off_record_and_the_meeting_ends() {
    let (client, _daemon, _data_directory) = start_daemon_with_meeting();
    let mut source = RemoteSource::connect(&client, "room", 1);
    source.send_live(&create_silence(0.5));
    sleep(Duration::from_secs_f64(FIRST_TWO_TURNS.end));
    let mut source = RemoteSource::connect(&client, "room", 1);
    source.send_backlog(&load_excerpt(FIRST_TWO_TURNS).to_mono());
    client.set_off_record("room", true);
    source.close();
    assert_wer_below(&reference_text(FIRST_TWO_TURNS), &join_text(&end_meeting(&client).0), WER_LIMIT);
}

#[test]
fn missing_audio_is_a_gap_before_the_source_connects_where_it_reports_loss_and_at_the_end() {
    let (client, _daemon, _data_directory) = start_daemon_with_meeting();
    sleep(Duration::from_secs(3));
    let mut source = RemoteSource::connect(&client, "room", 1);
    source.socket.send(json!({ "lost": { "start": 16_000, "end": 24_000 } }).to_string().into()).unwrap();
    source.send_live(&create_silence(1.0));
    sleep(Duration::from_secs(4));
    let (_, gaps) = end_meeting(&client);
    let durations: Vec<f64> = gaps.iter().map(|gap| gap.end - gap.start).collect();
    assert!(
        durations.len() == 3 && durations[0] >= 2.9 && (durations[1] - 0.25).abs() < 0.002 && durations[2] >= 3.9,
        "{gaps:?}"
    );
}
