//! The plain text and Markdown exports.

use super::Document;
use super::paragraph::{Paragraph, continues_speaker, create_paragraphs};
use crate::transcript::Utterance;

const MARKDOWN_SPECIAL_CHARACTERS: &str = "\\`*_[]<>&#|~$";

pub fn format_text(document: &Document) -> String {
    create_paragraphs(document, |_, _| false).into_iter().map(format_text_paragraph).collect()
}

/// Formats one utterance as in the text export, with its line break.
pub fn format_text_line(utterance: &Utterance) -> String {
    format_text_paragraph(Paragraph::from_utterances(std::slice::from_ref(utterance)))
}

fn format_text_paragraph(Paragraph { timestamp, speaker_name, text }: Paragraph) -> String {
    match speaker_name {
        Some(name) => format!("[{timestamp}] {name}: {text}\n"),
        None => format!("[{timestamp}] ({text})\n"),
    }
}

pub fn format_markdown(document: &Document) -> String {
    let mut markdown = format!("# {}\n", escape_markdown(document.heading()));
    for Paragraph { timestamp, speaker_name, text } in create_paragraphs(document, continues_speaker) {
        markdown += &match speaker_name {
            Some(name) => format!("\n**{}** ({timestamp}): {}\n", escape_markdown(&name), escape_markdown(&text)),
            None => format!("\n({timestamp}) *{text}*\n"),
        };
    }
    markdown
}

fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if MARKDOWN_SPECIAL_CHARACTERS.contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
