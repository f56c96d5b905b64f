//! The user's list of names, terms and phrases.

use std::path::Path;

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;

use super::files::{self, LineError, LmError, MB, quote_excerpt};

const MAX_FILE_BYTES: u64 = 20 * MB;
const MAX_ENTRIES: usize = 100_000;
const MAX_LINE_CHARS: usize = 200;
const MAX_PRONUNCIATIONS: usize = 20;
/// Pasted text often contains byte-order marks, zero-width spaces, direction marks and soft hyphens.
const INVISIBLE_CHARACTERS: [char; 6] = ['\u{feff}', '\u{200b}', '\u{2060}', '\u{200e}', '\u{200f}', '\u{ad}'];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vocabulary {
    /// The entries in the order of the file, one for each distinct spelling.
    pub entries: Vec<VocabularyEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VocabularyEntry {
    pub spelling: String,
    /// Pronunciations in ordinary spelling, such as "shiv awn" for "Siobhán".
    pub sounds_like: Vec<String>,
}

/// Returns those of `terms` that are valid vocabulary entries. One with `=`, which would set a pronunciation, is dropped.
pub fn parse_entries(terms: impl IntoIterator<Item = String>) -> Vec<VocabularyEntry> {
    let terms = terms.into_iter().filter(|term| !term.contains('='));
    terms.flat_map(|term| Vocabulary::parse(&term).unwrap_or_default().entries).collect()
}

impl Vocabulary {
    pub fn read(path: &Path) -> Result<Self, LmError> {
        Self::parse(&files::read_text(path, MAX_FILE_BYTES)?).map_err(|error| error.with_path(path))
    }

    /// Parses one entry on each line: `spelling`, or `spelling = pronunciation, pronunciation`.
    /// A line that starts with `#` is a comment. Entries with the same spelling are merged.
    pub fn parse(text: &str) -> Result<Self, LineError> {
        let mut entries = Vec::new();
        let mut indices = HashMap::default();
        for (line, line_number) in text.lines().zip(1..) {
            let to_error = |message| LineError { line_number, message };
            let Some(VocabularyEntry { spelling, sounds_like }) = parse_line(line).map_err(to_error)? else { continue };
            let index = *indices.entry(spelling.clone()).or_insert(entries.len());
            if index == MAX_ENTRIES {
                return Err(to_error(format!(
                    "there are more than {MAX_ENTRIES} entries; keep those that matter most"
                )));
            }
            if index == entries.len() {
                entries.push(VocabularyEntry { spelling, sounds_like: Vec::new() });
            }
            let pronunciations = &mut entries[index].sounds_like;
            for pronunciation in sounds_like {
                if !pronunciations.contains(&pronunciation) {
                    pronunciations.push(pronunciation);
                }
            }
            if pronunciations.len() > MAX_PRONUNCIATIONS {
                let message = format!("the entry has more than {MAX_PRONUNCIATIONS} sounds; keep the likeliest");
                return Err(to_error(message));
            }
        }
        Ok(Self { entries })
    }
}

/// Returns `None` for a blank line or a comment.
fn parse_line(line: &str) -> Result<Option<VocabularyEntry>, String> {
    let visible: String = line.chars().filter(|c| !INVISIBLE_CHARACTERS.contains(c)).nfc().collect();
    let line = visible.trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    if line.chars().count() > MAX_LINE_CHARS {
        return Err(format!("the line is longer than {MAX_LINE_CHARS} characters; put one name or phrase on a line"));
    }
    if line.contains(|c: char| c.is_control() && !c.is_whitespace()) {
        return Err(format!("{} holds a control character; save the file as plain text", quote_excerpt(line)));
    }
    let (spelling, pronunciation_list) = line.split_once('=').unwrap_or((line, ""));
    let pronunciations: Vec<_> = pronunciation_list.split(',').filter(|field| !field.trim().is_empty()).collect();
    let is_valid_field = |field: &str| field.contains(char::is_alphanumeric) && !field.contains('=');
    if !is_valid_field(spelling)
        || !pronunciations.iter().all(|field| is_valid_field(field))
        || (pronunciations.is_empty() && line.contains('='))
    {
        return Err(format!("{} is not an entry; write a spelling, or spelling = sound, sound", quote_excerpt(line)));
    }
    let sounds_like = pronunciations.into_iter().map(collapse_whitespace).collect();
    Ok(Some(VocabularyEntry { spelling: collapse_whitespace(spelling), sounds_like }))
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_vocabulary(bytes: &[u8]) -> Result<Vocabulary, String> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("names.txt"), bytes).unwrap();
        Vocabulary::read(&directory.path().join("names.txt")).map_err(|error| error.to_string())
    }

    #[test]
    fn normalizes_encoding_line_endings_and_whitespace() {
        let expected =
            read_vocabulary("# People\nSiobhán = shiv awn\nC#\nSmith, Jones & Co\nSiobhán = shuh von\n".as_bytes())
                .unwrap();
        let spellings: Vec<_> = expected.entries.iter().map(|entry| &entry.spelling).collect();
        assert_eq!(spellings, ["Siobhán", "C#", "Smith, Jones & Co"]);
        assert_eq!(expected.entries[0].sounds_like, ["shiv awn", "shuh von"]);

        let unnormalized =
            "\u{feff} Siobha\u{301}n\u{a0}=shiv  awn ,shuh\u{a0}von,\r\n\r\n\tC#\u{200b}\r\nSmith,  Jones & Co ";
        let utf16: Vec<_> = unnormalized.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read_vocabulary(unnormalized.as_bytes()).unwrap(), expected);
        assert_eq!(read_vocabulary(&utf16).unwrap(), expected);
    }

    #[test]
    fn an_error_has_the_path_and_line_number() {
        let long_line = "a".repeat(MAX_LINE_CHARS + 1);
        for line in
            [b"= shiv awn", &b"Sean ="[..], b"a = b = c", b"---", b"Se\xe1n", b"a\0b", b"a\x07", long_line.as_bytes()]
        {
            let error = read_vocabulary(&[b"Anna\r\n\r\n", line].concat()).unwrap_err();
            assert!(error.contains("names.txt, line 3: "), "{error}");
        }
    }

    #[test]
    fn rejects_too_many_entries() {
        let text: String = (0..=MAX_ENTRIES).map(|number| format!("name{number}\n")).collect();
        assert_eq!(Vocabulary::parse(&text).unwrap_err().line_number, MAX_ENTRIES + 1);
    }
}
