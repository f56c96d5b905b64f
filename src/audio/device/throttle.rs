//! Prevents a capture thread from busy-waiting.
//!
//! ALSA's PulseAudio plugin reports audio as ready before a whole period is, and cpal then polls continuously, which
//! takes half a core. So the callback sleeps, and lags just enough for the next period to be ready.

use std::time::{Duration, Instant};

/// More CPU time than this between two callbacks was spent busy-waiting.
const BUSY_WAIT_THRESHOLD: Duration = Duration::from_millis(1);
/// Each wake-up comes this fraction of a period after the last, so the lag decays to zero on a device that never
/// busy-waits.
const PERIOD_FRACTION: f64 = 0.997;

#[derive(Default)]
pub struct CallbackThrottle {
    previous: Option<Sleep>,
}

#[derive(Clone, Copy)]
struct Sleep {
    deadline: Instant,
    /// The thread's CPU time when it went to sleep.
    cpu_time: Duration,
}

#[cfg(target_os = "linux")]
fn get_thread_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(not(target_os = "linux"))]
fn get_thread_cpu_time() -> Duration {
    Duration::ZERO
}

impl CallbackThrottle {
    /// Sleeps for at most `period`, the duration of the audio that the callback has just received.
    pub fn sleep_after_callback(&mut self, period: Duration) {
        let now = Instant::now();
        let cpu_time = get_thread_cpu_time();
        let deadline = self.previous.map_or(now, |previous| {
            let cpu_time_used = cpu_time - previous.cpu_time;
            let busy_wait = if cpu_time_used > BUSY_WAIT_THRESHOLD { cpu_time_used } else { Duration::ZERO };
            (previous.deadline + period.mul_f64(PERIOD_FRACTION) + busy_wait.min(period)).min(now + period)
        });
        self.previous = Some(Sleep { deadline, cpu_time });
        std::thread::sleep(deadline.saturating_duration_since(now));
    }
}
