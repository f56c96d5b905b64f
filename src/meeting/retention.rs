//! Finds the meetings that are older than their room's `meetings.keep_days`.

use jiff::{SignedDuration, Timestamp};

use crate::config::Config;
use crate::storage::{StorageError, StorageReader};

/// Returns the id of each expired meeting, and the number of days that applies to it.
pub fn find_expired_meetings(
    reader: &StorageReader,
    config: &Config,
    now: Timestamp,
) -> Result<Vec<(String, usize)>, StorageError> {
    let get_keep_days = |config: &Config| config.meetings.keep_days.map(|days| days.get());
    let get_cutoff = |days: usize| now - SignedDuration::from_hours(24 * days as i64);
    let Some(min_days) = config.rooms.values().chain([config]).filter_map(get_keep_days).min() else {
        return Ok(Vec::new());
    };
    let mut expired = Vec::new();
    for meeting in reader.list_ended_meetings(get_cutoff(min_days))? {
        if let Some(days) = get_keep_days(config.rooms.get(&meeting.room).unwrap_or(config))
            && meeting.started < get_cutoff(days)
        {
            expired.push((meeting.id, days));
        }
    }
    Ok(expired)
}
