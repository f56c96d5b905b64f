//! The spans of a meeting that its transcript lacks.

use std::ops::Range;

use serde::Serialize;

use crate::transcript::EventPayload;
use crate::types::Time;

/// The names of the fields and the causes are public, in the JSON export.
#[derive(Debug, Serialize)]
pub struct Omission {
    pub cause: OmissionCause,
    pub start: Time,
    /// `None` if the room never went back on the record.
    pub end: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OmissionCause {
    AudioLost,
    OffRecord,
}

/// Returns the omissions in the order of their starts.
pub fn find_omissions<'a>(payloads: impl Iterator<Item = &'a EventPayload>) -> Vec<Omission> {
    let mut gaps = Vec::new();
    let mut off_record = Vec::new();
    let mut off_record_since = None;
    for payload in payloads {
        match *payload {
            EventPayload::Gap { start, end } if start < end => gaps.push(start..end),
            // A restart announces the state again.
            EventPayload::Record { is_off_record: true, time } => _ = off_record_since.get_or_insert(time),
            EventPayload::Record { is_off_record: false, time } => {
                if let Some(start) = off_record_since.take() {
                    off_record.push(Omission { cause: OmissionCause::OffRecord, start, end: Some(time) });
                }
            }
            _ => {}
        }
    }
    off_record.extend(off_record_since.map(|start| Omission { cause: OmissionCause::OffRecord, start, end: None }));

    let to_omission =
        |gap: Range<Time>| Omission { cause: OmissionCause::AudioLost, start: gap.start, end: Some(gap.end) };
    let mut omissions: Vec<_> = merge_overlapping(gaps).into_iter().map(to_omission).chain(off_record).collect();
    omissions.sort_by_key(|omission| omission.start);
    omissions
}

/// Each of a room's sources reports an outage that they share, so their gaps overlap.
fn merge_overlapping(mut gaps: Vec<Range<Time>>) -> Vec<Range<Time>> {
    gaps.sort_by_key(|gap| gap.start);
    let mut merged: Vec<Range<Time>> = Vec::new();
    for gap in gaps {
        match merged.last_mut() {
            Some(last) if gap.start <= last.end => last.end = last.end.max(gap.end),
            _ => merged.push(gap),
        }
    }
    merged
}
