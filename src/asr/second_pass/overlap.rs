//! Removes the duplicate words at a cut in a long turn, where the segments on both sides decode the same audio.

use foldhash::HashMap;

use crate::frontend::{ExtractionSpec, SPLIT_OVERLAP, Segment};
use crate::types::{Time, TrackId, Word};

#[derive(Default)]
pub struct OverlapTrimmer {
    /// For each track whose latest segment ended at a cut, the last word before the cut.
    last_words: HashMap<TrackId, Word>,
}

impl OverlapTrimmer {
    /// Removes the `words` that belong to the segment before or after `segment`.
    ///
    /// The two sides of a cut give a word different times, so the later segment resumes after the last word of the
    /// earlier one, and uses the time of the cut only if there is no such word.
    pub fn trim_words(&mut self, segment: &Segment, words: &mut Vec<Word>) {
        // The spans of an array's segments are fitted to the speech, and never overlap.
        if matches!(segment.extraction, ExtractionSpec::Array { .. }) {
            return;
        }
        let cuts = segment.get_split_bounds();
        let track = segment.turns[0].id.track;
        let duplicate_count = match self.last_words.remove(&track) {
            Some(last_word) if last_word.end + SPLIT_OVERLAP > cuts.start => last_word.count_covered_words(words),
            _ => words.partition_point(|word| word.midpoint() < cuts.start),
        };
        words.drain(..duplicate_count);
        words.retain(|word| word.midpoint() < cuts.end);
        if cuts.end < Time::MAX
            && let Some(last_word) = words.last()
        {
            self.last_words.insert(track, last_word.clone());
        }
    }
}
