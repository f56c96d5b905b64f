//! Shared test support: audio, commands and processes, HTTP clients, and transcript scoring.

mod audio;
mod client;
mod commands;
mod data_directory;
mod events;
mod process;
#[cfg(target_os = "linux")]
mod pulse_audio;
mod remote_source;
mod replay_daemon;
mod scoring;
mod wait;

pub use audio::*;
pub use client::*;
pub use commands::*;
pub use data_directory::*;
pub use events::*;
pub use process::*;
#[cfg(target_os = "linux")]
pub use pulse_audio::*;
pub use remote_source::*;
pub use replay_daemon::*;
pub use scoring::*;
pub use wait::*;
