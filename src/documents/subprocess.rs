//! Runs the document parser in a child process with limits on its memory and time. The document goes through a pipe.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::formats::{DocumentFormat, ParserMessage, parse_pages};

/// The first argument that makes the program a parser. The second is the format and the first page, as JSON.
const PARSER_ARGUMENT: &str = "--document-parser";
pub const MAX_MEMORY_BYTES: u64 = 500_000_000;
/// Timeout for loading a document, and then for each of its pages.
pub const PAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// Timeout for a whole document.
pub const DOCUMENT_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the parser if this process was started as one. `main` must call this first.
pub fn run_parser_if_requested() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next()? != PARSER_ARGUMENT {
        return None;
    }
    let (format, first_page) = serde_json::from_slice(arguments.next()?.as_encoded_bytes()).ok()?;
    Some(if parse_stdin(format, first_page).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Parses the document on standard input, and prints each message as a line of JSON.
fn parse_stdin(format: DocumentFormat, first_page: u32) -> io::Result<()> {
    // A core dump would hold the document. The CPU limit ends a parser whose parent has died.
    #[cfg(unix)]
    for (resource, limit) in [
        (rlimit::Resource::CORE, 0),
        (rlimit::Resource::DATA, MAX_MEMORY_BYTES),
        (rlimit::Resource::CPU, DOCUMENT_TIMEOUT.as_secs()),
    ] {
        let limit = limit.min(resource.get_hard()?);
        resource.set(limit, limit)?;
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    parse_pages(format, &bytes, first_page, &mut |message| {
        println!("{}", serde_json::to_string(&message).expect("a parser message is serializable"));
    });
    Ok(())
}

/// Parses `bytes` from `first_page` in a child process, and passes its messages to `handle_message` while that
/// returns `true`. It also returns when the child exits, crashes, or exceeds `PAGE_TIMEOUT` or `deadline`.
pub fn run_parser(
    format: DocumentFormat,
    bytes: &[u8],
    first_page: u32,
    deadline: Instant,
    mut handle_message: impl FnMut(ParserMessage) -> bool,
) -> io::Result<()> {
    // The executable of the unit tests has no parser mode. The product tests cover the child process.
    if cfg!(test) {
        parse_pages(format, bytes, first_page, &mut |message| _ = handle_message(message));
        return Ok(());
    }
    // On Linux this path stays valid after an upgrade has replaced the executable.
    let executable = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut child = Command::new(executable)
        .args([PARSER_ARGUMENT, &serde_json::to_string(&(format, first_page))?])
        .env_remove("SCRIBED_TOKEN")
        // The stacks of the PDF library's threads would count against the memory limit.
        .env("RAYON_NUM_THREADS", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut input = child.stdin.take().expect("stdin is piped");
    let output = child.stdout.take().expect("stdout is piped");
    std::thread::scope(|scope| {
        let (sender, lines) = crossbeam_channel::bounded(0);
        // A failed write means that the child has died, which the end of its output also shows.
        scope.spawn(move || input.write_all(bytes));
        scope
            .spawn(move || BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        while let Ok(line) = lines.recv_deadline(deadline.min(Instant::now() + PAGE_TIMEOUT))
            && serde_json::from_str(&line).is_ok_and(&mut handle_message)
        {}
        child.kill()
    })?;
    child.wait().map(drop)
}

/// A semaphore with one permit: a message in the channel means that the permit is taken.
static PERMIT_SLOT: LazyLock<(Sender<()>, Receiver<()>)> = LazyLock::new(|| crossbeam_channel::bounded(1));

/// The right to run a parser, released on drop. There is only one, so `MAX_MEMORY_BYTES` holds for the whole daemon.
pub struct ParserPermit(&'static Receiver<()>);

impl ParserPermit {
    /// Blocks until no other document is being parsed.
    pub fn acquire() -> Self {
        let (sender, receiver) = &*PERMIT_SLOT;
        sender.send(()).expect("a static receiver is never dropped");
        Self(receiver)
    }
}

impl Drop for ParserPermit {
    fn drop(&mut self) {
        self.0.recv().expect("a static sender is never dropped");
    }
}
