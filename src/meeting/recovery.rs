//! The rules for a meeting that the last run of the daemon left unfinished, by a crash or a restart of the service.

use jiff::Timestamp;

use crate::recognizer::LoadState;
use crate::storage::StoredMeeting;
use crate::transcript::{EventPayload, StorageState};
use crate::types::{ChannelCondition, DeviceState, Time};

pub const UPLOAD_INTERRUPTED: &str = "the daemon stopped before the end of the recording";
/// After a longer outage, nobody expects the room to be listening.
const MAX_OUTAGE: Time = Time::from_millis(10 * 60_000);
/// How far the stored duration may be ahead of the wall clock.
const CLOCK_TOLERANCE: Time = Time::from_millis(5000);

/// Returns the time on the meeting's clock at which it goes on, or `None` if it must be closed.
pub fn get_resume_time(meeting: &StoredMeeting, now: Timestamp) -> Option<Time> {
    let duration = meeting.metadata.duration;
    let elapsed = Time::from_seconds(now.duration_since(meeting.metadata.started).as_secs_f64());
    // A wall clock that has been set back cannot tell how long the outage was.
    let is_recent = elapsed + CLOCK_TOLERANCE >= duration && elapsed - duration < MAX_OUTAGE;
    let was_ending = has_ending_event(meeting.events.iter().map(|event| &event.payload));
    (is_recent && !was_ending).then_some(elapsed.max(duration))
}

pub fn has_ending_event<'a>(mut payloads: impl Iterator<Item = &'a EventPayload>) -> bool {
    payloads.any(|payload| matches!(payload, EventPayload::Ending))
}

/// Returns the events that clear the alerts among `payloads`. The new run reports only what it finds itself.
pub fn get_state_resets<'a>(payloads: impl Iterator<Item = &'a EventPayload>) -> Vec<EventPayload> {
    let get_reset = |payload: &EventPayload| match *payload {
        EventPayload::Load { state: LoadState::Behind } => Some(EventPayload::Load { state: LoadState::Normal }),
        EventPayload::Storage { state: StorageState::Failing } => {
            Some(EventPayload::Storage { state: StorageState::Ok })
        }
        EventPayload::Device { source, state } if !matches!(state, DeviceState::Ok | DeviceState::Closed) => {
            Some(EventPayload::Device { source, state: DeviceState::Closed })
        }
        EventPayload::Channel { source, channel, condition } if condition != ChannelCondition::Good => {
            Some(EventPayload::Channel { source, channel, condition: ChannelCondition::Good })
        }
        _ => None,
    };
    payloads.filter_map(get_reset).collect()
}
