//! Level normalization: a streaming automatic gain control (AGC) for the VAD, and a gain for whole clips.

use super::{HOP, Hop, compute_power};

/// The RMS of a normalized clip. It is low enough for the epsilon in the log-mel features to mask the faintest noise,
/// which measurably improves recognition.
const CLIP_TARGET_RMS: f32 = 0.02;
/// 10 ms. So many equal samples in a row are digital silence: no sound gives them, not even a clipped one.
const MIN_MUTED_SAMPLES: usize = 160;

/// The RMS to which the AGC brings the peak.
const AGC_TARGET_RMS: f32 = 0.12;
/// The weight of each hop in the running estimate of the DC offset.
const DC_OFFSET_RATE: f32 = 0.05;
/// Fainter signals do not get the full gain, or the VAD would score a telephone line's idle noise as speech.
const MIN_PEAK_RMS: f32 = 0.004;
/// The gain keeps the noise floor at least this factor below the target.
const MIN_PEAK_TO_FLOOR_RATIO: f32 = 10.0;
/// The factor by which the peak decays each hop, about 2 dB a second. The noise floor rises at the same rate.
const PEAK_DECAY: f32 = 0.9963;
/// On a shared microphone, a hop under this fraction of the peak counts as quiet.
const QUIET_HOP_FRACTION: f32 = 0.1;
/// After more quiet hops in a row than this, the peak decays fast, since a quieter speaker may have taken over.
const PEAK_HOLD_HOPS: usize = 15;
const FAST_PEAK_DECAY: f32 = 0.9;
const LONG_TERM_PEAK_DECAY: f32 = 0.9995;
/// The level of the quietest speaker on a shared microphone, as a fraction of the loudest speaker's.
const MIN_SPEAKER_LEVEL_FRACTION: f32 = 0.03;
/// The ratios of the long-term peak to the noise floor that mean speech in a noisy room. Below them there is no speech,
/// and above them there is little noise.
const NOISY_PEAK_TO_FLOOR_RATIOS: std::ops::Range<f32> = 4.0..35.0;

/// A causal gain in front of the VAD, which is far less accurate on quiet input.
///
/// The default is for a signal with one speaker, in which a faint voice is cross-talk and must stay faint.
#[derive(Default)]
pub struct AutomaticGainControl {
    is_shared_microphone: bool,
    dc_offset: Option<f32>,
    peak_rms: f32,
    /// The peak over about a minute.
    long_term_peak_rms: f32,
    /// The number of quiet hops in a row. It stays zero unless the microphone is shared.
    quiet_hop_count: usize,
    /// `None` until a hop is not muted.
    noise_floor_rms: Option<f32>,
}

impl AutomaticGainControl {
    /// Creates the AGC for a microphone that several people share.
    pub fn for_shared_microphone() -> Self {
        Self { is_shared_microphone: true, ..Self::default() }
    }

    /// Returns whether this is a shared microphone with speech at a low signal-to-noise ratio.
    pub fn is_noisy(&self) -> bool {
        self.is_shared_microphone
            && self
                .noise_floor_rms
                .is_some_and(|floor| NOISY_PEAK_TO_FLOOR_RATIOS.contains(&(self.long_term_peak_rms / floor)))
    }

    /// Returns `hop` without its DC offset, amplified, and clamped to full scale.
    pub fn push(&mut self, hop: &Hop) -> Hop {
        let mean = hop.iter().sum::<f32>() / HOP as f32;
        let dc_offset = self.dc_offset.map_or(mean, |offset| offset + DC_OFFSET_RATE * (mean - offset));
        self.dc_offset = Some(dc_offset);

        let rms = compute_power(hop).sqrt();
        self.update_peak(rms);
        if !is_muted(hop) {
            let floor = self.noise_floor_rms.map_or(rms, |floor| rms.min(floor.max(1e-5) / PEAK_DECAY));
            self.noise_floor_rms = Some(floor);
        }

        // The VAD scores noise as speech if it is amplified to the level of speech.
        let floor = self.noise_floor_rms.unwrap_or(0.0);
        let gain = AGC_TARGET_RMS / self.peak_rms.max(floor * MIN_PEAK_TO_FLOOR_RATIO);
        hop.map(|sample| ((sample - dc_offset) * gain).clamp(-1.0, 1.0))
    }

    fn update_peak(&mut self, rms: f32) {
        let is_quiet = self.is_shared_microphone && rms < QUIET_HOP_FRACTION * self.peak_rms;
        self.quiet_hop_count = if is_quiet { self.quiet_hop_count + 1 } else { 0 };
        let decay = if self.quiet_hop_count > PEAK_HOLD_HOPS { FAST_PEAK_DECAY } else { PEAK_DECAY };
        self.long_term_peak_rms = (self.long_term_peak_rms * LONG_TERM_PEAK_DECAY).max(rms);
        let min_speaker_rms =
            if self.is_shared_microphone { MIN_SPEAKER_LEVEL_FRACTION * self.long_term_peak_rms } else { 0.0 };
        self.peak_rms = (self.peak_rms * decay).max(rms).max(min_speaker_rms).max(MIN_PEAK_RMS);
    }
}

/// Returns whether `samples` contain the digital silence of a mute button or a noise gate.
fn is_muted(samples: &[f32]) -> bool {
    samples.chunk_by(|a, b| a == b).any(|run| run.len() >= MIN_MUTED_SAMPLES)
}

/// Returns `clip` without its DC offset, at the RMS at which the model is most accurate.
///
/// Digital silence counts for neither the offset nor the RMS, and becomes zeros.
pub fn normalize_level(clip: &[f32]) -> Vec<f32> {
    let runs = clip.chunk_by(|a, b| a == b);
    let unmuted_runs = runs.clone().filter(|run| run.len() < MIN_MUTED_SAMPLES);
    let unmuted_samples: Vec<f64> = unmuted_runs.flatten().map(|&sample| sample.into()).collect();
    let sample_count = unmuted_samples.len().max(1) as f64;
    let mean = unmuted_samples.iter().sum::<f64>() / sample_count;
    let variance = unmuted_samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / sample_count;
    let gain = CLIP_TARGET_RMS / (variance.sqrt() as f32).max(1e-6);
    runs.flat_map(|run| {
        let run_gain = if run.len() < MIN_MUTED_SAMPLES { gain } else { 0.0 };
        std::iter::repeat_n((run[0] - mean as f32) * run_gain, run.len())
    })
    .collect()
}
