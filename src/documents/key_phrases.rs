//! Key phrase extraction by TF-IDF. A false positive biases the decoder and respells a common word, so the rules favour
//! precision over recall.

use foldhash::{HashMap, HashSet};

use super::sentences::{CaseContext, Token};
use crate::lm::{Ngram, NgramState, WordId, normalize_text};

const MAX_PHRASES: usize = 300;
const MAX_PHRASE_WORDS: usize = 3;
/// The minimum count of a term that capitalization does not identify.
const MIN_TERM_COUNT: usize = 3;
/// The minimum log10 ratio of such a term's frequency in the documents to its probability in the background model.
const MIN_LOG_FREQUENCY_RATIO: f32 = 2.0;
/// A word with at most this IDF is a function word, and is part of no term.
const MAX_FUNCTION_WORD_IDF: f32 = 3.3;
/// A word with at most this IDF is not taken for an acronym when it is written in capitals.
const MAX_COMMON_WORD_IDF: f32 = 4.4;
/// Real text has only a few spellings of a word, and the limit keeps their linear search short.
const MAX_SPELLINGS: usize = 8;
/// A lower-case spelling gets this many votes to a capitalized one's one, since writers also capitalize for emphasis.
const LOWERCASE_VOTES: usize = 3;
const PREFIXES: [&str; 7] = ["", "un", "re", "non", "pre", "sub", "over"];
#[rustfmt::skip]
const SUFFIXES: [&str; 22] = [
    "", "s", "es", "ies", "ed", "ied", "ing", "ings", "ly", "ally", "er", "ers", "est", "al", "ment", "ments", "ness",
    "ion", "ions", "ation", "ance", "able",
];
/// A word of medium length with one of these suffixes is common English, even if the background model lacks it.
const ENGLISH_SUFFIXES: [&str; 12] =
    ["ed", "ing", "ly", "tion", "sion", "ment", "ness", "ity", "ance", "ous", "ive", "able"];

/// The statistics of one word, ignoring case, from the documents and the background model.
#[derive(Default)]
struct WordStats<'a> {
    /// The spellings whose case the writer chose freely, with their counts.
    spelling_counts: Vec<(&'a str, usize)>,
    display_spelling: String,
    /// Whether `display_spelling` has a capital letter.
    is_name: bool,
    idf: f32,
    is_in_vocabulary: bool,
    /// Whether the word is in the background vocabulary, or is a regular derivation of a word in it.
    is_common: bool,
}

struct WordIndex<'a> {
    words: Vec<WordStats<'a>>,
    /// For each sentence, the index in `words` of each token.
    sentences: Vec<Vec<usize>>,
}

#[derive(Default)]
struct NgramStats {
    count: usize,
    /// Whether the n-gram occurred at least once as a complete sequence of names.
    is_full_name: bool,
}

struct Candidate<'a> {
    text: String,
    word_ids: &'a [usize],
    count: usize,
    score: f32,
}

/// Returns the key phrases of `sentences`, by descending score. `background` is a model of general meetings.
pub fn extract_key_phrases(sentences: &[Vec<Token>], background: &Ngram) -> Vec<String> {
    let index = WordIndex::new(sentences, background);
    let token_count = index.sentences.iter().map(Vec::len).sum::<usize>() as f32;
    let in_vocabulary_count = index.sentences.iter().flatten().filter(|&&id| index.words[id].is_in_vocabulary).count();
    // In another language every word would pass for a technical term, so only capitalization counts there.
    let is_english = in_vocabulary_count as f32 > token_count / 2.0;

    let mut candidates = Vec::new();
    for (word_ids, NgramStats { count, is_full_name }) in index.count_ngrams(sentences) {
        if word_ids.len() > 1 && count == 1 && !is_full_name {
            continue;
        }
        let words: Vec<_> = word_ids.iter().map(|&id| &index.words[id]).collect();
        let text = words.iter().map(|word| &*word.display_spelling).collect::<Vec<_>>().join(" ");
        let idf = compute_idf(background, &normalize_text(&text));
        let is_frequent = is_english
            && count >= MIN_TERM_COUNT
            && (count as f32 / token_count).log10() + idf >= MIN_LOG_FREQUENCY_RATIO;
        if is_key_phrase(&words, is_full_name, is_frequent)
            && words.iter().all(|word| is_pronounceable(&word.display_spelling))
        {
            let score = (1.0 + (count as f32).ln()) * idf / (word_ids.len() as f32).sqrt();
            candidates.push(Candidate { text, word_ids, count, score });
        }
    }
    // A bigram that occurs only inside a longer phrase is redundant.
    let redundant_bigrams: HashSet<_> = candidates
        .iter()
        .filter(|candidate| candidate.word_ids.len() > 2)
        .flat_map(|&Candidate { word_ids, count, .. }| word_ids.windows(2).map(move |bigram| (bigram, count)))
        .collect();
    candidates.retain(|candidate| !redundant_bigrams.contains(&(candidate.word_ids, candidate.count)));
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.text.cmp(&b.text)));
    candidates.into_iter().take(MAX_PHRASES).map(|candidate| candidate.text).collect()
}

