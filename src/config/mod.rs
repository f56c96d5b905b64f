//! The root of the settings. It gathers the modules' sections, and builds the options that each component takes.

mod load;
mod names;
mod sections;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;

pub use load::ConfigError;
pub use names::{MAX_NAME_CHARS, UPLOADS_ROOM, is_valid_room_name};
pub use sections::{MeetingSettings, ServerSettings, StartMode};

use crate::array::ArraySettings;
use crate::asr::decode::{BiasingContext, DecodeSettings};
use crate::asr::first_pass::FirstPassSettings;
use crate::asr::second_pass::SecondPassSettings;
use crate::audio::AudioSettings;
use crate::diarization::SpeakerSettings;
use crate::frontend::{FrontEndOptions, JoinLimits};
use crate::models::{ModelSettings, RetryPolicy};
use crate::recognizer::{Engine, EngineError, EngineSettings, Recognizer, StreamOptions, WorkloadClass};
use crate::vad::VadSettings;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub audio: AudioSettings,
    pub engine: EngineSettings,
    pub model: ModelSettings,
    pub segment: VadSettings,
    pub array: ArraySettings,
    pub speakers: SpeakerSettings,
    pub decode: DecodeSettings,
    pub first_pass: FirstPassSettings,
    #[serde(rename = "revision")]
    pub second_pass: SecondPassSettings,
    pub meetings: MeetingSettings,
    pub server: ServerSettings,
    /// Each room has the general settings, with its own overrides applied.
    #[serde(skip)]
    pub rooms: BTreeMap<String, Config>,
}

impl Config {
    /// Returns the settings for audio from elsewhere: those that describe local microphones are reset to the defaults.
    pub fn for_external_audio(&self) -> Self {
        let Self { audio, array, speakers, rooms, .. } = Self::default();
        let speakers = SpeakerSettings { count: speakers.count, names: speakers.names, ..self.speakers.clone() };
        Self { audio, array, speakers, rooms, ..self.clone() }
    }

    /// Applies `update` to the general settings and to every room's.
    pub fn update_all_rooms(&mut self, update: impl Fn(&mut Self)) {
        update(self);
        self.rooms.values_mut().for_each(update);
    }

    pub fn get_decode_settings(&self) -> DecodeSettings {
        DecodeSettings { attendees: self.speakers.names.clone(), ..self.decode.clone() }
    }

    pub fn load_engine(&self, retry_policy: RetryPolicy) -> Result<Engine, EngineError> {
        let voices = self.rooms.values().chain([self]).any(|config| config.speakers.voices);
        let speakers = SpeakerSettings { voices, ..self.speakers.clone() };
        Engine::load(&self.engine, &self.model, &self.get_decode_settings(), &speakers, retry_policy)
    }

    pub fn load_recognizer(&self) -> Result<Recognizer, EngineError> {
        Ok(Recognizer::new(self.load_engine(RetryPolicy::Weekly)?, self.first_pass, self.second_pass))
    }

    pub fn stream_options(&self, name: &str, class: WorkloadClass, context: Arc<BiasingContext>) -> StreamOptions {
        StreamOptions::new(name, class, context, self.speakers.clone())
    }

    pub fn front_end_options(&self) -> FrontEndOptions {
        FrontEndOptions {
            audio: self.audio.clone(),
            segment: self.segment,
            array: self.array.clone(),
            channel_names: self.speakers.names.clone(),
            kernel: self.engine.kernel,
            join_limits: JoinLimits {
                max_gap: self.second_pass.join_gap_ms.to_time(),
                max_span: self.second_pass.max_join_ms.to_time(),
            },
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        static DEFAULTS: LazyLock<Config> = LazyLock::new(|| Config::load(None, &[]).expect("the defaults are valid"));
        DEFAULTS.clone()
    }
}
