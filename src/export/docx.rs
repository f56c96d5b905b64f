//! The Word export, with the three parts that Office Open XML needs.

use std::io::{self, Cursor, Write};

use quick_xml::escape::escape;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::Document;
use super::paragraph::{Paragraph, continues_speaker, create_paragraphs};

const SCHEMAS: &str = "http://schemas.openxmlformats.org";
const GRAY_TEXT: &str = r#"<w:color w:val="595959"/>"#;

fn format_run(properties: &str, text: &str) -> String {
    format!(r#"<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{}</w:t></w:r>"#, escape(text))
}

fn format_paragraph(properties: &str, runs: &str) -> String {
    format!(r#"<w:p><w:pPr><w:spacing w:after="160"/>{properties}</w:pPr>{runs}</w:p>"#)
}

pub fn create_docx(document: &Document) -> io::Result<Vec<u8>> {
    let mut body = format_paragraph(
        r#"<w:outlineLvl w:val="0"/>"#,
        &format_run(r#"<w:b/><w:sz w:val="36"/>"#, document.heading()),
    );
    for Paragraph { timestamp, speaker_name, text } in create_paragraphs(document, continues_speaker) {
        let runs = match speaker_name {
            Some(name) => {
                format_run("<w:b/>", &name)
                    + &format_run(GRAY_TEXT, &format!(" ({timestamp}): "))
                    + &format_run("", &text)
            }
            None => format_run(GRAY_TEXT, &format!("({timestamp}) ")) + &format_run("<w:i/>", &text),
        };
        body += &format_paragraph("", &runs);
    }
    let content_types = format!(
        r#"<Types xmlns="{SCHEMAS}/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Override PartName="/word/document.xml"
 ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>"#
    );
    let relationships = format!(
        r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships"><Relationship Id="rId1"
 Type="{SCHEMAS}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/></Relationships>"#
    );
    let main_part =
        format!(r#"<w:document xmlns:w="{SCHEMAS}/wordprocessingml/2006/main"><w:body>{body}</w:body></w:document>"#);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in
        [("[Content_Types].xml", content_types), ("_rels/.rels", relationships), ("word/document.xml", main_part)]
    {
        zip.start_file(name, SimpleFileOptions::default())?;
        write!(zip, r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>{xml}"#)?;
    }
    Ok(zip.finish()?.into_inner())
}
