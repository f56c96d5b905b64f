//! Limits on clients, requests and stalled connections, none of which may lock out the operator.

use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// The daemon's timeout for a stalled read or write, with a margin.
const STALL_WAIT: Duration = Duration::from_secs(40);

/// Creates a meeting whose transcript, at 12 MB, is larger than a socket's buffers.
fn create_large_meeting() -> TempDir {
    let data_directory = create_format_1_directory();
    let mut database = open_database(&data_directory);
    let transaction = database.transaction().unwrap();
    for seq in 1..=3000 {
        let name = "x".repeat(4000);
        let event =
            json!({ "type": "speaker", "speaker": "S9", "name": name, "merges": [], "seq": seq, "room": "meeting" });
        transaction
            .execute("INSERT INTO events SELECT ?, id, NULL, ? FROM meetings", (seq, event.to_string()))
            .unwrap();
    }
    transaction.commit().unwrap();
    data_directory
}

/// Sends `request` with the client's token and then `remainder`, and returns without reading the response.
fn start_request(client: &Client, request: &str, remainder: &str) -> TcpStream {
    client.send_raw_request(request, &format!("Authorization: {}\r\n{remainder}", client.get_authorization()))
}

#[test]
fn stalled_readers_time_out_and_never_lock_out_the_operator() {
    let data_directory = create_large_meeting();
    // This setting allows 102 connections.
    let mut daemon =
        Process::start(&mut create_service_command(data_directory.path(), &["--set=server.most_clients=1"]));
    let operator = daemon.create_client();
    let path = format!("/meetings/{}", operator.get_latest_meeting_id());
    let viewer = operator.with_link_token(&operator.get_json(&format!("{path}/link")));
    let request_transcript = || start_request(&viewer, &format!("GET {path}/transcript"), "\r\n");

    let stalled_streams: Vec<TcpStream> = (0..150).map(|_| request_transcript()).collect();
    operator.start_meeting("room");
    assert_eq!(viewer.send_request("GET /healthz", "", &[]).0, 200);
    // The responses that wait in memory are limited too.
    wait_until(|| viewer.send_request(&format!("HEAD {path}/transcript"), "", &[]).0 == 503);
    assert_eq!(operator.send_request(&format!("HEAD {path}/transcript"), "", &[]).0, 200);
    drop(stalled_streams);

    wait_until(|| viewer.send_request(&format!("HEAD {path}/transcript"), "", &[]).0 == 200);
    let mut unread_stream = request_transcript();
    let unfinished_body = "Content-Type: application/json\r\nContent-Length: 100\r\n\r\n{";
    let mut unfinished_stream = start_request(&operator, &format!("PATCH {path}"), unfinished_body);
    unread_stream.peek(&mut [0]).unwrap();
    std::thread::sleep(STALL_WAIT);
    let mut response = Vec::new();
    // The read ends with a connection reset or with EOF.
    let _ = unread_stream.read_to_end(&mut response);
    assert!(response.starts_with(b"HTTP/1.1 200") && response.len() < 12_000_000, "{} bytes", response.len());
    assert!(std::io::read_to_string(&mut unfinished_stream).unwrap().starts_with("HTTP/1.1 400"));
}

#[test]
fn limits_reject_readers_but_not_the_operator() {
    let directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(
        directory.path(),
        &["--set=server.most_clients=2", "--set=server.most_requests=20"],
    ));
    let operator = daemon.create_client();
    let screen = operator.with_link_token(&operator.request_json("POST /rooms/room/screen", Value::Null, 200));
    let _sockets = [screen.subscribe("room", 0), screen.subscribe("room", 0), operator.subscribe("room", 0)];
    assert_eq!(screen.open_authorized_websocket("/rooms/room/events").err(), Some(503));
    assert!((0..100).any(|_| screen.send_request("GET /rooms", "", &[]).0 == 429));
    operator.request_json("POST /rooms/room/meeting", json!({ "title": "x".repeat(201) }), 400);
    let headers = [("Authorization", &*operator.get_authorization()), ("Content-Length", "8000000001")];
    assert_eq!(operator.fetch_raw_response("POST /uploads?name=a.wav", &headers).0, 413);
}
