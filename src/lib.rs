//! Live meeting captions on an ordinary CPU. `docs/architecture.md` shows how the modules fit together.

pub mod array;
pub mod asr;
pub mod audio;
pub mod cli;
pub mod config;
pub mod diarization;
pub mod documents;
pub mod dsp;
pub mod export;
pub mod frontend;
pub mod jobs;
pub mod lm;
pub mod meeting;
pub mod models;
pub mod nn;
mod private_files;
pub mod recognizer;
pub mod room;
pub mod server;
pub mod service;
pub mod storage;
pub mod threads;
pub mod transcript;
pub mod types;
pub mod vad;
