//! Diarization by speaker embedding and by direction.

use std::ops::Range;

use scribed::audio::AudioFormat;

use crate::support::*;

const CHAIR_SECOND_TURN: Range<f64> = 13.9..18.0;

fn get_chair_reference() -> String {
    format!("{} {}", reference_text(FIRST_TURN), reference_text(CHAIR_SECOND_TURN))
}

const SPEAKER_MODELS: [&str; 2] = [BUILTIN_SPEAKER_MODEL, PRETRAINED_SPEAKER_MODEL];

#[test]
fn one_microphone_separates_speakers_and_recognizes_a_returning_one() {
    for model in SPEAKER_MODELS {
        let events = replay_audio(&load_excerpt(0.0..18.0).to_mono(), &[model]);
        assert_speakers(&events, &[get_chair_reference(), reference_text(SECOND_TURN), reference_text(THIRD_TURN)]);
    }
}

#[test]
fn speaker_change_is_detected_without_a_pause() {
    let audio = load_excerpt(0.0..4.2).concat(&load_excerpt(5.05..9.3)).to_mono();
    for model in SPEAKER_MODELS {
        assert_speakers(&replay_audio(&audio, &[model]), &[reference_text(FIRST_TURN), reference_text(SECOND_TURN)]);
    }
}

#[test]
fn given_speaker_count_is_respected() {
    let audio = load_excerpt(0.0..13.9).to_mono();
    assert_eq!(group_text_by_speaker(&replay_audio(&audio, &["--speakers=2"])).len(), 2);
    assert_eq!(group_text_by_speaker(&replay_audio(&audio, &["--speakers=1"])).len(), 1);
}

#[test]
fn voices_that_are_panned_between_two_channels_are_each_one_speaker() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut samples = Vec::new();
    for (turn, degrees) in [(FIRST_TURN, 15f32), (SECOND_TURN, 25.0), (THIRD_TURN, 75.0), (CHAIR_SECOND_TURN, 15.0)] {
        let (right, left) = degrees.to_radians().sin_cos();
        for sample in load_excerpt(turn).to_mono().samples {
            samples.extend([left, right].map(|gain| gain * sample + 2e-3 * (rng.f32() - 0.5)));
        }
    }
    let events = replay_audio(&Audio { format: AudioFormat { sample_rate: 16_000, channel_count: 2 }, samples }, &[]);
    assert_speakers(&events, &[get_chair_reference(), reference_text(SECOND_TURN), reference_text(THIRD_TURN)]);
}

#[test]
fn names_on_one_channel_spell_the_words_and_label_nobody() {
    let utterances = transcribe_audio(&load_excerpt(SECOND_TURN).to_mono(), &["--names=SearchPage,Ben"]);
    assert!(join_text(&utterances).contains("the SearchPage still"), "{}", join_text(&utterances));
    assert!(utterances.iter().all(|utterance| utterance["name"].is_null()));
}

#[test]
fn an_export_numbers_speakers_by_first_appearance() {
    let directory = tempfile::tempdir().unwrap();
    let file = load_excerpt(0.0..13.9).to_mono().write_wav(&directory, "room.wav");
    let data_directory = directory.path().join("data");
    let mut daemon = Process::start(&mut create_service_command(&data_directory, &[]));
    let client = daemon.create_client();
    let path = client.upload_recording(&std::fs::read(file).unwrap());
    let first = &client.get_utterances(&path)[0];
    let change = serde_json::json!({ "revision": first["revision"], "speaker": "S7" });
    client.request_json(&format!("PATCH {path}/utterances/{}", first["id"]), change, 204);

    let export = parse_json_lines(&run_export(&data_directory, &["--format=json"]).assert_success()).remove(0);
    let mut labels: Vec<_> = as_slice(&export["utterances"]).iter().map(|utterance| &utterance["speaker"]).collect();
    labels.dedup();
    assert_eq!(labels, ["S1", "S2", "S3", "S4"][..labels.len()]);
    assert_eq!(export["meeting_labels"]["S1"], "S7");
}

#[test]
fn speaker_who_changes_seat_keeps_one_label() {
    // Rotating the channels of a circular array moves a talker around the table.
    let mut moved = load_excerpt(CHAIR_SECOND_TURN).concat(&load_excerpt(26.1..30.0));
    moved.samples.chunks_mut(4).for_each(|frame| frame.rotate_left(1));
    let events = replay_audio(&load_excerpt(FIRST_TWO_TURNS).concat(&moved), &[]);
    assert_speakers(
        &events,
        &[format!("{} {}", get_chair_reference(), reference_text(26.1..30.0)), reference_text(SECOND_TURN)],
    );
}

#[test]
fn two_people_in_one_direction_are_two_speakers() {
    // Four delayed copies of one channel give every speaker the same TDOAs.
    let mono = load_excerpt(FIRST_TWO_TURNS).concat(&load_excerpt(26.1..35.5)).to_mono().samples;
    let mut rng = fastrand::Rng::with_seed(2);
    let frames = mono.array_windows().flat_map(|history: &[f32; 5]| [history[4], history[2], history[0], history[2]]);
    let samples = frames.map(|sample| sample + 2e-3 * (rng.f32() - 0.5)).collect();
    let events = replay_audio(
        &Audio { format: AudioFormat { sample_rate: 16_000, channel_count: 4 }, samples },
        &["--layout=array"],
    );
    let join_references = |first, second| format!("{} {}", reference_text(first), reference_text(second));
    assert_speakers(&events, &[join_references(FIRST_TURN, 26.1..30.0), join_references(SECOND_TURN, 30.0..35.5)]);
}
