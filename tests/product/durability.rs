//! Events that a client has received survive a crash or a full disk.

use std::os::unix::fs::PermissionsExt;
use std::{process::Command, time::Duration};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn received_finals_survive_sigkill_and_no_seq_is_reused() {
    let directory = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(7);
    let mut last_seq = 0;
    let file = load_excerpt(FIRST_TWO_TURNS).to_mono().write_wav(&directory, "board.wav");
    let data_directory = directory.path().join("data");
    for _ in 0..3 {
        let mut daemon = Process::start(
            create_command(&["replay", &file, "--speed=1000", "--listen=127.0.0.1:0", "--data"]).arg(&data_directory),
        );
        let mut socket = daemon.create_client().subscribe("board", 0);
        let mut events = Vec::new();
        read_until(&mut socket, &mut events, |events| {
            build_transcript(events).iter().any(|utterance| utterance["state"] != "partial")
        });
        std::thread::sleep(Duration::from_millis(rng.u64(..300)));
        drop(daemon);
        let remaining_messages = std::iter::from_fn(|| socket.read().ok()).filter(|message| message.is_text());
        events.extend(
            remaining_messages.map(|message| serde_json::from_str::<Value>(message.to_text().unwrap()).unwrap()),
        );
        let stored = export_utterances(&data_directory);
        for received in build_transcript(&events).iter().filter(|utterance| utterance["state"] != "partial") {
            let covers_received = |utterance: &Value| {
                let is_same_or_newer = utterance["id"] == received["id"]
                    && utterance["revision"].as_u64() >= received["revision"].as_u64();
                is_same_or_newer || as_slice(&utterance["replaces"]).contains(&received["id"])
            };
            assert!(stored.iter().any(covers_received), "{received}");
        }
        assert!(get_seq(&events[0]) > last_seq);
        last_seq = get_seq(events.last().unwrap());
    }
    for path in data_directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).chain([data_directory.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
    assert!(!data_directory.join("audio").exists());
}

#[test]
fn captions_continue_while_writes_fail_and_are_stored_afterwards() {
    let directory = tempfile::tempdir().unwrap();
    let silence = create_silence(3.0);
    let file = silence.concat(&load_excerpt(FIRST_TURN).to_mono()).write_wav(&directory, "board.wav");
    let data_directory = directory.path().join("data");
    // With SIGXFSZ ignored, a write past RLIMIT_FSIZE fails like a write to a full disk.
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).arg(create_command(&[]).get_program());
    command.args(["replay", &file, "--listen=127.0.0.1:0", RARE_PARTIALS, "--data"]).arg(&data_directory);
    let mut daemon = Process::start(command.env("SCRIBED_TOKEN", OPERATOR_TOKEN));
    let client = daemon.create_client();
    let pid = daemon.child.id() as i32;
    let set_file_size_limit =
        |bytes| rlimit::prlimit(pid, rlimit::Resource::FSIZE, Some((bytes, rlimit::INFINITY)), None).unwrap();
    set_file_size_limit(0);
    let mut socket = client.subscribe("board", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "state": "ended", "stored": false }));
    let utterances = build_transcript(&events);
    assert_wer_below(&reference_text(FIRST_TURN), &join_text(&utterances), WER_LIMIT);
    assert!(utterances[0]["stored"] == false && events.iter().any(|event| event["state"] == "failing"));
    assert!(
        client.get_json("/rooms/board")["storage_error"].is_string() && export_utterances(&data_directory).is_empty()
    );
    daemon.wait_for_log("not being stored");

    set_file_size_limit(rlimit::INFINITY);
    read_until_event(&mut socket, &mut events, json!({ "type": "storage", "state": "ok" }));
    assert_eq!(get_deterministic_fields(&export_utterances(&data_directory)), get_deterministic_fields(&utterances));
}

#[test]
fn captions_go_on_while_another_program_holds_the_write_lock() {
    let directory = tempfile::tempdir().unwrap();
    let mut daemon =
        Process::start(&mut create_service_command(directory.path(), &["--set=audio.remote=true", RARE_PARTIALS]));
    let client = daemon.create_client();
    client.start_meeting("room");
    let mut socket = client.subscribe("room", 0);
    let mut events = Vec::new();
    let database = open_database(&directory);
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    RemoteSource::connect(&client, "room", 1)
        .send_live(&load_excerpt(FIRST_TURN).to_mono().concat(&create_silence(3.0)));
    read_until_event(&mut socket, &mut events, json!({ "state": "revised", "stored": false }));
    assert_wer_below(&reference_text(FIRST_TURN), &get_transcript_text(&events), WER_LIMIT);
    assert!(export_utterances(&directory).is_empty());

    database.execute_batch("COMMIT").unwrap();
    read_until_event(&mut socket, &mut events, json!({ "type": "storage", "state": "ok" }));
    assert_eq!(
        get_deterministic_fields(&export_utterances(&directory)),
        get_deterministic_fields(&build_transcript(&events))
    );
}
