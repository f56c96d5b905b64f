//! Input files on the command line: piped, truncated, oddly named, or one for each microphone.

use std::{fs, path::Path, process::Command};

use crate::support::*;

/// Runs the shell command `line`, in which `$0` is the program.
fn run_shell(directory: impl AsRef<Path>, line: &str) -> ProcessOutput {
    load_model();
    run_command(Command::new("sh").args(["-c", line, env!("CARGO_BIN_EXE_scribed")]).current_dir(directory))
}

/// Returns the name and the text of each recording in the JSON output `json`.
fn parse_recordings(json: &str) -> Vec<(String, String)> {
    let get_name = |line: &serde_json::Value| line["recording"].as_str().unwrap().to_owned();
    parse_json_lines(json).iter().map(|line| (get_name(line), join_text(as_slice(&line["utterances"])))).collect()
}

#[test]
fn piped_input_is_transcribed_without_a_warning() {
    let directory = tempfile::tempdir().unwrap();
    load_excerpt(FIRST_TURN).to_mono().write_wav(&directory, "in.wav");
    for format in ["wav", "webm"] {
        let line = format!("ffmpeg -v error -i in.wav -f {format} - | \"$0\" transcribe - --format json");
        let output = run_shell(&directory, &line);
        assert_eq!(output.stderr, "");
        let (name, text) = parse_recordings(&output.assert_success()).remove(0);
        assert_eq!(name, "stdin");
        assert_wer_below(&reference_text(FIRST_TURN), &text, WER_LIMIT);
    }
}

#[test]
fn mp4_with_a_trailing_index_can_be_redirected_but_not_piped() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.m4a"), convert_audio(&create_chirp(8_000, 1), "ffmpeg -i in.wav out.m4a"))
        .unwrap();
    run_shell(&directory, "cat a.m4a | \"$0\" transcribe -").assert_failure(&["standard input", "give its path"]);
    run_shell(&directory, "\"$0\" transcribe - < a.m4a").assert_success();
    run_shell(&directory, "\"$0\" transcribe - - < a.m4a").assert_failure(&["only once"]);
}

#[test]
fn truncated_file_is_transcribed_with_a_warning() {
    let directory = tempfile::tempdir().unwrap();
    let mut audio = load_excerpt(FIRST_TURN).to_mono();
    // Faint noise follows, so that the cut falls after the words at any bit rate.
    let mut rng = fastrand::Rng::with_seed(1);
    audio.samples.extend((0..4 * audio.samples.len()).map(|_| (rng.f32() - 0.5) / 500.0));
    let names = ["a.wav", "b.flac", "c.mp3", "d.opus", "e.webm"];
    for name in names {
        let bytes = convert_audio(&audio, &format!("ffmpeg -i in.wav out.{name}"));
        fs::write(directory.path().join(name), &bytes[..bytes.len() * 6 / 10]).unwrap();
    }
    let output = run_command(create_command(&["transcribe", "--format=json"]).args(names).current_dir(&directory));
    assert!(names.iter().all(|name| output.stderr.contains(&format!("{name} is cut off"))), "{}", output.stderr);
    let recordings = parse_recordings(&output.assert_success());
    assert_eq!(recordings.len(), names.len());
    for (_, text) in &recordings {
        assert_wer_below(&reference_text(FIRST_TURN), text, WER_LIMIT);
    }
}

#[test]
fn unusual_file_names_give_distinct_parsable_recording_names() {
    let directory = tempfile::tempdir().unwrap();
    let files = ["a b.wav", "a_b.WAV", ";; Réunion\n2.Wav"]
        .map(|name| load_excerpt(0.0..1.5).to_mono().write_wav(&directory, name));
    for (format, column) in [("stm", 0), ("ctm", 0), ("rttm", 1)] {
        let stdout = run_command(create_command(&["transcribe", "--format", format]).args(&files)).assert_success();
        let rows: Vec<Vec<_>> = stdout.lines().map(|line| line.split_whitespace().collect()).collect();
        assert!(rows.iter().all(|row| row[column + 1] == "1"), "{stdout}");
        let mut names: Vec<_> = rows.iter().map(|row| row[column]).collect();
        names.dedup();
        assert_eq!(names, ["a_b", "a_b-2", "___Réunion_2"]);
    }
}

#[test]
fn two_files_with_one_stem_get_two_outputs() {
    let directory = tempfile::tempdir().unwrap();
    let files = ["board.wav", "board.wave"].map(|name| load_excerpt(0.0..0.0).write_wav(&directory, name));
    run_command(create_command(&["transcribe", "--output=out"]).args(files).current_dir(&directory)).assert_success();
    assert!(["out/board.txt", "out/board-2.txt"].iter().all(|name| directory.path().join(name).exists()));
}

#[test]
fn one_file_per_microphone_equals_one_multichannel_file() {
    let directory = tempfile::tempdir().unwrap();
    let array_audio = load_excerpt(FIRST_TURN);
    let files = [0, 1, 2, 3].map(|channel| {
        let microphone = Audio { samples: array_audio.samples[channel..].to_vec(), ..array_audio }.to_mono();
        microphone.write_wav(&directory, &format!("board.Array1-0{channel}.wav"))
    });
    let expected = run_command(&mut create_command(&[
        "transcribe",
        "--format=json",
        &array_audio.write_wav(&directory, "board.wav"),
    ]))
    .assert_success();
    assert_eq!(
        run_command(create_command(&["transcribe", "--format=json", "--together"]).args(&files)).assert_success(),
        expected
    );
    let events =
        parse_json_lines(&run_command(create_replay_command("100", &["--together"]).args(&files)).assert_success());
    assert!(events.iter().all(|event| event["room"] == "board"));
    assert_wer_below(&reference_text(FIRST_TURN), &get_transcript_text(&events), WER_LIMIT);
}

#[test]
fn replay_plays_the_readable_files_and_exits_with_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let output = run_command(
        create_replay_command("100", &["lost.wav", &load_excerpt(0.0..0.1).write_wav(&directory, "good.wav")])
            .current_dir(&directory),
    );
    assert!(output.status.code() == Some(1) && output.stderr.contains("cannot open lost.wav"));
    assert!(has_ended(&parse_json_lines(&output.stdout)));
}

#[cfg(target_os = "linux")]
#[test]
fn progress_bar_is_erased_before_each_output_line() {
    let directory = tempfile::tempdir().unwrap();
    let bytes = fs::read(load_excerpt(FIRST_TWO_TURNS).to_mono().write_wav(&directory, "in.wav")).unwrap();
    fs::write(directory.path().join("in.wav"), &bytes[..bytes.len() / 2]).unwrap();
    let terminal_output =
        run_shell(&directory, "TERM=xterm script -qec \"'$0' transcribe in.wav\" /dev/null").assert_success();
    assert!(terminal_output.contains("%, ") && terminal_output.contains(" left"), "{terminal_output:?}");
    // What remains of each row after the terminal has applied the erase-line sequences.
    let rows: Vec<_> = terminal_output.split('\n').map(|row| row.rsplit("\x1b[2K").next().unwrap()).collect();
    assert!(rows.iter().all(|row| !row.contains(" left")), "{terminal_output:?}");
    assert!(rows.iter().any(|row| row.contains("cut off")) && rows.iter().any(|row| row.starts_with("[00:00:00]")));
}
