//! Word error rate (WER), and assertions on it.

use serde_json::Value;

use super::group_text_by_speaker;

/// Allows a WER of up to 20%: enough for any spelling of the right speech, and far below the WER of other speech.
pub const WER_LIMIT: usize = 21;

fn normalize_words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace(|character: char| character.is_ascii_punctuation(), "");
    text.split_whitespace().map(String::from).collect()
}

/// Returns the WER in percent, rounded up, ignoring case and punctuation.
pub fn compute_wer(reference: &str, hypothesis: &str) -> usize {
    let reference = normalize_words(reference);
    let hypothesis = normalize_words(hypothesis);
    // One row of the Levenshtein distance matrix.
    let mut row: Vec<usize> = (0..=hypothesis.len()).collect();
    for reference_word in &reference {
        let previous_row = row.clone();
        row[0] += 1;
        for (index, hypothesis_word) in hypothesis.iter().enumerate() {
            let substitution = previous_row[index] + usize::from(reference_word != hypothesis_word);
            let deletion = previous_row[index + 1] + 1;
            let insertion = row[index] + 1;
            row[index + 1] = substitution.min(deletion).min(insertion);
        }
    }
    (100 * row[hypothesis.len()]).div_ceil(reference.len())
}

/// Asserts that [`compute_wer`] is strictly below `limit_percent`.
#[track_caller]
pub fn assert_wer_below(reference: &str, hypothesis: &str, limit_percent: usize) {
    let wer = compute_wer(reference, hypothesis);
    assert!(
        wer < limit_percent,
        "WER {wer}% is not below {limit_percent}%\nreference: {reference}\nhypothesis: {hypothesis}"
    );
}

#[track_caller]
pub fn assert_no_word_errors(reference: &str, hypothesis: &str) {
    assert_wer_below(reference, hypothesis, 1);
}

/// Asserts one speaker for each of `references`, in order of appearance, each with a WER below `WER_LIMIT`.
#[track_caller]
pub fn assert_speakers(events: &[Value], references: &[String]) {
    let hypotheses = group_text_by_speaker(events);
    assert_eq!(hypotheses.len(), references.len(), "{hypotheses:#?}");
    for (reference, hypothesis) in references.iter().zip(&hypotheses) {
        assert_wer_below(reference, hypothesis, WER_LIMIT);
    }
}
