//! The first pass over one open turn: its audio, its sliding window, and when it needs a partial or a final.
//!
//! The model is not a streaming model, so each partial encodes the whole window again.

use serde::Deserialize;

use super::decode::{Clip, StablePrefix};
use super::model::FRAME_DURATION;
use crate::types::{Bounded, Time, Word};

/// Less audio than this gives the model nothing to decode.
const MIN_PARTIAL_AUDIO: Time = Time::from_millis(400);
/// The audio after the last word is decoded on its own once it is this long, up to `MAX_TAIL`.
const MIN_TAIL: Time = Time::from_millis(500);
const MAX_TAIL: Time = Time::from_millis(3000);
/// No partial starts this close to the predicted end of a turn, since the final would have to wait for it.
const END_GUARD: Time = Time::from_millis(150);
/// Partials that are this late show that the processor has no time to spare.
const LAG_THRESHOLD: Time = Time::from_millis(300);
/// Under load the window shrinks, but not below this.
const MIN_WINDOW: Time = Time::from_millis(4000);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FirstPassSettings {
    pub update_ms: Bounded<80, 2000>,
    pub window_ms: Bounded<4000, 20_000>,
    pub hold_back_ms: Bounded<0, 1000>,
    pub stable_after_ms: Bounded<200, 5000>,
}

/// The hypotheses of one partial.
pub struct PartialHypothesis {
    /// The words of [`OpenTurn::get_window`].
    pub window: Vec<Word>,
    /// The words of [`OpenTurn::get_tail`], if there was one.
    pub tail: Vec<Word>,
}

pub struct OpenTurn {
    pub start: Time,
    pub audio: Vec<f32>,
    pub is_closed: bool,
    pub caption: StablePrefix,
    predicted_end: Option<Time>,
    /// The audio position at which the next partial became due, and how late the last one was.
    due_since: Option<Time>,
    last_lag: Time,
    window_start: Time,
    /// Where the window ended at the last partial.
    decoded_to: Time,
    /// The end of the last word that the window gave.
    last_word_end: Time,
}

impl OpenTurn {
    pub fn new(start: Time) -> Self {
        Self {
            start,
            audio: Vec::new(),
            is_closed: false,
            caption: StablePrefix::default(),
            predicted_end: None,
            due_since: None,
            last_lag: Time::ZERO,
            window_start: start,
            decoded_to: start,
            last_word_end: start,
        }
    }

    pub fn end(&self) -> Time {
        self.start + Time::from_samples(self.audio.len())
    }

    pub fn append_audio(&mut self, samples: &[f32], predicted_end: Option<Time>, settings: &FirstPassSettings) {
        self.audio.extend(samples);
        self.predicted_end = predicted_end.filter(|end| *end > self.start);
        self.due_since = if self.is_partial_due(settings) { self.due_since.or(Some(self.end())) } else { None };
    }

    pub fn close(&mut self, end: Time) {
        self.audio.truncate((end - self.start).samples());
        self.is_closed = true;
    }

    /// Makes no further partial due. The turn still gets its final.
    pub fn disable_partials(&mut self) {
        self.decoded_to = Time::MAX;
    }

    /// Returns how much audio has come since the next partial became due.
    pub fn get_lag(&self) -> Time {
        self.due_since.map_or(Time::ZERO, |since| self.end() - since)
    }

    /// Returns how much audio has come since the last partial.
    pub fn get_undecoded_duration(&self) -> Time {
        self.end() - self.decoded_to
    }

    pub fn is_partial_due(&self, settings: &FirstPassSettings) -> bool {
        let is_long_enough = self.end() - self.start >= MIN_PARTIAL_AUDIO;
        let is_about_to_end = self.predicted_end.is_some_and(|end| end.distance(self.end()) <= END_GUARD);
        !self.is_closed
            && is_long_enough
            && !is_about_to_end
            && self.get_undecoded_duration() >= settings.update_ms.to_time()
    }

