//! Detects when the first pass falls behind and when it has recovered, and tells each stream once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{LoadState, StreamEvent, stream::Stream};

/// A round with this much lag means that the captions are behind.
const OVERLOAD_LAG: Duration = Duration::from_secs(2);
/// The overload is over after this long without such a round.
const RECOVERY_TIME: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct OverloadDetector {
    last_slow_round: Option<Instant>,
    /// The streams that have been told [`LoadState::Behind`].
    notified_streams: Vec<Arc<Stream>>,
}

impl OverloadDetector {
    /// Takes the lag of a round and the streams that had open turns in it.
    pub fn record_round(&mut self, lag: Duration, active_streams: Vec<Arc<Stream>>) {
        if lag >= OVERLOAD_LAG {
            self.last_slow_round = Some(Instant::now());
            for stream in active_streams {
                if !self.notified_streams.iter().any(|notified| Arc::ptr_eq(notified, &stream)) {
                    stream.emit(StreamEvent::Load(LoadState::Behind));
                    self.notified_streams.push(stream);
                }
            }
        } else if self.last_slow_round.take_if(|last| last.elapsed() >= RECOVERY_TIME).is_some() {
            for stream in self.notified_streams.drain(..) {
                stream.emit(StreamEvent::Load(LoadState::Normal));
            }
        }
    }

    /// Forgets a stream whose first pass has ended, and which therefore is no longer behind.
    pub fn remove_stream(&mut self, stream: &Arc<Stream>) {
        for notified in self.notified_streams.extract_if(.., |notified| Arc::ptr_eq(notified, stream)) {
            notified.emit(StreamEvent::Load(LoadState::Normal));
        }
    }
}
