//! The parameters by which a Deepgram client keeps words out of its results. Each is applied or rejected.

use super::query::ListenQuery;
use crate::asr::decode::Language;
use crate::server::errors::{ApiError, ApiResult};
use crate::types::{Word, join_words};

const PROFANITY: &str = include_str!("profanity.txt");
const MASK: &str = "****";
const MAX_REPLACEMENTS: usize = 200;

pub struct WordFilter {
    masks_profanity: bool,
    language: Option<Language>,
    /// Sorted by descending phrase length, so that the longest match wins.
    replacements: Vec<Replacement>,
}

struct Replacement {
    /// The normalised words to find.
    phrase: Vec<String>,
    /// Empty text removes the phrase.
    text: String,
}

impl Replacement {
    /// Parses a value of `replace`, which is `PHRASE:TEXT` or `PHRASE`.
    fn parse(value: &str) -> Self {
        let (phrase, text) = value.split_once(':').unwrap_or((value, ""));
        Self { phrase: phrase.split_whitespace().map(normalize_word).collect(), text: text.trim().to_owned() }
    }
}

fn trim_punctuation(text: &str) -> &str {
    text.trim_matches(|character: char| !character.is_alphanumeric())
}

/// Returns `text` in lower case, without the punctuation around it or a possessive ending.
fn normalize_word(text: &str) -> String {
    trim_punctuation(text).to_lowercase().replace('’', "'").trim_end_matches("'s").into()
}

/// Returns one word with `text`, and with the time span and the final punctuation of `words`.
fn substitute_words(words: &[Word], text: &str) -> Word {
    let first = &words[0];
    let last = &words[words.len() - 1];
    let punctuation = &last.text[last.text.trim_end_matches(['.', ',', '?', '!', ':', ';']).len()..];
    Word::new(&format!("{text}{punctuation}"), first.start..last.end, first.confidence)
}

/// Returns whether `word`, which is normalised, is profane in `language`.
fn is_profane(word: &str, language: Language) -> bool {
    let lists = PROFANITY.lines().filter_map(|line| line.split_once(' '));
    let mut entries =
        lists.filter(|(code, _)| *code == "any" || code.parse() == Ok(language)).flat_map(|(_, list)| list.split(' '));
    entries.any(|entry| entry.strip_suffix('*').map_or(word == entry, |stem| word.starts_with(stem)))
}

impl WordFilter {
    pub fn new(query: &ListenQuery) -> ApiResult<Self> {
        // Some clients send every parameter, with one of these values for those that are not set.
        let is_set = |value: &&str| !["", "false", "none"].contains(&&*value.to_lowercase());
        if let Some(value) = query.get_values("redact").chain(query.get_values("redact[]")).find(is_set) {
            return Err(ApiError::bad_request(format!(
                "redact={value} is not supported: nothing would be redacted; leave redact out"
            )));
        }
        let values = query.get_values("replace").chain(query.get_values("replace[]"));
        let mut replacements: Vec<_> =
            values.map(Replacement::parse).filter(|replacement| !replacement.phrase.is_empty()).collect();
        if replacements.len() > MAX_REPLACEMENTS {
            return Err(ApiError::bad_request(format!(
                "replace is given {} times; the limit is {MAX_REPLACEMENTS}",
                replacements.len()
            )));
        }
        replacements.sort_by_key(|replacement| std::cmp::Reverse(replacement.phrase.len()));
        Ok(Self {
            masks_profanity: query.get_values("profanity_filter").any(|value| is_set(&value)),
            language: query.parse_language()?,
            replacements,
        })
    }

    /// Returns the words of one utterance as the client may see them.
    pub fn filter_words(&self, words: &[Word]) -> Vec<Word> {
        if !self.masks_profanity && self.replacements.is_empty() {
            return words.to_vec();
        }
        let profanity_language = self.masks_profanity.then(|| {
            let language = self.language.or_else(|| Language::detect(&join_words(words)));
            language.unwrap_or_else(|| "en".parse().expect("English is supported"))
        });
        let normalized: Vec<String> = words.iter().map(|word| normalize_word(&word.text)).collect();
        let mut filtered = Vec::new();
        let mut index = 0;
        while index < words.len() {
            let replacement =
                self.replacements.iter().find(|replacement| normalized[index..].starts_with(&replacement.phrase));
            let matched = &words[index..index + replacement.map_or(1, |replacement| replacement.phrase.len())];
            let is_masked = |language| normalized[index].split('-').any(|part| is_profane(part, language));
            match replacement {
                Some(replacement) if replacement.text.is_empty() => {}
                Some(replacement) => filtered.push(substitute_words(matched, &replacement.text)),
                None if profanity_language.is_some_and(is_masked) => filtered.push(substitute_words(matched, MASK)),
                None => filtered.push(words[index].clone()),
            }
            index += matched.len();
        }
        filtered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter_text(pairs: &[(&str, &str)], text: &str) -> String {
        let query = ListenQuery(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect());
        let script: String = text.split(' ').map(|word| format!("{word}@0-1 ")).collect();
        join_words(&WordFilter::new(&query).unwrap().filter_words(&crate::types::parse_words(&script)))
    }

    #[test]
    fn profanity_is_masked_by_language_and_other_words_are_unchanged() {
        let english = [("profanity_filter", "true")];
        assert_eq!(filter_text(&english, "Shit, the fucking class fan passed."), "****, the **** class fan passed.");
        let german = [("profanity_filter", "true"), ("language", "de")];
        assert_eq!(filter_text(&german, "Scheiße, das ist dick."), "****, das ist dick.");
        assert_eq!(filter_text(&[("profanity_filter", "false")], "Shit."), "Shit.");
    }

    #[test]
    fn every_model_language_has_a_profanity_list() {
        let codes = PROFANITY.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split(' ').next());
        assert_eq!(codes.filter(|code| code.parse::<Language>().is_ok()).count(), 25);
    }

    #[test]
    fn the_longest_phrase_is_replaced_and_an_empty_replacement_removes_it() {
        let query = [("replace", "ana:X"), ("replace", "ana lopez:[name]"), ("replace", "secret")];
        assert_eq!(filter_text(&query, "Ask Ana Lopez, or Ana's secret banana."), "Ask [name], or X banana.");
    }
}
