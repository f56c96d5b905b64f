//! Receives a room's audio from a remote source over a WebSocket.

use std::{ops::Range, sync::Arc, time::Duration};

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::audio::AudioFormat;
use crate::server::limits::{MAX_AUDIO_MESSAGE_BYTES, MAX_NAME_CHARS, validate_line};
use crate::server::websocket::{Disconnected, acknowledge_close, receive_message, write_with_timeout};
use crate::server::{AppState, errors::ApiResult};
use crate::service::{IngestConnection, IngestMessage};
use crate::storage::generate_token;

const ACK_INTERVAL: Duration = Duration::from_secs(1);
const SEND_TIMEOUT: Duration = Duration::from_secs(15);
/// The connection is dropped when the source sends no audio for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Deserialize, utoipa::IntoParams)]
pub struct IngestQuery {
    rate: u32,
    channels: usize,
    /// Any text. With the same again, a broken feed goes on.
    #[serde(rename = "feed")]
    feed_id: Option<String>,
}

/// A text message from the source.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ControlMessage {
    Lost(Range<u64>),
}

/// Push a room's audio over a WebSocket, as interleaved 16-bit little-endian samples
#[utoipa::path(get, path = "/rooms/{room}/audio", operation_id = "push_audio", params(IngestQuery),
    responses((status = 101, description = "Each second, a message says how many bytes have been received")))]
pub async fn open_ingest_socket(
    State(state): State<Arc<AppState>>,
    Path(room): Path<String>,
    Query(query): Query<IngestQuery>,
    upgrade: WebSocketUpgrade,
) -> ApiResult<Response> {
    let feed_id = validate_line(&query.feed_id.unwrap_or_else(generate_token), MAX_NAME_CHARS)?;
    let format = AudioFormat { sample_rate: query.rate, channel_count: query.channels };
    let connection = state.run_blocking(move |service| service.rooms.connect(&room, &feed_id, format)).await?;
    let upgrade = upgrade.max_message_size(MAX_AUDIO_MESSAGE_BYTES).max_frame_size(MAX_AUDIO_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(async move |socket| {
        let _ = receive_audio(socket, Arc::new(connection)).await;
    }))
}

/// Starts the task that passes messages to `connection`, which may have to wait. It ends when the sender is dropped.
fn spawn_forwarder(connection: Arc<IngestConnection>) -> mpsc::Sender<IngestMessage> {
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Some(message) = receiver.recv().await
            && connection.send(message).await
        {}
    });
    sender
}

/// Forwards the source's messages to `connection`, and acknowledges them, until the socket closes.
async fn receive_audio(mut socket: WebSocket, connection: Arc<IngestConnection>) -> Result<(), Disconnected> {
    let queue = spawn_forwarder(connection.clone());
    let mut ack_timer = tokio::time::interval(ACK_INTERVAL);
    // The socket is not read while a message waits for the queue, which gives the source backpressure.
    let mut pending_message = None;
    let mut idle_deadline = Instant::now() + IDLE_TIMEOUT;
    loop {
        tokio::select! {
            biased;
            _ = ack_timer.tick() => {
                let ack = json!({ "received": connection.received_bytes(), "new": connection.is_first() });
                write_with_timeout(SEND_TIMEOUT, socket.send(Message::text(ack.to_string()))).await?;
            }
            permit = queue.reserve(), if pending_message.is_some() => {
                let message = pending_message.take().expect("the branch's precondition holds");
                permit.map_err(|_| Disconnected)?.send(message);
                idle_deadline = Instant::now() + IDLE_TIMEOUT;
            }
            message = timeout_at(idle_deadline, receive_message(&mut socket)), if pending_message.is_none() => {
                match message.map_err(|_| Disconnected)?? {
                    Message::Binary(bytes) if !bytes.is_empty() => pending_message = Some(IngestMessage::Audio(bytes)),
                    Message::Text(text) => {
                        if let Ok(ControlMessage::Lost(positions)) = serde_json::from_str(&text) {
                            pending_message = Some(IngestMessage::Lost(positions));
                        }
                    }
                    Message::Close(frame) => {
                        // A page that is closed or reloaded sends "going away", and never resumes its feed.
                        if frame.is_none_or(|frame| [close_code::NORMAL, close_code::AWAY].contains(&frame.code)) {
                            queue.send(IngestMessage::End).await.map_err(|_| Disconnected)?;
                        }
                        acknowledge_close(&mut socket).await;
                        return Ok(());
                    }
                    _ => {}
                }
            }
        }
    }
}
