//! End-to-end tests of the real binary, with the real model, sockets and audio stack.
//!
//! The first run downloads the model. The tests need `ffmpeg`, `sox` and `espeak-ng`, and on Linux the capture tests
//! need `pulseaudio`, `pulseaudio-utils` and `libasound2-plugins`. No test asserts on speed.

mod archive;
mod array;
mod audio_decoding;
mod authentication;
#[cfg(unix)]
mod backup;
#[cfg(target_os = "linux")]
mod capture;
#[cfg(target_os = "linux")]
mod certificate;
mod check;
mod completions;
#[cfg(unix)]
mod corruption;
mod diarization;
mod documents;
#[cfg(target_os = "linux")]
mod durability;
mod edits;
mod errors;
mod events;
mod golden;
mod headsets;
mod input_files;
mod isolation;
mod language;
mod lattices;
mod limits;
mod lm;
mod model_cache;
mod module_order;
mod oracle;
mod output_formats;
#[cfg(target_os = "linux")]
mod remote;
mod remote_clock;
mod repeatability;
#[cfg(unix)]
mod restart;
mod robustness;
mod room_settings;
#[cfg(target_os = "linux")]
mod signals;
mod speaker_models;
mod storage_formats;
mod subscriptions;
mod support;
mod tls;
mod uploads;
mod vocabulary;
mod voices;
