//! Microphone arrays: tracking and separating talkers, and excluding faulty channels.

use scribed::audio::AudioFormat;
use serde_json::Value;

use crate::support::*;

fn get_channel_conditions(events: &[Value], channel: usize) -> Vec<&str> {
    let channel_events = events.iter().filter(|event| event["type"] == "channel" && event["channel"] == channel);
    channel_events.map(|event| event["condition"].as_str().unwrap()).collect()
}

/// Returns `audio` with one more channel for each of `generators`, which map a frame index to a sample.
fn append_channels(audio: &Audio, generators: &[&dyn Fn(usize) -> f32]) -> Audio {
    let frames = audio.samples.chunks(audio.format.channel_count).enumerate();
    let samples = frames
        .flat_map(|(index, frame)| frame.iter().copied().chain(generators.iter().map(move |generate| generate(index))));
    Audio {
        format: AudioFormat { channel_count: audio.format.channel_count + generators.len(), ..audio.format },
        samples: samples.collect(),
    }
}

#[test]
fn overlapping_speakers_each_get_their_words_and_bearing() {
    let positions = "array.positions=[[0.05,0],[0,0.05],[-0.05,0],[0,-0.05]]";
    let events = replay_audio(&load_excerpt(OVERLAP_EXCERPT), &["--set", positions]);
    assert_speakers(&events, &[reference_text(13.9..18.0), reference_text(18.0..21.0), reference_text(21.0..26.1)]);
    let utterances = build_transcript(&events);
    assert!(group_text_by_speaker(&events)[1].contains("nothing else is"), "the overlapped words are missing");
    for (speaker, expected_bearing) in [("S1", 20), ("S2", 140), ("S3", 255)] {
        let utterance = utterances.iter().find(|utterance| utterance["speaker"] == speaker).unwrap();
        assert!(utterance["bearing"].as_u64().unwrap().abs_diff(expected_bearing) <= 10, "{utterance}");
    }
    assert!(events.iter().all(|event| event["type"] != "retract"), "a spurious utterance was shown and retracted");
}

#[test]
fn same_words_from_two_speakers_at_once_are_both_kept() {
    // Rotating the channels of a circular array moves a talker across the table, and resampling changes the voice.
    let mut audio = load_excerpt(0.0..13.9);
    let first = load_excerpt(THIRD_TURN);
    let mut second = first.resample(16_640).samples;
    second.chunks_mut(4).for_each(|frame| frame.rotate_left(2));
    let offset = audio.samples.len() - first.samples.len();
    audio.samples[offset..].iter_mut().zip(&second[4 * 1600..]).for_each(|(sample, other)| *sample += other);
    assert_speakers(
        &replay_audio(&audio, &[]),
        &[
            reference_text(FIRST_TURN),
            reference_text(SECOND_TURN),
            reference_text(THIRD_TURN),
            reference_text(THIRD_TURN),
        ],
    );
}

#[test]
fn dead_noisy_duplicate_clipped_and_delayed_channels_are_excluded_from_the_beam() {
    let audio = load_excerpt(0.0..13.9);
    let get_sample = |frame: usize, channel: usize| audio.samples[4 * frame + channel];
    let faulty_channels: [&dyn Fn(usize) -> f32; 5] = [
        &|_| 0.0,
        &|frame| 0.2 * (fastrand::Rng::with_seed(frame as u64).f32() - 0.5),
        &|frame| 0.5 * get_sample(frame, 1),
        &|frame| (40.0 * get_sample(frame, 2)).clamp(-0.9, 0.9),
        &|frame| get_sample(frame.saturating_sub(800), 3),
    ];
    let events = replay_audio(&append_channels(&audio, &faulty_channels), &[]);
    assert_speakers(&events, &[reference_text(FIRST_TURN), reference_text(SECOND_TURN), reference_text(THIRD_TURN)]);
    assert!((0..4).all(|channel| get_channel_conditions(&events, channel).is_empty()));
    for (channel, condition) in (4..).zip(["apart", "apart", "duplicate", "clipped", "foreign"]) {
        assert!(
            get_channel_conditions(&events, channel).contains(&condition),
            "{channel}: {:?}",
            get_channel_conditions(&events, channel)
        );
    }
}

