//! The model's languages: detection, and the constraint of a search to one of them.
//!
//! The model has no language input, so a search is constrained by masking the tokens outside the language's alphabet
//! and by prompting the predictor with a short sentence.

use std::str::FromStr;
use std::sync::LazyLock;

use serde::Deserialize;
use whatlang::{Detector, Lang};

use crate::asr::model::{BLANK, Token, Tokenizer};

const CYRILLIC: &str = "абвгдежзийклмнопрстуфхцчшщьюя";
const LATIN: &str = "abcdefghijklmnopqrstuvwxyz";

struct LanguageInfo {
    /// The ISO 639-1 code.
    code: &'static str,
    /// `None` if `whatlang` cannot detect the language.
    detector_id: Option<Lang>,
    /// The lowercase alphabet is `base_letters` and `extra_letters` together.
    base_letters: &'static str,
    extra_letters: &'static str,
    /// A sentence that could precede any other.
    prompt: &'static str,
}

impl LanguageInfo {
    const fn new(
        code: &'static str,
        detector_id: Option<Lang>,
        base_letters: &'static str,
        extra_letters: &'static str,
        prompt: &'static str,
    ) -> Self {
        Self { code, detector_id, base_letters, extra_letters, prompt }
    }
}

// `models/calibrate.py` parses the code and the prompt from each line.
#[rustfmt::skip]
const LANGUAGES: [LanguageInfo; 25] = [
    LanguageInfo::new("bg", Some(Lang::Bul), CYRILLIC, "ъѝ", "Това е така."),
    LanguageInfo::new("cs", Some(Lang::Ces), LATIN, "áčďéěíňóřšťúůýž", "To je v pořádku."),
    LanguageInfo::new("da", Some(Lang::Dan), LATIN, "æøåé", "Det er rigtigt."),
    LanguageInfo::new("de", Some(Lang::Deu), LATIN, "äöüßé", "Das ist richtig."),
    LanguageInfo::new("el", Some(Lang::Ell), "αβγδεζηθικλμνξοπρσςτυφχψω", "άέήίόύώϊϋΐΰ", "Αυτό είναι σωστό."),
    LanguageInfo::new("en", Some(Lang::Eng), LATIN, "é", "Okay."),
    LanguageInfo::new("es", Some(Lang::Spa), LATIN, "áéíñóúü", "Eso es cierto."),
    LanguageInfo::new("et", Some(Lang::Est), LATIN, "äöõüšž", "See on õige."),
    LanguageInfo::new("fi", Some(Lang::Fin), LATIN, "äöåšž", "Se on totta."),
    LanguageInfo::new("fr", Some(Lang::Fra), LATIN, "àâæçéèêëîïôœùûüÿ", "C'est bien cela."),
    LanguageInfo::new("hr", Some(Lang::Hrv), LATIN, "čćđšž", "To je točno."),
    LanguageInfo::new("hu", Some(Lang::Hun), LATIN, "áéíóöőúüű", "Ez így van."),
    LanguageInfo::new("it", Some(Lang::Ita), LATIN, "àèéìíòóùú", "Questo è vero."),
    LanguageInfo::new("lt", Some(Lang::Lit), LATIN, "ąčęėįšųūž", "Tai yra tiesa."),
    LanguageInfo::new("lv", Some(Lang::Lav), LATIN, "āčēģīķļņšūž", "Tas ir pareizi."),
    LanguageInfo::new("mt", None, LATIN, "ċġħżàèìòù", "Dan huwa minnu."),
    LanguageInfo::new("nl", Some(Lang::Nld), LATIN, "áéèëíïóöúü", "Dat is waar."),
    LanguageInfo::new("pl", Some(Lang::Pol), LATIN, "ąćęłńóśźż", "To jest prawda."),
    LanguageInfo::new("pt", Some(Lang::Por), LATIN, "áàâãçéêíóôõú", "Isso é verdade."),
    LanguageInfo::new("ro", Some(Lang::Ron), LATIN, "ăâîșțşţ", "Este adevărat."),
    LanguageInfo::new("ru", Some(Lang::Rus), CYRILLIC, "ёъыэ", "Это правильно."),
    LanguageInfo::new("sk", Some(Lang::Slk), LATIN, "áäčďéíĺľňóôŕšťúýž", "To je v poriadku."),
    LanguageInfo::new("sl", Some(Lang::Slv), LATIN, "čšž", "To je res."),
    LanguageInfo::new("sv", Some(Lang::Swe), LATIN, "åäöé", "Det är sant."),
    LanguageInfo::new("uk", Some(Lang::Ukr), CYRILLIC, "ґєіїʼ", "Це правильно."),
];

