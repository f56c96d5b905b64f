//! Speaker diarization: phrases and their embeddings, clustering, online speaker tracking, and remembered voices.

mod clustering;
mod diarizer;
mod embedding;
mod enrollment;
mod segmentation;
mod tracker;

use std::path::PathBuf;

use serde::Deserialize;

pub use diarizer::{Diarizer, PhraseRequest, SpeakerModelError};
pub use embedding::{FrameEmbeddings, ModelIds, SpeakerEmbedding};
pub use enrollment::{MIN_ENROLLMENT_SECONDS, RememberedVoice, Voiceprint};
pub use segmentation::{Phrase, PrecedingSpeech, SpeakerSegment, has_recent_speaker_change};
pub use tracker::{
    Assignment, LabelCorrection, ManualLabels, SegmentLabels, SpeakerRun, SpeakerSnapshot, SpeakerTracker,
    TrackerUpdate,
};

use crate::types::Bounded;

pub const MAX_SPEAKERS: usize = 64;

/// The `[speakers]` section of the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpeakerSettings {
    /// Whether speaker embeddings are used. Without them, each track is one speaker.
    pub voices: bool,
    /// The speaker embedding model. If it is `None`, the pinned one is downloaded.
    pub model: Option<SpeakerModelChoice>,
    /// The number of speakers, if it is known.
    pub count: Option<Bounded<1, { MAX_SPEAKERS as u32 }>>,
    /// The name of each channel's speaker, or with one channel, of everybody who is present.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub enum SpeakerModelChoice {
    Builtin,
    OnnxFile(PathBuf),
}

impl From<String> for SpeakerModelChoice {
    fn from(value: String) -> Self {
        if value == "builtin" { Self::Builtin } else { Self::OnnxFile(value.into()) }
    }
}
