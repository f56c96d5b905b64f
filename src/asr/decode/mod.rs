//! Decodes audio into words: beam search, contextual biasing, lattice rescoring and consensus decoding.

mod adaptation;
mod biasing;
mod clip;
mod consensus;
mod decoder;
mod hallucinations;
mod hotwords;
mod hypothesis;
mod language;
mod lattice;
mod lattice_export;
mod phonetic;
mod rescore;
mod respell;
mod result;
mod search;
mod stable_prefix;
mod vad_scores;

use std::path::PathBuf;

use serde::Deserialize;

pub use adaptation::AdaptationState;
pub use biasing::BiasingContext;
pub use clip::Clip;
pub use decoder::{DecodeMode, DecodeRequest, Decoder, RescoredResult};
pub use language::Language;
pub use lattice::Lattice;
pub use result::DecodeResult;
pub use stable_prefix::StablePrefix;

use crate::types::Bounded;

/// The `[decode]` section of the settings.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecodeSettings {
    /// The language to which every search is constrained. If it is `None`, the language is detected.
    pub language: Option<Language>,
    pub vocabulary: Option<PathBuf>,
    pub documents: Vec<PathBuf>,
    /// An ARPA file that replaces the built-in general n-gram.
    pub ngram: Option<PathBuf>,
    pub ngram_language: Language,
    /// The beam width of the second pass, as a natural log. Zero selects greedy search.
    pub beam: Bounded<0, 12>,
    /// Whether rescoring favors the words that the stream has already used.
    pub adapt: bool,
    /// The names of those present, which join the vocabulary. They come from `speakers.names`.
    #[serde(skip)]
    pub attendees: Vec<String>,
}