/// One of the model's languages, as an index into `LANGUAGES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Language(usize);

/// The token mask and the prompt that constrain a search to one language.
pub struct LanguageConstraint {
    pub prompt: Vec<Token>,
    /// For each token but blank, whether it has a letter outside the alphabet.
    masked_tokens: Vec<bool>,
}

impl Language {
    pub(super) const COUNT: usize = LANGUAGES.len();

    pub(super) fn index(self) -> usize {
        self.0
    }

    fn get_info(self) -> &'static LanguageInfo {
        &LANGUAGES[self.0]
    }

    /// Detects the language of `text`. Returns `None` if the text is too short or too mixed for a reliable result.
    pub fn detect(text: &str) -> Option<Self> {
        static DETECTOR: LazyLock<Detector> =
            LazyLock::new(|| Detector::with_allowlist(LANGUAGES.iter().filter_map(|info| info.detector_id).collect()));
        let detector_id = DETECTOR.detect(text).filter(|detection| detection.is_reliable())?.lang();
        let language = Self(LANGUAGES.iter().position(|info| info.detector_id == Some(detector_id))?);
        language.matches_alphabet(text).then_some(language)
    }

    /// Returns the language's name in English.
    pub fn name(self) -> &'static str {
        // Maltese is the only language that the detector lacks.
        self.get_info().detector_id.map_or("Maltese", Lang::eng_name)
    }

    /// Returns whether at most 1% of the characters of `text` are letters outside the language's alphabet.
    pub(super) fn matches_alphabet(self, text: &str) -> bool {
        100 * text.chars().filter(|character| self.is_foreign_letter(*character)).count() <= text.chars().count()
    }

    fn is_foreign_letter(self, character: char) -> bool {
        let info = self.get_info();
        let is_in_alphabet = |letter: char| info.base_letters.contains(letter) || info.extra_letters.contains(letter);
        character.is_alphabetic() && !character.to_lowercase().all(is_in_alphabet)
    }
}

impl LanguageConstraint {
    pub fn new(language: Language, tokens: &Tokenizer) -> Self {
        let is_masked = |token| tokens.get_text(token).contains(|character| language.is_foreign_letter(character));
        Self {
            prompt: tokens.tokenize(&format!(" {}", language.get_info().prompt)),
            masked_tokens: (0..BLANK).map(is_masked).collect(),
        }
    }

    /// Zeroes the masked tokens in `token_probabilities`, and redistributes their probability over the other tokens.
    ///
    /// Blank gets none of it, because a masked token is still evidence of speech.
    pub fn mask_probabilities(&self, token_probabilities: &mut [f32]) {
        let non_blank = &mut token_probabilities[..self.masked_tokens.len()];
        let original_sum: f32 = non_blank.iter().sum();
        for (probability, is_masked) in non_blank.iter_mut().zip(&self.masked_tokens) {
            *probability *= f32::from(!is_masked);
        }
        let scale = original_sum / non_blank.iter().sum::<f32>().max(1e-30);
        for probability in non_blank {
            *probability *= scale;
        }
    }
}

/// Parses an ISO 639-1 code. A region subtag, as in `en-GB`, is ignored.
impl FromStr for Language {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let code = text.trim().split(['-', '_']).next().unwrap_or_default();
        let index = LANGUAGES.iter().position(|info| info.code.eq_ignore_ascii_case(code));
        index.map(Self).ok_or_else(|| {
            format!("the model does not know {text:?}; use one of {}", LANGUAGES.map(|info| info.code).join(" "))
        })
    }
}

impl TryFrom<String> for Language {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_prompt_matches_the_alphabet_of_its_language() {
        for (index, info) in LANGUAGES.iter().enumerate() {
            assert!(Language(index).matches_alphabet(info.prompt), "{}", info.code);
        }
    }

    #[test]
    fn detects_the_language_of_a_sentence_but_not_of_one_word() {
        let german = "Wir haben heute über die neue Webseite gesprochen und werden sie nächste Woche veröffentlichen.";
        assert_eq!(Language::detect(german), Some("DE-at".parse().unwrap()));
        assert_eq!(Language::detect("Okay."), None);
    }
}
