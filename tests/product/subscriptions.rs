//! WebSocket subscriptions to a room's events.

use std::collections::HashSet;
use std::io::ErrorKind;

use tungstenite::{Error, Message};

use crate::support::*;

#[test]
fn reconnecting_client_gets_the_current_state_without_the_history() {
    let daemon = ReplayDaemon::start(&load_excerpt(FIRST_TWO_TURNS).to_mono(), None);
    let client = &daemon.client;
    let read_events_after = |after_seq| {
        let mut events = Vec::new();
        read_until(&mut client.subscribe("board", after_seq), &mut events, has_ended);
        events
    };
    let _stalled_sockets: Vec<WebSocket> = (0..100).map(|_| client.subscribe("board", 0)).collect();
    let mut sockets: Vec<WebSocket> = (0..200).map(|_| client.subscribe("board", 0)).collect();
    let live_events = read_events_after(0);
    for socket in &mut sockets {
        let mut events = Vec::new();
        read_until(socket, &mut events, has_ended);
        assert_eq!(build_transcript(&events), build_transcript(&live_events));
    }
    let metrics = String::from_utf8(client.send_request("GET /metrics", "", &[]).1).unwrap();
    let expected_metrics =
        ["scribed_delay_seconds_count{state=\"final\"}", "scribed_overruns_total 0", "scribed_clients 30"];
    assert!(expected_metrics.iter().all(|line| metrics.contains(line)), "{metrics}");
    assert_wer_below(&reference_text(FIRST_TWO_TURNS), &get_transcript_text(&live_events), WER_LIMIT);
    assert_eq!(read_events_after(0)[0]["state"], "started");
    for received_count in 0..live_events.len() {
        let last_seq = live_events[..received_count].last().map_or(0, get_seq);
        let missed = read_events_after(last_seq);
        assert!(last_seq < get_seq(&missed[0]) && missed.is_sorted_by(|a, b| get_seq(a) < get_seq(b)));
        let mut ids = HashSet::new();
        for event in missed.iter().filter(|event| event["type"] == "utterance") {
            assert!(event["state"] == "revised" && ids.insert(&event["id"]), "history: {event}");
        }
        assert_eq!(
            build_transcript(&[&live_events[..received_count], &missed].concat()),
            build_transcript(&live_events),
            "after {received_count} events"
        );
    }
}

#[test]
fn oversized_message_closes_only_its_own_socket() {
    let daemon = ReplayDaemon::start(&load_excerpt(0.0..0.1), None);
    let client = &daemon.client;
    let [mut offender, mut bystander] = [(); 2].map(|()| {
        let mut socket = client.subscribe("board", 0);
        read_until(&mut socket, &mut Vec::new(), has_ended);
        socket
    });
    // The daemon may close the connection before the whole message is sent.
    let _ = offender.send(Message::text("x".repeat(100_000)));
    match std::iter::repeat_with(|| offender.read()).find(|result| !matches!(result, Ok(Message::Pong(_)))).unwrap() {
        Err(Error::Io(error)) => assert!(!matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)),
        other => assert!(matches!(other, Ok(Message::Close(_)) | Err(_)), "{other:?}"),
    }
    bystander.send(Message::Ping("ping".into())).unwrap();
    while bystander.read().unwrap() != Message::Pong("ping".into()) {}
}
