//! Extracts the text of one document. A page that crashes the parser is skipped, and the parser restarts after it.

use std::path::Path;
use std::time::Instant;

use super::MAX_TOTAL_TEXT_BYTES;
use super::formats::{Block, DocumentFormat, ParserMessage, UNREADABLE_PDF_MESSAGE};
use super::subprocess::{DOCUMENT_TIMEOUT, MAX_MEMORY_BYTES, PAGE_TIMEOUT, ParserPermit, run_parser};
use crate::lm::files::{LmError, MB};

/// The maximum number of unreadable pages that a warning lists.
const MAX_LISTED_PAGES: usize = 10;

pub struct ExtractedText {
    /// At least one block, none of them blank.
    pub blocks: Vec<Block>,
    /// A message that lists the pages that could not be read.
    pub warning: Option<String>,
}

/// Extracts the text of the document `bytes`. `path` selects the format by its extension, and is used in messages.
pub fn extract_text(path: &Path, bytes: &[u8]) -> Result<ExtractedText, LmError> {
    let to_file_error = |reason: &str| LmError::File(path.into(), reason.into());
    let format = if path.extension().is_none() { Some(DocumentFormat::Text) } else { DocumentFormat::from_path(path) };
    let format =
        format.ok_or_else(|| to_file_error("is not a known kind of document; save it as .txt, .md, .pdf or .docx"))?;

    let _permit = ParserPermit::acquire();
    let deadline = Instant::now() + DOCUMENT_TIMEOUT;
    let mut progress = ParseProgress { next_page: 1, ..ParseProgress::default() };
    loop {
        let first_page = progress.next_page;
        run_parser(format, bytes, first_page, deadline, |message| progress.handle_message(message))
            .map_err(|cause| to_file_error(&format!("cannot be read, because the parser did not start ({cause})")))?;
        if let Some(reason) = progress.error {
            return Err(to_file_error(&reason));
        }
        let Some(page_count) = progress.page_count else {
            let limits = format!("{} MB of memory and {} s", MAX_MEMORY_BYTES / MB, PAGE_TIMEOUT.as_secs());
            return Err(to_file_error(&format!(
                "cannot be read within {limits}; it may be damaged, so save it as text"
            )));
        };
        let last_skipped_page = if Instant::now() < deadline { progress.next_page.min(page_count) } else { page_count };
        progress.unreadable_pages.extend(progress.next_page..=last_skipped_page);
        if last_skipped_page == page_count {
            break;
        }
        progress.next_page = last_skipped_page + 1;
    }

    let ParseProgress { blocks, unreadable_pages, .. } = progress;
    if blocks.is_empty() {
        let no_text_message = "has no text; if it is a scan, run text recognition (OCR) on it first";
        return Err(to_file_error(if unreadable_pages.is_empty() { no_text_message } else { UNREADABLE_PDF_MESSAGE }));
    }
    let warning = if unreadable_pages.is_empty() { None } else { Some(format_warning(path, &unreadable_pages)) };
    Ok(ExtractedText { blocks, warning })
}

fn format_warning(path: &Path, unreadable_pages: &[u32]) -> String {
    let listed: Vec<_> = unreadable_pages.iter().take(MAX_LISTED_PAGES).map(u32::to_string).collect();
    let more = if unreadable_pages.len() > listed.len() { " and more" } else { "" };
    let noun = if listed.len() == 1 { "page" } else { "pages" };
    format!("{}: {noun} {}{more} could not be read; the rest was used", path.display(), listed.join(", "))
}

/// The results that all runs of the parser have reported so far.
#[derive(Default)]
struct ParseProgress {
    page_count: Option<u32>,
    next_page: u32,
    blocks: Vec<Block>,
    text_bytes: u64,
    unreadable_pages: Vec<u32>,
    error: Option<String>,
}

impl ParseProgress {
    /// Returns whether the parser should continue.
    fn handle_message(&mut self, message: ParserMessage) -> bool {
        match message {
            ParserMessage::PageCount(count) => self.page_count = Some(count),
            ParserMessage::Page(blocks) => {
                self.text_bytes += blocks.iter().map(|block| block.text.len() as u64).sum::<u64>();
                self.blocks.extend(blocks);
                self.next_page += 1;
                if self.text_bytes > MAX_TOTAL_TEXT_BYTES {
                    let max_megabytes = MAX_TOTAL_TEXT_BYTES / MB;
                    self.error = Some(format!("has more than {max_megabytes} MB of text; give only this meeting's"));
                }
            }
            ParserMessage::UnreadablePage => {
                self.unreadable_pages.push(self.next_page);
                self.next_page += 1;
            }
            ParserMessage::Error(reason) => self.error = Some(reason),
        }
        self.error.is_none()
    }
}