#[test]
fn recovered_channel_is_used_again_and_speakers_keep_their_labels() {
    let mut audio = load_excerpt(0.0..18.0);
    audio.samples[4 * 72_000..4 * 146_000].iter_mut().step_by(4).for_each(|sample| *sample = 0.0);
    let events = replay_audio(&audio, &[]);
    assert_eq!(get_channel_conditions(&events, 0), ["apart", "good"]);
    assert_speakers(
        &events,
        &[
            format!("{} {}", reference_text(FIRST_TURN), reference_text(13.9..18.0)),
            reference_text(SECOND_TURN),
            reference_text(THIRD_TURN),
        ],
    );
}

#[test]
fn speakers_keep_their_labels_when_one_of_three_microphones_drops_out() {
    let mut audio = load_excerpt(0.0..18.0);
    audio.samples[4 * 146_000..4 * 160_000].iter_mut().step_by(4).for_each(|sample| *sample = 0.0);
    let events = replay_audio(&audio, &["--channels", "0,1,2"]);
    assert_eq!(get_channel_conditions(&events, 0), ["apart", "good"]);
    let utterances = build_transcript(&events);
    assert_eq!(utterances[0]["speaker"], utterances[utterances.len() - 1]["speaker"]);
    assert_wer_below(&reference_text(0.0..18.0), &join_text(&utterances), WER_LIMIT);
}

#[test]
fn far_end_of_a_call_is_transcribed_once() {
    // The second talker becomes a loudspeaker: a playback channel leads the microphones by 30 ms.
    let audio = load_excerpt(0.0..13.9);
    let playback =
        |frame: usize| if (79_000..144_000).contains(&frame) { audio.samples[4 * (frame + 480)] } else { 0.0 };
    for options in [&[][..], &["--set", "array.playback=4"]] {
        assert_speakers(
            &replay_audio(&append_channels(&audio, &[&playback]), options),
            &[reference_text(FIRST_TURN), reference_text(SECOND_TURN), reference_text(THIRD_TURN)],
        );
    }
}

#[test]
fn duplicated_mono_and_a_microphone_pair_lose_no_speech() {
    let mono = load_excerpt(FIRST_TWO_TURNS).to_mono();
    assert_speakers(
        &replay_audio(&append_channels(&mono, &[&|frame| mono.samples[frame]]), &[]),
        &[reference_text(FIRST_TURN), reference_text(SECOND_TURN)],
    );
    assert_speakers(
        &replay_audio(&load_excerpt(FIRST_TWO_TURNS), &["--channels", "0,2"]),
        &[reference_text(FIRST_TURN), reference_text(SECOND_TURN)],
    );
}

#[test]
fn presets_accept_six_channels_and_reject_four() {
    let six_channels = append_channels(&load_excerpt(FIRST_TURN), &[&|_| 0.0, &|_| 0.0]);
    for (preset, unused_count) in [("respeaker-usb-4mic", 1), ("respeaker-xvf3800", 2)] {
        let path = format!("{}/config/{preset}.toml", env!("CARGO_MANIFEST_DIR"));
        let mut audio = six_channels.clone();
        audio.samples.chunks_mut(6).for_each(|frame| frame.rotate_right(unused_count));
        let events = replay_audio(&audio, &["--config", &path]);
        assert_speakers(&events, &[reference_text(FIRST_TURN)]);
        assert!(build_transcript(&events)[0]["bearing"].is_u64());
        let output = create_command(&["transcribe", DEMO_MEETING_PATH, "--config", &path]).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("there are only 4"));
    }
}
