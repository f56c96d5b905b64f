//! Corruption in the data directory is reported with the file and the remedy, and loses as little as possible.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn truncated_token_or_certificate_is_reported_by_path() {
    let data_directory = tempfile::tempdir().unwrap();
    let token_path = data_directory.path().join("token");
    for contents in [&b""[..], b"a", b"\n", &[0; 33], &[0xff; 33]] {
        fs::write(&token_path, contents).unwrap();
        let output = run_command(create_service_command(data_directory.path(), &[]).env_remove("SCRIBED_TOKEN"));
        output.assert_failure(&[token_path.to_str().unwrap(), "delete the file"]);
    }
    let start_tls_daemon = || {
        Process::start(
            create_command(&["serve", "--service", "--listen=0.0.0.0:0", "--data"])
                .arg(data_directory.path())
                .env("SCRIBED_TOKEN", OPERATOR_TOKEN),
        )
    };
    start_tls_daemon().wait_for_log("generated a TLS certificate");
    fs::write(data_directory.path().join("key.pem"), "").unwrap();
    start_tls_daemon().wait_for_exit().assert_failure(&[
        "key.pem",
        data_directory.path().to_str().unwrap(),
        "delete both",
    ]);
}

#[test]
fn truncated_database_is_reported_by_path_and_left_unchanged() {
    let data_directory = create_format_1_directory();
    let path = data_directory.path().join("meetings.sqlite");
    let original = fs::read(&path).unwrap();
    for length in [0, 50, 4096, original.len() / 2, original.len() - 4096, original.len() - 512, original.len() - 1] {
        fs::write(&path, &original[..length]).unwrap();
        for output in
            [run_command(&mut create_service_command(data_directory.path(), &[])), run_export(&data_directory, &[])]
        {
            output.assert_failure(&[path.to_str().unwrap(), "damaged", "scribed restore"]);
        }
        assert!(fs::read(&path).unwrap() == original[..length], "{length}");
    }
}

#[test]
fn removed_data_directory_is_reported_and_nothing_is_lost_if_it_returns() {
    let scratch = tempfile::tempdir().unwrap();
    let [data_directory, moved_directory] = ["data", "moved"].map(|name| scratch.path().join(name));
    let mut daemon = Process::start(&mut create_service_command(&data_directory, &[]));
    let client = daemon.create_client();
    fs::rename(&data_directory, &moved_directory).unwrap();
    let line = daemon.wait_for_log("has been removed");
    assert!(line.contains(data_directory.to_str().unwrap()) && line.contains("move it back"), "{line}");
    assert!(client.get_json("/rooms/room")["storage_error"].as_str().unwrap().contains("has been removed"));
    client.request_json("POST /rooms/room/meeting", json!({ "title": "Unstored" }), 201);
    let mut socket = client.subscribe("room", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "state": "started", "stored": false }));

    fs::rename(&moved_directory, &data_directory).unwrap();
    read_until_event(&mut socket, &mut events, json!({ "type": "storage", "state": "ok" }));
    assert!(run_export(&data_directory, &["--list"]).assert_success().contains("Unstored"));
}

#[test]
fn unparsable_event_is_skipped_and_the_others_are_kept() {
    for corrupt_json in ["'{\"type\":\"utter'", "CAST(x'fffe' AS TEXT)"] {
        let data_directory = create_format_1_directory();
        // An export numbers the speakers that are left, so the expected one is made without the utterance.
        let reference_directory = create_format_1_directory();
        open_database(&reference_directory).execute("DELETE FROM events WHERE text LIKE '%website%'", []).unwrap();
        let expected = export_utterances(&reference_directory);
        assert_eq!(expected.len() + 1, export_utterances(&data_directory).len());
        let database = open_database(&data_directory);
        // At startup, the daemon loads every meeting that has not ended.
        let corrupt_event = format!("UPDATE events SET json = {corrupt_json} WHERE text LIKE '%website%'");
        database.execute_batch(&format!("{corrupt_event}; UPDATE meetings SET ended = 0")).unwrap();

        let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
        let client = daemon.create_client();
        let id = client.get_latest_meeting_id();
        let line = daemon.wait_for_log("is damaged");
        assert!(line.contains(&id) && line.contains("meetings.sqlite"), "{line}");
        let hits = client.get_json("/search?q=new");
        assert_eq!(as_slice(&hits).iter().filter(|hit| hit["text"].as_str().unwrap().contains("new look")).count(), 1);
        assert_eq!(export_utterances(&data_directory), expected);
        client.request_json(&format!("DELETE /meetings/{id}"), Value::Null, 204);
    }
}
