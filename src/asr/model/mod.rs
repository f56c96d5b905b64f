//! Parakeet TDT 0.6B v3: features, encoder, predictor, joint network and tokenizer, and the conversion of its weights.

mod attention;
mod checkpoint;
mod conformer;
mod encoder;
mod features;
mod loading;
mod subsampling;
mod tokenizer;
mod transducer;
mod weights;

pub use crate::models::{ModelError, ModelSettings};
pub use encoder::Encoder;
pub use features::{Features, MelFilterbank};
pub use tokenizer::{BLANK, Token, Tokenizer};
pub use transducer::{DURATION_COUNT, JointProbabilities, PredictorState, Transducer};

use crate::types::Time;

/// The time from one encoder frame to the next.
pub const FRAME_DURATION: Time = Time::from_millis(80);
/// The longest clip that the encoder accepts, which is the extent of the relative position table.
pub const MAX_CLIP_DURATION: Time = Time::from_millis(32_000);

/// The speech recognition model. It is immutable, and all streams share it.
pub struct Model {
    pub mel: MelFilterbank,
    pub encoder: Encoder,
    pub transducer: Transducer,
    pub tokenizer: Tokenizer,
}

impl Model {
    /// Memory-maps the cached weights. If they are missing or damaged, fetches and converts the checkpoint first.
    pub fn load(settings: &ModelSettings) -> Result<Self, ModelError> {
        loading::load_model(settings)
    }

    fn from_weights(weights: &mut weights::WeightFile) -> std::io::Result<Self> {
        Ok(Self {
            mel: MelFilterbank::new(),
            encoder: Encoder::from_weights(weights)?,
            transducer: Transducer::from_weights(weights)?,
            tokenizer: Tokenizer::from_weights(weights)?,
        })
    }
}
