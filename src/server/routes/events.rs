//! Streams a room's events to a client over a WebSocket.

use std::{sync::Arc, time::Duration};

use axum::Extension;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Path, Query, State};
use axum::response::Response;
use futures_util::SinkExt;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::server::errors::{ApiError, ApiResult};
use crate::server::websocket::{Disconnected, receive_message, write_with_timeout};
use crate::server::{AppState, auth::Caller};
use crate::service::{Grant, MeetingHandle, RoomStatus, Subscription};
use crate::transcript::WireEvent;

/// Clients send nothing but pings.
const MAX_CLIENT_MESSAGE_BYTES: usize = 1024;
/// A browser's cost is mostly per message, so its catch-up is sent in arrays of up to this many events.
const MAX_BATCH_EVENTS: usize = 256;
const WRITE_BUFFER_BYTES: usize = 8 * 1024;
/// Timeout for one WebSocket send or flush. The connection is closed when it expires.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// Heartbeats keep an idle socket open through proxies, and let the client tell silence from a network failure.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// The close code for a link that was revoked, or a room whose meeting was cleared. The client discards its events.
const WITHDRAWN_CLOSE_CODE: u16 = 4000;

type EventReceiver = broadcast::Receiver<Arc<WireEvent>>;

#[derive(Deserialize, utoipa::IntoParams)]
pub struct EventsQuery {
    /// The last `seq` that the client has.
    #[serde(default, rename = "after")]
    last_seq: u64,
    /// For browsers: the catch-up comes in arrays, and a `pulse` follows it and comes every 5 s.
    #[serde(default, rename = "pulse")]
    is_browser: bool,
}

/// What a socket follows.
enum EventSource {
    /// The room's current meeting, and each later one.
    Room(watch::Receiver<RoomStatus>),
    Meeting(MeetingHandle),
}

impl EventSource {
    fn get_meeting(&self) -> Option<MeetingHandle> {
        match self {
            Self::Room(status) => status.borrow().meeting.clone(),
            Self::Meeting(meeting) => Some(meeting.clone()),
        }
    }

    /// Returns the next meeting after `current`, or `None` if the room has cleared it or has been removed.
    async fn wait_for_next_meeting(&mut self, current: Option<&MeetingHandle>) -> Option<MeetingHandle> {
        let Self::Room(status) = self else { return std::future::pending().await };
        let has_changed =
            |status: &RoomStatus| status.meeting.as_ref().map(MeetingHandle::id) != current.map(MeetingHandle::id);
        status.wait_for(has_changed).await.ok()?.meeting.clone()
    }
}

/// Follow a room's events over a WebSocket
#[utoipa::path(get, path = "/rooms/{room}/events", operation_id = "upgrade", params(EventsQuery),
    responses((status = 101, description = "One JSON object a message")))]
