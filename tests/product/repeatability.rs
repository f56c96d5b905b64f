//! The transcript depends on the audio and the settings, never on thread count, replay speed or chunk size.

use scribed::config::Config;
use scribed::frontend::{FrontEnd, FrontEndEvent};
use scribed::types::TurnEvent;
use serde_json::Value;

use crate::support::*;

fn replay_file(file: &str, speed: &str) -> Vec<Value> {
    build_transcript(&parse_json_lines(&run_command(&mut create_replay_command(speed, &[file])).assert_success()))
}

/// `wer_limit` applies to `OVERLAP_EXCERPT`, which has 42 words. Each limit allows one more error than was measured.
fn assert_deterministic(select_channels: fn(Audio) -> Audio, wer_limit: usize) {
    let directory = tempfile::tempdir().unwrap();
    let overlap_file = select_channels(load_excerpt(OVERLAP_EXCERPT)).write_wav(&directory, "overlap.wav");
    let expected = transcribe_file(&overlap_file, &["--threads=2"]);
    assert_wer_below(&reference_text(OVERLAP_EXCERPT), &join_text(&expected), wer_limit);
    assert_eq!(
        get_deterministic_fields(&transcribe_file(&overlap_file, &["--threads=1"])),
        get_deterministic_fields(&expected),
        "one thread"
    );
    assert_eq!(
        get_deterministic_fields(&replay_file(&overlap_file, "1000")),
        get_deterministic_fields(&expected),
        "a fast replay"
    );

    let first_turn_file = select_channels(load_excerpt(FIRST_TURN)).write_wav(&directory, "first-turn.wav");
    assert_eq!(
        get_deterministic_fields(&replay_file(&first_turn_file, "1")),
        get_deterministic_fields(&transcribe_file(&first_turn_file, &["--threads=2"])),
        "a live replay"
    );
}

#[test]
fn transcript_is_deterministic_on_one_channel() {
    // The measured WER is 9.5%: four overlapped words are deleted.
    assert_deterministic(|audio| audio.to_mono(), 13);
}

#[test]
fn transcript_is_deterministic_on_four_channels() {
    // The measured WER is 4.8%: one substitution and one insertion in the overlap.
    assert_deterministic(|audio| audio, 9);
}

/// Returns the closed turns and the segments of `audio`, in order.
/// `next_chunk_size` picks the frame count of each push.
fn run_front_end(
    audio: &Audio,
    next_chunk_size: &mut dyn FnMut() -> usize,
) -> (Vec<impl PartialEq + use<>>, Vec<impl PartialEq + use<>>) {
    let mut turns = Vec::new();
    let mut segments = Vec::new();
    let mut emit = |event| match event {
        FrontEndEvent::Turn(TurnEvent::Closed(turn)) => turns.push(turn),
        FrontEndEvent::Segment(segment) => segments.push((segment.turns, segment.samples)),
        _ => {}
    };
    let mut front_end = FrontEnd::new(0, audio.format, &Config::default().front_end_options()).unwrap();
    let mut remaining = &audio.samples[..];
    while !remaining.is_empty() {
        front_end.push(
            remaining.split_off(..remaining.len().min(next_chunk_size() * audio.format.channel_count)).unwrap(),
            &mut emit,
        );
    }
    front_end.finish(&mut emit);
    (turns, segments)
}

#[test]
fn any_chunking_gives_the_same_turns_and_segments() {
    // The excerpt contains overlapped speech, and ends in the middle of a turn.
    let array = load_excerpt(4.7..28.0);
    for audio in [array.to_mono(), array.to_mono().resample(44_100), array.resample(44_100), array] {
        let expected = run_front_end(&audio, &mut || audio.samples.len());
        let (turns, segments) = &expected;
        assert!(turns.len() >= 2 && segments.len() >= 2, "{}", audio.format);
        for (seed, max_chunk_size) in [3, 300, 5_000, 100_000].into_iter().enumerate() {
            let mut rng = fastrand::Rng::with_seed(seed as u64);
            assert!(
                run_front_end(&audio, &mut || rng.usize(..=max_chunk_size)) == expected,
                "{}, seed {seed}",
                audio.format
            );
        }
    }
}
