//! The invariants of the event stream that clients may rely on.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

/// Asserts the invariants on `events`, which are all the events of one meeting.
fn assert_invariants(events: &[Value]) {
    assert!(events[0]["type"] == "meeting" && events[0]["state"] == "started", "{}", events[0]);
    assert!(has_ended(events));
    assert_eq!(events[0]["meeting"], events[events.len() - 1]["meeting"]);
    assert_eq!(events.iter().filter(|event| event["type"] == "meeting").count(), 2);
    assert!(events.is_sorted_by(|a, b| get_seq(a) < get_seq(b)));
    assert!(get_seq(&events[events.len() - 1]) < 1 << 53, "seq must be a safe integer in JavaScript");

    let get_state_rank =
        |event: &Value| ["partial", "final", "revised"].iter().position(|state| event["state"] == *state);
    let mut latest_by_id = HashMap::<&Value, &Value>::new();
    let mut removed_ids = HashSet::new();
    for event in events {
        let retracted = (event["type"] == "retract").then_some(&event["id"]);
        for id in as_slice(&event["replaces"]).iter().chain(retracted) {
            assert!(
                latest_by_id.contains_key(id) && removed_ids.insert(id),
                "removes an unknown or removed id: {event}"
            );
        }
        if event["type"] != "utterance" {
            continue;
        }
        assert!(get_state_rank(event).is_some() && !removed_ids.contains(&event["id"]), "{event}");
        assert_well_formed(event);
        let Some(before) = latest_by_id.insert(&event["id"], event) else { continue };
        assert!(before["revision"].as_u64() < event["revision"].as_u64(), "{before} then {event}");
        assert!(get_state_rank(before) <= get_state_rank(event), "{before} then {event}");
        if event["state"] == "partial" {
            assert!(get_stable_words(event).starts_with(&get_stable_words(before)), "{before} then {event}");
        }
    }
    assert!(build_transcript(events).iter().all(|utterance| utterance["state"] == "revised"));
}

fn assert_well_formed(utterance: &Value) {
    let words = as_slice(&utterance["words"]);
    assert_eq!(utterance["text"], join_text(words));
    assert_eq!((&utterance["start"], &utterance["end"]), (&words[0]["start"], &words[words.len() - 1]["end"]));
    assert!(words.iter().all(|word| word["start"].as_f64() <= word["end"].as_f64()), "{utterance}");
    assert!(words.iter().all(|word| (0.0..=1.0).contains(&word["confidence"].as_f64().unwrap())), "{utterance}");
    assert!(words.is_sorted_by_key(|word| word["stable"] == false), "stable words come first: {utterance}");
}

fn get_stable_words(utterance: &Value) -> Vec<&Value> {
    as_slice(&utterance["words"]).iter().filter(|word| word["stable"] == true).map(|word| &word["text"]).collect()
}

/// The audio goes through a pipe, and stops at each checkpoint until a partial has caught up with it. A replay faster
/// than real time neither drops audio nor skips revisions, so the load on the machine cannot change the outcome.
#[test]
fn utterances_go_from_partials_with_stable_words_through_finals_to_revisions() {
    // Two times inside each turn, late enough for its first word to be stable.
    const CHECKPOINT_SECONDS: [f64; 4] = [3.2, 4.0, 7.7, 8.6];
    // How far the end of a partial may be behind the audio: one read buffer, one update interval and a part of a word.
    // The checkpoints are at least this far apart, so each needs a partial of its own.
    const MAX_LAG_SECONDS: f64 = 0.8;

    let audio = load_excerpt(FIRST_TWO_TURNS);
    let wav = audio.encode_wav();
    let header_bytes = wav.len() - size_of::<i16>() * audio.samples.len();
    let frame_bytes = size_of::<i16>() * audio.format.channel_count;
    let mut replay = Process::start_with_stdin(&mut create_replay_command("1000", &["-"]), Stdio::piped());
    let mut stdin = replay.child.stdin.take().unwrap();
    let mut events = Vec::new();
    let mut sent_bytes = 0;
    for checkpoint in CHECKPOINT_SECONDS {
        let end = header_bytes + frame_bytes * (checkpoint * f64::from(audio.format.sample_rate)) as usize;
        stdin.write_all(&wav[sent_bytes..end]).unwrap();
        sent_bytes = end;
        let is_expected_partial = |event: &Value| {
            event["state"] == "partial"
                && !get_stable_words(event).is_empty()
                && event["end"].as_f64().unwrap() > checkpoint - MAX_LAG_SECONDS
        };
        while !events.iter().any(is_expected_partial) {
            events.extend(parse_json_lines(&replay.read_line()));
        }
    }
    stdin.write_all(&wav[sent_bytes..]).unwrap();
    drop(stdin);
    events.extend(parse_json_lines(&replay.wait_for_exit().assert_success()));

    assert_invariants(&events);
    assert!(events.iter().any(|event| event["state"] == "final"));
    assert_wer_below(&reference_text(FIRST_TWO_TURNS), &get_transcript_text(&events), WER_LIMIT);
}

#[test]
fn each_replayed_file_is_its_own_room() {
    let directory = tempfile::tempdir().unwrap();
    let files = [
        load_excerpt(FIRST_TURN).write_wav(&directory, "board.wav"),
        load_excerpt(SECOND_TURN).to_mono().write_wav(&directory, "annex.wav"),
    ];
    let events =
        parse_json_lines(&run_command(&mut create_replay_command("1000", &[&files[0], &files[1]])).assert_success());
    let (board, annex): (Vec<_>, Vec<_>) = events.into_iter().partition(|event| event["room"] == "board");
    assert!(annex.iter().all(|event| event["room"] == "annex"));
    for (events, span) in [(board, FIRST_TURN), (annex, SECOND_TURN)] {
        assert_invariants(&events);
        assert_wer_below(&reference_text(span), &get_transcript_text(&events), WER_LIMIT);
    }
}

#[test]
fn seq_increases_across_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    let file = load_excerpt(0.0..2.0).to_mono().write_wav(&directory, "board.wav");
    let [before, after] =
        [(); 2].map(|()| parse_json_lines(&run_command(&mut create_replay_command("1000", &[&file])).assert_success()));
    assert!(get_seq(before.last().unwrap()) < get_seq(&after[0]));
}
