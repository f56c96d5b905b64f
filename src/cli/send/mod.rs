//! `scribed send`: captures a device, and buffers its audio until the daemon has acknowledged it.
//!
//! A feed is one continuous stream of audio. It has an id, by which a new connection resumes it.

mod backlog;
mod connection;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;

use super::signals::wait_for_signal;
use crate::audio::{DeviceMonitor, FormatConverter, POLL_INTERVAL, ReadResult, RingReader};
use crate::config::Config;
use crate::server::percent_encode;
use crate::service::RECONNECT_TIMEOUT;
use crate::storage::generate_token;
use crate::threads::spawn_thread;
use crate::types::SAMPLE_RATE;
use backlog::{Backlog, Chunk};
use connection::{Ack, Connection, Endpoint, SendError};

/// Audio that is older than this is discarded, even if it has not been sent.
const MAX_BACKLOG_SECONDS: u64 = RECONNECT_TIMEOUT.as_secs();
const MAX_MESSAGE_BYTES: usize = 32 * 1024;
const BYTES_PER_SAMPLE: u64 = 2;
const RECONNECT_DELAY: Duration = Duration::from_millis(500);

/// The state that the capture thread and the sender share.
#[derive(Default)]
struct CaptureState {
    backlog: Mutex<Backlog>,
    /// Notified when the backlog grows, and when the capture ends.
    changed: Notify,
    /// Cancelled by a signal. The capture then ends, and the sender delivers the rest of the backlog.
    shutdown: CancellationToken,
}

pub fn run_send(
    mut config: Config,
    url: &str,
    room: &str,
    device: Option<String>,
    certificate_path: Option<PathBuf>,
) -> anyhow::Result<()> {
    let endpoint = Endpoint::new(url, certificate_path.as_deref())?;
    if let Some(device) = device {
        config.audio.devices = vec![device];
    }
    let Ok([mut monitor]) = <[DeviceMonitor; 1]>::try_from(DeviceMonitor::create_all(&config.audio)) else {
        bail!("send takes one device; run one for each")
    };
    let format = monitor.probe().ok_or_else(|| anyhow!(monitor.state.clone().unwrap_or_default().1))?;
    let converter = FormatConverter::new(format, &config.audio)?;
    let channel_count = converter.channel_count();
    let frame_bytes = BYTES_PER_SAMPLE * channel_count as u64;
    let capture = Arc::new(CaptureState::default());
    let mut sender = FeedSender {
        endpoint,
        path_and_query: format!("/rooms/{}/audio?rate={SAMPLE_RATE}&channels={channel_count}", percent_encode(room)),
        feed_id: generate_token(),
        feed_start: None,
        frame_bytes,
        capture: capture.clone(),
        has_logged_outage: false,
    };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signal = runtime.block_on(async { wait_for_signal(true) })?;
    let shutdown = capture.shutdown.clone();
    runtime.spawn(async move {
        signal.await;
        shutdown.cancel();
    });
    let ring = monitor.connect(format, Instant::now(), Arc::default());
    spawn_thread("capture", move || capture_audio(monitor, ring, converter, &capture));
    runtime.block_on(sender.send_with_retries(url))
}

/// Moves audio from `ring` to the backlog, and logs the device's state changes, until the shutdown.
fn capture_audio(
    mut monitor: DeviceMonitor,
    mut ring: RingReader,
    mut converter: FormatConverter,
    capture: &CaptureState,
) {
    let max_backlog_bytes =
        MAX_BACKLOG_SECONDS * u64::from(SAMPLE_RATE) * BYTES_PER_SAMPLE * converter.channel_count() as u64;
    let mut logged_state = None;
    while !capture.shutdown.is_cancelled() {
        let mut samples = Vec::new();
        let read_result = ring.read();
        let is_gap = matches!(read_result, ReadResult::Gap { .. });
        match read_result {
            ReadResult::Frames(frames) => converter.push(frames, &mut samples),
            ReadResult::Gap { frames } => converter.push_silence(frames, &mut samples),
            ReadResult::Loss { .. } | ReadResult::Empty | ReadResult::End => std::thread::sleep(POLL_INTERVAL),
        }
        if !samples.is_empty() {
            // During a device outage the ring is filled with zeros. The audio before and after it is not zero.
            let is_outage = monitor.get_outage_start().is_some() && samples.iter().all(|sample| *sample == 0.0);
            let mut backlog = capture.backlog.lock();
            backlog.push(&samples, is_gap || is_outage);
            backlog.limit_size(max_backlog_bytes);
            capture.changed.notify_one();
        }
        monitor.poll();
        if let Some((state, description)) = &monitor.state
            && logged_state != Some(*state)
        {
            logged_state = Some(*state);
            tracing::info!("{description}");
        }
    }
    capture.changed.notify_one();
}

