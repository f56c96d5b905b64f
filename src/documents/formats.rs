//! Parses plain text, Markdown, PDF and Word documents into paragraphs and headings.

use std::fmt::Display;
use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use pulldown_cmark::{Options, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::lm::files::{self, MB};

pub const UNREADABLE_PDF_MESSAGE: &str =
    "cannot be read as a PDF; export it again with no password, or save it as text";

/// The limit on the size of a file, and on its decompressed size without images.
pub const MAX_DOCUMENT_BYTES: u64 = 100 * MB;
/// A longer line of plain text may have been wrapped.
const MAX_UNWRAPPED_LINE_BYTES: usize = 60;

/// A paragraph or a heading.
#[derive(Default, Serialize, Deserialize)]
pub struct Block {
    pub text: String,
    pub is_heading: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum DocumentFormat {
    Text,
    Markdown,
    Pdf,
    Docx,
}

impl DocumentFormat {
    pub fn from_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "txt" | "text" => Some(Self::Text),
            "md" | "markdown" => Some(Self::Markdown),
            "pdf" => Some(Self::Pdf),
            "docx" => Some(Self::Docx),
            _ => None,
        }
    }
}

/// A message from the parser. It sends the page count and then each page in order, or else one error.
#[derive(Serialize, Deserialize)]
pub enum ParserMessage {
    PageCount(u32),
    Page(Vec<Block>),
    UnreadablePage,
    Error(String),
}

/// Parses the pages from `first_page`, which counts from 1. Only a PDF has more than one.
///
/// A malicious file can exhaust the stack or the memory here, so this runs in a child process.
pub fn parse_pages(format: DocumentFormat, bytes: &[u8], first_page: u32, emit: &mut impl FnMut(ParserMessage)) {
    let read_text = || files::decode_text(bytes).map_err(|error| error.to_string());
    let result = match format {
        DocumentFormat::Text => read_text().map(|text| parse_plain_text(&text)),
        DocumentFormat::Markdown => read_text().map(|text| parse_markdown(&text)),
        DocumentFormat::Docx => parse_docx(bytes),
        DocumentFormat::Pdf => return parse_pdf_pages(bytes, first_page, emit),
    };
    match result {
        Ok(blocks) => {
            let blocks = normalize_blocks(blocks);
            emit(ParserMessage::PageCount(1));
            emit(ParserMessage::Page(blocks));
        }
        Err(reason) => emit(ParserMessage::Error(reason)),
    }
}

/// Drops the blank blocks and the invisible characters, and decomposes the ligatures of typeset text.
fn normalize_blocks(mut blocks: Vec<Block>) -> Vec<Block> {
    blocks.retain(|block| block.text.contains(char::is_alphanumeric));
    for block in blocks.iter_mut().filter(|block| !block.text.is_ascii()) {
        block.text = block.text.replace(['\u{ad}', '\u{200b}', '\u{feff}', '™', '®'], "").nfkc().collect();
    }
    blocks
}

/// Makes a block of each line, unless the line seems to continue a wrapped sentence.
fn parse_plain_text(text: &str) -> Vec<Block> {
    let mut blocks = Vec::<Block>::new();
    let mut previous_line = "";
    for line in text.lines().map(str::trim) {
        let starts_lowercase = line.starts_with(char::is_lowercase);
        let continues_hyphenated_word =
            starts_lowercase && previous_line.strip_suffix('-').is_some_and(|rest| rest.ends_with(char::is_alphabetic));
        let continues_full_line = previous_line.len() > MAX_UNWRAPPED_LINE_BYTES
            && previous_line.ends_with(char::is_lowercase)
            && line.starts_with(char::is_alphabetic);
        match blocks.last_mut() {
            Some(block) if continues_hyphenated_word => {
                block.text.pop();
                block.text += line;
            }
            Some(block) if continues_full_line || (starts_lowercase && !previous_line.is_empty()) => {
                block.text.extend([" ", line]);
            }
            _ if line.is_empty() => {}
            _ => blocks.push(Block { text: line.into(), is_heading: false }),
        }
        previous_line = line;
    }
    blocks
}

