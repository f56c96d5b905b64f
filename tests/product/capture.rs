//! `serve` capturing through cpal and ALSA from a private PulseAudio server.

use serde_json::{Value, json};

use crate::support::*;

/// Terminates `daemon`, and returns `events` followed by the remaining events on `socket`.
fn stop_daemon(daemon: Process, mut socket: WebSocket, mut events: Vec<Value>) -> Vec<Value> {
    daemon.terminate().assert_success();
    read_until(&mut socket, &mut events, has_ended);
    assert!(is_next_message_close(socket));
    events
}

#[test]
fn devices_lists_the_names_that_serve_accepts() {
    let pulse_audio = PulseAudioFixture::new();
    let listing = run_command(pulse_audio.set_environment(&mut create_command(&["devices"]))).assert_success();
    let names: Vec<_> = listing.lines().filter_map(|line| line.split('\t').next()).collect();
    assert!(DEVICE_NAMES.iter().all(|name| names.contains(name)), "{listing}");
}

#[test]
fn array_is_captioned_until_sigterm() {
    let pulse_audio = PulseAudioFixture::new();
    let mut daemon = pulse_audio.start_daemon(&["--device=table"]);
    let line = daemon.wait_for_log("listening to");
    assert!(["table", "4 channels", "layout auto"].iter().all(|part| line.contains(part)), "{line}");
    let mut socket = daemon.create_client().subscribe("room", 0);
    let mut events = Vec::new();
    pulse_audio.play_audio("table", &load_excerpt(FIRST_TWO_TURNS));
    read_until(&mut socket, &mut events, |events| events.iter().any(|event| event["state"] == "revised"));
    assert_wer_below(
        &reference_text(FIRST_TWO_TURNS),
        &get_transcript_text(&stop_daemon(daemon, socket, events)),
        WER_LIMIT,
    );
}

#[test]
fn fourth_channel_is_captured_unmixed() {
    let pulse_audio = PulseAudioFixture::new();
    let mut daemon = pulse_audio.start_daemon(&["--device=table", "--channels=3"]);
    let socket = daemon.create_client().subscribe("room", 0);
    let mut audio = load_excerpt(FIRST_TURN);
    for (frame, other) in audio.samples.chunks_mut(4).zip(load_excerpt(THIRD_TURN).to_mono().samples) {
        frame[3] = other;
    }
    pulse_audio.play_audio("table", &audio);
    assert_wer_below(
        &reference_text(THIRD_TURN),
        &get_transcript_text(&stop_daemon(daemon, socket, Vec::new())),
        WER_LIMIT,
    );
}

#[test]
fn two_devices_share_a_room_and_its_clock() {
    let pulse_audio = PulseAudioFixture::new();
    let mut daemon = pulse_audio.start_daemon(&["--device=table", "--device=lectern"]);
    daemon.wait_for_log("listening to lectern");
    let socket = daemon.create_client().subscribe("room", 0);
    pulse_audio.play_audio("lectern", &load_excerpt(FIRST_TURN));
    pulse_audio.play_audio("table", &load_excerpt(SECOND_TURN));
    let utterances = build_transcript(&stop_daemon(daemon, socket, Vec::new()));
    assert_wer_below(&reference_text(FIRST_TWO_TURNS), &join_text(&utterances), WER_LIMIT);
    assert_ne!(utterances[0]["speaker"], utterances[utterances.len() - 1]["speaker"]);
}

#[test]
fn meeting_continues_when_its_device_is_missing_stalls_or_returns_under_another_name() {
    let mut pulse_audio = PulseAudioFixture::new();
    let mut events = Vec::new();
    pulse_audio.stop_server();
    let mut daemon = pulse_audio.start_daemon(&["--device=table"]);
    let client = daemon.create_client();
    let create_device_event = |state| json!({ "type": "device", "state": state });
    let mut socket = client.subscribe("room", 0);
    read_until_event(&mut socket, &mut events, create_device_event("missing"));
    pulse_audio.start_server("");
    read_until_event(&mut socket, &mut events, create_device_event("silent"));
    pulse_audio.signal_server("STOP");
    read_until_event(&mut socket, &mut events, create_device_event("stalled"));
    pulse_audio.stop_server();
    read_until_event(&mut socket, &mut events, create_device_event("missing"));
    pulse_audio.start_server("2");
    read_until_event(&mut socket, &mut events, json!({ "type": "gap" }));
    let gap = events.last().unwrap().clone();
    pulse_audio.play_audio("table", &load_excerpt(FIRST_TURN));
    let room_seconds = client.get_json("/rooms/room")["seconds"].as_f64();

    let events = stop_daemon(daemon, socket, events);
    let utterances = build_transcript(&events);
    assert_wer_below(&reference_text(FIRST_TURN), &join_text(&utterances), WER_LIMIT);
    let times = [
        gap["start"].as_f64(),
        gap["end"].as_f64(),
        utterances[0]["start"].as_f64(),
        utterances[0]["end"].as_f64(),
        room_seconds,
    ];
    assert!(times.is_sorted() && times[0] > Some(5.0), "{times:?}");
    assert_eq!(events.iter().filter(|event| event["type"] == "meeting").count(), 2);
}

