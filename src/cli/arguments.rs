//! The commands and their options. The doc comments of commands, options and values are the `--help` text.

use std::{net::SocketAddr, net::ToSocketAddrs, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::asr::decode::Language;
use crate::audio::{ChannelList, LayoutChoice};
use crate::config::{Config, ConfigError};
use crate::export::ExportFormat;

/// Live meeting captions, with nothing leaving this machine
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Caption a microphone or an array, and serve the page
    Serve {
        /// An input from `scribed devices`; repeat it for several in one room [default: an array if there is one]
        #[arg(long, value_name = "NAME")]
        device: Vec<String>,
        /// Listen to nothing until an operator starts a meeting, and keep the token out of the log
        #[arg(long)]
        service: bool,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Play files as live rooms, all at once, and serve the page
    Replay {
        #[command(flatten)]
        files: InputArgs,
        #[command(flatten)]
        playback: ReplayArgs,
    },
    /// Transcribe files as fast as possible
    Transcribe {
        #[command(flatten)]
        files: InputArgs,
        #[arg(long, value_enum, default_value = "text")]
        format: ExportFormat,
        /// Write one file for each recording into this folder
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
        /// Also write each clip's lattice (HTK SLF) and N-best list into this folder
        #[arg(long, value_name = "DIR")]
        lattices: Option<PathBuf>,
        /// The data directory whose remembered voices name the speakers [default: the user's]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
    },
    /// Replay a short built-in meeting
    Demo {
        #[command(flatten)]
        playback: ReplayArgs,
    },
    /// List the inputs that can be recorded from
    Devices,
    /// Listen for a few seconds, or read a file, and report on the channels and this processor
    Check {
        /// A recording to check in place of a device
        file: Option<PathBuf>,
        /// An input from `scribed devices` [default: as for serve]
        #[arg(long, value_name = "NAME", conflicts_with = "file")]
        device: Vec<String>,
        /// How long to listen [default: 8 for a device, 60 for a file]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=3600))]
        seconds: Option<u64>,
    },
    /// Forward a device to a daemon elsewhere, with the token in SCRIBED_TOKEN; needs no model
    Send {
        /// The daemon's address, as in https://captions.example.org:8750
        url: String,
        /// The room there, which is made if need be
        #[arg(long, value_name = "NAME", default_value = "room")]
        room: String,
        /// An input from `scribed devices` [default: as for serve]
        #[arg(long, value_name = "NAME")]
        device: Option<String>,
        /// Trust this certificate, such as the daemon's certificate.pem, in place of the system's
        #[arg(long, value_name = "FILE")]
        certificate: Option<PathBuf>,
    },
    /// Print a stored meeting
    Export {
        /// Its id [default: the latest]
        meeting: Option<String>,
        /// The daemon's data folder [default: the user's]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
        #[arg(long, value_enum, default_value = "text")]
        format: ExportFormat,
        /// List the meetings instead
        #[arg(long, conflicts_with_all = ["meeting", "format"])]
        list: bool,
    },
    /// Copy the meetings, recordings, token and certificate to a new directory; the daemon may be running
    Backup {
        /// The directory to create
        #[arg(value_name = "BACKUP")]
        destination: PathBuf,
        /// The daemon's data folder [default: the user's]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
    },
    /// Put a backup in place of the stored data, which is moved aside; the daemon must be stopped
    Restore {
        /// A directory that `scribed backup` created
        #[arg(value_name = "BACKUP")]
        source: PathBuf,
        /// The daemon's data folder [default: the user's]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
    },
    /// Remember voices, so that later meetings name their speakers
    Voices {
        #[command(subcommand)]
        command: super::voices::VoicesCommand,
        /// The daemon's data directory [default: the user's]
        #[arg(long, global = true, value_name = "DIR")]
        data: Option<PathBuf>,
    },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Train, mix, prune and test language models
    Lm {
        #[command(subcommand)]
        command: super::lm::LmCommand,
    },
}

#[derive(Args)]
pub struct InputArgs {
    /// Audio or video files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    /// Take the files as the microphones of one meeting
    #[arg(long)]
    pub together: bool,
}

#[derive(Args)]
pub struct ServerArgs {
    /// Where to serve the page; port 0 picks a free one
    #[arg(long = "listen", value_name = "ADDR", default_value = "127.0.0.1:8750", value_parser = parse_address)]
    pub address: SocketAddr,
    /// Where meetings are kept [default: the user's data folder for serve, and nowhere for a replay]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Keep the audio too
    #[arg(long)]
    record: bool,
    /// The address that people use, for links and the Host check
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Leave TLS to a reverse proxy
    #[arg(long)]
    behind_proxy: bool,
}

impl ServerArgs {
    /// Overrides the settings in `config` with the options that were given.
    pub fn override_config(&self, config: &mut Config) {
        config.update_all_rooms(|config| config.meetings.record |= self.record);
        if self.public_url.is_some() {
            config.server.public_url.clone_from(&self.public_url);
        }
        config.server.behind_proxy |= self.behind_proxy;
    }
}

#[derive(Args)]
pub struct ReplayArgs {
    /// Times real time; above 1 the audio waits for the pipeline
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = parse_speed)]
    pub speed: f64,
    /// Exit after the last revision
    #[arg(long)]
    pub once: bool,
    #[command(flatten)]
    pub server: ServerArgs,
    #[arg(long, value_enum, default_value = "text")]
    pub format: LiveFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LiveFormat {
    /// Each utterance, once it is revised
    Text,
    /// Every event as a line of JSON
    Events,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct CommonArgs {
    /// A TOML file of settings
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change one setting
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// What the channels are [default: auto]
    #[arg(long, global = true, value_enum)]
    layout: Option<LayoutChoice>,
    /// The channels to use, counted from 0, as in 0,2 or 1-4 [default: all]
    #[arg(long, global = true, value_name = "LIST")]
    channels: Option<ChannelList>,
    /// Hold the meeting to one language, as in en or de [default: learned]
    #[arg(long, global = true, value_name = "CODE")]
    language: Option<Language>,
    /// Names, terms and phrases to expect, one a line
    #[arg(long, global = true, value_name = "FILE")]
    vocabulary: Option<PathBuf>,
    /// An agenda, notes or past minutes, or a folder of them; may be repeated
    #[arg(long, global = true, value_name = "PATH")]
    documents: Vec<PathBuf>,
    /// How many people speak [default: worked out]
    #[arg(long, global = true, value_name = "N")]
    speakers: Option<u32>,
    /// Each headset's wearer, in the order of the channels, as in Ana,Ben; on one channel, who is present
    #[arg(long, global = true, value_name = "LIST", value_delimiter = ',')]
    names: Option<Vec<String>>,
    /// Cores to use [default: all]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<u32>,
    /// Log more, such as the format and length of each file read
    #[arg(long, global = true)]
    pub verbose: bool,
}

impl CommonArgs {
    /// Loads the settings, and overrides them in every room with the options that were given.
    pub fn load_config(self) -> Result<Config, ConfigError> {
        let mut overrides = self.set;
        overrides.extend(self.threads.map(|threads| format!("engine.threads={threads}")));
        overrides.extend(self.speakers.map(|count| format!("speakers.count={count}")));
        let mut config = Config::load(self.config.as_deref(), &overrides)?;
        config.update_all_rooms(|Config { audio, speakers, decode, .. }| {
            if let Some(layout) = self.layout {
                audio.layout = layout;
            }
            if let Some(channels) = &self.channels {
                audio.channels = Some(channels.clone());
            }
            if let Some(names) = &self.names {
                speakers.names.clone_from(names);
            }
            if let Some(language) = self.language {
                decode.language = Some(language);
            }
            if let Some(vocabulary) = &self.vocabulary {
                decode.vocabulary = Some(vocabulary.clone());
            }
            decode.documents.extend_from_slice(&self.documents);
        });
        Ok(config)
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut addresses| addresses.next())
        .ok_or("write HOST:PORT, as in 127.0.0.1:8750")
}

fn parse_speed(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|speed| *speed >= 0.01).ok_or("use a number from 0.01 up")
}
