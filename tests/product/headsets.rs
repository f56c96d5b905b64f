//! Headset and call layouts, and automatic layout detection.

use std::ops::Range;

use scribed::audio::AudioFormat;
use serde_json::Value;

use crate::support::*;

fn get_layouts(events: &[Value]) -> Vec<&str> {
    events.iter().filter_map(|event| event["layout"].as_str()).collect()
}

/// Simulates one headset channel for each of `wearers`, who each have pairs of a start time and a demo meeting span.
/// Every channel picks up the other wearers 6 ms late, scaled by `crosstalk_gain`.
fn simulate_headsets(wearers: &[&[(f64, Range<f64>)]], seconds: f64, crosstalk_gain: f32) -> Audio {
    let channels = wearers.len();
    let frames = (seconds * 16_000.0) as usize;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut samples: Vec<f32> = (0..frames * channels).map(|_| 2e-4 * (rng.f32() - 0.5)).collect();
    for (wearer, turns) in wearers.iter().enumerate() {
        for (start, span) in *turns {
            for (frame, sample) in ((start * 16_000.0) as usize..).zip(load_excerpt(span.clone()).to_mono().samples) {
                for channel in 0..channels {
                    let (delay, gain) = if channel == wearer { (0, 1.0) } else { (96, crosstalk_gain) };
                    samples[(frame + delay) * channels + channel] += gain * sample;
                }
            }
        }
    }
    Audio { format: AudioFormat { sample_rate: 16_000, channel_count: channels }, samples }
}

#[test]
fn headset_speech_is_transcribed_once_under_the_wearers_name() {
    let audio = simulate_headsets(&[&[(0.0, FIRST_TURN)], &[(3.0, SECOND_TURN)], &[]], 8.0, 0.15);
    let events = replay_audio(&audio, &[]);
    assert_eq!(get_layouts(&events), ["headsets"]);
    assert_speakers(&events, &[reference_text(FIRST_TURN), reference_text(SECOND_TURN)]);

    let directory = tempfile::tempdir().unwrap();
    let file = audio.write_wav(&directory, "board.wav");
    let vtt = run_command(&mut create_command(&["transcribe", &file, "--format=vtt", "--names", "Ana María,<Ben>,Cy"]))
        .assert_success();
    assert!(vtt.contains("<v Ana María>Ana María: Good") && vtt.contains("<v &lt;Ben&gt;>&lt;Ben&gt;: Most"), "{vtt}");
    run_command(&mut create_command(&["transcribe", &file, "--names", "Ana,Ben"]))
        .assert_failure(&["2 names", "3 channels"]);
}

#[test]
fn quiet_overlapped_words_and_identical_words_from_two_wearers_are_kept() {
    let mut quiet = simulate_headsets(&[&[], &[(2.0, 14.2..15.8)]], 9.0, 0.1);
    let loud = simulate_headsets(&[&[(0.0, SECOND_TURN), (4.0, THIRD_TURN)], &[]], 9.0, 0.1);
    quiet.samples.iter_mut().zip(&loud.samples).for_each(|(quiet, loud)| *quiet = 0.3 * *quiet + loud);
    assert_speakers(&replay_audio(&quiet, &[]), &[reference_text(4.7..13.9), "that is good news".into()]);

    let mut unison = simulate_headsets(&[&[(0.0, FIRST_TURN), (4.7, THIRD_TURN)], &[]], 10.0, 0.1);
    let other = simulate_headsets(&[&[], &[(4.6, THIRD_TURN)]], 10.0, 0.1).resample(16_480);
    unison.samples.iter_mut().zip(&other.samples).for_each(|(sample, other)| *sample += other);
    assert_speakers(
        &replay_audio(&unison, &[]),
        &[format!("{} {}", reference_text(FIRST_TURN), reference_text(THIRD_TURN)), reference_text(THIRD_TURN)],
    );
}

#[test]
fn auto_layout_detects_a_call_duplicated_mono_an_array_and_a_change_of_layout() {
    let call = simulate_headsets(&[&[(0.0, FIRST_TURN)], &[(4.0, SECOND_TURN)]], 9.0, 0.0);
    let events = replay_audio(&call, &[]);
    assert_eq!(get_layouts(&events).last(), Some(&"call"));
    assert_speakers(&events, &[reference_text(FIRST_TURN), reference_text(SECOND_TURN)]);
    assert_eq!(get_layouts(&replay_audio(&load_excerpt(FIRST_TURN), &[])), ["array"]);

    let mut doubled = load_excerpt(THIRD_TURN).to_mono();
    doubled.samples = doubled.samples.iter().flat_map(|&sample| [sample; 2]).collect();
    doubled.format.channel_count = 2;
    let events = replay_audio(
        &doubled.concat(&simulate_headsets(&[&[(0.0, FIRST_TURN)], &[(4.0, SECOND_TURN)]], 9.0, 0.1)),
        &[],
    );
    assert_eq!(get_layouts(&events), ["single", "headsets"]);
    assert_wer_below(
        &format!("{} {}", reference_text(THIRD_TURN), reference_text(FIRST_TWO_TURNS)),
        &get_transcript_text(&events),
        WER_LIMIT,
    );
}
