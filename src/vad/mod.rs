//! Voice activity detection (VAD) and turn segmentation, with cross-talk suppression and clock drift compensation
//! for headsets.

mod crosstalk_model;
mod crosstalk_suppressor;
mod detector;
mod drift_compensator;
mod hmm;
mod segmenter;
mod settings;

pub use crosstalk_model::CrosstalkModel;
pub use crosstalk_suppressor::{CrosstalkSuppressor, SuppressedHop};
pub use detector::VoiceActivityDetector;
pub use drift_compensator::DriftCompensator;
pub use hmm::SpeechHmm;
pub use segmenter::TurnSegmenter;
pub use settings::VadSettings;

/// Converts a power, or a ratio of powers, to decibels. The result is at least -200.
fn power_to_db(power: f32) -> f32 {
    10.0 * power.max(1e-20).log10()
}