fn parse_markdown(text: &str) -> Vec<Block> {
    use pulldown_cmark::Event::*;
    let mut blocks = Vec::new();
    let mut block = Block::default();
    let mut is_in_code_block = false;
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS) {
        match event {
            Text(text) | Code(text) if !is_in_code_block => block.text += &text,
            Start(Tag::Emphasis | Tag::Strong | Tag::Link { .. })
            | End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link) => {}
            // Lists are often written with bare line breaks, so a capital after one is no evidence of a name.
            SoftBreak | HardBreak => block.text.push('\n'),
            event => {
                is_in_code_block = matches!(event, Start(Tag::CodeBlock(_)) | Text(_));
                let lines = parse_plain_text(&block.text);
                blocks.extend(lines.into_iter().map(|line| Block { is_heading: block.is_heading, ..line }));
                block = Block { text: String::new(), is_heading: matches!(event, Start(Tag::Heading { .. })) };
            }
        }
    }
    blocks
}

fn format_docx_error(cause: impl Display) -> String {
    format!("cannot be read as a Word file ({cause}); save it again as .docx, with no password")
}

fn parse_docx(bytes: &[u8]) -> Result<Vec<Block>, String> {
    use quick_xml::events::Event::*;
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(format_docx_error)?;
    let body = archive.by_name("word/document.xml").map_err(format_docx_error)?;
    let xml_bytes = files::read_with_limit(body, MAX_DOCUMENT_BYTES)?;
    let xml = files::decode_text(&xml_bytes).map_err(|_| format_docx_error("bad encoding"))?;
    drop(xml_bytes);
    let mut reader = quick_xml::Reader::from_str(&xml);
    let mut blocks = Vec::new();
    let mut block = Block::default();
    let mut is_in_text_element = false;
    loop {
        match reader.read_event().map_err(format_docx_error)? {
            Start(tag) | Empty(tag) => match tag.name().0 {
                "w:tab" | "w:br" | "w:cr" => block.text += " | ",
                "w:noBreakHyphen" => block.text.push('-'),
                "w:pStyle" => block.is_heading = tag.contains("Heading") || tag.contains("Title"),
                name => is_in_text_element = name == "w:t",
            },
            End(tag) if tag.name().0 == "w:p" => blocks.push(std::mem::take(&mut block)),
            End(_) => is_in_text_element = false,
            Text(text) if is_in_text_element => block.text += &text,
            GeneralRef(name) if is_in_text_element => {
                block.text += &quick_xml::escape::unescape(&format!("&{};", &*name)).map_err(format_docx_error)?;
            }
            Eof => return Ok(blocks),
            _ => {}
        }
    }
}

fn parse_pdf_pages(bytes: &[u8], first_page: u32, emit: &mut impl FnMut(ParserMessage)) {
    let load_document = || {
        let mut document = pdf_extract::Document::load_mem(bytes).ok()?;
        // A PDF that only restricts printing or copying is encrypted with an empty password.
        if document.is_encrypted() {
            document.decrypt("").ok()?;
        }
        Some(document)
    };
    let Some(document) = load_document() else { return emit(ParserMessage::Error(UNREADABLE_PDF_MESSAGE.into())) };
    let page_count = document.get_pages().len() as u32;
    emit(ParserMessage::PageCount(page_count));
    for page in first_page..=page_count {
        let mut text = String::new();
        let extract_page =
            || pdf_extract::output_doc_page(&document, &mut pdf_extract::PlainTextOutput::new(&mut text), page);
        // The library panics on some damaged pages.
        emit(match catch_unwind(AssertUnwindSafe(extract_page)) {
            Ok(Ok(())) => ParserMessage::Page(normalize_blocks(parse_plain_text(&text))),
            _ => ParserMessage::UnreadablePage,
        });
    }
}
