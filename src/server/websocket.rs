//! Sending and receiving on a WebSocket, with one error for every way in which the connection can end.

use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};

/// The connection has closed, failed or timed out. Its handler drops the socket without a close frame.
pub struct Disconnected;

/// Awaits `write`, which is a send, feed or flush on a WebSocket.
pub async fn write_with_timeout(
    timeout: Duration,
    write: impl Future<Output = Result<(), axum::Error>>,
) -> Result<(), Disconnected> {
    match tokio::time::timeout(timeout, write).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(_)) | Err(_) => Err(Disconnected),
    }
}

/// Waits for the next message. It is cancel safe.
pub async fn receive_message(socket: &mut WebSocket) -> Result<Message, Disconnected> {
    match socket.recv().await {
        Some(Ok(message)) => Ok(message),
        Some(Err(_)) | None => Err(Disconnected),
    }
}

/// Completes the closing handshake after the client's close frame. The reply is sent by the next read.
pub async fn acknowledge_close(socket: &mut WebSocket) {
    let _ = socket.recv().await;
}