pub async fn open_event_socket(
    State(state): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
    Path(room): Path<String>,
    Query(query): Query<EventsQuery>,
    upgrade: WebSocketUpgrade,
) -> ApiResult<Response> {
    if !caller.can_access_room(&room) {
        return Err(ApiError::forbidden());
    }
    let shutdown = state.shutdown.subscribe();
    let mut revocations = state.service.meetings.grants.watch_revocations();
    // The link may have been revoked since the request was authenticated.
    revocations.mark_changed();
    let source = match caller.clone() {
        Caller::Reader { grant: Grant::Viewer { meeting, .. }, .. } => {
            EventSource::Meeting(state.run_blocking(move |service| service.meetings.get(&meeting)).await?)
        }
        _ => EventSource::Room(state.service.rooms.get(&room)?.watch_status()),
    };
    let permit = match state.limits.event_sockets.try_acquire() {
        Err(_) if caller.is_operator() => state.limits.reserved_event_sockets.try_acquire()?,
        result => result?,
    };
    let upgrade = upgrade
        .max_message_size(MAX_CLIENT_MESSAGE_BYTES)
        .max_frame_size(MAX_CLIENT_MESSAGE_BYTES)
        .read_buffer_size(MAX_CLIENT_MESSAGE_BYTES)
        .write_buffer_size(WRITE_BUFFER_BYTES);
    Ok(upgrade.on_upgrade(async move |socket| {
        let _permit = permit;
        let EventsQuery { last_seq, is_browser } = query;
        let mut client = EventClient { state, caller, socket, last_seq, is_browser, shutdown, revocations };
        if let Ok(code) = client.stream_events(source).await {
            let _ = client.send_message(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
        }
    }))
}

struct EventClient {
    state: Arc<AppState>,
    caller: Caller,
    socket: WebSocket,
    /// The sequence number of the last event that the client has.
    last_seq: u64,
    is_browser: bool,
    shutdown: watch::Receiver<()>,
    /// Changes when any link is revoked.
    revocations: watch::Receiver<()>,
}

impl EventClient {
    /// Sends events until the server has a reason to close the socket, and returns the close code.
    async fn stream_events(&mut self, mut source: EventSource) -> Result<u16, Disconnected> {
        let mut heartbeat_timer = interval_at(Instant::now() + HEARTBEAT_INTERVAL, HEARTBEAT_INTERVAL);
        heartbeat_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut meeting = source.get_meeting();
        let mut live_events = self.send_catch_up(meeting.clone()).await?;
        if self.is_browser {
            self.send_heartbeat(meeting.as_ref()).await?;
        }
        loop {
            tokio::select! {
                biased;
                _ = self.revocations.changed() => {
                    if self.is_revoked() {
                        return Ok(WITHDRAWN_CLOSE_CODE);
                    }
                }
                event = receive_event(&mut live_events) => match event {
                    Ok(event) => self.send_events(&[event]).await?,
                    Err(_lagged) => live_events = self.send_catch_up(meeting.clone()).await?,
                },
                next_meeting = source.wait_for_next_meeting(meeting.as_ref()) => {
                    meeting = next_meeting;
                    if meeting.is_none() {
                        return Ok(WITHDRAWN_CLOSE_CODE);
                    }
                    live_events = self.send_catch_up(meeting.clone()).await?;
                }
                _ = self.shutdown.changed() => return Ok(close_code::AWAY),
                _ = heartbeat_timer.tick() => self.send_heartbeat(meeting.as_ref()).await?,
                // Reading replies to pings and detects a disconnection.
                message = receive_message(&mut self.socket) => {
                    message?;
                }
            }
        }
    }

    fn is_revoked(&self) -> bool {
        match &self.caller {
            Caller::Operator => false,
            Caller::Reader { token, .. } => self.state.service.meetings.grants.get(token).is_none(),
        }
    }

    /// Sends the events of `meeting` that the client has missed, and returns a receiver for the later ones.
    async fn send_catch_up(&mut self, meeting: Option<MeetingHandle>) -> Result<Option<EventReceiver>, Disconnected> {
        let Some(meeting) = meeting else { return Ok(None) };
        let last_seq = self.last_seq;
        let Subscription { missed_events, live_events } =
            self.state.run_blocking(move |_| meeting.subscribe(last_seq)).await.map_err(|_| Disconnected)?;
        self.send_events(&missed_events).await?;
        Ok(Some(live_events))
    }

    async fn send_events(&mut self, events: &[Arc<WireEvent>]) -> Result<(), Disconnected> {
        let batch_size = if self.is_browser { MAX_BATCH_EVENTS } else { 1 };
        for batch in events.chunks(batch_size) {
            let text = match batch {
                [event] => event.json().to_owned(),
                _ => format!("[{}]", batch.iter().map(|event| event.json()).collect::<Vec<_>>().join(",")),
            };
            write_with_timeout(SEND_TIMEOUT, self.socket.feed(Message::text(text))).await?;
            self.last_seq = batch[batch.len() - 1].event.seq;
            // A long catch-up must yield, or it would delay the other clients' captions.
            tokio::task::coop::consume_budget().await;
        }
        write_with_timeout(SEND_TIMEOUT, self.socket.flush()).await
    }

    async fn send_heartbeat(&mut self, meeting: Option<&MeetingHandle>) -> Result<(), Disconnected> {
        let heartbeat = if self.is_browser {
            Message::text(json!({ "type": "pulse", "meeting": meeting.map(MeetingHandle::id) }).to_string())
        } else {
            // Unlike a ping, a pong needs no reply.
            Message::Pong(Default::default())
        };
        self.send_message(heartbeat).await
    }

    async fn send_message(&mut self, message: Message) -> Result<(), Disconnected> {
        write_with_timeout(SEND_TIMEOUT, self.socket.send(message)).await
    }
}

/// Waits for the next live event. Without a meeting there is no `receiver`, and it never completes.
async fn receive_event(receiver: &mut Option<EventReceiver>) -> Result<Arc<WireEvent>, RecvError> {
    match receiver {
        Some(receiver) => receiver.recv().await,
        None => std::future::pending().await,
    }
}
