//! The models and the compute pool, which are immutable and shared by all streams.

use std::sync::Arc;

use serde::Deserialize;

use crate::asr::decode::{BiasingContext, Clip, DecodeMode, DecodeRequest, DecodeSettings, Decoder};
use crate::asr::model::Model;
use crate::diarization::{Diarizer, SpeakerModelError, SpeakerSettings};
use crate::lm::{LmError, Ngram};
use crate::models::{ModelError, ModelSettings, RetryPolicy};
use crate::nn::{ComputePool, Kernel, KernelChoice, Priority, UnsupportedKernel};
use crate::types::{Bounded, SAMPLE_RATE, Time};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EngineSettings {
    pub kernel: KernelChoice,
    pub threads: Bounded<0, 256>,
}

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Kernel(#[from] UnsupportedKernel),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    SpeakerModel(#[from] SpeakerModelError),
    #[error(transparent)]
    Lm(#[from] LmError),
    #[error("cannot start the compute threads ({0}); lower --threads")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

pub struct Engine {
    pub decoder: Decoder,
    pub diarizer: Diarizer,
    pub pool: ComputePool,
    /// The context of the general `[decode]` settings.
    pub default_context: Arc<BiasingContext>,
}

impl Engine {
    pub fn load(
        engine: &EngineSettings,
        model: &ModelSettings,
        decode: &DecodeSettings,
        speakers: &SpeakerSettings,
        retry_policy: RetryPolicy,
    ) -> Result<Self, EngineError> {
        let pool = ComputePool::new(Kernel::new(engine.kernel)?, engine.threads.get())?;
        // This comes first so that a mistake in the user's files is found before the model is downloaded.
        let default_context = Arc::new(BiasingContext::load(decode)?);
        let decoder = Decoder::new(Model::load(model)?);
        let diarizer = Diarizer::load(speakers, model, retry_policy)?;
        Ok(Self { decoder, diarizer, pool, default_context })
    }

    /// Pages the weights in, so that the first caption is as quick as the rest.
    pub fn warm_up(&self) {
        Ngram::builtin();
        self.decode_and_discard(Priority::Realtime, &[0.0; SAMPLE_RATE as usize / 4]);
    }

    /// Runs the encoder and a greedy search over `audio`, for a caller that needs only the work to be done.
    pub fn decode_and_discard(&self, priority: Priority, audio: &[f32]) {
        let clip = Clip { audio, start: Time::ZERO };
        let request = DecodeRequest { clip, encoding: None, context: &self.default_context };
        self.pool.run(priority, |compute| self.decoder.decode_batch(compute, DecodeMode::Partial, &[request]));
    }
}
