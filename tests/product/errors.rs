//! Each user error gives exit status 1, and one line with the cause and the remedy.

use std::{fs, net::TcpListener};

use scribed::audio::AudioFormat;

use crate::support::*;

#[test]
fn missing_file_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    for command in ["transcribe", "replay"] {
        run_command(create_command(&[command, "lost.wav"]).current_dir(&directory))
            .assert_failure(&["cannot open lost.wav", "check the path"]);
    }
}

#[test]
fn non_audio_file_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    for contents in ["", "Minutes of the board\n"] {
        fs::write(directory.path().join("notes.wav"), contents).unwrap();
        run_command(create_command(&["transcribe", "notes.wav"]).current_dir(&directory))
            .assert_failure(&["notes.wav as audio", "give a WAV"]);
    }
}

#[test]
fn unknown_device_is_reported() {
    // With no ALSA settings, the machine's own sound servers are left alone.
    let empty_config = tempfile::NamedTempFile::new().unwrap();
    run_command(create_command(&["check", "--device=nowhere"]).env("ALSA_CONFIG_PATH", empty_config.path()))
        .assert_failure(&["no input device named \"nowhere\"", "scribed devices"]);
}

#[test]
fn out_of_range_channel_is_reported() {
    run_command(&mut create_command(&["transcribe", DEMO_MEETING_PATH, "--channels=4"]))
        .assert_failure(&["no channel 4", "counts from 0"]);
}

#[test]
fn port_in_use_is_reported() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    run_command(&mut create_command(&["replay", DEMO_MEETING_PATH, "--listen", &address]))
        .assert_failure(&[&address, "in use", "--listen"]);
}

#[test]
fn invalid_setting_is_reported() {
    run_command(&mut create_command(&["transcribe", DEMO_MEETING_PATH, "--set=engine.threads=999"]))
        .assert_failure(&["engine.threads", "0 to 256"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "[engine]\nthreds = 2\n").unwrap();
    run_command(create_command(&["transcribe", DEMO_MEETING_PATH, "--config"]).arg(file.path()))
        .assert_failure(&["engine.threds", "`threads`"]);
}

#[test]
fn unreachable_hub_on_the_first_run_is_reported() {
    let hf_home = tempfile::tempdir().unwrap();
    let closed_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    run_command(&mut create_first_run_command(hf_home.path(), closed_address)).assert_failure(&[
        "cannot download",
        &closed_address.to_string(),
        "network",
        "model.folder",
    ]);
}

#[test]
fn invalid_model_directory_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    let mut command =
        create_command(&["transcribe", DEMO_MEETING_PATH, "--set=model.folder=.", "--set=model.cache=cache"]);
    run_command(command.current_dir(&directory)).assert_failure(&[
        "cannot read",
        "tokenizer.json",
        "model.folder must hold",
    ]);
    fs::write(directory.path().join("tokenizer.json"), "{}").unwrap();
    run_command(&mut command).assert_failure(&["tokenizer.json is not the pinned", "download it again"]);
}

#[test]
fn audio_format_past_the_limits_is_rejected_before_the_model_loads() {
    let directory = tempfile::tempdir().unwrap();
    for (rate, channels) in [(16_000, 33), (8_000, 8_000), (7_999, 1), (192_001, 1)] {
        let file = Audio { format: AudioFormat { sample_rate: rate, channel_count: channels }, samples: Vec::new() }
            .write_wav(&directory, "wide.wav");
        // The model is unavailable, so loading it would give a different error.
        run_command(
            create_command(&["transcribe", &file, "--set=model.folder=.", "--set=model.cache=cache"])
                .current_dir(&directory),
        )
        .assert_failure(&["wide.wav", &format!("at {rate} Hz"), "past the limits"]);
    }
}

#[test]
fn incompatible_files_are_rejected_with_together() {
    let directory = tempfile::tempdir().unwrap();
    let [slow, fast, wide] =
        [("slow.wav", 8_000, 1), ("fast.wav", 48_000, 1), ("wide.wav", 8_000, 32)].map(|(name, rate, channels)| {
            Audio { format: AudioFormat { sample_rate: rate, channel_count: channels }, samples: Vec::new() }
                .write_wav(&directory, name)
        });
    run_command(&mut create_command(&["transcribe", "--together", &slow, &fast]))
        .assert_failure(&["fast.wav has 48000 Hz", "one rate"]);
    run_command(&mut create_command(&["transcribe", "--together", &slow, &wide]))
        .assert_failure(&["33 channels", "leave some out"]);
}
