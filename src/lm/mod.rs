//! Word n-gram language models, the tools that build them, text normalization, and the user's vocabulary.

mod arpa;
mod builder;
mod corpus;
pub(crate) mod files;
mod mix;
mod ngram;
mod normalize;
mod perplexity;
mod prune;
mod select;
#[cfg(test)]
mod tests;
mod train;
mod vocabulary;

pub use corpus::{Corpus, VocabularyLimits};
pub use files::{LineError, LmError, decode_text, write_atomically};
pub use mix::{HeldOutScores, MixtureFit, mix_models};
pub use ngram::{MAX_ORDER, Ngram, NgramState, WordId};
pub use normalize::normalize_text;
pub use perplexity::{Perplexity, compute_perplexity};
pub use prune::{PruneLimit, prune_model};
pub use select::select_sentences;
pub use train::{TrainingResult, train_model};
pub use vocabulary::{Vocabulary, VocabularyEntry, parse_entries};
