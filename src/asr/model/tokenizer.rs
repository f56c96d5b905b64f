//! The model's vocabulary of word pieces.

use std::{collections::HashMap, io};

use serde::Deserialize;

use super::weights::WeightFile;

pub type Token = u16;
/// The transducer's blank, which follows the last word piece.
pub const BLANK: Token = 8192;

/// Maps between tokens and text.
pub struct Tokenizer {
    /// Indexed by token.
    pieces: Vec<String>,
}

#[derive(Deserialize)]
struct TokenizerFile {
    model: TokenizerModel,
}

#[derive(Deserialize)]
struct TokenizerModel {
    vocab: HashMap<String, usize>,
}

impl Tokenizer {
    pub(super) fn from_weights(weights: &mut WeightFile) -> io::Result<Self> {
        let lines = weights.read_array(|checkpoint| {
            let file: TokenizerFile =
                serde_json::from_slice(checkpoint.tokenizer_json).expect("the pinned tokenizer is valid");
            let mut pieces = vec![String::new(); BLANK.into()];
            for (piece, id) in file.model.vocab {
                let is_control = piece.starts_with('<') && piece.ends_with('>');
                if !is_control {
                    pieces[id] = piece.replace('▁', " ");
                }
            }
            pieces.join("\n").into_bytes()
        })?;
        let lines = str::from_utf8(&lines).map_err(io::Error::other)?;
        Ok(Self { pieces: lines.split('\n').map(String::from).collect() })
    }

    /// Tokenizes `text` by greedy longest match. Stops at the first position that no word piece matches.
    pub fn tokenize(&self, mut text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        while let Some(token) = self.find_longest_prefix(text) {
            tokens.push(token);
            text = &text[self.get_text(token).len()..];
        }
        tokens
    }

    /// Returns the text of `token`. It starts with a space if it starts a word, and is empty for a control token.
    pub fn get_text(&self, token: Token) -> &str {
        &self.pieces[usize::from(token)]
    }

    fn find_longest_prefix(&self, text: &str) -> Option<Token> {
        let prefixes =
            (0..BLANK).filter(|&token| !self.get_text(token).is_empty() && text.starts_with(self.get_text(token)));
        prefixes.max_by_key(|&token| self.get_text(token).len())
    }
}
