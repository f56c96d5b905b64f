//! A daemon that replays a file, and keeps serving after its end.

use tempfile::TempDir;

use super::{Audio, Client, Process, create_command};

pub struct ReplayDaemon {
    pub client: Client,
    _process: Process,
    _directory: TempDir,
}

impl ReplayDaemon {
    /// Replays `audio` in real time in the room `board`. Without `token`, the daemon generates one.
    pub fn start(audio: &Audio, token: Option<&str>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut command =
            create_command(&["replay", &audio.write_wav(&directory, "board.wav"), "--listen=127.0.0.1:0"]);
        if let Some(token) = token {
            command.env("SCRIBED_TOKEN", token);
        }
        let mut process = Process::start(&mut command);
        Self { client: process.create_client(), _process: process, _directory: directory }
    }
}