    pub fn get_audio_from(&self, start: Time) -> Clip<'_> {
        Clip { audio: &self.audio, start: self.start }.slice(start..self.end())
    }

    pub fn get_window(&self) -> Clip<'_> {
        self.get_audio_from(self.window_start)
    }

    /// Returns the audio after the window's last word, if there is much: the model often stops in mid-clip.
    pub fn get_tail(&self) -> Option<Clip<'_>> {
        let start = self.last_word_end.max(self.end() - MAX_TAIL);
        (start > self.window_start && self.decoded_to - start >= MIN_TAIL).then(|| self.get_audio_from(start))
    }

    /// Returns the whole turn once its last sample is probably in. With time to spare, that is before it closes.
    pub fn get_final_clip(&self) -> Option<Clip<'_>> {
        let has_spare_time = self.get_lag().max(self.last_lag) < LAG_THRESHOLD;
        let predicted_end = self.predicted_end.filter(|end| *end <= self.end() && has_spare_time);
        let end = if self.is_closed { self.end() } else { predicted_end? };
        Some(self.get_audio_from(self.start).slice(self.start..end))
    }

    /// Merges `hypothesis` into the caption, and slides the window. Returns whether the caption changed.
    pub fn update_caption(&mut self, hypothesis: PartialHypothesis, settings: &FirstPassSettings) -> bool {
        self.last_lag = self.get_lag();
        self.due_since = None;
        self.decoded_to = self.end();

        let PartialHypothesis { window: mut words, tail } = hypothesis;
        self.last_word_end = words.last().map_or(self.window_start, |word| word.end);
        words.extend(tail.into_iter().filter(|word| word.start >= self.last_word_end));
        // The model tends to invent the end of a sentence where its audio is cut.
        words.retain(|word| word.start + settings.hold_back_ms.to_time() <= self.end());
        let has_changed = self.caption.update(words, self.end() - settings.stable_after_ms.to_time());

        // A shorter window is quicker to decode, so it shrinks as the partials get later.
        let load_factor = (self.last_lag.seconds() / LAG_THRESHOLD.seconds()).max(1.0);
        let max_window = Time::from_seconds(settings.window_ms.to_time().seconds() / load_factor).max(MIN_WINDOW);
        if self.end() - self.window_start > max_window {
            self.slide_window(max_window);
        }
        has_changed
    }

    /// Returns the best sentence end or pause after the stable words, at which a new speaker's turn could start.
    pub fn find_split_point(&self) -> Option<Time> {
        let last_stable_index = self.caption.stable_words().len().checked_sub(1)?;
        let pairs = self.caption.words()[last_stable_index..].array_windows();
        let [before, after] = pairs.max_by_key(|[before, after]| (before.ends_sentence(), after.start - before.end))?;
        let is_break = before.ends_sentence() || after.start - before.end >= FRAME_DURATION * 2;
        is_break.then(|| before.end.midpoint(after.start))
    }

    /// Closes the turn at `time`, and returns the rest as a new open turn.
    pub fn split_off(&mut self, time: Time) -> Self {
        let audio = self.get_audio_from(time).audio.to_vec();
        self.close(time);
        Self { audio, ..Self::new(time) }
    }

    /// Moves the window's start to the longest pause between stable words that leaves it 40 to 75% of `max_window`,
    /// or else to the last pause that leaves it more.
    fn slide_window(&mut self, max_window: Time) {
        let get_kept_fraction = |after: &Word| (self.end() - after.start).seconds() / max_window.seconds();
        let pauses = self.caption.stable_words().array_windows().filter(|[_, after]| get_kept_fraction(after) >= 0.4);
        let get_score =
            |[before, after]: &&[Word; 2]| (get_kept_fraction(after) < 0.75).then(|| after.start - before.end);
        if let Some([before, after]) = pauses.max_by_key(get_score) {
            self.window_start = self.window_start.max(before.end.midpoint(after.start) - FRAME_DURATION);
        }
    }
}
