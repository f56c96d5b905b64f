//! The signals that stop the daemon and `send`.

use std::process::Command;

use serde_json::json;

use crate::support::*;

#[test]
fn closing_the_terminal_keeps_the_open_turn_and_ends_the_meeting() {
    let directory = tempfile::tempdir().unwrap();
    let file = load_excerpt(WHOLE_MEETING).to_mono().write_wav(&directory, "board.wav");
    // The script closes the terminal at the first partial, and then sends the second SIGHUP, as a shell does.
    let script = "
import os, pty, signal, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
output = b''
while b'partial' not in output:
    output += os.read(terminal, 4096)
os.close(terminal)
os.kill(pid, signal.SIGHUP)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    let data_directory = directory.path().join("data");
    let mut command = Command::new("python3");
    command.args(["-c", script]).arg(create_command(&[]).get_program());
    run_command(
        command.args(["replay", &file, "--format=events", "--listen=127.0.0.1:0", "--data"]).arg(&data_directory),
    )
    .assert_success();
    assert!(join_text(&export_utterances(&data_directory)).starts_with("Good"));
    let database = open_database(&data_directory);
    assert_eq!(database.query_row("SELECT ended FROM meetings", [], |row| row.get(0)), Ok(true));
}

#[test]
fn sighup_is_ignored_under_nohup() {
    let data_directory = tempfile::tempdir().unwrap();
    let service = create_service_command(data_directory.path(), &[]);
    let mut command = Command::new("nohup");
    let mut daemon = Process::start(
        command.arg(service.get_program()).args(service.get_args()).env("SCRIBED_TOKEN", OPERATOR_TOKEN),
    );
    let client = daemon.create_client();
    daemon.send_signal("HUP");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(client.send_request("GET /readyz", "", &[]).0, 200);
    daemon.terminate().assert_success();
}

#[test]
fn send_exits_cleanly_on_every_signal_and_reports_lost_audio() {
    let mut pulse_audio = PulseAudioFixture::new();
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[]));
    let client = daemon.create_client();
    let start_sender = |pulse_audio: &PulseAudioFixture| {
        let mut command = create_command(&["send", &format!("http://{}", client.address), "--device=table"]);
        let mut sender = Process::start(pulse_audio.set_environment(command.env("SCRIBED_TOKEN", OPERATOR_TOKEN)));
        sender.wait_for_log("connected");
        sender.wait_for_log("is delivering audio");
        sender
    };
    for signal in ["HUP", "TERM", "INT", "HUP", "TERM"] {
        let sender = start_sender(&pulse_audio);
        sender.send_signal(signal);
        sender.wait_for_exit().assert_success();
    }

    let mut sender = start_sender(&pulse_audio);
    client.start_meeting("room");
    let mut socket = client.subscribe("room", 0);
    let mut events = Vec::new();
    pulse_audio.stop_server();
    sender.wait_for_log("has gone");
    pulse_audio.start_server("");
    read_until_event(&mut socket, &mut events, json!({ "type": "gap" }));
    assert!(!has_ended(&events));
}
