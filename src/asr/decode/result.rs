//! The decoding attempts for one clip, and the detection of speech that they missed.
//!
//! Given two speakers, or a quiet one next to a loud one, the model often deletes one of them and the rest of the clip.
//! A *gap* is a span without words. A *missed span* is a gap in which the VAD finds speech; it is decoded again.

use std::ops::Range;

use ndarray::Array2;

use super::hallucinations::remove_hallucinations;
use super::vad_scores::VadScores;
use super::{Clip, DecodeMode, Lattice};
use crate::dsp::{HOP_TIME, is_non_speech, normalize_level};
use crate::types::{Time, Word, mean_confidence};

/// A gap is a missed span if it holds this much speech.
const MIN_MISSED_SPEECH: Time = Time::from_millis(600);
/// A missed span that is longer than this, and whose retry failed, is retried in two halves.
const MAX_UNSPLIT_SPAN: Time = Time::from_millis(2500);
/// A retry is accepted if its words have this mean confidence.
const MIN_RETRY_CONFIDENCE: f32 = 0.5;
/// Speech that stays without words is marked as unclear if it lasts `MIN_UNCLEAR_SPEECH` with no longer pause than
/// `MAX_UNCLEAR_PAUSE`.
const MIN_UNCLEAR_SPEECH: Time = Time::from_millis(1000);
const MAX_UNCLEAR_PAUSE: Time = Time::from_millis(200);
/// The model hallucinates up to this many words on music or typing.
const MAX_HALLUCINATED_WORDS: usize = 4;
/// A clip without words is taken for speech if it starts less than `RECENT_WORD_WINDOW` after the stream's last word,
/// or if a rejected retry had `MIN_REJECTED_WORDS`.
const RECENT_WORD_WINDOW: Time = Time::from_millis(5000);
const MIN_REJECTED_WORDS: usize = 3;

/// One run of the encoder and the search over a clip or a slice of it.
pub(super) struct DecodeAttempt {
    pub encoding: Array2<f32>,
    pub lattice: Lattice,
}

impl DecodeAttempt {
    fn extract_words(&self) -> Vec<Word> {
        let mut words = self.lattice.find_best_words();
        remove_hallucinations(&mut words, self.lattice.span.end);
        words
    }
}

/// An attempt that supplies the words of `span`, which is the whole clip or a missed span.
pub(super) struct AcceptedAttempt {
    pub span: Range<Time>,
    pub attempt: DecodeAttempt,
}

/// The output of the search for one clip, before its words are selected.
pub struct DecodeResult {
    pub(super) mode: DecodeMode,
    span: Range<Time>,
    /// The first is the attempt on the whole clip.
    pub(super) attempts: Vec<AcceptedAttempt>,
    /// The merged best paths of `attempts`.
    words: Vec<Word>,
    attempted_spans: Vec<Range<Time>>,
    /// The largest word count of a retry that was rejected for its low confidence.
    max_rejected_word_count: usize,
    /// Empty until they are needed.
    pub(super) vad_scores: VadScores,
    /// Whether the clip is noise or music, so that any words are hallucinations.
    pub(super) is_non_speech: bool,
}

/// Replaces the `words` whose midpoints lie in `span` by the `replacement` words whose midpoints do.
pub(super) fn splice_words(words: &mut Vec<Word>, span: &Range<Time>, mut replacement: Vec<Word>) {
    let start_index = words.partition_point(|word| word.midpoint() < span.start);
    let end_index = words.partition_point(|word| word.midpoint() < span.end);
    replacement.retain(|word| span.contains(&word.midpoint()));
    // Word times are imprecise, so the replacement may repeat the words on either side of the span.
    if let Some(previous) = words[..start_index].last() {
        replacement.drain(..previous.count_covered_words(&replacement));
    }
    if let Some(next) = words.get(end_index) {
        replacement.pop_if(|last| next.is_same_occurrence(last));
    }
    words.splice(start_index..end_index.max(start_index), replacement);
}

