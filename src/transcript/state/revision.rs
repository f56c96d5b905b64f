//! Replaces the finals of a transcript by the second pass's utterances.

use std::ops::Range;

use super::Transcript;
use crate::recognizer::RevisedUtterance;
use crate::transcript::{EventPayload, RetractReason, Utterance, UtteranceState};
use crate::types::{Time, Turn, TurnId, Word};

/// A run of revised words.
struct Replacement {
    segment_id: usize,
    utterance: Utterance,
    /// The edited final that stays in place of these words, if there is one.
    edited_id: Option<u64>,
    /// Whether a person has set the speaker.
    is_attributed: bool,
}

/// Returns whether `part`, which the first pass may have split off, lies in `turn`.
fn contains_part(turn: &Turn, part: &TurnId) -> bool {
    part.track == turn.id.track && (turn.id.start..turn.end).contains(&part.start)
}

impl Transcript {
    /// Replaces each final of `turns` by the revised utterance that overlaps it most, or retracts it if none does.
    /// The words in the time of an edited final are dropped, and those of a reassigned final keep its speaker.
    pub(super) fn apply_revision(
        &mut self,
        turns: &[Turn],
        revised: Vec<RevisedUtterance>,
        crosstalk_times: &[Time],
    ) -> Vec<EventPayload> {
        let bearing = turns.iter().find_map(|turn| self.bearings.get(&turn.id).copied());
        let parts = self.get_final_spans(turns);
        let find_edited_id = |word: &Word| {
            let mut edited_parts = parts.iter().filter(|(id, _)| self.edited_ids.contains(id));
            edited_parts.find(|(_, span)| span.contains(&word.midpoint())).map(|(id, _)| *id)
        };
        // The second pass may extend a turn, so a word can lie outside all parts.
        let get_assigned_speaker = |word: &Word| {
            let time = word.midpoint();
            let (id, _) = parts.iter().min_by_key(|(_, span)| (span.start - time).max(time - span.end))?;
            Some(self.log.get_utterance(*self.attributed_ids.get(id)?)?.speaker)
        };

        let mut replacements = Vec::new();
        for RevisedUtterance { segment_id, speaker, words } in revised {
            let get_key = |word: &Word| (find_edited_id(word), get_assigned_speaker(word));
            for run in words.chunk_by(|previous, next| get_key(previous) == get_key(next)) {
                let (edited_id, assigned_speaker) = get_key(&run[0]);
                let speaker = assigned_speaker.unwrap_or(speaker);
                let utterance = self.create_utterance(speaker, UtteranceState::Revised, bearing, run.into());
                replacements.extend(utterance.map(|utterance| Replacement {
                    segment_id,
                    utterance,
                    edited_id,
                    is_attributed: assigned_speaker.is_some(),
                }));
            }
        }

        let mut payloads = Vec::new();
        for old in self.release_turns(turns).into_iter().filter_map(|id| self.log.get_utterance(id)) {
            let get_overlap = |new: &Utterance| new.end.min(old.end) - new.start.max(old.start);
            let unedited = replacements.iter_mut().filter(|new| new.edited_id.is_none()).map(|new| &mut new.utterance);
            let overlapping = unedited.filter(|new| get_overlap(new) > Time::ZERO);
            if let Some(successor) = overlapping.max_by_key(|new| get_overlap(new)) {
                successor.replaces.push(old.id);
            } else {
                let was_crosstalk = crosstalk_times.iter().any(|time| (old.start..old.end).contains(time));
                let reason = if was_crosstalk { RetractReason::Crosstalk } else { RetractReason::NoSpeech };
                payloads.push(EventPayload::Retract { id: old.id, reason });
            }
        }
        for Replacement { segment_id, mut utterance, edited_id, is_attributed } in replacements {
            if let Some(id) = edited_id {
                self.segments.push(segment_id, id);
                continue;
            }
            utterance.id =
                if utterance.replaces.is_empty() { self.allocate_id() } else { utterance.replaces.remove(0) };
            self.segments.push(segment_id, utterance.id);
            if is_attributed {
                self.attributed_ids.insert(utterance.id);
            } else {
                self.attributed_ids.remove(&utterance.id);
            }
            payloads.push(EventPayload::Utterance(utterance));
        }
        payloads
    }

    /// Returns the id of each final of `turns` and its whole part of its turn, since word times are approximate.
    fn get_final_spans(&self, turns: &[Turn]) -> Vec<(u64, Range<Time>)> {
        let mut spans = Vec::new();
        for turn in turns {
            let parts: Vec<_> = self.unrevised_ids.iter().filter(|(part, _)| contains_part(turn, part)).collect();
            let ends = parts.iter().skip(1).map(|(part, _)| part.start).chain([turn.end]);
            spans.extend(parts.iter().zip(ends).map(|((part, id), end)| (**id, part.start..end)));
        }
        spans
    }

    /// Forgets `turns`. Returns the ids that clients have seen for them, except those whose words a person has set.
    pub(super) fn release_turns(&mut self, turns: &[Turn]) -> Vec<u64> {
        let is_in_turns = |part: &TurnId| turns.iter().any(|turn| contains_part(turn, part));
        self.bearings.retain(|turn, _| !is_in_turns(turn));
        let ids = self.unrevised_ids.extract_if(.., |part, _| is_in_turns(part)).map(|(_, id)| id);
        ids.filter(|id| !self.edited_ids.contains(id)).collect()
    }
}