#[test]
fn off_record_audio_is_neither_transcribed_nor_recorded_even_after_a_crash() {
    let pulse_audio = PulseAudioFixture::new();
    let mut events = Vec::new();
    let mut daemon = pulse_audio.start_daemon(&["--device=table", "--record"]);
    let first_client = daemon.create_client();
    first_client.set_off_record("room", true);
    read_until_event(&mut first_client.subscribe("room", 0), &mut events, json!({ "type": "record", "off": true }));
    drop(daemon);

    let mut daemon = pulse_audio.start_daemon(&["--device=table", "--record"]);
    let client = daemon.create_client();
    assert_eq!(client.token, first_client.token);
    let mut socket = client.subscribe("room", get_seq(events.last().unwrap()));
    let resumed = json!({ "state": "resumed", "meeting": events[0]["meeting"] });
    read_until_event(&mut socket, &mut events, resumed);
    daemon.wait_for_log("listening to");
    pulse_audio.play_audio("table", &load_excerpt(SECOND_TURN));
    client.set_off_record("room", false);
    pulse_audio.play_audio("table", &load_excerpt(FIRST_TURN));
    wait_until(|| client.get_json("/meetings")[0]["has_audio"] == true);
    drop(daemon);

    // The recording must be readable after the second crash.
    let directory = pulse_audio.directory.path().join("data/audio").join(events[0]["meeting"].as_str().unwrap());
    let last_file = directory.read_dir().unwrap().map(|file| file.unwrap().path()).max().unwrap();
    assert!(hound::WavReader::open(&last_file).unwrap().samples::<i16>().all(|sample| sample.is_ok()));
    assert_wer_below(&reference_text(FIRST_TURN), &join_text(&transcribe_file(last_file, &[])), WER_LIMIT);
}

#[test]
fn service_captures_only_rooms_that_run_or_wait_for_speech() {
    let pulse_audio = PulseAudioFixture::new();
    let config = pulse_audio.directory.path().join("rooms.toml");
    let rooms =
        "[rooms.board]\naudio.devices = ['table']\n[rooms.hall]\naudio.devices = ['lectern']\naudio.channels = 0\n";
    std::fs::write(&config, format!("{rooms}meetings.start = 'speech'\nmeetings.end_after_silence_s = 15\n")).unwrap();
    let mut daemon = pulse_audio.start_daemon(&["--service", "--config", config.to_str().unwrap()]);
    let token = daemon
        .wait_for_log("token is in")
        .split_once(" is in ")
        .map(|(_, path)| std::fs::read_to_string(path).unwrap());
    let client = Client { token: token.unwrap().trim().into(), ..daemon.create_client() };
    daemon.wait_for_log("listening to lectern");
    assert_eq!(["/rooms/board", "/rooms/hall"].map(|path| client.get_json(path)["state"].clone()), ["idle", "waiting"]);

    let mut socket = client.subscribe("hall", 0);
    let mut events = Vec::new();
    pulse_audio.play_audio("lectern", &load_excerpt(FIRST_TURN));
    read_until(&mut socket, &mut events, has_ended);
    assert_wer_below(&reference_text(FIRST_TURN), &get_transcript_text(&events), WER_LIMIT);
    let log = daemon.terminate().stderr;
    assert!(!log.contains("table") && !log.contains(&client.token), "{log}");
    assert!(
        reference_text(FIRST_TURN).split(' ').filter(|word| word.len() > 6).all(|word| !log.contains(word)),
        "{log}"
    );
}

