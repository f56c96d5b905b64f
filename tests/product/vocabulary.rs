//! Vocabulary biasing: phrase lists and documents, from the command line and through the API.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn vocabulary_biases_both_passes_and_sets_the_spelling() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("names.txt");
    // The audio has "the new website", so only a biased search finds the phrase.
    fs::write(&path, "\u{feff}with a new website \r\n\r\nEvry1 = everyone\r\nZanzibar\r\n").unwrap();
    let events = replay_audio(&load_excerpt(FIRST_TURN).to_mono(), &["--vocabulary", path.to_str().unwrap()]);
    for state in ["final", "revised"] {
        let text = get_text_in_state(&events, state);
        assert!(text.contains(" Evry1") && text.ends_with("start with a new website?"), "{state}: {text}");
    }
}

#[test]
fn names_in_documents_bias_the_decoder() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(
        directory.path().join("agenda.md"),
        "# Agenda\n\n- Speed of the SearchPage\n- Who owns the SearchPage?\n",
    )
    .unwrap();
    let events =
        replay_audio(&load_excerpt(SECOND_TURN).to_mono(), &["--documents", directory.path().to_str().unwrap()]);
    assert!(get_transcript_text(&events).contains("the SearchPage still"), "{}", get_transcript_text(&events));
}

#[test]
fn invalid_line_is_reported_before_any_audio_is_read() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("names.txt"), "Ana\n= nobody\n").unwrap();
    fs::write(directory.path().join("own.arpa"), "\\data\\\nngram 1=1\n\n\\1-grams:\nloud word\n\\end\\\n").unwrap();
    for (option, location) in
        [("--vocabulary=names.txt", "names.txt, line 2"), ("--set=decode.ngram=own.arpa", "own.arpa, line 5")]
    {
        run_command(create_command(&["transcribe", DEMO_MEETING_PATH, option]).current_dir(&directory))
            .assert_failure(&[location]);
    }
}

#[test]
fn vocabulary_set_during_a_meeting_applies_to_it() {
    let directory = tempfile::tempdir().unwrap();
    let file = create_silence(2.0).concat(&load_excerpt(SECOND_TURN).to_mono()).write_wav(&directory, "board.wav");
    let mut daemon = Process::start(&mut create_command(&["replay", &file, "--listen=127.0.0.1:0", RARE_PARTIALS]));
    let client = daemon.create_client();
    let mut events = Vec::new();
    let id = client.get_json("/rooms/board")["meeting"].clone();
    client.request_json(
        &format!("PUT /meetings/{}/vocabulary", id.as_str().unwrap()),
        json!({ "text": "WerKing = working" }),
        204,
    );
    read_until(&mut client.subscribe("board", 0), &mut events, has_ended);
    assert!(get_transcript_text(&events).contains("WerKing"), "{}", get_transcript_text(&events));
}

#[test]
fn vocabulary_set_before_a_meeting_survives_a_restart_and_applies_to_that_meeting_only() {
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let client = daemon.create_client();
    let start_meeting = |client: &Client| format!("/meetings/{}", client.start_meeting("room"));
    let previous_path = start_meeting(&client);
    client.end_meeting("room");
    client.request_json("PUT /rooms/room/vocabulary", json!({ "text": "WerKing = working" }), 204);
    assert_eq!(client.send_request("POST /rooms/room/agenda?name=a.md", "text/markdown", b"We asked Zyntrex.").0, 200);
    drop(daemon);

    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[RARE_PARTIALS]));
    let client = daemon.create_client();
    let next_path = start_meeting(&client);
    let empty = json!({ "text": "", "agenda": [] });
    let expected = json!({ "text": "WerKing = working", "agenda": ["Zyntrex"] });
    let vocabularies =
        [&previous_path, &next_path, "/rooms/room"].map(|path| client.get_json(&format!("{path}/vocabulary")));
    assert_eq!(vocabularies, [empty.clone(), expected, empty]);
    let mut source = RemoteSource::connect(&client, "room", 1);
    source.send_backlog(&load_excerpt(SECOND_TURN).to_mono());
    source.close();
    client.end_meeting("room");
    assert!(join_text(&export_utterances(&data_directory)).contains("WerKing"));
}
