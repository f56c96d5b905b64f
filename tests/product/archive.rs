//! Stored meetings: exporting, editing, searching and erasing them.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn export_marks_gaps_and_off_record_spans() {
    let data_directory = create_format_1_directory();
    let database = open_database(&data_directory);
    for mut event in
        [json!({ "type": "gap", "start": 4.3, "end": 4.6 }), json!({ "type": "record", "off": true, "at": 600 })]
    {
        let seq: i64 = database.query_row("SELECT max(seq) + 1 FROM events", [], |row| row.get(0)).unwrap();
        event["seq"] = json!(seq);
        event["room"] = json!("meeting");
        database.execute("INSERT INTO events SELECT ?, id, NULL, ? FROM meetings", (seq, event.to_string())).unwrap();
    }
    let text = run_export(&data_directory, &[]).assert_success();
    assert!(text.starts_with("[00:00:00] Speaker 1: Good morning"), "{text}");
    assert_eq!(text.lines().nth(1), Some("[00:00:04] (Audio lost until 00:00:05)"));
    assert!(text.ends_with("[00:10:00] (Off the record from here on)\n"), "{text}");
}

#[test]
fn ended_meeting_is_edited_searched_and_securely_erased() {
    let data_directory = create_format_1_directory();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let client = daemon.create_client();
    run_command(&mut create_service_command(data_directory.path(), &[])).assert_failure(&["another scribed", "--data"]);
    let path = format!("/meetings/{}", client.get_latest_meeting_id());
    let first = build_transcript(as_slice(&client.get_json(&format!("{path}/transcript")))).remove(0);

    let edit_request = format!("PATCH {path}/utterances/{}", first["id"]);
    let correction = json!({ "revision": first["revision"], "text": "\u{feff}Please  ask\r\nZorbaquíx." });
    client.request_json(&edit_request, correction.clone(), 204);
    assert!(client.request_json(&edit_request, correction, 409)["error"].as_str().unwrap().contains("changed"));
    client.request_json(
        &format!("PATCH {path}/speakers/{}", first["speaker"].as_str().unwrap()),
        json!({ "name": "Ana" }),
        204,
    );
    client.request_json(&format!("PATCH {path}/speakers/S2"), json!({ "merge_into": first["speaker"] }), 204);
    client.request_json(&format!("PATCH {path}/speakers/S99"), json!({ "name": "Nobody" }), 404);
    let text = run_export(&data_directory, &[]).assert_success();
    assert!(text.contains("Ana: Please ask Zorbaquíx.\n") && !text.contains("Speaker 2"), "{text}");
    let vocabulary = client.get_json(&format!("{path}/vocabulary"));
    assert!(vocabulary["text"].as_str().unwrap().ends_with("\nZorbaquíx\nAna"), "{vocabulary}");
    let rejection = client.request_json(&format!("PUT {path}/vocabulary"), json!({ "text": "a\r\n= b" }), 400);
    assert!(rejection.to_string().contains("line 2"), "{rejection}");
    let (status, agenda) = client.send_request(
        &format!("POST {path}/agenda?name=a.md"),
        "text/markdown",
        include_bytes!("../text/agenda.md"),
    );
    assert!(status == 200 && !as_slice(&serde_json::from_slice::<Value>(&agenda).unwrap()["agenda"]).is_empty());

    for query in ["zorbaquix", "ASK+zorb", "%22ask%22+-+(zorbaquix*"] {
        assert_eq!(client.get_json(&format!("/search?q={query}"))[0]["who"], "Ana", "{query}");
    }
    assert_eq!(client.get_json("/search?q=ask+OR+NEAR(%27"), json!([]));

    assert!(contains_text(data_directory.path(), "zorbaqu"));
    client.request_json(&format!("DELETE {path}"), Value::Null, 204);
    client.request_json(&format!("GET {path}"), Value::Null, 404);
    let reference = reference_text(WHOLE_MEETING).to_lowercase();
    let erased_words = reference.split([' ', '.', ',', '?']).filter(|word| word.len() > 7).chain(["zorbaqu"]);
    assert_eq!(erased_words.filter(|word| contains_text(data_directory.path(), word)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn old_meetings_are_erased_only_after_keep_days() {
    let data_directory = create_format_1_directory();
    let database = open_database(&data_directory);
    database.execute("UPDATE meetings SET started = 1000 * unixepoch('now', '-40 days')", []).unwrap();
    for options in [&[][..], &["--set=meetings.keep_days=41"]] {
        let mut daemon = Process::start(&mut create_service_command(data_directory.path(), options));
        daemon.create_client();
        daemon.terminate().assert_success();
    }
    run_export(&data_directory, &[]).assert_success();
    Process::start(&mut create_service_command(data_directory.path(), &["--set=meetings.keep_days=39"]))
        .wait_for_log("erased meeting");
    run_export(&data_directory, &[]).assert_failure(&["no meetings"]);
}
