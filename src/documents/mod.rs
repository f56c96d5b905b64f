//! Derives key phrases and a topic language model from a meeting's documents, such as an agenda or past minutes.

mod extract;
mod formats;
mod key_phrases;
mod sentences;
mod subprocess;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

pub use subprocess::run_parser_if_requested;

use crate::lm::files::{LmError, MB, read_bytes};
use crate::lm::{self, Corpus, Ngram};
use extract::{ExtractedText, extract_text};
use formats::{Block, DocumentFormat, MAX_DOCUMENT_BYTES};

const MAX_FILES: usize = 1000;
/// The limit on the extracted text of all documents together.
const MAX_TOTAL_TEXT_BYTES: u64 = 10 * MB;
const TOPIC_MODEL_ORDER: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Documents {
    /// Names, acronyms and terms in their display spelling, by descending score.
    pub key_phrases: Vec<String>,
    /// A model of the normalized text. Its vocabulary is small, so it is useful only when interpolated with another.
    pub topic: Option<Ngram>,
}

impl Documents {
    /// Reads the files and directories at `paths`. An unusable file is an error if `paths` names it, and only a warning
    /// if it is found in a directory.
    pub fn read(paths: &[PathBuf]) -> Result<Self, LmError> {
        let mut blocks = Vec::new();
        let mut file_count = 0;
        let mut text_bytes = 0;
        for path in paths {
            let is_directory = path.is_dir();
            let previous_block_count = blocks.len();
            let files = if is_directory { list_documents(path) } else { vec![path.clone()] };
            for file in files {
                match read_bytes(&file, MAX_DOCUMENT_BYTES).and_then(|bytes| extract_text(&file, &bytes)) {
                    Ok(extracted) => {
                        if let Some(warning) = extracted.warning {
                            tracing::warn!("{warning}");
                        }
                        text_bytes += extracted.blocks.iter().map(|block| block.text.len() as u64).sum::<u64>();
                        blocks.extend(extracted.blocks);
                    }
                    Err(error) if is_directory => tracing::warn!("skipped {error}"),
                    Err(error) => return Err(error),
                }
                file_count += 1;
                if file_count > MAX_FILES || text_bytes > MAX_TOTAL_TEXT_BYTES {
                    let limits = format!("{MAX_FILES} files or {} MB of text", MAX_TOTAL_TEXT_BYTES / MB);
                    let message = format!("the documents come to more than {limits}; give only this meeting's");
                    return Err(LmError::File(path.clone(), message));
                }
            }
            if blocks.len() == previous_block_count {
                let message = "has no readable documents; put .txt, .md, .pdf or .docx files in it";
                return Err(LmError::File(path.clone(), message.into()));
            }
        }
        Ok(Self::from_blocks(&blocks))
    }

    /// Parses one document that is in memory. Also returns a warning if some of its pages could not be read.
    pub fn parse(file_name: &Path, bytes: &[u8]) -> Result<(Self, Option<String>), LmError> {
        let ExtractedText { blocks, warning } = extract_text(file_name, bytes)?;
        Ok((Self::from_blocks(&blocks), warning))
    }

    fn from_blocks(blocks: &[Block]) -> Self {
        let sentences: Vec<_> = blocks.iter().flat_map(sentences::split_sentences).collect();
        let mut corpus = Corpus::default();
        for sentence in &sentences {
            corpus.push(sentence.iter().map(|token| token.raw_text));
        }
        let corpus = corpus.to_normalized();
        if corpus.is_empty() {
            return Self::default();
        }
        Self {
            key_phrases: key_phrases::extract_key_phrases(&sentences, Ngram::builtin()),
            topic: Some(lm::train_model(&corpus, TOPIC_MODEL_ORDER).model),
        }
    }
}

/// Returns the documents under `directory`. It stops after `MAX_FILES + 1`, so that the caller can detect the excess.
fn list_documents(directory: &Path) -> Vec<PathBuf> {
    // Word keeps a "~$" lock file beside an open document.
    let is_visible =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with(['.', '~']);
    WalkDir::new(directory)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible)
        .filter_map(|entry| entry.inspect_err(|error| tracing::warn!("skipped a directory: {error}")).ok())
        .map(DirEntry::into_path)
        .filter(|path| DocumentFormat::from_path(path).is_some() && path.is_file())
        .take(MAX_FILES + 1)
        .collect()
}
