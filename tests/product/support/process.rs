//! Child processes and their output.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::{Client, OPERATOR_TOKEN, TEST_TIMEOUT};

/// A child process. It is killed when dropped, so that a failed test leaves nothing running.
pub struct Process {
    pub child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    /// The lines of standard error that have been received so far.
    log: String,
}

pub struct ProcessOutput {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn run_command(command: &mut Command) -> ProcessOutput {
    Process::start(command).wait_for_exit()
}

fn spawn_line_reader(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = crossbeam_channel::unbounded();
    thread::spawn(move || BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.unwrap() + "\n")));
    receiver
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with_stdin(command, Stdio::null())
    }

    pub fn start_with_stdin(command: &mut Command, stdin: Stdio) -> Self {
        let child = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}; is it installed?"));
        let stdout = spawn_line_reader(child.stdout.take().unwrap());
        let stderr = spawn_line_reader(child.stderr.take().unwrap());
        Self { child, stdout, stderr, log: String::new() }
    }

    /// Returns the next line of standard output. `wait_for_exit` leaves out the lines that this has returned.
    #[track_caller]
    pub fn read_line(&self) -> String {
        self.stdout.recv_timeout(TEST_TIMEOUT).expect("expected another line on standard output")
    }

    /// Returns the first line of standard error that contains `text`.
    pub fn wait_for_log(&mut self, text: &str) -> String {
        loop {
            if let Some(line) = self.log.lines().find(|line| line.contains(text)) {
                return line.into();
            }
            let line = self.stderr.recv_timeout(TEST_TIMEOUT);
            self.log += &line.unwrap_or_else(|error| panic!("no log line contains {text:?} ({error}):\n{}", self.log));
        }
    }

    /// Sends the signal `name`, such as `TERM`.
    #[cfg(unix)]
    pub fn send_signal(&self, name: &str) {
        run_command(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())])).assert_success();
    }

    #[cfg(unix)]
    pub fn terminate(self) -> ProcessOutput {
        self.send_signal("TERM");
        self.wait_for_exit()
    }

    pub fn wait_for_exit(mut self) -> ProcessOutput {
        let deadline = Instant::now() + TEST_TIMEOUT;
        let mut stdout = String::new();
        loop {
            match self.stdout.recv_deadline(deadline) {
                Ok(line) => stdout += &line,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("the process did not exit in {TEST_TIMEOUT:?}:\n{}", self.log),
            }
        }
        let stderr = self.log.clone() + &self.stderr.iter().collect::<String>();
        ProcessOutput { status: self.child.wait().unwrap(), stdout, stderr }
    }

    /// Waits until the daemon logs its URL, and returns a client with the operator's token.
    pub fn create_client(&mut self) -> Client {
        let line = self.wait_for_log("captions are at");
        let (address, fragment) = line.split_once("://").unwrap().1.split_once('/').unwrap();
        Client { address: address.into(), token: fragment.strip_prefix("#token=").unwrap_or(OPERATOR_TOKEN).into() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl ProcessOutput {
    /// Asserts exit status 0, and returns standard output.
    #[track_caller]
    pub fn assert_success(self) -> String {
        assert!(self.status.success(), "{}:\n{}", self.status, self.stderr);
        self.stdout
    }

    /// Asserts exit status 1, and one line on standard error that contains all of `substrings`.
    #[track_caller]
    pub fn assert_failure(&self, substrings: &[&str]) {
        assert_eq!(self.status.code(), Some(1), "{}", self.stderr);
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
        for substring in substrings {
            assert!(self.stderr.contains(substring), "expected {substring:?} in {}", self.stderr);
        }
    }
}
