//! Robustness: difficult audio causes neither deletions nor hallucinations, in `transcribe` and `replay` alike.

use std::f32::consts::TAU;

use serde_json::Value;

use crate::support::*;

fn map_samples(mut audio: Audio, transform: impl Fn(f32) -> f32) -> Audio {
    audio.samples.iter_mut().for_each(|sample| *sample = transform(*sample));
    audio
}

/// Replays `audio`, asserts that both the finals and the revised text equal `reference`, and returns the events.
/// The revised text of a replay is that of `transcribe`, as `repeatability` shows.
#[track_caller]
fn assert_exact_replay(reference: &str, audio: &Audio) -> Vec<Value> {
    let events = replay_audio(audio, &[]);
    assert_no_word_errors(reference, &get_transcript_text(&events));
    assert_no_word_errors(reference, &get_text_in_state(&events, "final"));
    events
}

#[test]
fn digital_silence_before_inside_and_after_speech_changes_no_word() {
    let zeros = create_silence(1.0);
    let [head, tail] = [4.7..6.45, 6.45..9.3].map(|span| load_excerpt(span).to_mono());
    assert_exact_replay(
        &reference_text(SECOND_TURN),
        &zeros.concat(&head).concat(&create_silence(0.2)).concat(&tail).concat(&zeros),
    );

    let mut gated = load_excerpt(SECOND_TURN).to_mono();
    let is_quiet = |block: &&mut [f32]| block.iter().all(|sample| sample.abs() < 0.02);
    gated.samples.chunks_mut(800).filter(is_quiet).for_each(|block| block.fill(0.0));
    assert_exact_replay(&reference_text(SECOND_TURN), &gated);
}

#[test]
fn single_word_and_words_at_the_clip_edges_are_kept() {
    let words = transcribe_audio(&load_excerpt(SECOND_TURN).to_mono(), &[])[0]["words"].clone();
    let [start, end] =
        [(0, "start"), (4, "end")].map(|(word, edge)| SECOND_TURN.start + words[word][edge].as_f64().unwrap());
    assert_exact_replay("most of it is working", &load_excerpt(start..end).to_mono());
    assert_exact_replay("yes", &create_silence(0.5).concat(&synthesize_speech("en", "Yes.")));
}

#[test]
fn no_ending_is_hallucinated_when_audio_stops_mid_sentence() {
    let utterances = transcribe_audio(&load_excerpt(SECOND_TURN).to_mono(), &[]);
    let all_words = collect_words(&utterances);
    for end in [6.9, 7.6, 8.3] {
        let events = replay_audio(&load_excerpt(SECOND_TURN.start..end).to_mono(), &[]);
        let started_count =
            all_words.iter().filter(|word| SECOND_TURN.start + word["start"].as_f64().unwrap() < end).count();
        let revised = get_transcript_text(&events);
        let finals = get_text_in_state(&events, "final");
        assert!(
            (started_count - 1..=started_count).contains(&revised.split(' ').count()),
            "{started_count} words started before the cut: {revised}"
        );
        assert!(finals.split(' ').count() <= started_count, "{started_count} words started before the cut: {finals}");
    }
}

#[test]
fn gain_dc_offset_and_clipping_change_no_word_and_clipping_is_reported() {
    let audio = load_excerpt(SECOND_TURN).to_mono();
    let reports_clipping =
        |events: Vec<Value>| events.iter().any(|event| event["type"] == "clipping" && event["channel"] == 0);
    assert!(!reports_clipping(assert_exact_replay(
        &reference_text(SECOND_TURN),
        &map_samples(audio.clone(), |sample| 0.03 * sample + 0.2)
    )));
    let peak = audio.samples.iter().fold(0.0, |peak, sample| sample.abs().max(peak));
    assert!(reports_clipping(assert_exact_replay(
        &reference_text(SECOND_TURN),
        &map_samples(audio, |sample| (4.0 * sample / peak).clamp(-1.0, 1.0))
    )));
}

#[test]
fn quiet_talker_right_after_a_loud_one_is_transcribed() {
    let quiet = map_samples(load_excerpt(4.95..9.3).to_mono(), |sample| 0.03 * sample);
    let events = replay_audio(&load_excerpt(0.0..4.3).to_mono().concat(&quiet), &[]);
    let strip_loud_turn = |hypothesis: String| hypothesis.split_once("website").expect(&hypothesis).1.to_owned();
    let revised = strip_loud_turn(get_transcript_text(&events));
    let finals = strip_loud_turn(get_text_in_state(&events, "final"));
    assert_no_word_errors(&reference_text(SECOND_TURN), &revised);
    // The VAD's gain control takes half a second to adapt, which costs the first pass two words of thirteen.
    assert_wer_below(&reference_text(SECOND_TURN), &finals, 17);
}

