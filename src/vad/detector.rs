//! The frame-level VAD: a speech probability for each hop, independent of the signal's level.

use crate::dsp::{AutomaticGainControl, Hop};

const NOISY_PROBABILITY_BIAS: f32 = 0.13;

/// The default is for a signal that contains one talker, such as a beam or a headset.
#[derive(Default)]
pub struct VoiceActivityDetector {
    gain_control: AutomaticGainControl,
    model: Box<earshot::Detector>,
}

impl VoiceActivityDetector {
    /// Creates a detector for a microphone that several people share.
    pub fn for_shared_microphone() -> Self {
        Self { gain_control: AutomaticGainControl::for_shared_microphone(), ..Self::default() }
    }

    /// Returns the bias to add to a probability before thresholding, because the model misses weak speech in noise.
    pub fn get_noise_bias(&self) -> f32 {
        if self.gain_control.is_noisy() { NOISY_PROBABILITY_BIAS } else { 0.0 }
    }

    /// Returns the probability that `hop` is speech, from 0 to 1.
    pub fn push(&mut self, hop: &Hop) -> f32 {
        self.model.predict_f32(&self.gain_control.push(hop))
    }
}