/// Returns whether `words` are an acronym, a name or a technical term.
fn is_key_phrase(words: &[&WordStats], is_full_name: bool, is_frequent: bool) -> bool {
    match words {
        [word] if has_inner_capital(&word.display_spelling) => !word.is_in_vocabulary || word.idf > MAX_COMMON_WORD_IDF,
        [word] if word.is_name => !word.is_common,
        [word] => is_frequent && !word.is_common && looks_technical(&word.display_spelling),
        _ if is_full_name && words.iter().any(|word| !word.is_common) => true,
        [.., last] if !last.is_name && ["ed", "ly"].iter().any(|suffix| last.display_spelling.ends_with(suffix)) => {
            false
        }
        _ => is_frequent && words.iter().all(|word| word.idf > MAX_FUNCTION_WORD_IDF),
    }
}

impl<'a> WordIndex<'a> {
    fn new(sentences: &[Vec<Token<'a>>], background: &Ngram) -> Self {
        let mut words = Vec::new();
        let mut ids_by_word = HashMap::default();
        let mut intern_token = |token: &Token| {
            *ids_by_word.entry(token.word.to_lowercase()).or_insert_with_key(|lowercase| {
                words.push(WordStats::new(lowercase, background));
                words.len() - 1
            })
        };
        let sentence_ids: Vec<Vec<_>> =
            sentences.iter().map(|tokens| tokens.iter().map(&mut intern_token).collect()).collect();
        for (tokens, ids) in sentences.iter().zip(&sentence_ids) {
            for (position, token) in tokens.iter().enumerate() {
                let is_rare_capitalized =
                    |position: usize| has_capital(tokens[position].word) && !words[ids[position]].is_common;
                let ends_name_pair = |position: usize| {
                    tokens.get(position).is_some_and(|token| token.is_adjacent)
                        && is_rare_capitalized(position - 1)
                        && is_rare_capitalized(position)
                };
                let is_case_informative = match token.case_context {
                    _ if !has_capital(token.word) => true,
                    _ if is_long_uppercase(token.word) => false,
                    CaseContext::MidSentence => true,
                    _ if has_inner_capital(token.word) && token.word.contains(char::is_lowercase) => true,
                    CaseContext::Heading => false,
                    // Two rare capitalized words are a person's name, and English words have hardly any diacritics.
                    CaseContext::SentenceStart | CaseContext::TitleCase => {
                        has_inner_capital(token.word)
                            || ends_name_pair(position)
                            || ends_name_pair(position + 1)
                            || has_non_ascii_letter(token.word)
                    }
                };
                if is_case_informative {
                    words[ids[position]].count_spelling(token.word);
                }
            }
        }
        for word in &mut words {
            word.select_display_spelling();
        }
        Self { words, sentences: sentence_ids }
    }

    /// Counts the n-grams of up to `MAX_PHRASE_WORDS` adjacent words in `sentences`, from which the index was built.
    fn count_ngrams(&self, sentences: &[Vec<Token>]) -> HashMap<&[usize], NgramStats> {
        let mut ngrams = HashMap::<&[usize], NgramStats>::default();
        for (tokens, ids) in sentences.iter().zip(&self.sentences) {
            let is_name = |position: usize| self.words[ids[position]].is_name && has_capital(tokens[position].word);
            let continues_name = |position: usize| {
                position < tokens.len() && tokens[position].is_adjacent && is_name(position) && is_name(position - 1)
            };
            for start in 0..tokens.len() {
                let ends =
                    (start + 1..=tokens.len()).take_while(|&end| end == start + 1 || tokens[end - 1].is_adjacent);
                for end in ends.take(MAX_PHRASE_WORDS) {
                    let stats = ngrams.entry(&ids[start..end]).or_default();
                    stats.count += 1;
                    stats.is_full_name |= (start..end).all(is_name) && !continues_name(start) && !continues_name(end);
                }
            }
        }
        ngrams
    }
}

impl<'a> WordStats<'a> {
    fn new(lowercase: &str, background: &Ngram) -> Self {
        let spoken_words = normalize_text(lowercase);
        // "Q3" is not common, although "q" and "three" are.
        let has_digit_or_symbol = lowercase.contains(|c: char| c.is_numeric() || "#+&".contains(c));
        Self {
            display_spelling: lowercase.into(),
            idf: compute_idf(background, &spoken_words),
            is_in_vocabulary: !has_digit_or_symbol
                && spoken_words.iter().all(|word| background.get_word_id(word).is_some()),
            is_common: !has_digit_or_symbol && spoken_words.iter().all(|word| is_common_word(word, background)),
            ..Self::default()
        }
    }