#[test]
fn check_reports_a_dead_device() {
    let pulse_audio = PulseAudioFixture::new();
    let report =
        run_command(pulse_audio.set_environment(&mut create_command(&["check", "--device=table", "--seconds=1"])))
            .assert_success();
    assert!(report.contains("Channel 1 of table is dead") && report.contains("times real time"), "{report}");
}

/// Writes an ALSA configuration in which each entry of `devices` has the same description, and its own server.
fn write_alsa_config(path: &std::path::Path, devices: &[(&str, &PulseAudioFixture)]) {
    let format_entry = |(name, pulse_audio): &(&str, &PulseAudioFixture)| {
        let server = format!("unix:{}/socket", pulse_audio.directory.path().display());
        let hint = "hint { show on description \"One Model\" }";
        format!("pcm.{name} {{ type pulse server \"{server}\" device \"table.monitor\" {hint} }}\n")
    };
    let temporary_path = path.with_extension("new");
    std::fs::write(&temporary_path, devices.iter().map(format_entry).collect::<String>()).unwrap();
    std::fs::rename(temporary_path, path).unwrap();
}

#[test]
fn room_never_captures_an_identical_device_in_place_of_its_missing_one() {
    // Each device has a sound server of its own, so that one can be unplugged.
    let mut own = PulseAudioFixture::new();
    let identical = PulseAudioFixture::new();
    let alsa_config = identical.directory.path().join("identical.conf");
    let set_devices = |devices: &[(&str, &PulseAudioFixture)]| write_alsa_config(&alsa_config, devices);
    set_devices(&[("own", &own), ("beside", &identical)]);
    let mut command = create_command(&["serve", "--service", "--listen=127.0.0.1:0", "--set=audio.device_channels=4"]);
    command.args(["--set=rooms.a.audio.devices=['own']", "--set=rooms.b.audio.devices=['named']"]);
    command.arg(RARE_PARTIALS).arg("--data").arg(identical.directory.path().join("data"));
    let mut daemon = Process::start(
        identical
            .set_environment(&mut command)
            .env("ALSA_CONFIG_PATH", &alsa_config)
            .env("SCRIBED_TOKEN", OPERATOR_TOKEN),
    );
    let client = daemon.create_client();
    client.start_meeting("a");
    let mut socket = client.subscribe("a", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "type": "device", "state": "ok" }));

    set_devices(&[("beside", &identical), ("named", &identical)]);
    own.stop_server();
    read_until_event(&mut socket, &mut events, json!({ "type": "device", "state": "missing" }));
    identical.play_audio("table", &load_excerpt(SECOND_TURN));
    own.start_server("");
    set_devices(&[("beside", &identical), ("named", &identical), ("renamed", &own)]);
    read_until_event(&mut socket, &mut events, json!({ "type": "gap" }));
    own.play_audio("table", &load_excerpt(FIRST_TURN));
    client.end_meeting("a");
    assert_wer_below(
        &reference_text(FIRST_TURN),
        &get_transcript_text(&stop_daemon(daemon, socket, events)),
        WER_LIMIT,
    );
}

#[test]
fn audio_lost_by_one_of_several_devices_is_a_gap() {
    let steady = PulseAudioFixture::new();
    let faulty = PulseAudioFixture::new();
    let alsa_config = steady.directory.path().join("both.conf");
    write_alsa_config(&alsa_config, &[("steady", &steady), ("faulty", &faulty)]);
    let mut command =
        create_command(&["serve", "--listen=127.0.0.1:0", "--device=steady", "--device=faulty", "--data"]);
    command.arg(steady.directory.path().join("data"));
    let mut daemon = Process::start(steady.set_environment(&mut command).env("ALSA_CONFIG_PATH", &alsa_config));
    let mut socket = daemon.create_client().subscribe("room", 0);
    let mut events = Vec::new();
    read_until_event(&mut socket, &mut events, json!({ "type": "device", "source": 1, "state": "silent" }));
    // This is too short for the device to count as stalled, and too long for the other device to wait.
    faulty.signal_server("STOP");
    std::thread::sleep(std::time::Duration::from_secs(1));
    faulty.signal_server("CONT");
    read_until_event(&mut socket, &mut events, json!({ "type": "gap" }));
}
