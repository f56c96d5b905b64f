//! Any input that parses as a vocabulary must normalize to valid words, and round-trip through its canonical text.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/lm"]
mod lm {
    pub mod files;
    pub mod normalize;
    pub mod vocabulary;
}

use lm::vocabulary::Vocabulary;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(vocabulary) = lm::files::decode_text(bytes).and_then(|text| Vocabulary::parse(&text)) else { return };
    let mut canonical_text = String::new();
    for entry in &vocabulary.entries {
        let words = lm::normalize::normalize_text(&entry.spelling);
        assert!(words.iter().all(|word| !word.is_empty() && !word.contains(char::is_whitespace)));
        canonical_text += &format!("{}\n", entry.spelling);
        for pronunciation in &entry.sounds_like {
            canonical_text += &format!("{}={pronunciation}\n", entry.spelling);
        }
    }
    assert_eq!(Vocabulary::parse(&canonical_text), Ok(vocabulary));
});
