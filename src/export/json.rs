//! The JSON export. Its utterances have the same form as in events.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Document, Omission};
use crate::transcript::WireUtterance;
use crate::types::SpeakerId;

#[derive(Serialize)]
struct JsonDocument<'a> {
    recording: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a str>,
    utterances: Vec<WireUtterance<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    omissions: &'a [Omission],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    meeting_labels: &'a BTreeMap<SpeakerId, SpeakerId>,
}

pub fn format_json(document: &Document) -> String {
    let json = JsonDocument {
        recording: &document.recording,
        title: document.title.as_deref(),
        utterances: document.utterances.iter().map(WireUtterance::from).collect(),
        omissions: &document.omissions,
        meeting_labels: &document.meeting_labels,
    };
    serde_json::to_string(&json).expect("documents serialise") + "\n"
}
