//! Recordings that are uploaded to the daemon.

use serde_json::Value;

use crate::support::*;

#[test]
fn upload_becomes_a_meeting_with_playable_audio() {
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &["--record"]));
    let client = daemon.create_client();
    let audio = load_excerpt(FIRST_TURN).to_mono();
    assert_eq!(client.send_request("POST /uploads?name=notes.wav", "audio/wav", b"Minutes").0, 400);
    let file = audio.encode_wav();
    let (status, summary) = client.send_request("POST /uploads?name=Board%20%3C1%3E.wav", "audio/wav", &file);
    let summary: Value = serde_json::from_slice(&summary).unwrap();
    assert!(status == 202 && summary["title"] == "Board <1>.wav" && summary["progress"].is_number(), "{summary}");
    let path = format!("/meetings/{}", summary["id"].as_str().unwrap());
    wait_until(|| client.get_json(&path)["ended"] == true);
    assert_wer_below(
        &reference_text(FIRST_TURN),
        &join_text(as_slice(&client.get_json(&format!("{path}/export?format=json"))["utterances"])),
        WER_LIMIT,
    );

    let clip = client.send_request(&format!("GET {path}/audio?start=1&end=2"), "", &[]).1;
    let clip: Vec<f32> =
        hound::WavReader::new(&clip[..]).unwrap().samples::<i16>().map(|sample| sample.unwrap().into()).collect();
    let original = &audio.samples[16_000..32_000];
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    assert_eq!(clip.len(), 16_000);
    let correlation = dot(&clip, original) / (dot(&clip, &clip) * dot(original, original)).sqrt();
    assert!(correlation > 0.99, "{correlation}");
    client.request_json(&format!("DELETE {path}"), Value::Null, 204);
    assert_eq!(data_directory.path().join("audio").read_dir().unwrap().count(), 0);
}

#[test]
fn a_short_clip_does_not_wait_for_a_long_upload() {
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let client = daemon.create_client();
    let meeting = load_excerpt(WHOLE_MEETING).to_mono();
    let ten_minutes = Audio { samples: meeting.samples.repeat(17), ..meeting };
    assert_eq!(client.send_request("POST /uploads?name=long.wav", "audio/wav", &ten_minutes.encode_wav()).0, 202);

    let (_, response) =
        client.send_request("POST /v1/listen", "audio/wav", &load_excerpt(FIRST_TURN).to_mono().encode_wav());
    let response: Value = serde_json::from_slice(&response).unwrap();
    let text = response["results"]["channels"][0]["alternatives"][0]["transcript"].as_str().unwrap();
    assert_wer_below(&reference_text(FIRST_TURN), text, WER_LIMIT);
    let upload = &client.get_json("/meetings")[0];
    assert!(upload["progress"].as_f64().is_some_and(|progress| progress < 0.5), "{upload}");
}
