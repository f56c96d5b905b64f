//! A remote source, which sends a room's audio over a WebSocket.

use std::time::{Duration, Instant};

use tungstenite::Message;

use super::{Audio, Client, WebSocket, encode_pcm};

const MESSAGES_PER_SECOND: usize = 10;

pub struct RemoteSource {
    pub socket: WebSocket,
}

impl RemoteSource {
    /// Connects a 16 kHz source. Every call for one room uses the same feed id.
    pub fn connect(client: &Client, room: &str, channels: usize) -> Self {
        let path = format!("/rooms/{room}/audio?rate=16000&channels={channels}&feed=test");
        Self { socket: client.open_authorized_websocket(&path).unwrap() }
    }

    /// Sends `audio` at once, as after a network outage.
    pub fn send_backlog(&mut self, audio: &Audio) {
        self.send_paced(audio, Duration::ZERO);
    }

    /// Sends `audio` in real time, each message once its last sample would have been captured.
    pub fn send_live(&mut self, audio: &Audio) {
        self.send_paced(audio, Duration::from_secs(1));
    }

    fn send_paced(&mut self, audio: &Audio, time_per_second: Duration) {
        let samples_per_second = 16_000 * audio.format.channel_count;
        let start = Instant::now();
        let mut sent_count = 0;
        for samples in audio.samples.chunks(samples_per_second / MESSAGES_PER_SECOND) {
            sent_count += samples.len();
            let deadline = start + time_per_second.mul_f64(sent_count as f64 / samples_per_second as f64);
            std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
            self.socket.send(Message::binary(encode_pcm(samples))).unwrap();
        }
    }

    /// Leaves the room, once the daemon has read everything.
    pub fn close(mut self) {
        self.socket.close(None).unwrap();
        while self.socket.read().is_ok() {}
    }
}
