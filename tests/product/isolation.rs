//! One recognizer under strain: a stream whose front end panics, and a processor that is unavailable for a while.

use std::time::Duration;

use crossbeam_channel::Receiver;
use scribed::config::Config;
use scribed::frontend::{AudioTap, FrontEnd};
use scribed::nn::Priority;
use scribed::recognizer::{Recognizer, StreamEvent, StreamFactory, StreamHandle, WorkloadClass};
use scribed::transcript::{Transcript, WireEvent};
use scribed::types::Time;
use serde_json::{Value, json};

use crate::support::*;

fn load_recognizer() -> Recognizer {
    load_model();
    Config::load(None, &["first_pass.update_ms=2000".into()]).unwrap().load_recognizer().unwrap()
}

/// Opens a live stream, and pushes all of `audio` into it.
fn open_stream(recognizer: &Recognizer, audio: &Audio, tap: AudioTap) -> (StreamHandle, Receiver<StreamEvent>) {
    let config = Config::default();
    let options = config.stream_options("room", WorkloadClass::Live, recognizer.engine.default_context.clone());
    let (mut stream, events) = recognizer.open_stream(options);
    let source = stream.add_source(FrontEnd::new(0, audio.format, &config.front_end_options()).unwrap().with_tap(tap));
    stream.push_audio(source, &audio.samples);
    (stream, events)
}

/// Returns the events that a client would get, as they come and until the stream ends.
fn read_events(stream_events: Receiver<StreamEvent>) -> impl Iterator<Item = Value> {
    let mut transcript = Transcript::detached();
    std::iter::repeat_with(move || stream_events.recv_timeout(TEST_TIMEOUT).unwrap())
        .take_while(|event| !matches!(event, StreamEvent::Ended { .. }))
        .flat_map(move |event| transcript.apply(event))
        .map(|event| json!(WireEvent::new(event, false)))
}

#[test]
fn a_panic_costs_its_stream_a_moment_and_the_others_nothing() {
    let recognizer = load_recognizer();
    let panicking_tap: AudioTap = Box::new(|time, _| assert!(time != Time::from_millis(3200), "a fault"));
    let inputs = [(FIRST_TWO_TURNS, panicking_tap), (FIRST_TURN, Box::new(|_, _| {}))];
    let streams = inputs.map(|(span, tap)| open_stream(&recognizer, &load_excerpt(span).to_mono(), tap));
    let [faulty, healthy] = streams.map(|(stream, events)| {
        stream.finish();
        read_events(events).collect::<Vec<_>>()
    });
    assert_eq!(
        [&faulty, &healthy].map(|events| events.iter().filter(|event| event["type"] == "fault").count()),
        [1, 0]
    );
    assert_wer_below(&reference_text(FIRST_TURN), &get_transcript_text(&healthy), WER_LIMIT);
    assert_wer_below(
        &reference_text(SECOND_TURN),
        &join_text(&Vec::from_iter(build_transcript(&faulty).pop())),
        WER_LIMIT,
    );
}

#[test]
fn a_stream_reports_when_it_is_behind_and_when_it_has_recovered() {
    let recognizer = load_recognizer();
    let audio = load_excerpt(FIRST_TURN).to_mono();
    let (stream, stream_events) = recognizer.engine.pool.run(Priority::Realtime, |_| {
        // Every thread is occupied until well after the stream's first round has begun.
        let streams = rayon::broadcast(|context| {
            let stream = (context.index() == 0).then(|| open_stream(&recognizer, &audio, Box::new(|_, _| {})));
            std::thread::sleep(Duration::from_secs(4));
            stream
        });
        streams.into_iter().flatten().next().unwrap()
    });
    let mut open_stream = Some(stream);
    let mut events = Vec::new();
    for event in read_events(stream_events) {
        if event["state"] == "normal" {
            open_stream.take().unwrap().finish();
        }
        events.push(event);
    }
    let load_states: Vec<_> =
        events.iter().filter(|event| event["type"] == "load").map(|event| &event["state"]).collect();
    assert_eq!(load_states, ["behind", "normal"]);
    assert_wer_below(&reference_text(FIRST_TURN), &get_transcript_text(&events), WER_LIMIT);
}
