//! Deepgram's live WebSocket: its client messages, its timeouts and its close codes.

use std::{sync::Arc, time::Duration};

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::{live_results::LiveResults, query::ListenQuery};
use crate::recognizer::StreamEvent;
use crate::server::websocket::{Disconnected, acknowledge_close, receive_message, write_with_timeout};
use crate::server::{AppState, errors::ApiResult, limits::MAX_AUDIO_MESSAGE_BYTES};
use crate::service::{ApiJob, JobEvent, ServiceError, StreamInput};

/// Deepgram's own timeout for a client that sends neither audio nor `KeepAlive`.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// Timeout for the client's reply to the close frame.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum CloseReason {
    Normal,
    UndecodableAudio,
    InternalError,
    IdleTimeout,
    Shutdown,
}

impl CloseReason {
    fn to_frame(self) -> CloseFrame {
        let (code, reason) = match self {
            Self::Normal => (close_code::NORMAL, ""),
            Self::UndecodableAudio => {
                (close_code::POLICY, "DATA-0000: the audio cannot be decoded; check encoding and sample_rate")
            }
            Self::InternalError => (close_code::ERROR, "NET-0000: an internal error"),
            Self::IdleTimeout => (close_code::ERROR, "NET-0001: no audio or KeepAlive came for 10 s"),
            Self::Shutdown => (close_code::AWAY, "the server is stopping"),
        };
        CloseFrame { code, reason: reason.into() }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum ControlMessage {
    KeepAlive,
    Finalize { channel: Option<usize> },
    CloseStream,
}

pub async fn open_live_socket(
    State(state): State<Arc<AppState>>,
    Query(pairs): Query<Vec<(String, String)>>,
    upgrade: WebSocketUpgrade,
) -> ApiResult<Response> {
    let query = ListenQuery(pairs);
    let wav_header = query.build_wav_header()?;
    let results = LiveResults::new(&query)?;
    let request_id = results.formatter.request_id.clone();
    let (input_sender, job) = state.service.jobs.start_stream_job(query.to_job_options()?)?;
    let upgrade = upgrade
        .protocols(["token", "bearer"])
        .max_message_size(MAX_AUDIO_MESSAGE_BYTES)
        .max_frame_size(MAX_AUDIO_MESSAGE_BYTES);
    let response = upgrade.on_upgrade(async move |socket| {
        // The server's shutdown waits until this receiver is dropped.
        let _shutdown_guard = state.shutdown.subscribe();
        let mut session = LiveSession {
            socket,
            input_sender: Some(input_sender),
            pending_input: wav_header.map(|header| StreamInput::Audio(header.into())),
            results,
            audio_channel_count: 0,
            has_received_audio: false,
            last_activity: Instant::now(),
            close_reason: CloseReason::Normal,
        };
        if session.run_job(&state, job).await.is_ok() {
            let _ = session.close_socket().await;
        }
    });
    Ok(([("dg-request-id", request_id)], response).into_response())
}

struct LiveSession {
    socket: WebSocket,
    /// `None` once the audio has ended.
    input_sender: Option<mpsc::Sender<StreamInput>>,
    /// An input that waits for capacity in the job's queue. The socket is not read meanwhile.
    pending_input: Option<StreamInput>,
    results: LiveResults,
    audio_channel_count: usize,
    has_received_audio: bool,
    /// The time of the last control message, or at which the job last accepted an input.
    last_activity: Instant,
    close_reason: CloseReason,
}

impl LiveSession {
    /// Passes audio to `job` and results to the client, until the last final has been sent or the job ends.
    async fn run_job(&mut self, state: &AppState, mut job: ApiJob) -> Result<(), Disconnected> {
        while !self.results.is_finished() {
            let has_pending_input = self.pending_input.is_some();
            let input_sender = self.input_sender.clone();
            let expects_input = input_sender.is_some() && !has_pending_input;
            tokio::select! {
                biased;
                event = job.events.recv() => match event {
                    Some(event) => self.handle_event(event).await?,
                    None => break,
                },
                () = state.service.shutdown.cancelled(), if expects_input => self.end_input(CloseReason::Shutdown),
                permit = async { input_sender?.reserve_owned().await.ok() }, if has_pending_input => {
                    // Without a permit the job takes no more input, and the pending one is dropped.
                    if let Some(input) = self.pending_input.take()
                        && let Some(permit) = permit
                    {
                        permit.send(input);
                    }
                    self.last_activity = Instant::now();
                }
                message = receive_message(&mut self.socket), if !has_pending_input => {
                    self.handle_message(message?).await?;
                }
                () = sleep_until(self.last_activity + IDLE_TIMEOUT), if expects_input => {
                    self.end_input(CloseReason::IdleTimeout);
                }
            }
        }
        Ok(())
    }

    /// Sends the `Metadata` message and the close frame.
    async fn close_socket(&mut self) -> Result<(), Disconnected> {
        let duration = self.results.get_finalized_duration();
        let mut metadata = self.results.formatter.format_request_metadata(duration, self.audio_channel_count);
        metadata["type"] = json!("Metadata");
        self.send_json(metadata).await?;
        write_with_timeout(SEND_TIMEOUT, self.socket.send(Message::Close(Some(self.close_reason.to_frame())))).await?;
        // Closing with unread audio would reset the connection before the client has read the close frame.
        let drain_socket = async { while receive_message(&mut self.socket).await.is_ok() {} };
        timeout(CLOSE_TIMEOUT, drain_socket).await.map_err(|_| Disconnected)
    }

    /// Ends the job's audio. The socket closes with `reason` after the remaining results.
    fn end_input(&mut self, reason: CloseReason) {
        self.input_sender = None;
        self.close_reason = reason;
    }

    async fn handle_message(&mut self, message: Message) -> Result<(), Disconnected> {
        let control_message = match message {
            Message::Close(_) => {
                acknowledge_close(&mut self.socket).await;
                return Err(Disconnected);
            }
            Message::Ping(_) | Message::Pong(_) => return Ok(()),
            _ if self.input_sender.is_none() => return Ok(()),
            // Older clients end the stream with an empty binary message.
            Message::Binary(bytes) if bytes.is_empty() => Ok(ControlMessage::CloseStream),
            Message::Binary(bytes) => {
                self.results.formatter.hash_audio(&bytes);
                self.pending_input = Some(StreamInput::Audio(bytes));
                self.has_received_audio = true;
                return Ok(());
            }
            Message::Text(text) => serde_json::from_str(&text),
        };
        self.last_activity = Instant::now();
        match control_message {
            Ok(ControlMessage::KeepAlive) => {}
            Ok(ControlMessage::CloseStream) => self.input_sender = None,
            Ok(ControlMessage::Finalize { channel }) => self.pending_input = Some(StreamInput::Flush { channel }),
            Err(cause) => {
                let error = json!({ "type": "Error", "variant": "SchemaError", "description": cause.to_string() });
                self.send_json(error).await?;
            }
        }
        Ok(())
    }

    async fn handle_event(&mut self, event: JobEvent) -> Result<(), Disconnected> {
        match event {
            JobEvent::Opened { format, stream_count } => {
                self.results.set_channel_count(stream_count);
                self.audio_channel_count = format.channel_count;
            }
            JobEvent::Failed(ServiceError::Internal) | JobEvent::Stream(_, StreamEvent::Fault) => {
                self.end_input(CloseReason::InternalError)
            }
            JobEvent::Failed(_) if self.has_received_audio => self.end_input(CloseReason::UndecodableAudio),
            JobEvent::Failed(_) => self.input_sender = None,
            JobEvent::Stream(channel_index, event) => {
                for message in self.results.convert_event(channel_index, event) {
                    self.send_json(message).await?;
                }
            }
        }
        Ok(())
    }

    async fn send_json(&mut self, message: Value) -> Result<(), Disconnected> {
        write_with_timeout(SEND_TIMEOUT, self.socket.send(Message::text(message.to_string()))).await
    }
}
