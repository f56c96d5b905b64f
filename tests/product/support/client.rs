//! An HTTP and WebSocket client of the daemon.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};
use tungstenite::{Message, client::IntoClientRequest, handshake::HandshakeError};

use super::{TEST_TIMEOUT, get_transcript_text};

pub type WebSocket = tungstenite::WebSocket<TcpStream>;

pub struct Client {
    pub address: String,
    pub token: String,
}

impl Client {
    /// Returns the value of the `Authorization` header.
    pub fn get_authorization(&self) -> String {
        format!("Bearer {}", self.token)
    }

    /// Returns a client of the same daemon with the token in `link`, which is the response of a link route.
    pub fn with_link_token(&self, link: &Value) -> Self {
        let (_, token) = link["url"].as_str().unwrap().split_once("#token=").unwrap();
        Self { address: self.address.clone(), token: token.into() }
    }

    /// Sends `request`, which is a method and a path. Returns the status and the body of the response.
    pub fn send_request(&self, request: &str, content_type: &str, body: &[u8]) -> (u16, Vec<u8>) {
        let (method, path) = request.split_once(' ').unwrap();
        let request = ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = request.header("authorization", self.get_authorization());
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let mut response = if body.is_empty() {
            agent.run(request.body(()).unwrap()).unwrap()
        } else {
            agent.run(request.header("content-type", content_type).body(body).unwrap()).unwrap()
        };
        (response.status().as_u16(), response.body_mut().read_to_vec().unwrap())
    }

    /// Writes the request line and the `Host` header to a new connection, and then `remainder` verbatim.
    pub fn send_raw_request(&self, request: &str, remainder: &str) -> TcpStream {
        let mut stream = self.open_connection();
        // The daemon may have closed the connection already.
        let _ = write!(stream, "{request} HTTP/1.1\r\nHost: {}\r\n{remainder}", self.address);
        stream
    }

    /// Sends a request with no body and no token, unless `headers` has one.
    /// Returns the status and the whole response, headers included.
    pub fn fetch_raw_response(&self, request: &str, headers: &[(&str, &str)]) -> (u16, String) {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let stream = self.send_raw_request(request, &format!("{headers}Connection: close\r\n\r\n"));
        let response = std::io::read_to_string(stream).unwrap();
        (response.split(' ').nth(1).unwrap().parse().unwrap(), response)
    }

    /// Sends `body` and asserts `expected_status`. `null` stands for no body, in the request and in the response.
    #[track_caller]
    pub fn request_json(&self, request: &str, body: Value, expected_status: u16) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, response) = self.send_request(request, "application/json", body.as_bytes());
        assert_eq!(status, expected_status, "{request}: {}", String::from_utf8_lossy(&response));
        if response.is_empty() { Value::Null } else { serde_json::from_slice(&response).unwrap() }
    }

    #[track_caller]
    pub fn get_json(&self, path: &str) -> Value {
        self.request_json(&format!("GET {path}"), Value::Null, 200)
    }

    #[track_caller]
    pub fn get_utterances(&self, meeting_path: &str) -> Vec<Value> {
        super::build_transcript(super::as_slice(&self.get_json(&format!("{meeting_path}/transcript"))))
    }

    /// Uploads a WAV file, and returns the path of its meeting once that has ended.
    pub fn upload_recording(&self, wav: &[u8]) -> String {
        let summary: Value =
            serde_json::from_slice(&self.send_request("POST /uploads?name=a.wav", "audio/wav", wav).1).unwrap();
        let path = format!("/meetings/{}", summary["id"].as_str().unwrap());
        super::wait_until(|| self.get_json(&path)["ended"] == true);
        path
    }

    pub fn get_latest_meeting_id(&self) -> String {
        self.get_json("/meetings")[0]["id"].as_str().unwrap().into()
    }

    /// Starts a meeting in `room`, and returns its id.
    #[track_caller]
    pub fn start_meeting(&self, room: &str) -> String {
        self.request_json(&format!("POST /rooms/{room}/meeting"), Value::Null, 201)["id"].as_str().unwrap().into()
    }

    /// Ends the meeting in `room`, and returns after its last revision.
    #[track_caller]
    pub fn end_meeting(&self, room: &str) {
        self.request_json(&format!("DELETE /rooms/{room}/meeting"), Value::Null, 204);
    }

    #[track_caller]
    pub fn set_off_record(&self, room: &str, is_off_record: bool) {
        self.request_json(&format!("PUT /rooms/{room}/record"), json!({ "off": is_off_record }), 204);
    }

    fn open_connection(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        stream
    }

    /// Opens a WebSocket with only these `headers`. The error is the HTTP status of a rejected handshake.
    pub fn open_websocket(&self, path: &str, headers: &[(&'static str, &str)]) -> Result<WebSocket, u16> {
        let mut request = format!("ws://{}{path}", self.address).into_client_request().unwrap();
        for &(name, value) in headers {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        match tungstenite::client(request, self.open_connection()) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    pub fn open_authorized_websocket(&self, path: &str) -> Result<WebSocket, u16> {
        self.open_websocket(path, &[("authorization", &self.get_authorization())])
    }

    /// Subscribes to the events of `room` that follow `after_seq`.
    pub fn subscribe(&self, room: &str, after_seq: u64) -> WebSocket {
        self.open_authorized_websocket(&format!("/rooms/{room}/events?after={after_seq}")).unwrap()
    }
}

/// Appends events from `socket` to `events` until `is_done` holds for them.
pub fn read_until(socket: &mut WebSocket, events: &mut Vec<Value>, is_done: impl Fn(&[Value]) -> bool) {
    while !is_done(events) {
        match socket.read() {
            Ok(Message::Text(text)) => events.push(serde_json::from_str(&text).unwrap()),
            Ok(Message::Ping(_) | Message::Pong(_)) => {}
            other => panic!("expected an event, but read {other:?} after {:?}", get_transcript_text(events)),
        }
    }
}

/// Appends events from `socket` to `events` until a new one has all the values in the object `fields`.
pub fn read_until_event(socket: &mut WebSocket, events: &mut Vec<Value>, fields: Value) {
    let old_count = events.len();
    let has_fields = |event: &Value| fields.as_object().unwrap().iter().all(|(name, value)| event[name] == *value);
    read_until(socket, events, |events| events[old_count..].iter().any(has_fields));
}

/// Returns whether the next message, other than a pong, is a close frame.
pub fn is_next_message_close(mut socket: WebSocket) -> bool {
    std::iter::repeat_with(|| socket.read().unwrap()).find(|message| !message.is_pong()).unwrap().is_close()
}