    fn count_spelling(&mut self, spelling: &'a str) {
        if let Some((_, count)) = self.spelling_counts.iter_mut().find(|(existing, _)| *existing == spelling) {
            *count += 1;
        } else if self.spelling_counts.len() < MAX_SPELLINGS {
            self.spelling_counts.push((spelling, 1));
        }
    }

    /// Sets `display_spelling` and `is_name` from the spelling with the most votes.
    fn select_display_spelling(&mut self) {
        let winner = self
            .spelling_counts
            .iter()
            .max_by_key(|(spelling, count)| count * if has_capital(spelling) { 1 } else { LOWERCASE_VOTES });
        if let Some((spelling, _)) = winner {
            self.display_spelling = spelling.to_string();
            self.is_name = has_capital(spelling);
        }
    }
}

/// Returns the negative log10 probability of `spoken_words` in `background`, which serves as their IDF.
fn compute_idf(background: &Ngram, spoken_words: &[String]) -> f32 {
    let mut idf = 0.0;
    let mut state = NgramState::default();
    for word in spoken_words {
        let (log_prob, next_state) =
            background.score_word(state, background.get_word_id(word).unwrap_or(WordId::UNKNOWN));
        idf -= log_prob;
        state = next_state;
    }
    idf
}

/// Returns whether `word` is in `background`, derives from a word in it, or looks like common English.
/// The background model has only about ten thousand words, and often just one inflection of each.
fn is_common_word(word: &str, background: &Ngram) -> bool {
    let mut stems = PREFIXES
        .iter()
        .filter_map(|prefix| word.strip_prefix(prefix))
        .flat_map(|rest| SUFFIXES.iter().filter_map(move |suffix| rest.strip_suffix(suffix)));
    let has_known_inflection = |stem: &str| {
        ["", "e", "y", "s", "ed", "ing"]
            .iter()
            .any(|suffix| background.get_word_id(&format!("{stem}{suffix}")).is_some())
    };
    let has_suffix = |suffix: &&str| word.ends_with(suffix) || word.trim_end_matches('s').ends_with(suffix);
    let looks_english = (8..=13).contains(&word.len()) && ENGLISH_SUFFIXES.iter().any(has_suffix);
    looks_english
        || background.get_word_id(word).is_some()
        || stems.any(|stem| stem.len() > 3 && has_known_inflection(stem))
}

/// Returns whether `word` is long or has a digit. Short OOV words, such as "chain" and "token", are nearly all common.
fn looks_technical(word: &str) -> bool {
    word.trim_end_matches('s').chars().count() > 6 || word.contains(char::is_numeric)
}

/// Returns `false` for numbers, initials, formulas and code.
fn is_pronounceable(word: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "-'’&#+".contains(c);
    let digit_count = word.matches(char::is_numeric).count();
    let is_quantity = word.starts_with(char::is_numeric) && (digit_count > 1 || !has_capital(word));
    word.chars().count() > 1 && word.chars().all(is_allowed) && digit_count <= 4 && !is_quantity
}

fn has_capital(word: &str) -> bool {
    word.contains(char::is_uppercase)
}

/// Returns `true` for "NHS" and "iPhone", but not for "Follow-Up".
fn has_inner_capital(word: &str) -> bool {
    word.split('-').any(|part| part.chars().skip(1).any(char::is_uppercase))
}

/// Returns whether a part of `word` is all upper case, and too long for an acronym.
fn is_long_uppercase(word: &str) -> bool {
    word.split('-').any(|part| part.len() > 6 && part.bytes().all(|byte| byte.is_ascii_uppercase()))
}

fn has_non_ascii_letter(word: &str) -> bool {
    word.contains(|c: char| c.is_alphabetic() && !c.is_ascii())
}
