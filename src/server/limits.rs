//! The limits on sizes, request rates and concurrent clients. `docs/api.md` states the same limits.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::errors::{ApiError, ApiResult};
use crate::config::ServerSettings;
use crate::service::PermitPool;
use crate::transcript::normalize_line;

pub const MAX_BODY_BYTES: usize = 2_000_000;
pub const MAX_AUDIO_MESSAGE_BYTES: usize = 16_000_000;
pub const MAX_AGENDA_BYTES: usize = 20_000_000;
pub const MAX_UPLOAD_BYTES: u64 = 8_000_000_000;
pub const MAX_NAME_CHARS: usize = crate::config::MAX_NAME_CHARS;
pub const MAX_TEXT_CHARS: usize = 5000;
/// A connection is closed when a write to it, or the read of a request body, makes no progress for this long.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The total size of the transcripts and exports that wait in memory for readers to receive them.
pub const MAX_READER_DOWNLOAD_BYTES: usize = 256_000_000;
/// The number of blocking threads that readers may occupy. The others stay free for the operator.
const MAX_READER_THREADS: usize = 2;
/// The number of extra event sockets that only the operator may open, so that an audience cannot lock them out.
const RESERVED_OPERATOR_SOCKETS: usize = 16;
const RATE_LIMIT_WINDOW: Duration = Duration::from_secs(10);

pub struct Limits {
    pub max_connections: usize,
    pub event_sockets: PermitPool,
    pub reserved_event_sockets: PermitPool,
    pub reader_threads: Arc<Semaphore>,
    pub reader_download_bytes: Arc<Semaphore>,
    pub rate_limiter: RateLimiter,
}

impl Limits {
    /// Also raises the process's limit on open files to what the limits need.
    pub fn new(settings: &ServerSettings) -> Self {
        let max_clients = settings.max_clients.get();
        let max_connections = 2 * max_clients + 100;
        let required_files = (max_clients + max_connections + 500) as u64;
        if let Ok(allowed_files) = rlimit::increase_nofile_limit(required_files)
            && allowed_files < required_files
        {
            tracing::warn!("the system allows {allowed_files} open files, which is too few for {max_clients} clients");
        }
        Self {
            max_connections,
            event_sockets: PermitPool::new(max_clients, "there are too many clients"),
            reserved_event_sockets: PermitPool::new(RESERVED_OPERATOR_SOCKETS, "there are too many clients"),
            reader_threads: Arc::new(Semaphore::new(MAX_READER_THREADS)),
            reader_download_bytes: Arc::new(Semaphore::new(MAX_READER_DOWNLOAD_BYTES)),
            rate_limiter: RateLimiter {
                max_requests: settings.max_requests.get(),
                window: Mutex::new(RateWindow::new()),
            },
        }
    }
}

/// Each class has its own request count, so that behind one proxy an anonymous client cannot use up the operator's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum CallerClass {
    Operator,
    Reader,
    Anonymous,
}

/// A fixed-window rate limiter, keyed by IP address and caller class.
pub struct RateLimiter {
    max_requests: usize,
    window: Mutex<RateWindow>,
}

struct RateWindow {
    start: Instant,
    request_counts: HashMap<(IpAddr, CallerClass), usize>,
}

pub struct RateLimitExceeded {
    pub retry_after: Duration,
}

impl RateWindow {
    fn new() -> Self {
        Self { start: Instant::now(), request_counts: HashMap::new() }
    }
}

impl RateLimiter {
    pub fn count_request(&self, address: IpAddr, class: CallerClass) -> Result<(), RateLimitExceeded> {
        let mut window = self.window.lock();
        if window.start.elapsed() > RATE_LIMIT_WINDOW {
            *window = RateWindow::new();
        }
        let request_count = window.request_counts.entry((address, class)).or_default();
        *request_count += 1;
        if *request_count > self.max_requests {
            return Err(RateLimitExceeded { retry_after: RATE_LIMIT_WINDOW.saturating_sub(window.start.elapsed()) });
        }
        Ok(())
    }
}

/// Returns a client's `text` as one line, or an error if that has more than `max_chars` characters.
pub fn validate_line(text: &str, max_chars: usize) -> ApiResult<String> {
    let line = normalize_line(text);
    if line.chars().count() > max_chars {
        return Err(ApiError::bad_request(format!("the text is longer than {max_chars} characters")));
    }
    Ok(line)
}
