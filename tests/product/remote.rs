//! Rooms whose audio comes from a remote source.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tungstenite::Message;

use crate::support::*;

/// A TCP proxy that can simulate a network outage.
struct TcpProxy {
    address: SocketAddr,
    /// Both sockets of every proxied connection, or `None` during an outage.
    streams: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl TcpProxy {
    fn start(upstream_address: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let streams = Arc::new(Mutex::new(Some(Vec::new())));
        let proxy = Self { address: listener.local_addr().unwrap(), streams: streams.clone() };
        std::thread::spawn(move || {
            for downstream in listener.incoming().map(Result::unwrap) {
                let Some(streams) = &mut *streams.lock() else { continue };
                let Ok(upstream) = TcpStream::connect(&upstream_address) else { continue };
                for direction in [[&downstream, &upstream], [&upstream, &downstream]] {
                    let [mut reader, mut writer] = direction.map(|stream| stream.try_clone().unwrap());
                    std::thread::spawn(move || io::copy(&mut reader, &mut writer));
                }
                streams.extend([downstream, upstream]);
            }
        });
        proxy
    }

    fn start_outage(&self) {
        let streams = self.streams.lock().take().unwrap();
        for stream in streams {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    fn end_outage(&self) {
        *self.streams.lock() = Some(Vec::new());
    }
}

#[test]
fn send_needs_no_model_and_loses_no_audio_in_a_network_outage() {
    let pulse_audio = PulseAudioFixture::new();
    let data_directory = tempfile::tempdir().unwrap();
    let mut command = create_command(&["serve", "--listen=0.0.0.0:0", RARE_PARTIALS, "--data"]);
    let mut daemon = Process::start(
        command.arg(data_directory.path()).env("SCRIBED_TOKEN", OPERATOR_TOKEN).env("ALSA_CONFIG_PATH", "/dev/null"),
    );
    let proxy = TcpProxy::start(format!("127.0.0.1:{}", daemon.create_client().address.rsplit(':').next().unwrap()));
    let url = format!("https://{}", proxy.address);
    let start_sender = |token: &str, options: &[&str]| {
        let mut command =
            create_command(&["send", &url, "--room=Salle à côté", "--device=table", "--set=audio.device_channels=4"]);
        command.args(["--set=model.folder=nowhere", "--set=model.cache=nowhere"]).args(options);
        Process::start(pulse_audio.set_environment(command.env("SCRIBED_TOKEN", token)))
    };
    let certificate = format!("--certificate={}/certificate.pem", data_directory.path().display());
    start_sender(OPERATOR_TOKEN, &[]).wait_for_log("pass the daemon's certificate.pem");
    start_sender("wrong", &[&certificate]).wait_for_log("answers 401");

    let mut sender = start_sender(OPERATOR_TOKEN, &[&certificate]);
    sender.wait_for_log("connected");
    proxy.start_outage();
    sender.wait_for_log("cannot reach");
    pulse_audio.play_audio("table", &load_excerpt(FIRST_TURN));
    proxy.end_outage();
    daemon.wait_for_log("the layout is array");
    sender.terminate().assert_success();
    daemon.wait_for_log("has left");
    daemon.terminate().assert_success();
    assert_wer_below(&reference_text(FIRST_TURN), &join_text(&export_utterances(&data_directory)), WER_LIMIT);
}

#[test]
fn off_record_audio_is_muted_however_late_it_arrives() {
    let data_directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(data_directory.path(), &[RARE_PARTIALS]));
    let client = daemon.create_client();
    let mut events = Vec::new();
    let connect_source = |query: &str| client.open_authorized_websocket(&format!("/rooms/room/audio?{query}"));
    assert_eq!(connect_source("rate=100&channels=1").err(), Some(400));
    assert_eq!(connect_source("rate=16000&channels=99999999999").err(), Some(400));
    let encode_excerpt = |span| encode_pcm(&load_excerpt(span).to_mono().samples);

    client.start_meeting("room");
    let mut source = connect_source("rate=16000&channels=1").unwrap();
    let mut socket = client.subscribe("room", 0);
    client.set_off_record("room", true);
    std::thread::sleep(std::time::Duration::from_secs(2));
    client.set_off_record("room", false);
    // An odd message size splits samples.
    for message in [encode_excerpt(0.0..1.7), vec![0; 32_000], encode_excerpt(SECOND_TURN)].concat().chunks(3201) {
        source.send(Message::binary(message.to_vec())).unwrap();
    }
    source.close(None).unwrap();
    read_until_event(&mut socket, &mut events, json!({ "state": "revised" }));
    client.end_meeting("room");
    read_until(&mut socket, &mut events, has_ended);
    assert_no_word_errors(&reference_text(SECOND_TURN), &get_transcript_text(&events));
}