struct FeedSender {
    endpoint: Endpoint,
    /// The request target, without the `feed` parameter.
    path_and_query: String,
    feed_id: String,
    /// The backlog position of the feed's first byte, once the daemon has accepted the feed.
    feed_start: Option<u64>,
    frame_bytes: u64,
    capture: Arc<CaptureState>,
    has_logged_outage: bool,
}

impl FeedSender {
    /// Sends the audio, and reconnects after each transient error until the shutdown. `url` is for the log.
    async fn send_with_retries(&mut self, url: &str) -> anyhow::Result<()> {
        loop {
            match self.send_feed().await {
                Ok(()) => return Ok(()),
                Err(SendError::Permanent(cause)) => bail!(cause),
                Err(SendError::Transient(cause)) if self.capture.shutdown.is_cancelled() => {
                    bail!("the last audio was not delivered ({cause})")
                }
                Err(SendError::Transient(cause)) if !self.has_logged_outage => {
                    self.has_logged_outage = true;
                    tracing::warn!(
                        "cannot reach {url} ({cause}); holding up to {MAX_BACKLOG_SECONDS} s of audio, and trying again"
                    );
                }
                Err(SendError::Transient(_)) => tokio::time::sleep(RECONNECT_DELAY).await,
            }
        }
    }

    /// Sends over one connection. Returns `Ok` after the shutdown, once the daemon has acknowledged all audio.
    async fn send_feed(&mut self) -> Result<(), SendError> {
        let mut connection = self.endpoint.connect(&format!("{}&feed={}", self.path_and_query, self.feed_id)).await?;
        let first_ack = connection.receive_ack().await?;
        let feed_start = self.resolve_feed_start(&first_ack);
        self.has_logged_outage = false;
        tracing::info!("connected, and sending");
        let mut send_position = feed_start + first_ack.received_bytes;
        self.capture.backlog.lock().discard_before(send_position);
        loop {
            let Some(chunk) = self.capture.backlog.lock().copy_chunk(send_position, MAX_MESSAGE_BYTES) else {
                self.feed_id = generate_token();
                self.feed_start = None;
                return Err(SendError::Transient("the break was too long, and some audio is lost".into()));
            };
            let is_caught_up = chunk.bytes.is_empty();
            if !is_caught_up {
                send_position += chunk.bytes.len() as u64;
                send_chunk(&mut connection, chunk, feed_start).await?;
            } else if self.capture.shutdown.is_cancelled() && self.capture.backlog.lock().is_empty() {
                return connection.close().await;
            }
            tokio::select! {
                biased;
                ack = connection.receive_ack() => {
                    let acknowledged_position = feed_start + ack?.received_bytes;
                    self.capture.backlog.lock().discard_before(acknowledged_position);
                }
                () = self.capture.changed.notified(), if is_caught_up => {}
                // Lets the runtime poll for acknowledgements and signals during a long catch-up.
                () = tokio::task::yield_now(), if !is_caught_up => {}
            }
        }
    }

    /// Returns the backlog position at which the feed starts, given the first acknowledgement of a connection.
    fn resolve_feed_start(&mut self, first_ack: &Ack) -> u64 {
        if let Some(feed_start) = self.feed_start
            && !first_ack.is_new_feed
        {
            return feed_start;
        }
        // The daemon treats a new feed as live, and could not tell whether older audio was off the record.
        // So a new feed starts at most half a second back.
        let half_second_bytes = self.frame_bytes * u64::from(SAMPLE_RATE) / 2;
        let backlog = self.capture.backlog.lock();
        let position = backlog.end().saturating_sub(half_second_bytes).max(backlog.start());
        *self.feed_start.insert(position.next_multiple_of(self.frame_bytes))
    }
}

/// Sends the lost ranges of `chunk`, as offsets from `feed_start`, and then its audio.
async fn send_chunk(connection: &mut Connection, chunk: Chunk, feed_start: u64) -> Result<(), SendError> {
    for range in chunk.lost_ranges {
        let message = serde_json::json!({ "lost": range.start - feed_start..range.end - feed_start });
        connection.send_message(Message::text(message.to_string())).await?;
    }
    connection.send_message(Message::binary(chunk.bytes)).await
}
