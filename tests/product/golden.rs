//! The public outputs, compared byte for byte with the files in `tests/golden`.
//!
//! With `UPDATE_GOLDEN=1`, each test rewrites its files and then fails, so that an update never passes unnoticed.

use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use crate::support::*;

const GOLDEN_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
const FORMAT_1_MEETING_ID: &str = "2027-01-04-1502";
const EXPORT_FORMATS: [&str; 9] = ["text", "markdown", "docx", "json", "stm", "ctm", "rttm", "srt", "vtt"];

/// One output of the program.
struct Snapshot {
    /// The path of its golden file, relative to `GOLDEN_DIRECTORY`.
    path: String,
    contents: Vec<u8>,
}

/// Describes the first difference between `expected` and `actual`, with some context.
fn describe_difference(expected: &[u8], actual: &[u8]) -> String {
    let offset = expected.iter().zip(actual).take_while(|(left, right)| left == right).count();
    let get_context = |bytes: &[u8]| {
        String::from_utf8_lossy(&bytes[offset.saturating_sub(60)..bytes.len().min(offset + 60)]).into_owned()
    };
    format!("differs at byte {offset}\n  expected {:?}\n  actual   {:?}", get_context(expected), get_context(actual))
}

#[track_caller]
fn assert_matches_golden(snapshots: &[Snapshot]) {
    let directory = Path::new(GOLDEN_DIRECTORY);
    if env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
        for snapshot in snapshots {
            let path = directory.join(&snapshot.path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, &snapshot.contents).unwrap();
        }
        panic!("rewrote {} golden files; review the diff, and run again without UPDATE_GOLDEN", snapshots.len());
    }
    let mut failures = Vec::new();
    for Snapshot { path, contents } in snapshots {
        match fs::read(directory.join(path)) {
            Ok(expected) if expected == *contents => {}
            Ok(expected) => failures.push(format!("{path} {}", describe_difference(&expected, contents))),
            Err(error) => failures.push(format!("cannot read {path}: {error}")),
        }
    }
    assert!(failures.is_empty(), "{}\nIf the change is intended, run with UPDATE_GOLDEN=1.", failures.join("\n"));
}

/// Runs the program, and returns its standard output, which need not be UTF-8.
fn capture_stdout(arguments: &[&str]) -> Vec<u8> {
    // clap wraps `--help` at `COLUMNS` if its `wrap_help` feature is on.
    let output = create_command(arguments).env("COLUMNS", "1000").env_remove("CLICOLOR_FORCE").output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
fn download(client: &Client, path: &str) -> Vec<u8> {
    let (status, body) = client.send_request(&format!("GET {path}"), "", &[]);
    assert_eq!(status, 200, "GET {path}");
    body
}

/// Returns the `--help` of `command`, and recursively that of each subcommand that it lists.
fn capture_help(command: &[&str]) -> Vec<Snapshot> {
    let help = String::from_utf8(capture_stdout(&[command, &["--help"]].concat())).unwrap();
    let path = format!("help/{}.txt", [&["scribed"], command].concat().join("-"));
    let mut snapshots = vec![Snapshot { path, contents: help.clone().into() }];
    let entries = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for subcommand in entries.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        snapshots.extend(capture_help(&[command, &[subcommand]].concat()));
    }
    snapshots
}

/// Returns a meeting's `/transcript` and its exports in `formats`, with paths in `golden_subdirectory`.
/// Asserts that `export` and the REST route agree, and that the daemon could parse every stored event.
fn capture_meeting(
    data_directory: &Path,
    meeting_id: &str,
    formats: &[&str],
    golden_subdirectory: &str,
) -> Vec<Snapshot> {
    let mut snapshots = Vec::new();
    for &format in formats {
        let extension = match format {
            "text" => "txt",
            "markdown" => "md",
            other => other,
        };
        let contents =
            capture_stdout(&["export", meeting_id, "--format", format, "--data", data_directory.to_str().unwrap()]);
        snapshots.push(Snapshot { path: format!("{golden_subdirectory}/export.{extension}"), contents });
    }

    let mut daemon = Process::start(&mut create_service_command(data_directory, &[]));
    let client = daemon.create_client();
    for (format, exported) in formats.iter().zip(&snapshots) {
        let body = download(&client, &format!("/meetings/{meeting_id}/export?format={format}"));
        assert!(body == exported.contents, "the route's {format} {}", describe_difference(&exported.contents, &body));
    }
    let contents = download(&client, &format!("/meetings/{meeting_id}/transcript"));
    snapshots.push(Snapshot { path: format!("{golden_subdirectory}/transcript.json"), contents });
    // An event that a later one supersedes is in no output, so only the log shows a failure to parse it.
    let log = daemon.terminate().stderr;
    assert!(!log.contains("is damaged"), "{log}");
    snapshots
}

#[test]
fn openapi_document_is_unchanged() {
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let contents = download(&daemon.create_client(), "/openapi.json");
    assert_matches_golden(&[Snapshot { path: "openapi.json".into(), contents }]);
}

#[test]
fn help_of_every_command_is_unchanged() {
    assert_matches_golden(&capture_help(&[]));
}

#[test]
fn transcript_and_exports_of_a_format_1_meeting_are_unchanged() {
    let data_directory = create_format_1_directory();
    assert_matches_golden(&capture_meeting(data_directory.path(), FORMAT_1_MEETING_ID, &EXPORT_FORMATS, "format-1"));
}

/// The fixture has every event type, every enum value, and each optional field both present and absent.
/// Stored meetings hold such lines, so add to it, but never change one.
#[test]
fn every_stored_event_type_and_value_stays_readable() {
    let data_directory = create_format_1_directory();
    let database = open_database(&data_directory);
    let insert_meeting = "INSERT INTO meetings
        SELECT 'all-events', room, NULL, started, millis, 1, NULL, 'unused', '', '' FROM meetings";
    database.execute(insert_meeting, []).unwrap();
    for line in include_str!("../store/all-events.jsonl").lines() {
        let seq = serde_json::from_str::<Value>(line).unwrap()["seq"].as_i64().unwrap();
        database.execute("INSERT INTO events VALUES (?, 'all-events', NULL, ?)", (seq, line)).unwrap();
    }
    drop(database);
    assert_matches_golden(&capture_meeting(data_directory.path(), "all-events", &["text", "json"], "all-events"));
}
