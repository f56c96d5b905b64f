//! Deleting, moving, splitting and joining utterances, and the edits that undo other edits.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn patch_utterance(
    client: &Client,
    meeting_path: &str,
    utterance: &Value,
    mut change: Value,
    expected_status: u16,
) -> Value {
    change["revision"] = utterance["revision"].clone();
    client.request_json(&format!("PATCH {meeting_path}/utterances/{}", utterance["id"]), change, expected_status)
}

#[test]
fn deleted_utterance_leaves_no_word_name_or_audio_on_disk() {
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &["--record"]));
    let client = daemon.create_client();
    let audio = load_excerpt(0.0..13.9).to_mono();
    let path = client.upload_recording(&audio.encode_wav());
    client.request_json(&format!("PUT {path}/vocabulary"), json!({ "text": "Kubernetes" }), 204);

    let find_second_turn =
        || client.get_utterances(&path).into_iter().find(|utterance| utterance["start"].as_f64() > Some(4.7)).unwrap();
    let corrected = format!("{} Ask Zorbaquix.", find_second_turn()["text"].as_str().unwrap());
    patch_utterance(&client, &path, &find_second_turn(), json!({ "text": corrected }), 204);
    let deleted_words = ["zorbaquix", "working", "takes"];
    assert!(deleted_words.iter().all(|word| contains_text(data_directory.path(), word)));
    patch_utterance(&client, &path, &find_second_turn(), json!({ "text": "" }), 204);
    assert_eq!(client.get_json(&format!("{path}/vocabulary"))["text"], "Kubernetes");
    // The text is gone even if the daemon is killed right away.
    drop(daemon);
    assert_eq!(
        deleted_words.into_iter().filter(|word| contains_text(data_directory.path(), word)).collect::<Vec<_>>(),
        [""; 0]
    );

    let (_, recording) = read_all_files(&data_directory.path().join("audio")).remove(0);
    let recorded: Vec<i16> = hound::WavReader::new(&recording[..]).unwrap().samples().map(Result::unwrap).collect();
    let original: Vec<i16> = audio.samples.iter().copied().map(quantize_sample).collect();
    // The reference has the second sentence from 5.04 to 8.99 s, and its neighbours until 4.24 and from 9.69 s.
    assert!(recorded[80_640..143_840].iter().all(|sample| *sample == 0));
    assert!(recorded[..67_840] == original[..67_840] && recorded[155_040..222_400] == original[155_040..222_400]);
}

#[test]
fn correction_deletion_and_merge_can_each_be_undone() {
    let data_directory = create_format_1_directory();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let client = daemon.create_client();
    let path = format!("/meetings/{}", client.get_latest_meeting_id());
    let get_contents = || {
        let fields = ["speaker", "start", "end", "words"];
        client
            .get_utterances(&path)
            .iter()
            .map(|utterance| json!(fields.map(|field| &utterance[field])))
            .collect::<Vec<_>>()
    };
    let original_utterances = client.get_utterances(&path);
    let expected = get_contents();

    patch_utterance(
        &client,
        &path,
        &original_utterances[0],
        json!({ "text": "Something else.", "speaker": "S2" }),
        204,
    );
    let restore = json!({ "words": original_utterances[0]["words"], "speaker": original_utterances[0]["speaker"] });
    patch_utterance(&client, &path, &original_utterances[0], restore.clone(), 409);
    patch_utterance(&client, &path, &client.get_utterances(&path)[0], restore.clone(), 204);
    assert_eq!(get_contents(), expected);

    patch_utterance(&client, &path, &client.get_utterances(&path)[0], json!({ "text": "" }), 204);
    let added = client.request_json(&format!("POST {path}/utterances"), restore, 201);
    assert!(added["id"] == client.get_utterances(&path)[0]["id"] && added["id"] != original_utterances[0]["id"]);
    assert_eq!(get_contents(), expected);

    let ids: Vec<_> =
        client.get_utterances(&path).into_iter().filter(|utterance| utterance["speaker"] == "S3").collect();
    let ids: Vec<_> = ids.iter().map(|utterance| &utterance["id"]).collect();
    client.request_json(&format!("PATCH {path}/speakers/S3"), json!({ "merge_into": "S1" }), 204);
    assert_ne!(get_contents(), expected);
    client.request_json(&format!("PATCH {path}/speakers/S3"), json!({ "unmerge": ids }), 204);
    assert_eq!(get_contents(), expected);

    let create_word =
        |text, start, end| json!({ "text": text, "start": start, "end": end, "confidence": 1, "stable": true });
    for words in [
        json!([]),
        json!([create_word(" ", 1.0, 2.0)]),
        json!([create_word("a", 2.0, 1.0)]),
        json!([create_word("a", 1.0, 1e300)]),
    ] {
        let response =
            client.request_json(&format!("POST {path}/utterances"), json!({ "speaker": "S1", "words": words }), 400);
        assert!(response["error"].as_str().unwrap().starts_with("words"), "{response}");
    }
}

