//! `scribed lm`, on a few lines about a kitchen and an office.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const KITCHEN_TEXT: &str =
    "boil the water\nboil the rice\nstir the rice\n\nstir the soup\nsalt the soup\nsalt the water\n";
const OFFICE_TEXT: &str = "send the report\nread the report\nsend the invoice\nread the minutes\n";

/// A temporary working directory for `scribed lm`.
struct Workspace(TempDir);

impl Workspace {
    /// Creates a directory with both texts, and a trigram model of each.
    fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        for (name, text) in [("kitchen", KITCHEN_TEXT), ("office", OFFICE_TEXT)] {
            workspace.write_file(&format!("{name}.txt"), text);
            workspace.run_lm_json(&format!("train {name}.txt --output {name}.arpa"));
        }
        workspace
    }

    fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read_file(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// Bypasses `create_command`, since these commands must work with no acoustic model.
    fn run_lm(&self, arguments: &str) -> ProcessOutput {
        run_command(
            Command::new(env!("CARGO_BIN_EXE_scribed")).arg("lm").args(arguments.split(' ')).current_dir(&self.0),
        )
    }

    fn run_lm_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run_lm(arguments).assert_success()).unwrap()
    }

    fn measure_perplexity(&self, arguments: &str) -> f64 {
        self.run_lm_json(&format!("perplexity {arguments}"))["perplexity"].as_f64().unwrap()
    }
}

#[test]
fn perplexity_excludes_unknown_words_and_blank_lines() {
    let workspace = Workspace::new();
    workspace.write_file("tiny.arpa", include_str!("../text/tiny.arpa"));
    workspace.write_file("test.txt", "a b\n\nc b\n");
    let report = workspace.run_lm_json("perplexity tiny.arpa test.txt");
    let negative_log_probability: f64 = (0.2 + 0.15 + 0.05 + 0.125 + 0.6) + (0.7 + 0.125 + 0.6);
    assert!(
        (report["perplexity"].as_f64().unwrap() - 10f64.powf(negative_log_probability / 5.0)).abs() < 1e-5,
        "{report}"
    );
    assert_eq!((&report["unknown"], &report["tokens"]), (&json!(1), &json!(6)));
}

#[test]
fn line_endings_compression_and_normalized_case_do_not_change_the_model() {
    let workspace = Workspace::new();
    workspace.write_file("windows.txt", format!("\u{feff}{}", KITCHEN_TEXT.replace('\n', " \r\n")));
    workspace.write_file("written.txt", KITCHEN_TEXT.replace("boil", "Boil").replace('\n', ".\n"));
    workspace.run_lm_json("select kitchen.arpa kitchen.txt --fraction 1 --output zipped.txt.gz");
    assert!(workspace.read_file("zipped.txt.gz").starts_with(&[0x1f, 0x8b]));
    for text in ["windows.txt", "zipped.txt.gz", "--normalise written.txt"] {
        workspace.run_lm_json(&format!("train {text} --output again.arpa"));
        assert_eq!(workspace.read_file("again.arpa"), workspace.read_file("kitchen.arpa"), "{text}");
    }
}

#[test]
fn vocabulary_is_selected_by_count_and_by_list() {
    let workspace = Workspace::new();
    workspace.write_file("names.txt", "invoice\nzyntrex\n");
    for (options, unigram_count, unknown_count) in
        [("--min-count 2", 7, 2), ("--max-words 1", 4, 8), ("--max-words 1 --keep-words names.txt", 6, 7)]
    {
        assert_eq!(
            workspace.run_lm_json(&format!("train office.txt {options} --output x.arpa"))["ngrams"][0],
            unigram_count
        );
        assert_eq!(workspace.run_lm_json("perplexity x.arpa office.txt")["unknown"], unknown_count, "{options}");
    }
}

