//! Replaces the hotwords in a hypothesis by the user's spellings.

use super::hotwords::{HotwordMatch, HotwordTrie, normalize_chars};
use super::phonetic::compute_phonetic_key;
use crate::types::{Time, Word};

/// The largest number of consecutive words that one phonetic match replaces.
const MAX_PHONETIC_MATCH_WORDS: usize = 2;

/// Gives each hotword in `words` the user's spelling, and keeps the model's punctuation around it.
///
/// A phonetic match is enough if `is_in_vocabulary` is false for one of its words. Other words need an exact match.
pub fn respell_hotwords(hotwords: &HotwordTrie, words: &mut Vec<Word>, is_in_vocabulary: impl Fn(&Word) -> bool) {
    if hotwords.is_empty() {
        return;
    }
    let mut index = 0;
    while index < words.len() {
        let starts_sentence = words[..index].last().is_none_or(Word::ends_sentence);
        let remaining = &words[index..];
        let hotword_match = hotwords.find_longest_match(remaining).or_else(|| {
            (1..=MAX_PHONETIC_MATCH_WORDS.min(remaining.len()))
                .map(|word_count| &remaining[..word_count])
                .filter(|candidate| !candidate.iter().all(&is_in_vocabulary))
                .find_map(|candidate| find_phonetic_match(hotwords, candidate, starts_sentence))
        });
        let Some(HotwordMatch { word_count, spelling }) = hotword_match else {
            index += 1;
            continue;
        };
        let matched_range = index..index + word_count;
        let replacement = apply_spelling(&words[matched_range.clone()], spelling);
        index += replacement.len();
        words.splice(matched_range, replacement);
    }
}

/// Returns the hotword that sounds like all of `words` together. `words` must not be empty.
fn find_phonetic_match<'a>(
    hotwords: &'a HotwordTrie,
    words: &[Word],
    starts_sentence: bool,
) -> Option<HotwordMatch<'a>> {
    let without_first = &words[1..];
    let without_last = &words[..words.len() - 1];
    let has_inner_punctuation = without_last.iter().any(|word| word.text.ends_with(is_punctuation));
    let text = concatenate_normalized(words);
    if has_inner_punctuation || text.ends_with("'s") {
        return None;
    }
    let spelling = hotwords.phonetic_matcher().find_spelling(words, &text, starts_sentence)?;
    // A word that adds nothing to the phonetic key, such as "hi" or "a", is not part of the hotword.
    let key = compute_phonetic_key(&text);
    let has_same_key = |subset: &[Word]| compute_phonetic_key(&concatenate_normalized(subset)) == key;
    if has_same_key(without_first) || has_same_key(without_last) {
        return None;
    }
    Some(HotwordMatch { word_count: words.len(), spelling })
}

fn concatenate_normalized(words: &[Word]) -> String {
    words.iter().flat_map(|word| normalize_chars(&word.text)).collect()
}

fn is_punctuation(character: char) -> bool {
    !character.is_alphanumeric()
}

fn get_leading_punctuation(text: &str) -> &str {
    &text[..text.len() - text.trim_start_matches(is_punctuation).len()]
}

fn get_trailing_punctuation(text: &str) -> &str {
    &text[text.trim_end_matches(is_punctuation).len()..]
}

/// Returns the words of `spelling`, with the outer punctuation and the times of the `matched` words.
///
/// If the word counts differ, the new words divide the span equally and get the lowest confidence of `matched`.
fn apply_spelling(matched: &[Word], spelling: &str) -> Vec<Word> {
    let first = &matched[0];
    let last = &matched[matched.len() - 1];
    // Punctuation that the spelling has itself, as in "Acme Inc.", is not repeated.
    let prefix = get_leading_punctuation(&first.text);
    let prefix = if spelling.starts_with(prefix) { "" } else { prefix };
    let suffix = get_trailing_punctuation(&last.text);
    let suffix = suffix.strip_prefix(get_trailing_punctuation(spelling)).unwrap_or(suffix);

    let phrase = format!("{prefix}{spelling}{suffix}");
    let texts: Vec<&str> = phrase.split(' ').collect();
    if texts.len() == matched.len() {
        return matched.iter().zip(texts).map(|(word, text)| Word { text: text.into(), ..word.clone() }).collect();
    }
    let word_duration = Time::from_samples((last.end - first.start).samples() / texts.len());
    let confidence = matched.iter().map(|word| word.confidence).fold(1.0, f32::min);
    let words = texts.into_iter().enumerate().map(|(index, text)| {
        let start = first.start + word_duration * index;
        Word::new(text, start..start + word_duration, confidence)
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lm::{Ngram, Vocabulary};
    use crate::types::{join_words, parse_words};

    #[test]
    fn respells_hotwords_and_keeps_common_words() {
        let vocabulary = Vocabulary::parse(
            "Siobhán = shiv awn\nOpenVINO\nC#\nWill\nAcme Inc.\nAcme\nKaliko\nAnnika\nWeWork\n1:1\n$5 plan",
        )
        .unwrap();
        let hotwords = HotwordTrie::new(&vocabulary.entries, &[], Ngram::builtin());
        for (hypothesis, expected) in [
            ("Shiv awn, will siobhan's open vino do?", "Siobhán, will Siobhán's OpenVINO do?"),
            ("Plan C is C sharp at acme inc.", "Plan C is C# at Acme Inc."),
            ("It is open. Vino from acme", "It is open. Vino from Acme"),
            ("Hi Annika, we work 11 hours on the $5 plan", "Hi Annika, we work 11 hours on the $5 plan"),
            ("Ask Calico, or Colin", "Ask Kaliko, or Colin"),
        ] {
            let mut words = parse_words(&format!("{hypothesis} ").replace(' ', "@0-500 "));
            respell_hotwords(&hotwords, &mut words, |word| word.text.len() < 6);
            assert_eq!(join_words(&words), expected);
        }
    }
}
