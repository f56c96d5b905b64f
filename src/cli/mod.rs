//! The command line. Results go to standard output; logs and progress go to standard error.

mod arguments;
mod backup;
mod check;
mod export;
mod inputs;
mod lm;
mod names;
mod printer;
mod progress;
mod replay;
mod runtime;
mod send;
mod serve;
mod signals;
mod transcribe;
mod voices;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::LazyLock;

use clap::{CommandFactory, Parser};

use crate::audio::{self, AudioError};
use crate::config::Config;
use arguments::{Arguments, Command};

/// Evaluated at startup, because `is_terminal` returns `false` once the terminal has closed.
static STDOUT_IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());

/// The error of a command that has already printed each of its failures. It only sets the exit code.
#[derive(Debug, thiserror::Error)]
#[error("some inputs failed")]
struct AlreadyReported;

pub fn main() -> ExitCode {
    if let Some(exit_code) = crate::documents::run_parser_if_requested() {
        return exit_code;
    }
    let arguments = Arguments::parse();
    LazyLock::force(&STDOUT_IS_TERMINAL);
    init_logging(arguments.common.verbose);
    if !arguments.common.verbose {
        install_panic_hook();
    }
    match run_command(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if !error.is::<AlreadyReported>() {
                report_error(&error);
            }
            ExitCode::FAILURE
        }
    }
}

fn run_command(arguments: Arguments) -> anyhow::Result<()> {
    let config = arguments.common.load_config()?;
    match arguments.command {
        Command::Serve { device, service, server } => serve::run_serve(config, device, service, server),
        Command::Replay { files, playback } => replay::run_replay(config, &files, &playback),
        Command::Demo { playback } => replay::run_demo(config, &playback),
        Command::Transcribe { files, format, output, lattices, data } => {
            transcribe::run_transcribe(&config, &files, format, output, lattices, data)
        }
        Command::Check { file, device, seconds } => check::run_check(config, file, device, seconds),
        Command::Send { url, room, device, certificate } => send::run_send(config, &url, &room, device, certificate),
        Command::Export { meeting, data, format, list } => export::run_export(meeting, data, format, list),
        Command::Backup { destination, data } => backup::run_backup(&destination, data),
        Command::Restore { source, data } => backup::run_restore(&source, data),
        Command::Voices { command, data } => voices::run_voices(config, command, data),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "scribed", &mut script);
            write_stdout(|output| output.write_all(&script));
            Ok(())
        }
        Command::Lm { command } => lm::run_lm(command),
        Command::Devices => list_devices(&config),
    }
}

/// Logs only the location of a panic, because its message could contain transcript text.
fn install_panic_hook() {
    std::panic::set_hook(Box::new(|panic| {
        // A panic in an audio decoder is reported as an error of that file.
        if let Some(location) = panic.location()
            && !audio::is_decoding()
        {
            tracing::error!("internal error at {location}; --verbose shows more");
        }
    }));
}

fn init_logging(verbose: bool) {
    use tracing_subscriber::{filter::Targets, prelude::*};
    let stderr_layer =
        tracing_subscriber::fmt::layer().with_writer(|| progress::LogWriter).with_ansi(io::stderr().is_terminal());
    let level = if verbose { tracing::Level::DEBUG } else { tracing::Level::INFO };
    let filter = Targets::new().with_target("scribed", level);
    tracing_subscriber::registry().with(stderr_layer.without_time().with_target(false)).with(filter).init();
}

/// Prints `error` to standard error.
fn report_error(error: &dyn std::fmt::Display) {
    // `eprintln!` would panic once the terminal has closed.
    let _ = progress::suspend_bar(|| writeln!(io::stderr(), "scribed: {error}"));
}

/// Calls `write` with standard output, and flushes it. Exits with status 1 if a pipe or file cannot be written.
fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    // Writes to a closed terminal fail too, but its SIGHUP starts a graceful shutdown, which must not be cut short.
    let ignores_errors = *STDOUT_IS_TERMINAL;
    let mut output = io::BufWriter::new(io::stdout().lock());
    if let Err(error) = progress::suspend_bar(|| write(&mut output).and_then(|()| output.flush()))
        && !ignores_errors
    {
        if error.kind() != io::ErrorKind::BrokenPipe {
            report_error(&format_args!("cannot write to standard output: {error}"));
        }
        std::process::exit(1);
    }
}

fn list_devices(config: &Config) -> anyhow::Result<()> {
    let inputs = audio::list_input_devices(&config.audio);
    if inputs.is_empty() {
        tracing::warn!("{}", AudioError::NoDevice);
    }
    for input in inputs {
        let format = if input.converts_channels { "any channel count".into() } else { input.format().to_string() };
        write_stdout(|output| writeln!(output, "{}\t{format}\t{}", input.name, input.description));
    }
    Ok(())
}