#[test]
fn multiwords_lower_the_perplexity_of_a_unigram_model() {
    let workspace = Workspace::new();
    workspace.run_lm_json("train --order 1 office.txt --output plain.arpa");
    workspace.run_lm_json("train --order 1 office.txt --multiwords 3 --output joined.arpa");
    assert!(String::from_utf8(workspace.read_file("joined.arpa")).unwrap().contains("\tsend_the\n"));
    assert_eq!(workspace.run_lm_json("perplexity joined.arpa office.txt")["tokens"], 16);
    assert!(
        workspace.measure_perplexity("joined.arpa office.txt")
            < 0.8 * workspace.measure_perplexity("plain.arpa office.txt")
    );
}

#[test]
fn fitted_weights_beat_fixed_weights_on_held_out_text() {
    let workspace = Workspace::new();
    workspace.write_file("held-out.txt", "boil the soup\nstir the water\nsalt the rice\nsend the minutes\n");
    let fit =
        workspace.run_lm_json("mix kitchen.arpa office.arpa --held-out held-out.txt --folds 4 --output fitted.arpa.gz");
    assert!(fit["weights"][0].as_f64().unwrap() > 0.6 && fit["fold_weights"][3][0].as_f64().unwrap() > 0.9, "{fit}");
    workspace.run_lm_json("mix kitchen.arpa office.arpa --weights 0.2,0.8 --output fixed.arpa");
    assert!(
        workspace.measure_perplexity("fitted.arpa.gz held-out.txt")
            < workspace.measure_perplexity("fixed.arpa held-out.txt")
    );
    assert_eq!(workspace.run_lm_json("perplexity fitted.arpa.gz held-out.txt")["unknown"], 0);
}

#[test]
fn pruning_everything_leaves_the_unigrams() {
    let workspace = Workspace::new();
    assert_eq!(workspace.run_lm_json("prune kitchen.arpa --threshold 1 --output x.arpa")["ngrams"], json!([10]));
    assert!(
        workspace.measure_perplexity("x.arpa kitchen.txt") > workspace.measure_perplexity("kitchen.arpa kitchen.txt")
    );
}

#[test]
fn selection_finds_in_domain_lines() {
    let workspace = Workspace::new();
    workspace.write_file("pool.txt", "send the minutes\nstir the water\nread the invoice\nboil the soup\n");
    for against in ["", " --against office.arpa"] {
        let lines = workspace.run_lm(&format!("select kitchen.arpa pool.txt --fraction 0.5{against}")).assert_success();
        assert_eq!(lines, "stir the water\nboil the soup\n");
    }
}

#[test]
fn selection_does_not_favor_lines_that_are_likely_in_any_domain() {
    let workspace = Workspace::new();
    workspace.write_file("chat.txt", "yeah\n".repeat(8) + KITCHEN_TEXT);
    workspace.write_file("pool.txt", "yeah\n".repeat(8) + OFFICE_TEXT + "stir the water\n");
    workspace.run_lm_json("train chat.txt --output chat.arpa");
    assert_eq!(workspace.run_lm("select chat.arpa pool.txt --fraction 0.05").assert_success(), "stir the water\n");
}

#[test]
fn each_user_error_gives_one_line_and_overwrites_no_file() {
    let workspace = Workspace::new();
    let original = workspace.read_file("office.arpa");
    workspace.write_file("blank.txt", "\n \n");
    workspace.write_file("cut.gz", [0x1f, 0x8b, 8, 0]);
    workspace.write_file("bad.arpa", include_str!("../text/tiny.arpa").replace("-0.7 b", "b -0.7"));
    for (arguments, substrings) in [
        ("train lost.txt --output office.arpa", ["cannot open lost.txt", "check the path"]),
        ("train blank.txt --output office.arpa", ["blank.txt", "has no words"]),
        ("train cut.gz --output office.arpa", ["cut.gz", "copy it again"]),
        ("train office.txt --output lost/x.arpa", ["cannot write lost/x.arpa", "check the directory"]),
        ("prune bad.arpa --output office.arpa", ["bad.arpa, line 12", "not a log10 weight"]),
        ("perplexity office.txt office.arpa", ["office.txt", "ARPA format"]),
        ("mix kitchen.arpa office.arpa --weights 1 --output office.arpa", ["--weights", "one weight for each"]),
    ] {
        workspace.run_lm(arguments).assert_failure(&substrings);
    }
    assert_eq!(workspace.read_file("office.arpa"), original);
}
