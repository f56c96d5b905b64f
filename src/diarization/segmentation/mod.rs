//! Cuts recognized words into phrases, which are short enough to have one speaker and are the unit of clustering.

mod activity;
mod change_detection;
mod context;

use std::collections::HashSet;
use std::ops::Range;

pub use activity::{SegmentationModel, SpeakerActivity};
pub use change_detection::has_recent_speaker_change;
pub use context::PrecedingSpeech;

use super::{FrameEmbeddings, SpeakerEmbedding};
use crate::types::{Time, TrackId, TrackKind, Turn, Word};
use change_detection::compute_change_score;

/// A longer pause ends a phrase, and so does a comma after `MIN_CLAUSE_DURATION`.
const MAX_PAUSE: Time = Time::from_millis(400);
const MIN_CLAUSE_DURATION: Time = Time::from_millis(2500);
const MAX_PHRASE_DURATION: Time = Time::from_millis(4000);
/// A phrase that is cut only for its length leaves at least this much on each side, if it can.
const MIN_PART_SECONDS: f32 = 1.5;
/// The speech that is compared on each side of a possible speaker change.
const EMBEDDING_CONTEXT: Time = Time::from_millis(3000);
const ACTIVITY_CONTEXT: Time = Time::from_millis(700);
/// A change score above this cuts a phrase.
const CHANGE_THRESHOLD: f32 = 0.2;
/// The weight of the segmentation model in the change score, and in the switch penalty.
const CONTINUITY_CHANGE_WEIGHT: f32 = 0.3;
const CONTINUITY_PENALTY_WEIGHT: f32 = 0.15;
/// The cost of a change of speaker after a sentence, at a pause inside one, and elsewhere inside one.
const SENTENCE_SWITCH_PENALTY: f32 = 0.04;
const PAUSE_SWITCH_PENALTY: f32 = 0.15;
const MID_SENTENCE_SWITCH_PENALTY: f32 = 0.25;
/// The switch penalty at which a boundary is evidence neither for one speaker nor for two.
const NEUTRAL_SWITCH_PENALTY: f32 = 0.12;
/// Without the segmentation model, the punctuation and the pauses alone are weaker evidence.
const TEXT_LINK_WEIGHT: f32 = 0.5;
/// A phrase with fewer distinct words is a backchannel or a sound.
const MIN_QUALIFYING_WORDS: usize = 3;

/// A few words that have one speaker.
#[derive(Clone, Default)]
pub struct Phrase {
    pub span: Range<Time>,
    pub embedding: SpeakerEmbedding,
    /// Whether it says enough to count toward a new speaker.
    pub can_create_speaker: bool,
    /// Whether it goes on with the sentence of the phrase before, without a pause.
    pub is_continuation: bool,
    /// The cost of giving it another speaker than the phrase before.
    pub switch_penalty: f32,
    /// The evidence at its start that it has the speaker of the phrase before. It adds to their clusters' affinity.
    pub link_score: f32,
}

/// Consecutive phrases of one track, which form one utterance unless their speaker changes.
#[derive(Clone)]
pub struct SpeakerSegment {
    pub track: TrackId,
    pub track_kind: TrackKind,
    pub word_count: usize,
    /// There is at least one.
    pub phrases: Vec<Phrase>,
}

/// Splits the `words` of `turns` at those turn boundaries where a sentence ends.
pub fn split_at_turns<'a>(words: &'a [Word], turns: &[Turn]) -> Vec<&'a [Word]> {
    let turn_boundaries: Vec<Time> =
        turns.array_windows().map(|[previous, next]| previous.end.midpoint(next.id.start)).collect();
    let is_turn_boundary = |previous: &Word, next: &Word| {
        turn_boundaries.iter().any(|boundary| (previous.midpoint()..next.midpoint()).contains(boundary))
    };
    words.chunk_by(|previous, next| !(previous.ends_sentence() && is_turn_boundary(previous, next))).collect()
}

/// Returns the time span of `words`, which must not be empty.
pub fn get_span(words: &[Word]) -> Range<Time> {
    words[0].start..words[words.len() - 1].end
}

/// The acoustic evidence about the speakers of one clip.
pub struct PhraseCutter<'a> {
    pub frames: &'a FrameEmbeddings,
    pub activity: &'a SpeakerActivity,
}

