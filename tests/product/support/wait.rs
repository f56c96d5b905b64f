//! Waiting with a timeout.

use std::thread;
use std::time::{Duration, Instant};

/// The timeout of every wait. It only turns a hang into a failure, so it is far longer than any wait needs.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Polls `condition` until it holds. Returns `false` if it does not within `TEST_TIMEOUT`.
pub fn poll_until(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() >= TEST_TIMEOUT {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

#[track_caller]
pub fn wait_until(condition: impl FnMut() -> bool) {
    assert!(poll_until(condition), "the condition was still false after {TEST_TIMEOUT:?}");
}
