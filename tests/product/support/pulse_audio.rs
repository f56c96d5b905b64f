//! A private PulseAudio server, from which `serve` captures through cpal and ALSA.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::{Audio, Process, RARE_PARTIALS, create_command, poll_until, run_command};

/// ALSA's order for four channels, so that nothing is remixed.
const CHANNEL_MAP: &str = "front-left,front-right,rear-left,rear-right";
pub const DEVICE_NAMES: [&str; 2] = ["table", "lectern"];

/// Each device captures the monitor of the null sink with the same name.
pub struct PulseAudioFixture {
    server: Option<Process>,
    pub directory: TempDir,
}

impl PulseAudioFixture {
    pub fn new() -> Self {
        let mut fixture = Self { server: None, directory: tempfile::tempdir().unwrap() };
        fixture.start_server("");
        fixture
    }

    /// Starts the server. The ALSA names of its devices end in `name_suffix`.
    pub fn start_server(&mut self, name_suffix: &str) {
        let directory = self.directory.path();
        let socket_path = directory.join("socket");
        let _ = fs::remove_file(&socket_path);
        let mut command = Command::new("pulseaudio");
        command.args(["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"]);
        command.args(["--realtime=no", "--high-priority=no"]);
        let mut alsa_config = String::new();
        for name in DEVICE_NAMES {
            command.arg(format!(
                "--load=module-null-sink sink_name={name} rate=48000 channels=4 channel_map={CHANNEL_MAP} norewinds=1"
            ));
            let hint = format!("hint {{ show on description \"The {name}\" }}");
            alsa_config += &format!("pcm.{name}{name_suffix} {{ type pulse device \"{name}.monitor\" {hint} }}\n");
        }
        command.arg(format!("--load=module-native-protocol-unix auth-anonymous=1 socket={}", socket_path.display()));
        fs::write(directory.join("new.conf"), alsa_config).unwrap();
        fs::rename(directory.join("new.conf"), directory.join("alsa.conf")).unwrap();
        let server = Process::start(self.set_environment(&mut command));
        if !poll_until(|| socket_path.exists()) {
            panic!("PulseAudio did not start: {}", server.terminate().stderr);
        }
        self.server = Some(server);
    }

    /// Kills the server, which is like unplugging its devices.
    pub fn stop_server(&mut self) {
        self.server = None;
    }

    pub fn signal_server(&self, signal_name: &str) {
        self.server.as_ref().unwrap().send_signal(signal_name);
    }

    /// Points `command` at this server, and away from the machine's own sound system.
    pub fn set_environment<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let directory = self.directory.path();
        for name in ["PULSE_RUNTIME_PATH", "PULSE_STATE_PATH"] {
            command.env(name, directory);
        }
        command.env("PULSE_COOKIE", directory.join("cookie")).env("ALSA_CONFIG_PATH", directory.join("alsa.conf"));
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/none", directory.display()));
        command.env("PULSE_SERVER", format!("unix:{}/socket", directory.display()))
    }

    /// Starts `serve`, with `data` in the fixture's directory as its data directory.
    pub fn start_daemon(&self, options: &[&str]) -> Process {
        let mut command = create_command(&["serve", "--listen=127.0.0.1:0", "--set=audio.device_channels=4"]);
        command.args(["--threads=1", RARE_PARTIALS, "--data"]).arg(self.directory.path().join("data")).args(options);
        Process::start(self.set_environment(&mut command))
    }

    /// Plays `audio` into `device`, and returns when playback has ended.
    pub fn play_audio(&self, device: &str, audio: &Audio) {
        let mut padded = audio.clone();
        // Capture lags a little behind playback, so 1 s of silence follows.
        padded
            .samples
            .resize(audio.samples.len() + audio.format.sample_rate as usize * audio.format.channel_count, 0.0);
        let file = padded.write_wav(&self.directory, "playback.wav");
        let mut command = Command::new("paplay");
        command.args(["--device", device, "--channel-map", CHANNEL_MAP, &file]);
        run_command(self.set_environment(&mut command)).assert_success();
    }
}
