//! Removes the model's hallucinations: words that continue past the end of a clip, and repetition loops.

use crate::types::{Time, Word};

/// The model tends to continue past the end of a clip, so a word that starts within `END_MARGIN` of it needs
/// `MIN_CONFIDENCE_AT_END`.
const END_MARGIN: Time = Time::from_millis(320);
const MIN_CONFIDENCE_AT_END: f32 = 0.8;
const MAX_LOOP_WORDS: usize = 8;
/// No speaker takes less time for one character.
const MIN_CHARACTER_DURATION: Time = Time::from_millis(30);

/// Removes the hallucinations from `words`, and makes the word times monotonic and non-overlapping.
pub fn remove_hallucinations(words: &mut Vec<Word>, clip_end: Time) {
    while let [_, .., last] = &words[..]
        && last.start + END_MARGIN >= clip_end
        && last.confidence < MIN_CONFIDENCE_AT_END
    {
        words.pop();
    }
    for mut word in std::mem::take(words) {
        if let Some(previous) = words.last_mut() {
            word.start = word.start.max(previous.start);
            previous.end = previous.end.min(word.start);
        }
        word.end = word.end.max(word.start);
        words.push(word);
        let max_period = MAX_LOOP_WORDS.min(words.len() / 2);
        if let Some(period) = (1..=max_period).find(|&period| ends_in_loop(words, period)) {
            words.drain(words.len() - 2 * period..words.len() - period);
        }
    }
}

/// Returns whether the last `period` words repeat the ones before them, sooner than those could have been spoken.
fn ends_in_loop(words: &[Word], period: usize) -> bool {
    let (original, repetition) = words[words.len() - 2 * period..].split_at(period);
    let character_count: usize = original.iter().map(|word| word.text.matches(char::is_alphanumeric).count()).sum();
    original.iter().zip(repetition).all(|(a, b)| a.has_same_text(b))
        && repetition[0].start - original[0].start < MIN_CHARACTER_DURATION * character_count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{join_words, parse_words};

    #[test]
    fn removes_a_loop_and_keeps_a_spoken_repetition() {
        let loop_script: String =
            (0..9).map(|index| format!("thank@{0}-{0} you@{0}-{0} ", 1000 + 80 * index)).collect();
        let mut words = parse_words(&format!("No,@0-200 no,@240-440 no,@480-700 {loop_script}"));
        remove_hallucinations(&mut words, Time::from_millis(5000));
        assert_eq!(join_words(&words), "No, no, no, thank you");
    }
}
