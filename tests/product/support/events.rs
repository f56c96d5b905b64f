//! Parses events, and builds the transcript from them as a client would.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

/// Returns the utterances of the first recording in a JSON export.
pub fn parse_utterances(export: &str) -> Vec<Value> {
    as_slice(&parse_json_lines(export)[0]["utterances"]).into()
}

/// Returns the elements of a JSON array, or none if the field is absent.
pub fn as_slice(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn get_seq(event: &Value) -> u64 {
    event["seq"].as_u64().unwrap()
}

/// Returns whether the last of `events` ends the meeting.
pub fn has_ended(events: &[Value]) -> bool {
    events.last().is_some_and(|event| event["type"] == "meeting" && event["state"] == "ended")
}

/// Applies `events` to an empty transcript, and returns its utterances sorted by time.
pub fn build_transcript(events: &[Value]) -> Vec<Value> {
    let mut utterances_by_id = BTreeMap::new();
    for event in events {
        for id in as_slice(&event["replaces"]) {
            utterances_by_id.remove(&id.as_u64());
        }
        if event["type"] == "utterance" {
            utterances_by_id.insert(event["id"].as_u64(), event.clone());
        } else if event["type"] == "retract" {
            utterances_by_id.remove(&event["id"].as_u64());
        }
    }
    let mut utterances: Vec<Value> = utterances_by_id.into_values().collect();
    let get_span = |utterance: &Value| (utterance["start"].as_f64(), utterance["end"].as_f64());
    utterances.sort_by(|a, b| get_span(a).partial_cmp(&get_span(b)).unwrap());
    utterances
}

/// Joins the `text` fields of utterances or words with spaces.
pub fn join_text(items: &[Value]) -> String {
    items.iter().map(|item| item["text"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Returns the text of the transcript after `events`.
pub fn get_transcript_text(events: &[Value]) -> String {
    join_text(&build_transcript(events))
}

/// Returns the text of every utterance event in `state`, superseded or not.
pub fn get_text_in_state(events: &[Value], state: &str) -> String {
    join_text(&events.iter().filter(|event| event["state"] == state).cloned().collect::<Vec<_>>())
}

/// Returns the words of all `utterances`.
pub fn collect_words(utterances: &[Value]) -> Vec<&Value> {
    utterances.iter().flat_map(|utterance| as_slice(&utterance["words"])).collect()
}

/// Returns the fields of `utterances` that must not depend on how the audio arrived.
pub fn get_deterministic_fields(utterances: &[Value]) -> Vec<Value> {
    let fields = ["speaker", "state", "start", "end", "words"];
    utterances.iter().map(|utterance| json!(fields.map(|field| &utterance[field]))).collect()
}

/// Returns each speaker's text, in the order of their first utterances.
pub fn group_text_by_speaker(events: &[Value]) -> Vec<String> {
    let mut groups: Vec<Vec<Value>> = Vec::new();
    for utterance in build_transcript(events) {
        match groups.iter_mut().find(|group| group[0]["speaker"] == utterance["speaker"]) {
            Some(group) => group.push(utterance),
            None => groups.push(vec![utterance]),
        }
    }
    groups.iter().map(|group| join_text(group)).collect()
}