#[test]
fn speech_without_a_pause_loses_and_repeats_no_word_at_segment_boundaries() {
    let spans = [5.0..9.0, 9.65..13.4, 26.5..29.75, 30.4..34.5];
    let audio = spans
        .iter()
        .map(|span| load_excerpt(span.clone()).to_mono())
        .reduce(|joined, next| joined.concat(&next))
        .unwrap();
    let events = replay_audio(&audio, &["--set=segment.longest_turn_ms=6000", "--set=revision.longest_join_ms=6000"]);
    let reference = spans.map(reference_text).join(" ");
    let hypothesis = get_transcript_text(&events);
    assert_eq!(hypothesis.split(' ').count(), reference.split(' ').count(), "{hypothesis}");
    assert_wer_below(&reference, &hypothesis, 5);
}

#[test]
fn silence_fan_hum_typing_and_music_give_no_words() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut lowpassed = 0.0;
    let compute_tone = |frequency: f32, time: f32| {
        (1..10u8).map(|n| (TAU * frequency * f32::from(n) * time).sin() / f32::from(n)).sum::<f32>()
    };
    let get_note_frequency =
        |time: f32| 220.0 * 2f32.powf([0.0, 4.0, 7.0, 2.0, 9.0, 5.0, 12.0][(time * 2.5) as usize % 7] / 12.0);
    let audio = synthesize_signal(40.0, |time| {
        let white_noise = rng.f32() - 0.5;
        lowpassed = 0.95 * lowpassed + white_noise;
        3e-4 * white_noise
            + match (time / 8.0) as usize {
                0 => 0.0,
                1 => 0.03 * lowpassed,
                2 => 0.05 * compute_tone(50.0, time),
                3 => white_noise * (-150.0 * ((time + 0.03 * (7.0 * time).sin()) % 0.17)).exp(),
                _ => 0.1 * compute_tone(get_note_frequency(time), time % 0.4) * (-3.0 * (time % 0.4)).exp(),
            }
    });
    let events = replay_audio(&audio, &[]);
    assert_eq!(get_transcript_text(&events), "");
    assert_eq!(get_text_in_state(&events, "final"), "");
}

#[test]
fn unintelligible_speech_has_low_confidence() {
    let mut reversed = load_excerpt(5.0..9.0).to_mono();
    reversed.samples.chunks_mut(3200).for_each(<[f32]>::reverse);
    let utterances = transcribe_audio(
        &load_excerpt(FIRST_TURN).to_mono().concat(&reversed).concat(&load_excerpt(THIRD_TURN).to_mono()),
        &[],
    );
    let words = collect_words(&utterances);
    let garbled = words.iter().filter(|word| (4.7..8.5).contains(&word["start"].as_f64().unwrap()));
    let confidences: Vec<_> = garbled.map(|word| word["confidence"].as_f64().unwrap()).collect();
    assert!(
        !confidences.is_empty() && confidences.iter().sum::<f64>() < 0.6 * confidences.len() as f64,
        "{}",
        join_text(&utterances)
    );
}

#[test]
fn sentence_split_by_a_pause_is_rejoined() {
    let [head, tail] = [4.7..6.05, 6.05..9.3].map(|span| load_excerpt(span).to_mono());
    let events = replay_audio(&head.concat(&load_excerpt(0.0..0.55).to_mono()).concat(&tail), &[]);
    let revised = build_transcript(&events);
    assert_eq!((events.iter().filter(|event| event["state"] == "final").count(), revised.len()), (2, 1));
    let text = join_text(&revised);
    assert!(
        text.starts_with("Most") && text.matches(['.', '?']).count() == 1 && !text[1..].contains(char::is_uppercase),
        "{text}"
    );
}

#[test]
fn non_finite_samples_do_not_affect_later_audio() {
    let directory = tempfile::tempdir().unwrap();
    for mut audio in [load_excerpt(FIRST_TWO_TURNS).to_mono(), load_excerpt(FIRST_TWO_TURNS)] {
        let channels = audio.format.channel_count;
        let path = directory.path().join("room.wav");
        let invalid_values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX].into_iter().cycle();
        for (sample, value) in audio.samples[70_000 * channels..][..99].iter_mut().zip(invalid_values) {
            *sample = value;
        }
        let spec = hound::WavSpec {
            channels: channels as u16,
            sample_rate: 16_000,
            bits_per_sample: 32,
            sample_format: hound::SampleFormat::Float,
        };
        let mut writer = hound::WavWriter::create(&path, spec).unwrap();
        for &sample in &audio.samples {
            writer.write_sample(sample).unwrap();
        }
        writer.finalize().unwrap();
        assert_wer_below(&reference_text(FIRST_TWO_TURNS), &join_text(&transcribe_file(&path, &[])), WER_LIMIT);
    }
}