#[test]
fn utterances_move_together_or_not_at_all_and_a_split_can_be_joined_again() {
    let data_directory = create_format_1_directory();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let client = daemon.create_client();
    let path = format!("/meetings/{}", client.get_latest_meeting_id());
    let get_reference = |utterance: &Value| json!({ "id": utterance["id"], "revision": utterance["revision"] });
    let original = client.get_utterances(&path);
    let move_request = format!("PATCH {path}/utterances");

    let stale = json!({ "id": original[1]["id"], "revision": 99 });
    client.request_json(
        &move_request,
        json!({ "utterances": [get_reference(&original[0]), stale], "speaker": "new" }),
        409,
    );
    client.request_json(&move_request, json!({ "utterances": [], "speaker": "new" }), 400);
    assert_eq!(client.get_utterances(&path), original);
    let both = json!({ "utterances": [get_reference(&original[0]), get_reference(&original[1])], "speaker": "new" });
    assert_eq!(client.request_json(&move_request, both, 200), json!({ "speaker": "S4" }));
    let moved = client.get_utterances(&path);
    assert!(moved[0]["speaker"] == "S4" && moved[1]["speaker"] == "S4" && moved[2..] == original[2..]);

    let line_path = format!("{path}/utterances/{}", moved[0]["id"]);
    let split = |word: usize, status| {
        let body = json!({ "revision": moved[0]["revision"], "word": word, "speaker": "S9" });
        client.request_json(&format!("POST {line_path}/split"), body, status)
    };
    for word in [0, as_slice(&moved[0]["words"]).len()] {
        assert!(split(word, 400)["error"].as_str().unwrap().contains("word count"));
    }
    let second_id = split(2, 201)["id"].clone();
    let parts = client.get_utterances(&path);
    assert!(parts[0]["text"] == "Good morning," && parts[0]["speaker"] == "S4");
    assert!(parts[1]["id"] == second_id && parts[1]["speaker"] == "S9" && join_text(&parts) == join_text(&moved));

    let join = |other: &Value, status| {
        let body = json!({ "revision": parts[0]["revision"], "other": get_reference(other) });
        client.request_json(&format!("POST {line_path}/join"), body, status)
    };
    join(&parts[0], 400);
    join(&parts[1], 204);
    daemon.terminate().assert_success();
    let stored = export_utterances(&data_directory);
    assert!(stored.len() == moved.len() && stored[0]["words"] == moved[0]["words"]);
}

#[test]
fn similar_lines_follow_a_correction_after_the_meeting_has_ended() {
    let data_directory = tempfile::tempdir().unwrap();
    let file = [FIRST_TWO_TURNS, 26.1..35.5].map(load_excerpt).into_iter().reduce(|a, b| a.concat(&b)).unwrap();
    let file = file.to_mono().write_wav(&data_directory, "room.wav");
    // The count forces both people under one label.
    let options = ["--listen=127.0.0.1:0", "--speed=1000", "--speakers=1", RARE_PARTIALS, PRETRAINED_SPEAKER_MODEL];
    let mut daemon =
        Process::start(create_command(&["replay", &file]).args(options).env("SCRIBED_TOKEN", OPERATOR_TOKEN));
    let client = daemon.create_client();
    wait_until(|| client.get_json("/meetings")[0]["ended"] == true);
    let path = format!("/meetings/{}", client.get_latest_meeting_id());
    let is_engineer = |utterance: &Value| {
        let middle = utterance["start"].as_f64().unwrap().midpoint(utterance["end"].as_f64().unwrap());
        (4.7..9.3).contains(&middle) || middle > 13.3
    };
    let line = client.get_utterances(&path).into_iter().find(is_engineer).unwrap();
    patch_utterance(&client, &path, &line, json!({ "speaker": "new" }), 204);
    let utterances = client.get_utterances(&path);
    assert!(utterances.iter().filter(|utterance| is_engineer(utterance)).count() > 1);
    assert!(
        utterances.iter().all(|utterance| (utterance["speaker"] == "S2") == is_engineer(utterance)),
        "{utterances:#?}"
    );
}
