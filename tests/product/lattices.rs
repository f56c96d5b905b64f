//! Lattices, N-best lists and word alternatives.

use std::fs;

use serde_json::Value;

use crate::support::*;

#[test]
fn lattices_contain_the_transcript_and_uncertain_words_have_alternatives() {
    let directory = tempfile::tempdir().unwrap();
    // Two people talk at once on one microphone.
    let file = load_excerpt(18.0..26.1).to_mono().write_wav(&directory, "board.wav");
    let output =
        run_command(create_command(&["transcribe", &file, "--format=json", "--lattices=out"]).current_dir(&directory))
            .assert_success();
    let utterances = parse_utterances(&output);
    let words = collect_words(&utterances);
    let get_confidence = |hypothesis: &Value| hypothesis["confidence"].as_f64().unwrap();
    assert!(words.iter().any(|word| !as_slice(&word["alternatives"]).is_empty()));
    assert!(
        words
            .iter()
            .all(|word| get_confidence(word) + as_slice(&word["alternatives"]).iter().map(get_confidence).sum::<f64>()
                < 1.005)
    );

    let read_output = |name: &str| fs::read_to_string(directory.path().join("out").join(name)).unwrap();
    let slf = read_output("board-00001.slf");
    let n_best = read_output("board-00001.nbest");
    let count_lines = |prefix: &str| slf.lines().filter(|line| line.starts_with(prefix)).count();
    assert!(
        slf.contains(&format!("N={} L={}\n", count_lines("I="), count_lines("J="))) && slf.contains("W=think "),
        "{slf}"
    );
    let scores: Vec<f64> = n_best.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
    assert!(scores.len() > 1 && scores.is_sorted_by(|a, b| a >= b) && n_best.contains("I think so"), "{n_best}");
}
