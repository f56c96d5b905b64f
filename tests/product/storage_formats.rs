//! Every released database format, as saved in `tests/store`, must stay readable.

use std::{fs, path::Path};

use serde_json::json;

use crate::support::*;

/// Asserts that the JSON export has the whole demo meeting, which every saved database contains.
#[track_caller]
fn assert_export_is_complete(data_directory: impl AsRef<Path>) {
    let exported = run_export(data_directory, &["--format=json"]).assert_success();
    assert_eq!(parse_json_lines(&exported), parse_json_lines(include_str!("../store/format-1.json")));
}

#[test]
fn format_1_is_read_completely_and_a_newer_format_is_rejected() {
    let data_directory = create_format_1_directory();
    assert_export_is_complete(&data_directory);
    run_export(&data_directory, &["1999"]).assert_failure(&["no meeting \"1999\"", "--list"]);
    let database = open_database(&data_directory);
    database.pragma_update(None, "user_version", 99).unwrap();
    run_export(&data_directory, &[]).assert_failure(&["format 99", "newer"]);
    run_export(tempfile::tempdir().unwrap(), &[]).assert_failure(&["no meetings", "--data"]);
}

#[test]
fn format_1_is_migrated_without_loss() {
    let data_directory = create_format_1_directory();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    daemon.create_client().request_json("PUT /rooms/room/vocabulary", json!({ "text": "Ana" }), 204);
    daemon.terminate().assert_success();
    assert_export_is_complete(&data_directory);
}

/// The file holds the meeting of format 1, and a room that has a screen link, is off the record, and has a
/// vocabulary and an agenda for its next meeting.
#[test]
fn format_2_is_read_completely() {
    const SCREEN_TOKEN: &str = "ba04e76e32d2758e21b1722555c04cca";
    let data_directory = tempfile::tempdir().unwrap();
    fs::write(data_directory.path().join("meetings.sqlite"), include_bytes!("../store/format-2.sqlite")).unwrap();
    assert_export_is_complete(&data_directory);

    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let operator = daemon.create_client();
    assert_eq!(operator.get_json("/rooms/room")["off_record"], true);
    let expected_vocabulary = json!({ "text": "WerKing = working", "agenda": ["Zyntrex"] });
    assert_eq!(operator.get_json("/rooms/room/vocabulary"), expected_vocabulary);
    let screen = operator.with_link_token(&operator.get_json("/rooms/room/screen"));
    assert_eq!(screen.token, SCREEN_TOKEN);
    assert_eq!(screen.get_json("/session"), json!({ "role": "screen", "room": "room" }));
    daemon.terminate().assert_success();
    assert_export_is_complete(&data_directory);
}

/// The file holds a meeting that crashed in mid-turn, in a room that a remote source created. S1 is named Ada.
#[test]
fn a_meeting_of_format_3_is_resumed_from_its_checkpoint() {
    let data_directory = tempfile::tempdir().unwrap();
    fs::write(data_directory.path().join("meetings.sqlite"), include_bytes!("../store/format-3.sqlite")).unwrap();
    let expected_text =
        "Good morning, everyone. Shall we start with the new website? Most of it is working. But the search";
    assert_eq!(join_text(&export_utterances(&data_directory)), expected_text);
    open_database(&data_directory).execute("UPDATE meetings SET started = 1000 * unixepoch() - millis", []).unwrap();

    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[RARE_PARTIALS]));
    let client = daemon.create_client();
    let mut socket = client.subscribe("annex", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "state": "resumed" }));
    assert_eq!(get_transcript_text(&events), expected_text);
    let mut source = RemoteSource::connect(&client, "annex", 1);
    source.send_live(&load_excerpt(FIRST_TURN).to_mono());
    source.close();
    read_until(&mut socket, &mut events, has_ended);
    assert_eq!(build_transcript(&events).last().unwrap()["name"], "Ada");
}

/// The file holds the meeting of format 1, and the demo's first voice as Ada, for the built-in network.
#[test]
fn format_4_is_read_completely_and_its_voice_is_recognized() {
    let data_directory = tempfile::tempdir().unwrap();
    fs::write(data_directory.path().join("meetings.sqlite"), include_bytes!("../store/format-4.sqlite")).unwrap();
    assert_export_is_complete(&data_directory);
    let data_option = format!("--data={}", data_directory.path().display());
    let utterances = transcribe_audio(&load_excerpt(0.0..18.0).to_mono(), &[&data_option, BUILTIN_SPEAKER_MODEL]);
    let mut names: Vec<_> = utterances.iter().map(|utterance| utterance["name"].as_str()).collect();
    names.dedup();
    assert_eq!(names, [Some("Ada"), None, Some("Ada")]);
}
