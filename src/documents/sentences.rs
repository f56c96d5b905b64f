//! Splits a block into sentences of tokens, and records for each token whether capitalization is informative.

use super::formats::Block;

/// Abbreviations whose full stop does not end a sentence.
const ABBREVIATIONS: [&str; 8] = ["Mr.", "Mrs.", "Ms.", "Dr.", "Prof.", "St.", "e.g.", "i.e."];
/// Longer tokens are URLs, hashes, or text that has lost its spaces.
const MAX_WORD_CHARS: usize = 40;

pub struct Token<'a> {
    /// The text with its punctuation.
    pub raw_text: &'a str,
    /// The text without punctuation or a possessive suffix.
    pub word: &'a str,
    /// Whether only a space separates the word from the previous one.
    pub is_adjacent: bool,
    pub case_context: CaseContext,
}

/// The position of a token, which determines what a capital letter means.
#[derive(Clone, Copy, PartialEq)]
pub enum CaseContext {
    /// Inside a sentence, where only a name is capitalized.
    MidSentence,
    /// At the start of a sentence or of a field.
    SentenceStart,
    /// In a line where every word is capitalized: a heading, or an entry in a list of people.
    TitleCase,
    /// In a marked heading, or in a line that is all upper case.
    Heading,
}

pub fn split_sentences(block: &Block) -> Vec<Vec<Token<'_>>> {
    let block_context = classify_block(block);
    let mut sentences = Vec::new();
    let mut sentence = Vec::new();
    let mut follows_word = false;
    let mut is_sentence_start = true;
    for raw_text in block.text.split(|c: char| c.is_whitespace() || c == '—').filter(|text| !text.is_empty()) {
        let word = strip_punctuation(raw_text);
        let is_address = raw_text.contains("://") || raw_text.contains('@') || raw_text.starts_with("www.");
        if word.is_empty() || is_address || word.chars().count() > MAX_WORD_CHARS {
            follows_word = false;
            is_sentence_start = true;
            continue;
        }
        let opens_quote = raw_text.starts_with(['"', '“', '‘']);
        let case_context = match block_context {
            Some(context) => context,
            None if is_sentence_start || opens_quote => CaseContext::SentenceStart,
            None => CaseContext::MidSentence,
        };
        sentence.push(Token { raw_text, word, is_adjacent: follows_word && raw_text.starts_with(word), case_context });

        let unquoted = raw_text.trim_end_matches(['"', '”', '’', ')']);
        let is_initial = word.len() == 1 && word.starts_with(char::is_uppercase);
        let ends_sentence = unquoted.ends_with(['.', '?', '!']) && !ABBREVIATIONS.contains(&unquoted) && !is_initial;
        // After a list marker such as "3" or "b)", the item's first word is still to come.
        let is_list_marker = is_sentence_start && (!word.contains(char::is_alphabetic) || raw_text.ends_with(')'));
        follows_word = raw_text.ends_with(word);
        is_sentence_start = ends_sentence || is_list_marker || unquoted.ends_with(':');
        if ends_sentence {
            sentences.push(std::mem::take(&mut sentence));
        }
    }
    sentences.push(sentence);
    sentences
}

/// Returns the context of all tokens of `block`, or `None` if it is running text.
fn classify_block(block: &Block) -> Option<CaseContext> {
    let text = &block.text;
    let is_long_lowercase = |word: &str| word.len() > 4 && word.starts_with(char::is_lowercase);
    if block.is_heading || !text.contains(char::is_lowercase) {
        Some(CaseContext::Heading)
    } else if text.contains([',', '(']) || text.ends_with('.') || text.split_whitespace().any(is_long_lowercase) {
        None
    } else {
        Some(CaseContext::TitleCase)
    }
}

/// Removes the punctuation around `raw_text`, and a possessive suffix.
fn strip_punctuation(raw_text: &str) -> &str {
    let word = raw_text.trim_start_matches(|c: char| !c.is_alphanumeric());
    // The symbols of "C#" and "C++" belong to the word.
    let word = word.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '#' && c != '+');
    word.strip_suffix("'s").or(word.strip_suffix("’s")).unwrap_or(word)
}
