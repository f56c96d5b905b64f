//! Text normalization, from written form to the spoken form of meeting transcripts: lower case, British, no digits.

use num2words::Num2Words;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Whole words that transcripts write another way, or that keep a hyphen or a leading apostrophe.
#[rustfmt::skip]
const WORD_REPLACEMENTS: &[(&str, &str)] = &[
    ("ok", "okay"), ("kay", "'kay"), ("cause", "'cause"), ("cuz", "'cause"), ("em", "'em"), ("til", "'til"),
    ("mm-hmm", "mm-hmm"), ("mm-hm", "mm-hmm"), ("mhm", "mm-hmm"), ("mmhmm", "mm-hmm"), ("mm-mm", "mm-mm"),
    ("uh-huh", "uh-huh"), ("uh-uh", "uh-uh"), ("uh-oh", "uh-oh"), ("mmm", "mm"), ("hm", "hmm"), ("er", "uh"),
    ("erm", "um"), ("umm", "um"), ("uhm", "um"), ("yup", "yep"), ("e-mail", "email"), ("e-mails", "emails"),
    ("mr", "mister"), ("dr", "doctor"), ("etc", "etcetera"), ("vs", "versus"), ("gray", "grey"),
    ("program", "programme"), ("programs", "programmes"), ("center", "centre"), ("centers", "centres"),
    ("meter", "metre"), ("meters", "metres"), ("theater", "theatre"), ("dialog", "dialogue"),
];
/// American word stems and their British spellings.
#[rustfmt::skip]
const STEM_REPLACEMENTS: &[(&str, &str)] = &[
    ("color", "colour"), ("favor", "favour"), ("behavior", "behaviour"), ("neighbor", "neighbour"),
    ("flavor", "flavour"), ("analyz", "analys"), ("centimeter", "centimetre"), ("millimeter", "millimetre"),
];
const CURRENCIES: [(char, &str); 3] = [('$', "dollar"), ('€', "euro"), ('£', "pound")];
const SYMBOLS: [(char, &str); 5] = [('%', "percent"), ('&', "and"), ('+', "plus"), ('@', "at"), ('°', "degrees")];
const NUMBER_SUFFIXES: [&str; 5] = ["st", "nd", "rd", "th", "s"];
/// A longer number is read digit by digit, not as a quantity.
const MAX_QUANTITY_DIGITS: usize = 12;

/// Returns the n-gram words for `written`. One written word may give none (bare punctuation) or several ("25").
pub fn normalize_text(written: &str) -> Vec<String> {
    let lowercase = if written.is_ascii() { written.to_ascii_lowercase() } else { fold_unicode(written) };
    let mut words = Vec::new();
    for token in lowercase.split_whitespace() {
        match find_replacement(token.trim_matches(|c: char| c.is_ascii_punctuation())) {
            Some(word) => words.push(word.into()),
            None => verbalize_token(token, &mut words),
        }
    }
    words
}

/// Applies NFKC and lower case, and converts typographic apostrophes and hyphens to ASCII.
fn fold_unicode(text: &str) -> String {
    text.nfkc().collect::<String>().to_lowercase().replace(['’', '‘'], "'").replace('‐', "-")
}

fn find_replacement(word: &str) -> Option<&'static str> {
    WORD_REPLACEMENTS.iter().find(|(from, _)| *from == word).map(|(_, to)| *to)
}

/// Appends the spoken words for the numbers, letters and symbols of `token` to `words`.
fn verbalize_token(token: &str, words: &mut Vec<String>) {
    let currency = CURRENCIES.iter().find(|(symbol, _)| token.contains(*symbol)).map(|(_, name)| name);
    let mut remaining = token;
    while let Some(first) = remaining.chars().next() {
        let consumed_bytes = if first.is_ascii_digit() {
            let number = match_prefix(remaining, |c| c.is_ascii_digit(), &['.', ',', ':']);
            let suffix = match_prefix(&remaining[number.len()..], is_letter, &[]);
            let suffix = if NUMBER_SUFFIXES.contains(&suffix) { suffix } else { "" };
            words.extend(verbalize_number(number, suffix, currency.is_some()).split([' ', '-']).map(String::from));
            number.len() + suffix.len()
        } else if is_letter(first) {
            let letters = match_prefix(remaining, is_letter, &['\'', '.']);
            // "t.v." is one word, and "example.com" is two.
            if letters.split('.').all(|part| part.chars().count() == 1) {
                words.push(normalize_spelling(&letters.replace('.', "")));
            } else {
                words.extend(letters.split('.').map(normalize_spelling));
            }
            letters.len()
        } else {
            if let Some((_, name)) = SYMBOLS.iter().find(|(symbol, _)| *symbol == first) {
                words.push(name.to_string());
            }
            first.len_utf8()
        };
        remaining = &remaining[consumed_bytes..];
    }
    if let Some(name) = currency {
        words.push(if words.last().is_some_and(|last| last == "one") { name.to_string() } else { format!("{name}s") });
    }
}

fn is_letter(character: char) -> bool {
    character.is_alphabetic() || is_combining_mark(character)
}

/// Returns the longest prefix of `text` whose characters satisfy `predicate`, with single ASCII `separators` between.
fn match_prefix<'a>(text: &'a str, predicate: impl Fn(char) -> bool, separators: &[char]) -> &'a str {
    let is_inner_separator =
        |offset: usize, c: char| separators.contains(&c) && text[offset + 1..].starts_with(&predicate);
    let mismatch = text.char_indices().find(|&(offset, c)| !predicate(c) && !is_inner_separator(offset, c));
    &text[..mismatch.map_or(text.len(), |(offset, _)| offset)]
}

