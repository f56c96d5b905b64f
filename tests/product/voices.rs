//! Remembered voices: from files and from a meeting, their recognition, and their erasure.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const CHAIR_LATER_TURNS: [std::ops::Range<f64>; 2] = [13.9..18.0, 26.1..30.0];

fn run_voices(data_directory: &Path, arguments: &[&str]) -> ProcessOutput {
    run_command(create_command(&["voices", PRETRAINED_SPEAKER_MODEL]).args(arguments).arg("--data").arg(data_directory))
}

fn load_chair_sample() -> Audio {
    let [first, second] = CHAIR_LATER_TURNS.map(load_excerpt);
    first.concat(&second).to_mono()
}

/// Returns the name of each speaker in the order of their turns, or else their label.
fn list_names(utterances: &[Value]) -> Vec<&str> {
    let mut names: Vec<_> =
        utterances.iter().map(|one| one["name"].as_str().or(one["speaker"].as_str()).unwrap()).collect();
    names.dedup();
    names
}

fn read_embeddings(data_directory: &Path) -> Vec<Vec<u8>> {
    let database = open_database(data_directory);
    let mut query = database.prepare("SELECT embedding FROM voices").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn contains_bytes(directory: &Path, bytes: &[u8]) -> bool {
    read_all_files(directory).iter().any(|(_, contents)| contents.windows(32).any(|window| window == &bytes[..32]))
}

#[test]
fn a_voice_from_a_file_names_its_person_and_no_stranger_until_it_is_erased() {
    // This also migrates a database of format 1.
    let data_directory = create_format_1_directory();
    let data_path = data_directory.path();
    let old_utterances = export_utterances(data_path);
    assert_eq!(run_voices(data_path, &["list"]).assert_success(), "");
    let files = tempfile::tempdir().unwrap();
    run_voices(data_path, &["add", " Zoë  Quill ", &load_chair_sample().write_wav(&files, "zoe.wav")]).assert_success();
    assert!(run_voices(data_path, &["list"]).assert_success().starts_with("Zoë Quill\t"));
    assert_eq!(export_utterances(data_path), old_utterances);

    let data_option = format!("--data={}", data_path.display());
    let meeting = load_excerpt(0.0..13.9);
    let transcribe = |audio: &Audio| transcribe_audio(audio, &[&data_option, PRETRAINED_SPEAKER_MODEL]);
    assert_eq!(list_names(&transcribe(&meeting.to_mono())), ["Zoë Quill", "S2", "S3"]);
    assert_eq!(list_names(&transcribe(&meeting)), ["Zoë Quill", "S2", "S3"]);

    let embeddings = read_embeddings(data_path);
    assert!(embeddings.len() == 2 && embeddings.iter().all(|embedding| contains_bytes(data_path, embedding)));
    run_voices(data_path, &["remove", "zoe\u{308} quill"]).assert_success();
    assert!(
        !contains_text(data_path, "quill") && !embeddings.iter().any(|embedding| contains_bytes(data_path, embedding))
    );
    run_voices(data_path, &["remove", "Zoë Quill"]).assert_failure(&["no voice", "voices list"]);
    assert_eq!(list_names(&transcribe(&load_excerpt(FIRST_TURN).to_mono())), ["S1"]);
}

#[test]
fn an_unsuitable_recording_or_name_stores_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let data_path = directory.path().join("data");
    for (name, audio, expected) in [
        ("Ana", load_excerpt(FIRST_TURN).to_mono(), "at least 5 s"),
        ("Ana", load_excerpt(0.0..13.9).to_mono(), "3 speakers"),
        ("Ana", create_silence(2.0), "no speech"),
        (" ", load_chair_sample(), "name must have"),
    ] {
        let output = run_voices(&data_path, &["add", name, &audio.write_wav(&directory, "a.wav")]);
        output.assert_failure(&[expected]);
    }
    assert!(!data_path.exists());
}

#[test]
fn a_meeting_keeps_a_voice_only_on_request_and_later_meetings_name_it() {
    let data_directory = tempfile::tempdir().unwrap();
    let data_path = data_directory.path();
    let mut daemon = Process::start(&mut create_service_command(data_path, &[PRETRAINED_SPEAKER_MODEL]));
    let client = daemon.create_client();
    let path = client.upload_recording(&load_chair_sample().concat(&load_excerpt(THIRD_TURN).to_mono()).encode_wav());
    client.request_json(&format!("PATCH {path}/speakers/S1"), json!({ "name": "Ana" }), 204);
    assert_eq!(client.get_json("/voices"), json!([]));
    assert_eq!(client.get_json(&format!("{path}/speakers")), json!({ "attendees": [], "rememberable": ["S1"] }));

    let meeting_id = path.rsplit('/').next().unwrap();
    let remember = |speaker, status| {
        client.request_json("POST /voices", json!({ "name": "Ana", "meeting": meeting_id, "speaker": speaker }), status)
    };
    remember("S2", 409);
    remember("S1", 204);
    assert_eq!(client.get_json("/voices")[0]["name"], "Ana");
    let later_meeting = load_excerpt(FIRST_TWO_TURNS).to_mono().encode_wav();
    assert_eq!(list_names(&client.get_utterances(&client.upload_recording(&later_meeting))), ["Ana", "S2"]);
    let viewer = client.with_link_token(&client.get_json(&format!("{path}/link")));
    assert_eq!(viewer.send_request("GET /voices", "text/plain", b"").0, 403);

    let embeddings = read_embeddings(data_path);
    assert_eq!(client.send_request("DELETE /voices?name=Ana", "text/plain", b"").0, 204);
    assert!(!embeddings.iter().any(|embedding| contains_bytes(data_path, embedding)));
    assert_eq!(list_names(&client.get_utterances(&client.upload_recording(&later_meeting))), ["S1", "S2"]);

    // The command works beside the running daemon.
    remember("S1", 204);
    run_voices(data_path, &["remove", "Ana"]).assert_success();
    assert_eq!(client.get_json("/voices"), json!([]));
}
