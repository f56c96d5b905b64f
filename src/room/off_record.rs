//! When a room was off the record. Remote audio arrives late, so the mute flag alone cannot tell what to drop.

use std::time::{Duration, Instant};

/// No remote source's audio arrives later than this.
const SPAN_TTL: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct OffRecordSpan {
    pub start: Instant,
    /// `None` while the room is still off the record.
    pub end: Option<Instant>,
}

#[derive(Default)]
pub struct OffRecordSpans {
    spans: Vec<OffRecordSpan>,
}

impl OffRecordSpans {
    pub fn set_off_record(&mut self, is_off_record: bool, now: Instant) {
        self.spans.retain(|span| span.end.is_none_or(|end| now < end + SPAN_TTL));
        match self.spans.last_mut().filter(|span| span.end.is_none()) {
            None if is_off_record => self.spans.push(OffRecordSpan { start: now, end: None }),
            Some(open_span) if !is_off_record => open_span.end = Some(now),
            _ => {}
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = OffRecordSpan> {
        self.spans.iter().copied()
    }
}
