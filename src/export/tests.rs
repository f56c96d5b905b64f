use super::*;
use crate::transcript::{EventPayload, create_revision};
use crate::types::Time;

fn create_document(scripts: &[&str], payloads: &[EventPayload]) -> Document {
    let mut transcript = Transcript::detached();
    transcript.apply(create_revision(&[], &Vec::from_iter(scripts.iter().map(|script| (1, *script)))));
    for payload in payloads {
        transcript.announce(payload.clone());
    }
    Document::new("my meeting", None, &transcript)
}

fn export_script(format: ExportFormat, script: &str) -> String {
    String::from_utf8(create_document(&[script], &[]).export(format)).unwrap()
}

#[test]
fn each_format_has_its_fields_in_position() {
    let script = "R&D@3661000-3661500 won.@3661500-3662040";
    for (format, expected) in [
        (ExportFormat::Text, "[01:01:01] Speaker 1: R&D won.\n"),
        (ExportFormat::Markdown, "# my meeting\n\n**Speaker 1** (01:01:01): R\\&D won.\n"),
        (ExportFormat::Stm, "my_meeting 1 S1 3661.000 3662.040 R&D won.\n"),
        (ExportFormat::Ctm, "my_meeting 1 3661.000 0.500 R&D 0.900\nmy_meeting 1 3661.500 0.540 won 0.900\n"),
        (ExportFormat::Rttm, "SPEAKER my_meeting 1 3661.000 1.040 <NA> <NA> S1 <NA> <NA>\n"),
        (ExportFormat::Srt, "1\n01:01:01,000 --> 01:01:02,040\nSpeaker 1: R&D won.\n\n"),
        (ExportFormat::Vtt, "WEBVTT\n\n01:01:01.000 --> 01:01:02.040\n<v Speaker 1>Speaker 1: R&amp;D won.\n\n"),
    ] {
        assert_eq!(export_script(format, script), expected);
    }
    let json: serde_json::Value = serde_json::from_str(&export_script(ExportFormat::Json, script)).unwrap();
    assert_eq!(json["recording"], "my meeting");
    assert_eq!(json["utterances"][0]["words"][1]["end"], 3662.04);
}

#[test]
fn lost_audio_and_time_off_the_record_are_marked_once_and_in_position() {
    let gap = |start, end| EventPayload::Gap { start: Time::from_millis(start), end: Time::from_millis(end) };
    let record = |is_off_record, millis| EventPayload::Record { is_off_record, time: Time::from_millis(millis) };
    let payloads = [
        record(false, 0),
        gap(1500, 2200),
        gap(1100, 1600),
        record(true, 4000),
        record(true, 5000),
        record(false, 9000),
        record(true, 12_000),
    ];
    let document =
        create_document(&["One.@0-1000", "Two.@2500-3000", "Three.@3100-3500", "Four.@9500-9900"], &payloads);
    let export = |format| String::from_utf8(document.export(format)).unwrap();
    assert_eq!(
        export(ExportFormat::Text).lines().collect::<Vec<_>>(),
        [
            "[00:00:00] Speaker 1: One.",
            "[00:00:01] (Audio lost until 00:00:03)",
            "[00:00:02] Speaker 1: Two.",
            "[00:00:03] Speaker 1: Three.",
            "[00:00:04] (Off the record until 00:00:09)",
            "[00:00:09] Speaker 1: Four.",
            "[00:00:12] (Off the record from here on)",
        ]
    );
    let split_paragraph = "One.\n\n(00:00:01) *Audio lost until 00:00:03*\n\n**Speaker 1** (00:00:02): Two. Three.\n";
    assert!(export(ExportFormat::Markdown).contains(split_paragraph));
    let last = r#"{"cause":"off_record","start":12.0,"end":null}]}"#;
    assert!(export(ExportFormat::Json).trim_end().ends_with(last));
    let mut docx = zip::ZipArchive::new(std::io::Cursor::new(document.export(ExportFormat::Docx))).unwrap();
    let body = std::io::read_to_string(docx.by_name("word/document.xml").unwrap()).unwrap();
    let fragments = ["One.", "Audio lost until 00:00:03", "Two.", "Off the record until 00:00:09", "Four."];
    assert!(fragments.map(|text| body.find(text).unwrap()).is_sorted());
}

#[test]
fn markup_stays_text_in_markdown() {
    use pulldown_cmark::{Event, Options, Parser};
    let text = "<script>x</script> *a* _b_ [c](d) ![e](f) `g` ~~h~~ &amp; \\";
    let script: String = text.split(' ').map(|word| format!("{word}@0-1 ")).collect();
    let markdown = export_script(ExportFormat::Markdown, &script);
    let texts = Parser::new_ext(&markdown, Options::ENABLE_STRIKETHROUGH);
    let rendered: String =
        texts.filter_map(|event| if let Event::Text(text) = event { Some(text.to_string()) } else { None }).collect();
    assert!(rendered.ends_with(text), "{rendered}");
}
