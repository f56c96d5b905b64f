//! The output formats and output directory of `transcribe`.

use std::fs;

use crate::support::*;

/// One line, cue or utterance of an output, with its times in seconds.
#[derive(Debug, PartialEq)]
struct Entry {
    start: f64,
    end: f64,
    text: String,
}

/// Parses `HH:MM:SS`, `decimal_separator` and three digits into seconds.
fn parse_timestamp(timestamp: &str, decimal_separator: char) -> f64 {
    assert!(timestamp.len() == 12 && timestamp[8..].starts_with(decimal_separator), "{timestamp}");
    timestamp.replace(decimal_separator, ".").split(':').fold(0.0, |seconds, part| 60.0 * seconds + parse_number(part))
}

fn parse_number(field: &str) -> f64 {
    field.parse().unwrap()
}

fn parse_line(format: &str, line: &str) -> Entry {
    match (format, &line.split(' ').collect::<Vec<_>>()[..]) {
        ("text", [timestamp, "Speaker", _number, words @ ..]) => {
            let start = parse_timestamp(&format!("{}.000", timestamp.trim_matches(['[', ']'])), '.');
            Entry { start, end: start, text: words.join(" ") }
        }
        ("stm", ["my_board", "1", _, start, end, words @ ..]) => {
            Entry { start: parse_number(start), end: parse_number(end), text: words.join(" ") }
        }
        ("ctm", ["my_board", "1", start, duration, word, confidence]) if parse_number(confidence) <= 1.0 => {
            let start = parse_number(start);
            Entry { start, end: start + parse_number(duration), text: word.to_string() }
        }
        ("rttm", ["SPEAKER", "my_board", "1", start, duration, "<NA>", "<NA>", _, "<NA>", "<NA>"]) => {
            let start = parse_number(start);
            Entry { start, end: start + parse_number(duration), text: String::new() }
        }
        _ => panic!("invalid {format} line: {line}"),
    }
}

fn parse_cue(cue: &str, decimal_separator: char) -> Entry {
    let (times, payload) = cue.split_once('\n').unwrap();
    let (start, end) = times.split_once(" --> ").unwrap();
    let (_speaker, text) = payload.split_once(':').unwrap();
    Entry {
        start: parse_timestamp(start, decimal_separator),
        end: parse_timestamp(end, decimal_separator),
        text: text.into(),
    }
}

/// Parses `output` as a consumer of `format` would, and panics if it is malformed.
fn parse_entries(format: &str, output: &str) -> Vec<Entry> {
    match format {
        "json" => {
            let document = &parse_json_lines(output)[0];
            assert_eq!(document["recording"], "my board");
            let to_entry = |utterance: &serde_json::Value| {
                let [start, end] = ["start", "end"].map(|field| utterance[field].as_f64().unwrap());
                Entry { start, end, text: utterance["text"].as_str().unwrap().into() }
            };
            as_slice(&document["utterances"]).iter().map(to_entry).collect()
        }
        "srt" => {
            let blocks = output.split_terminator("\n\n").zip(1..);
            blocks.map(|(block, number)| parse_cue(block.strip_prefix(&format!("{number}\n")).unwrap(), ',')).collect()
        }
        "vtt" => {
            let blocks = output.strip_prefix("WEBVTT\n\n").unwrap().split_terminator("\n\n");
            blocks.map(|block| parse_cue(block, '.')).collect()
        }
        _ => output.lines().map(|line| parse_line(format, line)).collect(),
    }
}

fn join_entries(entries: &[Entry]) -> String {
    entries.iter().map(|entry| entry.text.as_str()).collect::<Vec<_>>().join(" ")
}

const FORMATS: [&str; 7] = ["text", "json", "stm", "ctm", "rttm", "srt", "vtt"];

#[test]
fn every_format_contains_the_speech_on_stdout_and_in_the_output_directory() {
    let directory = tempfile::tempdir().unwrap();
    let file = load_excerpt(FIRST_TURN).to_mono().write_wav(&directory, "my board.wav");
    let output_directory = directory.path().join("new/directory");
    for format in FORMATS {
        let stdout = run_command(&mut create_command(&["transcribe", &file, "--format", format])).assert_success();
        let entries = parse_entries(format, &stdout);
        assert!(entries.is_sorted_by_key(|entry| entry.start), "{stdout}");
        assert!(entries.iter().all(|entry| entry.start <= entry.end && entry.end <= FIRST_TURN.end + 0.1), "{stdout}");
        assert!(entries[0].start < 1.0 && (format == "text" || entries[entries.len() - 1].end > 3.5), "{stdout}");
        if format != "rttm" {
            assert_wer_below(&reference_text(FIRST_TURN), &join_entries(&entries), WER_LIMIT);
        }
        if let Some((_, name)) =
            [("text", "my board.txt"), ("vtt", "my board.vtt")].iter().find(|(candidate, _)| *candidate == format)
        {
            assert_eq!(
                run_command(
                    create_command(&["transcribe", &file, "--format", format, "--output"]).arg(&output_directory)
                )
                .assert_success(),
                ""
            );
            assert_eq!(fs::read_to_string(output_directory.join(name)).unwrap(), stdout);
        }
    }
}

#[test]
fn unreadable_file_does_not_stop_a_batch() {
    let directory = tempfile::tempdir().unwrap();
    load_excerpt(FIRST_TURN).to_mono().write_wav(&directory, "first.wav");
    load_excerpt(SECOND_TURN).to_mono().write_wav(&directory, "last.wav");
    fs::write(directory.path().join("bad.wav"), "minutes").unwrap();
    run_command(
        create_command(&["transcribe", "first.wav", "bad.wav", "last.wav", "--output=out"]).current_dir(&directory),
    )
    .assert_failure(&["bad.wav"]);
    for (name, span) in [("out/first.txt", FIRST_TURN), ("out/last.txt", SECOND_TURN)] {
        let entries = parse_entries("text", &fs::read_to_string(directory.path().join(name)).unwrap());
        assert_wer_below(&reference_text(span), &join_entries(&entries), WER_LIMIT);
    }
    assert!(!directory.path().join("out/bad.txt").exists());
}

#[test]
fn empty_recording_gives_an_empty_transcript() {
    let directory = tempfile::tempdir().unwrap();
    for audio in [load_excerpt(0.0..0.0), load_excerpt(0.0..0.0).to_mono()] {
        let file = audio.write_wav(&directory, "my board.wav");
        for format in FORMATS {
            assert_eq!(
                parse_entries(
                    format,
                    &run_command(&mut create_command(&["transcribe", &file, "--format", format])).assert_success()
                ),
                []
            );
        }
        let events = parse_json_lines(&run_command(&mut create_replay_command("1", &[&file])).assert_success());
        assert!(events.len() == 2 && has_ended(&events));
    }
}
