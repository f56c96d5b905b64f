//! Clean shutdown, `backup`, `restore`, and read-only `export`.

use std::os::unix::fs::PermissionsExt;
use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::*;

fn list_file_names(directory: &Path) -> Vec<String> {
    read_all_files(directory).into_iter().map(|(name, _)| name).collect()
}

/// Starts a daemon on a format 1 directory and renames its meeting, so that the write-ahead log has a change.
fn start_with_change(data_directory: &Path) -> Process {
    let mut daemon = Process::start(&mut create_service_command(data_directory, &[]));
    let client = daemon.create_client();

    client.request_json(
        &format!("PATCH /meetings/{}", client.get_latest_meeting_id()),
        json!({ "title": "Renamed" }),
        204,
    );
    daemon
}

#[test]
fn clean_shutdown_leaves_one_self_contained_database_file() {
    let data_directory = create_format_1_directory();
    let copy = tempfile::tempdir().unwrap();
    start_with_change(data_directory.path()).terminate().assert_success();
    assert_eq!(list_file_names(data_directory.path()), ["lock", "meetings.sqlite"]);
    fs::copy(data_directory.path().join("meetings.sqlite"), copy.path().join("meetings.sqlite")).unwrap();
    assert!(run_export(&copy, &["--list"]).assert_success().contains("Renamed"));
}

#[test]
fn export_neither_migrates_nor_writes() {
    // Characters that mean something in an SQLite URI.
    let data_directory = tempfile::Builder::new().prefix("a?b#c%41 ").tempdir().unwrap();
    fs::copy(create_format_1_directory().path().join("meetings.sqlite"), data_directory.path().join("meetings.sqlite"))
        .unwrap();
    let assert_export_is_read_only = |expected: &str| {
        let read_files = || {
            Vec::from_iter(
                read_all_files(data_directory.path()).into_iter().filter(|(name, _)| !name.ends_with("-shm")),
            )
        };
        let before = (list_file_names(data_directory.path()), read_files());
        assert!(run_export(&data_directory, &["--format=markdown"]).assert_success().contains(expected));
        assert!(before == (list_file_names(data_directory.path()), read_files()));
    };
    assert_export_is_read_only("Good morning");
    // A copy of a crashed daemon's directory has the log, with or without its index.
    drop(start_with_change(data_directory.path()));
    assert_export_is_read_only("Renamed");
    fs::remove_file(data_directory.path().join("meetings.sqlite-shm")).unwrap();
    assert_export_is_read_only("Renamed");
}

#[test]
fn backup_of_a_running_daemon_restores_meetings_audio_token_and_certificate() {
    let scratch = tempfile::tempdir().unwrap();
    let [data_directory, backup] = ["data", "backups/monday"].map(|name| scratch.path().join(name));
    let start_daemon = |address: &str| {
        let mut command =
            create_command(&["serve", "--record", "--set=meetings.start=operator", "--listen", address, "--data"]);
        Process::start(command.arg(&data_directory).env("ALSA_CONFIG_PATH", "/dev/null"))
    };
    start_daemon("0.0.0.0:0").wait_for_log("captions are at https://");
    let mut daemon = start_daemon("127.0.0.1:0");
    let client = daemon.create_client();
    let wav = load_excerpt(FIRST_TURN).to_mono().encode_wav();
    assert_eq!(client.send_request("POST /uploads?name=a.wav", "audio/wav", &wav).0, 202);
    wait_until(|| client.get_json("/meetings")[0]["ended"] == true);
    let run_subcommand =
        |name: &str, path: &Path| run_command(create_command(&[name]).arg(path).arg("--data").arg(&data_directory));

    run_subcommand("backup", &backup).assert_success();
    run_subcommand("backup", &backup).assert_failure(&["monday is not empty"]);
    run_subcommand("restore", &backup).assert_failure(&["another scribed", "stop it"]);
    let read_plain_files = |directory: &Path| {
        let is_plain =
            |name: &str| !["meetings.sqlite", "lock", "replaced-"].iter().any(|prefix| name.starts_with(prefix));
        Vec::from_iter(read_all_files(directory).into_iter().filter(|(name, _)| is_plain(name)))
    };
    let expected_files = read_plain_files(&data_directory);
    let expected_utterances = export_utterances(&data_directory);
    assert_eq!(expected_files.len(), 4, "the recording, the certificate, the key and the token");
    assert!(read_plain_files(&backup) == expected_files && export_utterances(&backup) == expected_utterances);
    for entry in walkdir::WalkDir::new(&backup) {
        assert_eq!(entry.unwrap().path().metadata().unwrap().permissions().mode() & 0o077, 0);
    }

    // A later meeting and a crash leave a log that does not belong to the backup's database.
    client.request_json(&format!("DELETE /meetings/{}", client.get_latest_meeting_id()), Value::Null, 204);
    client.request_json("POST /rooms/room/meeting", json!({ "title": "Later" }), 201);
    drop(daemon);
    fs::remove_file(data_directory.join("token")).unwrap();
    run_subcommand("restore", scratch.path()).assert_failure(&["no meetings"]);
    let log = run_subcommand("restore", &backup).stderr;
    let replaced_directory = log.split_once("the previous data is in ").unwrap().1.split_once(';').unwrap().0;
    assert!(run_export(replaced_directory, &["--list"]).assert_success().contains("Later"));
    assert!(
        read_plain_files(&data_directory) == expected_files
            && export_utterances(&data_directory) == expected_utterances
    );
    let mut daemon = start_daemon("127.0.0.1:0");
    let restored_client = daemon.create_client();
    assert!(restored_client.token == client.token && restored_client.get_json("/meetings")[0]["has_audio"] == true);
}
