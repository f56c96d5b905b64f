//! NIST's formats for scoring: STM (utterances), CTM (words) and RTTM (speakers).

use super::Document;
use crate::transcript::Utterance;
use crate::types::Word;

/// The formats split their fields at white space.
fn escape_field(text: &str) -> String {
    text.replace(char::is_whitespace, "_")
}

pub fn format_stm(document: &Document) -> String {
    let recording = escape_field(&document.recording);
    let format_line = |utterance @ Utterance { start, end, text, .. }: &Utterance| {
        format!("{recording} 1 {} {start} {end} {text}\n", escape_field(&utterance.get_name_or_label()))
    };
    document.utterances.iter().map(format_line).collect()
}

pub fn format_ctm(document: &Document) -> String {
    let recording = escape_field(&document.recording);
    let mut words: Vec<&Word> = document.utterances.iter().flat_map(|utterance| &utterance.words).collect();
    words.retain(|word| !word.is_unclear() && !word.strip_punctuation().is_empty());
    words.sort_by_key(|word| word.start);
    // A scorer would count "agreed," as a wrong word.
    let format_line = |word @ Word { start, end, confidence, .. }: &Word| {
        format!("{recording} 1 {start} {} {} {confidence:.3}\n", *end - *start, word.strip_punctuation())
    };
    words.into_iter().map(format_line).collect()
}

pub fn format_rttm(document: &Document) -> String {
    let recording = escape_field(&document.recording);
    let format_line = |utterance @ Utterance { start, end, .. }: &Utterance| {
        let speaker = escape_field(&utterance.get_name_or_label());
        format!("SPEAKER {recording} 1 {start} {} <NA> <NA> {speaker} <NA> <NA>\n", *end - *start)
    };
    document.utterances.iter().map(format_line).collect()
}
