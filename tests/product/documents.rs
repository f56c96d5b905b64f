//! Documents that would exhaust the parser's stack, memory or time.

use pdf_extract::{Document, Object, Stream, dictionary};
use serde_json::{Value, json};

use crate::support::*;

fn create_text_page(text: &str) -> String {
    format!("BT /F1 12 Tf 50 700 Td ({text}) Tj ET")
}

/// Creates a PDF with these content streams as its pages. The form `/Loop` draws itself, and `/Tree0` draws 2^60 forms.
fn create_pdf(page_contents: &[String]) -> Vec<u8> {
    let mut pdf = Document::with_version("1.5");
    let font = pdf.add_object(dictionary! {"Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica"});
    let mut forms = dictionary! {};
    let tree = (0..=60).map(|depth| {
        (format!("Tree{depth}"), format!("/Tree{} Do ", depth + 1).repeat(if depth < 60 { 2 } else { 0 }))
    });
    for (name, content) in tree.chain([("Loop".into(), "/Loop Do".into())]) {
        forms.set(name, pdf.add_object(Stream::new(dictionary! {"Subtype" => "Form"}, content.into())));
    }
    let pages_id = pdf.new_object_id();
    let mut page_ids: Vec<Object> = Vec::new();
    for content in page_contents {
        let content = pdf.add_object(Stream::new(dictionary! {}, content.clone().into()));
        page_ids
            .push(pdf.add_object(dictionary! {"Type" => "Page", "Parent" => pages_id, "Contents" => content}).into());
    }
    let pages = dictionary! {
        "Type" => "Pages", "Count" => page_ids.len() as i64, "Kids" => page_ids,
        "MediaBox" => [0, 0, 595, 842].map(Into::into).to_vec(),
        "Resources" => dictionary! {"Font" => dictionary! {"F1" => font}, "XObject" => forms},
    };
    pdf.set_object(pages_id, pages);
    let catalog = pdf.add_object(dictionary! {"Type" => "Catalog", "Pages" => pages_id});
    pdf.trailer.set("Root", catalog);
    pdf.compress();
    let mut bytes = Vec::new();
    pdf.save_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn page_that_breaks_the_parser_is_skipped_and_the_others_are_used() {
    let data_directory = tempfile::tempdir().unwrap();
    let temporary = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(create_service_command(data_directory.path(), &[]).env("TMPDIR", temporary.path()));
    let client = daemon.create_client();
    let id = client.start_meeting("room");
    let upload_pdf = |pages: &[String]| {
        let (status, body) = client.send_request(
            &format!("POST /meetings/{id}/agenda?name=a.pdf"),
            "application/pdf",
            &create_pdf(pages),
        );
        (status, serde_json::from_slice::<Value>(&body).unwrap())
    };

    let (status, response) = upload_pdf(&["/Loop Do".into()]);
    assert!(status == 400 && response["error"].as_str().unwrap().starts_with("a.pdf: cannot be read"), "{response}");
    let (status, response) = upload_pdf(&[
        create_text_page("We asked Zyntrex."),
        "/Loop Do".into(),
        "1 1 m 2 2 l S\n".repeat(4_300_000),
        "BT /Missing 12 Tf (Hello) Tj ET".into(),
        "/Tree0 Do".into(),
        create_text_page("We asked Qorvo."),
    ]);
    let mut phrases: Vec<_> = as_slice(&response["agenda"]).iter().filter_map(Value::as_str).collect();
    phrases.sort();
    assert_eq!((status, phrases), (200, vec!["Qorvo", "Zyntrex"]));
    assert_eq!(response["warning"], json!("a.pdf: pages 2, 3, 4, 5 could not be read; the rest was used"));
    assert_eq!(client.get_json("/rooms/room")["state"], "running");
    assert!(read_all_files(temporary.path()).is_empty());
}

#[test]
fn command_line_reports_a_pdf_that_breaks_the_parser() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("loop.pdf"), create_pdf(&["/Loop Do".into()])).unwrap();
    let output =
        run_command(create_command(&["transcribe", DEMO_MEETING_PATH, "--documents=loop.pdf"]).current_dir(&directory));
    output.assert_failure(&["loop.pdf", "cannot be read as a PDF"]);
}