/// Returns `word` in the British spelling of the transcripts.
fn normalize_spelling(word: &str) -> String {
    if let Some(replacement) = find_replacement(word) {
        return replacement.into();
    }
    for (american, british) in STEM_REPLACEMENTS {
        if let Some(suffix) = word.strip_prefix(american) {
            return format!("{british}{suffix}");
        }
    }
    match word.rsplit_once("iz") {
        // The length excludes "size", "prize" and "resize".
        Some((stem, suffix @ ("e" | "es" | "ed" | "ing" | "ation" | "ations"))) if stem.len() > 3 => {
            format!("{stem}is{suffix}")
        }
        _ => word.into(),
    }
}

/// Returns the most common reading of `number`, which is digits with any of `.,:` between them.
/// `suffix` is empty or one of `NUMBER_SUFFIXES`.
fn verbalize_number(number: &str, suffix: &str, is_currency: bool) -> String {
    let integer_part = number.split(['.', ':']).next().unwrap_or(number);
    let is_comma_thousands_separator = integer_part.split(',').skip(1).all(|group| group.len() == 3);
    let canonical = number.replace(',', if is_comma_thousands_separator { "" } else { "." });
    let parts: Vec<_> = canonical.split(['.', ':']).collect();
    let is_time = number.contains(':');
    let is_ordinal = suffix.len() == 2;
    let spoken = match parts[..] {
        [integer] if is_ordinal => verbalize_integer(integer, Num2Words::ordinal),
        [year]
            if !is_currency
                && number.len() == 4
                && (("1900".."2000").contains(&year) || ("2010".."2100").contains(&year)) =>
        {
            verbalize_integer(year, Num2Words::year)
        }
        [integer] => verbalize_cardinal(integer),
        [hour, "00"] if is_time => verbalize_cardinal(hour.strip_prefix('0').unwrap_or(hour)) + " o'clock",
        [integer, "00"] => verbalize_cardinal(integer),
        [integer, fraction]
            if fraction.len() == 2 && (is_time || is_currency || (integer != "0" && fraction.ends_with('0'))) =>
        {
            let spoken_fraction = match fraction.strip_prefix('0') {
                Some(digit) => format!("oh {}", verbalize_cardinal(digit)),
                None => verbalize_cardinal(fraction),
            };
            format!("{} {spoken_fraction}", verbalize_cardinal(integer.strip_prefix('0').unwrap_or(integer)))
        }
        [integer, fraction] if !is_time => {
            format!("{} point {}", verbalize_cardinal(integer), verbalize_digits(fraction))
        }
        _ => {
            let separator = if is_time { " " } else { " point " };
            parts.iter().map(|part| verbalize_cardinal(part)).collect::<Vec<_>>().join(separator)
        }
    };
    if suffix != "s" {
        return spoken;
    }
    match spoken.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => spoken + "s",
    }
}

fn verbalize_cardinal(digits: &str) -> String {
    let has_leading_zero = digits.len() > 1 && digits.starts_with('0');
    if has_leading_zero { verbalize_digits(digits) } else { verbalize_integer(digits, Num2Words::cardinal) }
}

/// Reads `digits` one by one.
fn verbalize_digits(digits: &str) -> String {
    digits.matches(|_| true).map(verbalize_cardinal).collect::<Vec<_>>().join(" ")
}

fn verbalize_integer(digits: &str, set_style: fn(Num2Words) -> Num2Words) -> String {
    if digits.len() > MAX_QUANTITY_DIGITS {
        return verbalize_digits(digits);
    }
    set_style(Num2Words::new(digits.parse::<i64>().unwrap_or(0))).to_words().unwrap_or_else(|_| digits.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_written_form_to_spoken_form() {
        let cases = "Hello,=hello|OK.=okay|gonna=gonna|It’s=it's|users'=users|'Cause='cause|Mm-hmm.=mm-hmm|T.V.=tv|\
            hand-held=hand held|...=|Siobha\u{301}n=siobhán|colors=colours|realize=realise|prize=prize|R&D=r and d|\
            25=twenty five|12.50=twelve fifty|12.5=twelve point five|0.25=zero point two five|50%.=fifty percent|\
            1st=first|22nd,=twenty second|€25=twenty five euros|$1=one dollar|1,000=one thousand|\
            MP3=mp three|3D=three d|\
            1984=nineteen eighty four|80s=eighties|9:05=nine oh five|10:00=ten o'clock|007=zero zero seven";
        for (written, spoken) in cases.split('|').map(|case| case.split_once('=').unwrap()) {
            assert_eq!(normalize_text(written).join(" "), spoken, "{written}");
        }
    }

    #[test]
    fn random_text_gives_words_without_digits_or_spaces() {
        let mut rng = fastrand::Rng::with_seed(3);
        let alphabet: Vec<char> = "00123459.,:'-$€% stndhÉ’½İ".chars().collect();
        for _ in 0..2000 {
            let written: String = (0..rng.usize(..16)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
            let words = normalize_text(&written);
            let is_invalid = |word: &String| word.is_empty() || word.contains(|c: char| c.is_ascii_digit() || c == ' ');
            assert!(!words.iter().any(is_invalid), "{written:?} gave {words:?}");
        }
    }
}
