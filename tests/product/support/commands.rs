//! Builds and runs command lines of the `scribed` binary.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use scribed::asr::model::Model;
use scribed::config::Config;
use scribed::diarization::Diarizer;
use scribed::models::RetryPolicy;
use serde_json::Value;

use super::{Audio, DEMO_MEETING_PATH, parse_json_lines, parse_utterances, run_command};

/// The value of `SCRIBED_TOKEN`.
pub const OPERATOR_TOKEN: &str = "open-sesame";

/// Makes partials rare. They take most of the CPU time, and most tests do not look at them.
pub const RARE_PARTIALS: &str = "--set=first_pass.update_ms=2000";

pub const BUILTIN_SPEAKER_MODEL: &str = "--set=speakers.model=builtin";
/// `make test` writes this file.
pub const PRETRAINED_SPEAKER_MODEL: &str =
    concat!("--set=speakers.model=", env!("CARGO_MANIFEST_DIR"), "/target/campplus.onnx");

/// Returns the acoustic model. The first call fills the model cache, with no timeout.
pub fn load_model() -> &'static Model {
    static MODEL: LazyLock<Model> = LazyLock::new(|| {
        let Config { speakers, model, .. } = Config::default();
        Diarizer::load(&speakers, &model, RetryPolicy::Weekly).unwrap_or_else(|error| panic!("{error}"));
        Model::load(&model).unwrap_or_else(|error| panic!("{error}"))
    });
    &MODEL
}

/// Returns a `scribed` command, after making sure that the model is cached.
pub fn create_command(arguments: &[&str]) -> Command {
    load_model();
    let mut command = Command::new(env!("CARGO_BIN_EXE_scribed"));
    command.args(arguments).env_remove("SCRIBED_TOKEN");
    // The voices that the developer has remembered must not name any speaker.
    command.env("XDG_DATA_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/data"));
    command
}

/// Returns a `replay` command that prints events, and exits at the end of `files`.
pub fn create_replay_command(speed: &str, files: &[&str]) -> Command {
    let mut command =
        create_command(&["replay", "--once", "--format=events", "--listen=127.0.0.1:0", "--speed", speed]);
    command.args(files);
    command
}

/// Returns a `serve --service` command that sees no sound card.
pub fn create_service_command(data_directory: &Path, options: &[&str]) -> Command {
    let mut command = create_command(&["serve", "--service", "--listen=127.0.0.1:0", "--data"]);
    command.arg(data_directory).args(options).env("SCRIBED_TOKEN", OPERATOR_TOKEN).env("ALSA_CONFIG_PATH", "/dev/null");
    command
}

/// Returns a `transcribe` command that has its model cache in `hf_home`, and downloads from `hub_address`.
pub fn create_first_run_command(hf_home: &Path, hub_address: SocketAddr) -> Command {
    let mut command = create_command(&["transcribe", DEMO_MEETING_PATH]);
    command.env("HF_HOME", hf_home).env("HF_ENDPOINT", format!("http://{hub_address}"));
    command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    command
}

/// Replays `audio` as fast as the recognizer takes it, and returns the events.
pub fn replay_audio(audio: &Audio, options: &[&str]) -> Vec<Value> {
    let directory = tempfile::tempdir().unwrap();
    let file = audio.write_wav(&directory, "room.wav");
    parse_json_lines(&run_command(create_replay_command("1000", &[&file]).args(options)).assert_success())
}

/// Runs `transcribe` on `file`, and returns the utterances.
pub fn transcribe_file(file: impl AsRef<Path>, options: &[&str]) -> Vec<Value> {
    let mut command = create_command(&["transcribe", "--format=json"]);
    parse_utterances(&run_command(command.arg(file.as_ref()).args(options)).assert_success())
}

/// Runs `transcribe` on `audio`, and returns the utterances.
pub fn transcribe_audio(audio: &Audio, options: &[&str]) -> Vec<Value> {
    let directory = tempfile::tempdir().unwrap();
    transcribe_file(audio.write_wav(&directory, "room.wav"), options)
}
