//! Full-text search of the utterances of all meetings.

use std::cmp::Reverse;
use std::collections::HashMap;

use rusqlite::{Connection, Row};

use super::reader::{parse_event, parse_metadata};
use super::{MeetingMetadata, StorageError, StorageReader};
use crate::transcript::Utterance;

/// A shorter prefix matches too many words to be quick or useful.
const MIN_PREFIX_CHARS: usize = 3;

pub struct SearchHit {
    pub meeting: MeetingMetadata,
    pub utterance: Utterance,
}

impl StorageReader {
    /// Returns the utterances that have all words of `query`, of which the last may be a prefix.
    /// The newest meeting comes first, and its utterances are in the order in which they were spoken.
    pub fn search(&self, query: &str, limit: u32) -> Result<Vec<SearchHit>, StorageError> {
        let Some(expression) = build_match_expression(query) else { return Ok(Vec::new()) };
        let parse_hit = |row: &Row| {
            let meeting = parse_metadata(row)?;
            let utterance = parse_event(row)?.and_then(|event| event.utterance().cloned());
            Ok(utterance.map(|utterance| SearchHit { meeting, utterance }))
        };
        self.run_query(|connection| {
            let snapshot = connection.unchecked_transaction()?;
            let mut select_hit = snapshot.prepare_cached(
                "SELECT meetings.*, seq, meeting, json FROM events JOIN meetings ON id = meeting WHERE seq = ?",
            )?;
            let mut hits = Vec::new();
            for seq in find_matches(&snapshot, &expression, limit as usize)? {
                hits.extend(select_hit.query_row([seq], parse_hit)?);
            }
            hits.sort_by_cached_key(|SearchHit { meeting, utterance }| {
                (Reverse((meeting.started, meeting.id.clone())), utterance.start)
            });
            Ok(hits)
        })
    }
}

/// Quotes each word, so that nothing in `query` is taken for an FTS5 operator.
fn build_match_expression(query: &str) -> Option<String> {
    let words: Vec<&str> = query.split([' ', '\0']).filter(|word| word.contains(char::is_alphanumeric)).collect();
    let wildcard = if words.last()?.chars().count() >= MIN_PREFIX_CHARS { "*" } else { "" };
    let quoted: Vec<String> = words.iter().map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect();
    Some(quoted.join(" ") + wildcard)
}

/// Returns the `seq` of up to `limit` matching events, from the newest meetings that have any.
///
/// The index yields matches by falling `seq`, where an edit puts a line of an old meeting first. A meeting's matches
/// are complete once the index has passed its first event, so only the matches down to there are read.
fn find_matches(connection: &Connection, expression: &str, limit: usize) -> rusqlite::Result<Vec<i64>> {
    let mut select_matches = connection.prepare_cached(
        "SELECT seq, meeting FROM search JOIN events ON seq = search.rowid WHERE search MATCH ? ORDER BY search.rowid DESC",
    )?;
    let mut select_meetings = connection.prepare_cached(
        "SELECT (SELECT min(seq) FROM events WHERE meeting = id), id FROM meetings ORDER BY started DESC, id DESC",
    )?;
    let mut matches = select_matches.query_map([expression], |row| <(i64, String)>::try_from(row))?;
    let mut next_match = matches.next().transpose()?;
    let mut seqs_by_meeting: HashMap<String, Vec<i64>> = HashMap::new();
    let mut seqs = Vec::new();
    for meeting in select_meetings.query_map([], |row| <(Option<i64>, String)>::try_from(row))? {
        if seqs.len() >= limit || next_match.is_none() && seqs_by_meeting.is_empty() {
            break;
        }
        let (Some(first_seq), id) = meeting? else { continue };
        while let Some((seq, meeting_id)) = next_match.take_if(|(seq, _)| *seq >= first_seq) {
            seqs_by_meeting.entry(meeting_id).or_default().push(seq);
            next_match = matches.next().transpose()?;
        }
        seqs.extend(seqs_by_meeting.remove(&id).unwrap_or_default());
    }
    seqs.truncate(limit);
    Ok(seqs)
}
