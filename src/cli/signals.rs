//! Waits for the signals that stop the program.

use std::io;

/// Completes at SIGINT or SIGTERM, and at SIGHUP if `includes_hangup`. Must be called inside a tokio runtime.
#[cfg(unix)]
pub fn wait_for_signal(includes_hangup: bool) -> io::Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
    if includes_hangup && !is_signal_ignored(SignalKind::hangup().as_raw_value()) {
        kinds.push(SignalKind::hangup());
    }
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(std::future::poll_fn(move |context| {
        let has_arrived = signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if has_arrived { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
    }))
}

/// Returns whether the process ignores signal `number`, as under `nohup`. A handler would override that.
#[cfg(unix)]
fn is_signal_ignored(number: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (number - 1) & 1 == 1)
}

#[cfg(not(unix))]
pub fn wait_for_signal(_includes_hangup: bool) -> io::Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}