impl DecodeResult {
    pub(super) fn new(mode: DecodeMode, clip: Clip, attempt: DecodeAttempt) -> Self {
        let span = attempt.lattice.span.clone();
        let words = attempt.extract_words();
        Self {
            mode,
            span: span.clone(),
            is_non_speech: words.len() <= MAX_HALLUCINATED_WORDS && is_non_speech(&normalize_level(clip.audio)),
            words,
            attempted_spans: vec![span.clone()],
            max_rejected_word_count: 0,
            vad_scores: VadScores::default(),
            attempts: vec![AcceptedAttempt { span, attempt }],
        }
    }

    /// Returns the encoder output for the whole clip, with one row for each encoder frame.
    pub fn encoding(&self) -> &Array2<f32> {
        &self.attempts[0].attempt.encoding
    }

    /// Returns the missed spans of `clip` that should be retried, and records them as attempted.
    pub(super) fn take_missed_spans(&mut self, clip: Clip) -> Vec<Range<Time>> {
        if self.is_non_speech {
            return Vec::new();
        }
        let mut gaps = find_gaps(&self.words, clip.span(), MIN_MISSED_SPEECH).peekable();
        // Most clips have no long gap, and only the second pass has another use for the VAD scores.
        if self.vad_scores.is_empty() && (self.mode == DecodeMode::SecondPass || gaps.peek().is_some()) {
            self.vad_scores = VadScores::compute(clip);
        }
        let mut missed_spans = Vec::new();
        for gap in gaps {
            let speech_duration = HOP_TIME * self.vad_scores.find_speech_hops(gap.clone()).count();
            if speech_duration < MIN_MISSED_SPEECH {
                continue;
            }
            if !self.attempted_spans.contains(&gap) {
                missed_spans.push(gap);
            } else if gap.end - gap.start > MAX_UNSPLIT_SPAN {
                let midpoint = gap.start.midpoint(gap.end);
                missed_spans.extend([gap.start..midpoint, midpoint..gap.end]);
            }
        }
        self.attempted_spans.extend_from_slice(&missed_spans);
        missed_spans
    }

    /// Accepts `attempt` for the missed `span` if its words there reach `MIN_RETRY_CONFIDENCE`.
    pub(super) fn add_retry(&mut self, span: Range<Time>, attempt: DecodeAttempt) {
        let mut words = attempt.extract_words();
        words.retain(|word| span.contains(&word.midpoint()));
        if mean_confidence(&words) >= MIN_RETRY_CONFIDENCE {
            splice_words(&mut self.words, &span, words);
            self.attempts.push(AcceptedAttempt { span, attempt });
        } else {
            self.max_rejected_word_count = self.max_rejected_word_count.max(words.len());
        }
    }

    /// Inserts a placeholder into `words` for each run of speech that has no words.
    ///
    /// The VAD takes music for speech too, so a clip without any words needs further evidence: a recent
    /// `last_word_end`, or a retry that was rejected with several words.
    pub(super) fn mark_unclear_speech(&self, words: &mut Vec<Word>, last_word_end: Option<Time>) {
        let has_recent_word = last_word_end.is_some_and(|end| self.span.start - end < RECENT_WORD_WINDOW);
        if words.is_empty() && !has_recent_word && self.max_rejected_word_count < MIN_REJECTED_WORDS {
            return;
        }
        let gaps: Vec<_> = find_gaps(words, self.span.clone(), MIN_UNCLEAR_SPEECH).collect();
        for gap in gaps {
            let hop_times: Vec<Time> =
                self.vad_scores.find_speech_hops(gap).filter(|time| self.vad_scores.is_near_field(*time)).collect();
            for run in hop_times.chunk_by(|earlier, later| *later - *earlier <= MAX_UNCLEAR_PAUSE) {
                if HOP_TIME * run.len() >= MIN_UNCLEAR_SPEECH {
                    let span = run[0]..run[run.len() - 1];
                    splice_words(words, &span, vec![Word::unclear(span.clone())]);
                }
            }
        }
    }
}

/// Returns the parts of `span` that hold none of `words` and last at least `min_duration`.
fn find_gaps(words: &[Word], span: Range<Time>, min_duration: Time) -> impl Iterator<Item = Range<Time>> {
    let starts = std::iter::once(span.start).chain(words.iter().map(|word| word.end));
    let ends = words.iter().map(|word| word.start).chain([span.end]);
    starts.zip(ends).map(|(start, end)| start..end).filter(move |gap| gap.end - gap.start >= min_duration)
}
