//! What a restart or a crash of the daemon does to a meeting that is running.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

fn start_daemon(data_directory: &Path, is_service: bool) -> (Process, Client) {
    let mut command =
        create_command(&["serve", "--listen=127.0.0.1:0", "--set=rooms.hall.audio.remote=true", "--data"]);
    command.arg(data_directory).args(is_service.then_some("--service"));
    let mut daemon = Process::start(command.env("SCRIBED_TOKEN", OPERATOR_TOKEN));
    let client = daemon.create_client();
    (daemon, client)
}

fn get_meeting_states(events: &[Value]) -> Value {
    events
        .iter()
        .filter(|event| event["type"] == "meeting")
        .map(|event| json!([event["state"], event["reason"]]))
        .collect()
}

/// Sends `span` of the demo meeting's first channel and a pause, and reads the events up to its revision.
fn speak(source: &mut RemoteSource, socket: &mut WebSocket, events: &mut Vec<Value>, span: std::ops::Range<f64>) {
    source.send_live(&load_excerpt(span).to_mono().concat(&create_silence(3.0)));
    read_until_event(socket, events, json!({ "state": "revised" }));
}

#[test]
fn a_service_resumes_its_meeting_and_its_links_after_sigterm() {
    let directory = tempfile::tempdir().unwrap();
    let (daemon, client) = start_daemon(directory.path(), true);
    let id = client.start_meeting("hall");
    let link = client.get_json(&format!("/meetings/{id}/link"));
    let mut source = RemoteSource::connect(&client, "hall", 1);
    source.send_live(&load_excerpt(FIRST_TURN).to_mono());
    daemon.terminate().assert_success();

    let (_daemon, client) = start_daemon(directory.path(), true);
    let mut socket = client.with_link_token(&link).subscribe("hall", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "type": "gap" }));
    assert_wer_below(&reference_text(FIRST_TURN), &get_text_in_state(&events, "revised"), WER_LIMIT);
    speak(&mut RemoteSource::connect(&client, "hall", 1), &mut socket, &mut events, SECOND_TURN);
    assert_wer_below(&reference_text(FIRST_TWO_TURNS), &get_transcript_text(&events), WER_LIMIT);
    assert_eq!(get_meeting_states(&events), json!([["started", null], ["resumed", null]]));
}

#[test]
fn outside_a_service_sigterm_ends_the_meeting_and_tells_its_readers_why() {
    let directory = tempfile::tempdir().unwrap();
    let (daemon, client) = start_daemon(directory.path(), false);
    let id = client.start_meeting("hall");
    let mut socket = client.subscribe("hall", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "state": "started" }));
    daemon.terminate().assert_success();
    read_until(&mut socket, &mut events, has_ended);
    let expected = json!([["started", null], ["ended", "shutdown"]]);
    assert_eq!(get_meeting_states(&events), expected);

    let (_daemon, client) = start_daemon(directory.path(), false);
    assert_eq!(get_meeting_states(as_slice(&client.get_json(&format!("/meetings/{id}/transcript")))), expected);
}

#[test]
fn after_a_crash_a_senders_room_resumes_with_its_speakers_and_their_names() {
    let directory = tempfile::tempdir().unwrap();
    let (daemon, client) = start_daemon(directory.path(), false);
    let mut source = RemoteSource::connect(&client, "annex", 1);
    let mut socket = client.subscribe("annex", 0);
    let mut events = Vec::new();
    speak(&mut source, &mut socket, &mut events, FIRST_TURN);
    let id = client.get_latest_meeting_id();
    client.request_json(&format!("PATCH /meetings/{id}/speakers/S1"), json!({ "name": "Ada" }), 204);
    drop(daemon);

    let (_daemon, client) = start_daemon(directory.path(), false);
    assert_eq!(client.get_json("/rooms/annex")["meeting"], id);
    let mut socket = client.subscribe("annex", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "type": "gap" }));
    let mut source = RemoteSource::connect(&client, "annex", 1);
    speak(&mut source, &mut socket, &mut events, FIRST_TURN);
    source.close();
    read_until(&mut socket, &mut events, has_ended);
    assert_eq!(get_meeting_states(&events), json!([["started", null], ["resumed", null], ["ended", null]]));
    let utterances = build_transcript(&events);
    assert!(
        utterances.len() >= 2
            && utterances.iter().all(|utterance| utterance["speaker"] == "S1" && utterance["name"] == "Ada"),
        "{utterances:?}"
    );
}

#[test]
fn stable_words_of_an_open_turn_survive_a_crash() {
    let directory = tempfile::tempdir().unwrap();
    let (daemon, client) = start_daemon(directory.path(), false);
    let mut source = RemoteSource::connect(&client, "hall", 1);
    let database = open_database(&directory);
    let meeting = load_excerpt(WHOLE_MEETING).to_mono();
    let mut seconds = meeting.samples.chunks(16_000).cycle().take(150);
    // The daemon is frozen for each look at its checkpoint, so that it is killed in the state that was seen.
    let partials = loop {
        let samples = seconds.next().expect("no checkpoint had stable words").to_vec();
        source.send_live(&Audio { samples, format: meeting.format });
        daemon.send_signal("STOP");
        let json: String =
            database.query_row("SELECT partials FROM checkpoints", [], |row| row.get(0)).unwrap_or("[]".into());
        let partials: Vec<Value> = serde_json::from_str(&json).unwrap();
        if !partials.is_empty() {
            break partials;
        }
        daemon.send_signal("CONT");
    };
    drop(daemon);
    assert!(join_text(&export_utterances(&directory)).contains(&join_text(&partials)));

    let (_daemon, client) = start_daemon(directory.path(), false);
    let events = client.get_json(&format!("/meetings/{}/transcript", client.get_latest_meeting_id()));
    let recovered =
        build_transcript(as_slice(&events)).into_iter().find(|utterance| utterance["id"] == partials[0]["id"]).unwrap();
    assert_eq!([&recovered["state"], &recovered["text"]], [&json!("final"), &partials[0]["text"]]);
}
