use std::fs;
use std::io::{Cursor, Write};

use pdf_extract::{Document, Stream, dictionary};

use super::*;

fn read_document(name: &str, contents: &[u8]) -> Result<Documents, String> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name), contents).unwrap();
    Documents::read(&[directory.path().join(name)]).map_err(|error| error.to_string())
}

fn format_key_phrases(documents: Documents) -> String {
    let mut phrases = documents.key_phrases;
    phrases.sort();
    phrases.join("|")
}

fn create_pdf(content_stream: &str) -> Vec<u8> {
    let mut pdf = Document::with_version("1.5");
    let font = pdf.add_object(dictionary! {"Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica"});
    let contents = pdf.add_object(Stream::new(dictionary! {}, content_stream.into()));
    let pages = pdf.new_object_id();
    let page = pdf.add_object(dictionary! {
        "Type" => "Page", "Parent" => pages, "Contents" => contents,
        "MediaBox" => [0, 0, 595, 842].map(Into::into).to_vec(),
        "Resources" => dictionary! {"Font" => dictionary! {"F1" => font}},
    });
    pdf.set_object(pages, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1});
    let catalog = pdf.add_object(dictionary! {"Type" => "Catalog", "Pages" => pages});
    pdf.trailer.set("Root", catalog);
    let mut bytes = Vec::new();
    pdf.save_to(&mut bytes).unwrap();
    bytes
}

fn create_docx(body: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("word/document.xml", zip::write::SimpleFileOptions::default()).unwrap();
    write!(archive, "<w:document><w:body>{body}</w:body></w:document>").unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn extracts_names_and_terms_but_no_common_words() {
    let documents = read_document("agenda.md", include_bytes!("../../tests/text/agenda.md")).unwrap();
    let topic = documents.topic.clone().unwrap();
    let score_bigram = |first, second| {
        let state = topic.score_word(Default::default(), topic.get_word_id(first).unwrap()).1;
        topic.score_word(state, topic.get_word_id(second).unwrap()).0
    };
    assert!(score_bigram("cold", "chain") > score_bigram("cold", "kubernetes") + 1.0);
    let expected = "GDPR|Kubernetes|Okonkwo|OpenTelemetry|Priya|Priya Raghunathan|Raghunathan|Siobhán|\
        Siobhán Okonkwo|Tadeusz|Tadeusz Wrona|Wrona|Zyntrex|cold chain|webhook";
    assert_eq!(format_key_phrases(documents), expected);
}

#[test]
fn docx_runs_are_joined_and_headings_are_marked() {
    let body = "<w:p><w:pPr><w:pStyle w:val=\"Heading1\"/></w:pPr><w:r><w:t>Statutory Appendices</w:t></w:r></w:p>\
        <w:p><w:r><w:t>We asked Zyn</w:t></w:r><w:r><w:t>trex about R&amp;D.</w:t>\
        <w:delText> A Qorvo.</w:delText></w:r></w:p>";
    assert_eq!(format_key_phrases(read_document("notes.DOCX", &create_docx(body)).unwrap()), "R&D|Zyntrex");
}

#[test]
fn words_on_adjacent_pdf_lines_are_not_concatenated() {
    let file = create_pdf("BT /F1 12 Tf 50 700 Td (We asked Zyntrex) Tj 0 -14 Td (about the GDPR.) Tj ET");
    assert_eq!(format_key_phrases(read_document("notes.pdf", &file).unwrap()), "GDPR|Zyntrex");
}

#[test]
fn an_unusable_file_gives_an_error_with_its_name_and_cause() {
    let cases = [
        ("scan.pdf", create_pdf("0 0 10 10 re f"), "has no text"),
        ("font.pdf", create_pdf("BT /Missing 12 Tf (Hello) Tj ET"), "cannot be read as a PDF"),
        ("notes.pdf", b"Hello".into(), "cannot be read as a PDF"),
        ("notes.docx", b"Hello".into(), "cannot be read as a Word file"),
        ("notes.doc", b"Hello".into(), "save it as .txt"),
        ("notes.txt", b"Hello\nSe\xe1n".into(), "line 2"),
    ];
    for (name, contents, expected_message) in cases {
        let error = read_document(name, &contents).unwrap_err();
        assert!(error.contains(name) && error.contains(expected_message), "{error}");
    }
}

#[test]
fn unusable_and_hidden_files_in_a_directory_are_skipped() {
    let directory = tempfile::tempdir().unwrap();
    let read_directory = || Documents::read(&[directory.path().into()]);
    fs::create_dir(directory.path().join("2026")).unwrap();
    for name in ["damaged.pdf", "photo.jpg", ".hidden.txt"] {
        fs::write(directory.path().join(name), "We asked Qorvo.").unwrap();
    }
    assert!(read_directory().unwrap_err().to_string().contains("no readable documents"));
    fs::write(directory.path().join("2026/notes.txt"), "We asked Zyntrex.").unwrap();
    assert_eq!(format_key_phrases(read_directory().unwrap()), "Zyntrex");
}

#[test]
fn non_english_text_gives_only_names() {
    let text = "Nous parlerons maintenant avec Zyntrex.\n".repeat(3);
    assert_eq!(format_key_phrases(read_document("notes.txt", text.as_bytes()).unwrap()), "Zyntrex");
}
