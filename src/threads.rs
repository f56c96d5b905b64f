//! Starts threads, calls the tasks that run on them, and decides what a panic costs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{RecvError, Sender};

/// Runs `work`. Returns `None` if it panicked, which the panic hook has logged.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Starts a thread whose uncaught panic ends the process. A dead thread would leave its rooms silent with no error.
pub fn spawn_thread<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let work = || catch_panic(work).unwrap_or_else(|| std::process::exit(101));
    thread::Builder::new().name(name.into()).spawn(work).expect("the system starts a thread")
}

/// Waits for a thread that [`spawn_thread`] started.
pub fn join_thread<T>(thread: JoinHandle<T>) -> T {
    thread.join().expect("a panic ends the process")
}

/// Queues `command` for a task, which must read its queue for as long as that has a sender.
pub fn send_command<C>(commands: &Sender<C>, command: C) {
    assert!(commands.send(command).is_ok(), "a task reads its queue while that has a sender");
}

/// Queues a command that carries a reply channel, and waits for the reply. Fails if the task drops the channel.
pub fn call_task<C, T>(commands: &Sender<C>, create_command: impl FnOnce(Sender<T>) -> C) -> Result<T, RecvError> {
    let (reply, result) = crossbeam_channel::bounded(1);
    send_command(commands, create_command(reply));
    result.recv()
}
