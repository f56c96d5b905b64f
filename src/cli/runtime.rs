//! Runs the service and its server: the start, the link in the log, and the orderly shutdown.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;

use super::arguments::ServerArgs;
use super::signals::wait_for_signal;
use crate::config::Config;
use crate::recognizer::WorkloadClass;
use crate::server::Server;
use crate::service::{Service, StopReason};
use crate::storage::{Storage, generate_token};
use crate::transcript::EndReason;

/// How long clients get to take their last events.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);
const ASYNC_THREADS: usize = 2;
/// Threads for the requests that wait for the disk or for a task.
const MAX_BLOCKING_THREADS: usize = 16;
/// The status of a process that Ctrl-C has ended.
const INTERRUPTED_EXIT_CODE: i32 = 130;

pub struct ServiceRuntime {
    pub service: Arc<Service>,
    server: Server,
    runtime: Runtime,
    page_url: String,
    /// Whether a service manager runs the daemon, and is expected to start it again.
    is_system_service: bool,
}

impl ServiceRuntime {
    /// The data directory and the port come before the model, so that their errors are reported at once.
    pub fn new(
        config: &Config,
        arguments: &ServerArgs,
        room_class: WorkloadClass,
        is_system_service: bool,
    ) -> anyhow::Result<Self> {
        let storage = Storage::open(arguments.data.as_deref())?;
        let environment_token = std::env::var("SCRIBED_TOKEN").ok();
        let operator_token = match (&environment_token, &storage.directory) {
            (Some(token), _) => token.clone(),
            (None, Some(directory)) => directory.load_token()?,
            (None, None) => generate_token(),
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(ASYNC_THREADS)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .enable_all()
            .build()?;
        let server = runtime.block_on(async {
            Server::bind(arguments.address, operator_token, &config.server, storage.directory.as_ref())
        })?;
        if let (true, None, Some(directory)) = (is_system_service, &environment_token, &storage.directory) {
            tracing::info!("the operator's token is in {}", directory.get_token_path().display());
        }
        // Standard error may be a log, which gets the token only where there is no other way to learn it.
        let page_url =
            server.get_page_url(!is_system_service && (environment_token.is_none() || io::stderr().is_terminal()));

        let recognizer = config.load_recognizer()?;
        recognizer.engine.warm_up();
        let service = Service::new(config, storage, recognizer, room_class)?;
        Ok(Self { service, server, runtime, page_url, is_system_service })
    }

    /// Serves until `done` completes or a signal comes, and then finishes the open turns and their revisions.
    /// A second signal ends the process at once.
    pub fn run(self, done: impl Future) -> anyhow::Result<()> {
        let Self { service, server, runtime, page_url, is_system_service } = self;
        let stop_reason = if is_system_service { StopReason::Suspend } else { StopReason::End(EndReason::Shutdown) };
        runtime.block_on(async {
            let first_signal = wait_for_signal(true)?;
            let running_server = server.start(service.clone());
            tracing::info!("captions are at {page_url}");
            tokio::select!(_ = done => {}, _ = first_signal => {});
            // A terminal that closes sends SIGHUP twice: once through the shell, and once through the kernel.
            let second_signal = wait_for_signal(false)?;
            tokio::select! {
                () = service.stop(stop_reason) => {}
                _ = second_signal => std::process::exit(INTERRUPTED_EXIT_CODE),
            }
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, running_server.close_clients()).await;
            anyhow::Ok(())
        })?;
        drop(runtime);
        if let Err(error) = service.close_storage() {
            tracing::warn!("{error}");
        }
        Ok(())
    }
}
