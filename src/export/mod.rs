//! A transcript in the formats that people and other programs read.

mod docx;
mod json;
mod nist;
mod numbering;
mod omission;
mod paragraph;
mod subtitles;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;

pub use numbering::renumber_speakers;
pub use text::format_text_line;

use crate::transcript::{Transcript, Utterance, UtteranceState};
use crate::types::SpeakerId;
use omission::{Omission, find_omissions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    Text,
    Markdown,
    Docx,
    Json,
    Stm,
    Ctm,
    Rttm,
    Srt,
    Vtt,
}

impl ExportFormat {
    pub fn extension(self) -> String {
        match self {
            Self::Text => "txt".into(),
            Self::Markdown => "md".into(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }
}

/// A snapshot of a transcript, from which every format is made.
#[derive(Default)]
pub struct Document {
    /// The meeting's id, or the name of the file that was transcribed.
    pub recording: String,
    pub title: Option<String>,
    /// In the order in which they were spoken.
    pub utterances: Vec<Utterance>,
    pub omissions: Vec<Omission>,
    /// For each speaker whose label here differs from that in the meeting's events, the latter.
    pub meeting_labels: BTreeMap<SpeakerId, SpeakerId>,
}

impl Document {
    /// Takes all of `transcript` but its partials, and numbers the speakers by their first appearance.
    pub fn new(recording: &str, title: Option<String>, transcript: &Transcript) -> Self {
        let mut utterances = transcript.get_utterances();
        utterances.retain(|utterance| utterance.state != UtteranceState::Partial);
        let meeting_labels = renumber_speakers(&mut utterances);
        let omissions = find_omissions(transcript.log.payloads());
        Self { recording: recording.into(), title, utterances, omissions, meeting_labels }
    }

    pub fn export(&self, format: ExportFormat) -> Vec<u8> {
        match format {
            ExportFormat::Text => text::format_text(self).into(),
            ExportFormat::Markdown => text::format_markdown(self).into(),
            ExportFormat::Docx => docx::create_docx(self).expect("a write to memory cannot fail"),
            ExportFormat::Json => json::format_json(self).into(),
            ExportFormat::Stm => nist::format_stm(self).into(),
            ExportFormat::Ctm => nist::format_ctm(self).into(),
            ExportFormat::Rttm => nist::format_rttm(self).into(),
            ExportFormat::Srt => subtitles::format_srt(&self.utterances).into(),
            ExportFormat::Vtt => subtitles::format_vtt(&self.utterances).into(),
        }
    }

    fn heading(&self) -> &str {
        self.title.as_ref().unwrap_or(&self.recording)
    }
}