impl PhraseCutter<'_> {
    /// Returns the phrases of `words`, with their built-in embeddings. The speech before them has `previous_span`.
    pub fn cut_phrases(&self, words: &[Word], mut previous_span: Range<Time>) -> Vec<Phrase> {
        let mut parts = Vec::new();
        for clause in split_clauses(words) {
            self.split_clause(clause, &mut parts);
        }
        let mut phrases = Vec::new();
        let mut previous_word = None;
        for part in parts {
            previous_span = phrases.push_mut(self.create_phrase(part, previous_word, previous_span)).span.clone();
            previous_word = part.last();
        }
        phrases
    }

    /// Appends `words` to `parts`, cut at speaker changes and to at most `MAX_PHRASE_DURATION`.
    fn split_clause<'w>(&self, words: &'w [Word], parts: &mut Vec<&'w [Word]>) {
        let span = get_span(words);
        let boundaries = || (1..words.len()).filter(|&index| words[index - 1].start < words[index].start);
        let find_best = |get_score: &dyn Fn(usize) -> f32| {
            boundaries().map(|index| (index, get_score(index))).max_by(|(_, a), (_, b)| a.total_cmp(b))
        };
        let mut cut = find_best(&|index| self.score_change(span.clone(), words[index].start))
            .filter(|(_, score)| *score > CHANGE_THRESHOLD);
        if cut.is_none() && span.end - span.start > MAX_PHRASE_DURATION {
            cut = find_best(&|index| score_length_cut(words, index));
        }
        let Some((index, _)) = cut else { return parts.push(words) };
        self.split_clause(&words[..index], parts);
        self.split_clause(&words[index..], parts);
    }

    fn score_change(&self, span: Range<Time>, time: Time) -> f32 {
        let get_context = |duration| (time - duration).max(span.start)..(time + duration).min(span.end).max(time);
        let Range { start, end } = get_context(ACTIVITY_CONTEXT);
        compute_change_score(self.frames, get_context(EMBEDDING_CONTEXT), time)
            - CONTINUITY_CHANGE_WEIGHT * self.activity.compute_continuity(start..time, time..end).unwrap_or(0.0)
    }

    fn create_phrase(&self, words: &[Word], previous_word: Option<&Word>, previous_span: Range<Time>) -> Phrase {
        let span = get_span(words);
        let embedding = self.frames.pool(words.iter().map(|word| word.start..word.end));
        let (is_continuation, mut switch_penalty) = match previous_word.filter(|word| !word.ends_sentence()) {
            None => (false, SENTENCE_SWITCH_PENALTY),
            Some(word) if span.start - word.end > MAX_PAUSE => (false, PAUSE_SWITCH_PENALTY),
            Some(_) => (true, MID_SENTENCE_SWITCH_PENALTY),
        };
        let mut link_score = TEXT_LINK_WEIGHT * (switch_penalty - NEUTRAL_SWITCH_PENALTY);
        if let Some(continuity) = self.activity.compute_continuity(previous_span, span.clone()) {
            switch_penalty += CONTINUITY_PENALTY_WEIGHT * continuity;
            link_score = switch_penalty - NEUTRAL_SWITCH_PENALTY;
        }
        let can_create_speaker = count_distinct_words(words) >= MIN_QUALIFYING_WORDS;
        Phrase { span, embedding, can_create_speaker, is_continuation, switch_penalty, link_score }
    }
}

/// Splits `words` after each sentence, at long pauses, and at the commas that end a long clause.
fn split_clauses(words: &[Word]) -> Vec<&[Word]> {
    let mut clauses = Vec::new();
    let mut first_index = 0;
    for (index, [previous, next]) in words.array_windows().enumerate() {
        let ends_long_clause =
            previous.text.ends_with(',') && previous.end - words[first_index].start > MIN_CLAUSE_DURATION;
        let is_boundary = previous.ends_sentence() || next.start - previous.end > MAX_PAUSE || ends_long_clause;
        // A label applies from a time on, so words that start together stay together.
        if is_boundary && previous.start < next.start {
            clauses.push(&words[first_index..=index]);
            first_index = index + 1;
        }
    }
    clauses.push(&words[first_index..]);
    clauses
}

/// Scores a cut before `words[index]`. It prefers a pause or a comma, and then the middle.
fn score_length_cut(words: &[Word], index: usize) -> f32 {
    let span = get_span(words);
    let time = words[index].start;
    let to_seconds = |duration: Time| duration.seconds() as f32;
    let shortfall = (MIN_PART_SECONDS - to_seconds((time - span.start).min(span.end - time))).max(0.0);
    let comma_bonus = if words[index - 1].text.ends_with(',') { 0.3 } else { 0.0 };
    let offset = to_seconds(time.distance(span.start.midpoint(span.end)));
    to_seconds(time - words[index - 1].end) + comma_bonus - 0.5 * shortfall - 0.02 * offset
}

fn count_distinct_words(words: &[Word]) -> usize {
    let texts = words.iter().filter(|word| !word.is_unclear()).map(|word| word.strip_punctuation().to_lowercase());
    texts.collect::<HashSet<_>>().len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{TurnId, join_words, parse_words};

    fn join_parts(parts: Vec<&[Word]>) -> Vec<String> {
        parts.into_iter().map(join_words).collect()
    }

    #[test]
    fn joins_turns_only_where_a_sentence_continues() {
        let track = TrackId { source: 0, index: 0 };
        let ids = [0, 1000, 2000, 3000].map(|start| TurnId { start: Time::from_millis(start), track });
        let turns = ids.map(|id| Turn { id, end: id.start + Time::from_millis(900) });
        let words = parse_words("We@100-800 agreed.@1100-1800 Good.@2100-2400 Next.@2500-2800");
        assert_eq!(join_parts(split_at_turns(&words, &turns)), ["We agreed.", "Good. Next."]);
    }

    #[test]
    fn a_clause_ends_at_a_sentence_a_pause_or_a_late_comma() {
        let words = parse_words("Yes.@0-200 So,@200-500 we@500-700 all@1200-2000 agreed,@2000-3800 then@3800-4000");
        assert_eq!(join_parts(split_clauses(&words)), ["Yes.", "So, we", "all agreed,", "then"]);
    }
}
