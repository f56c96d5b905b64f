//! Detects music, clicks and hiss, which the VAD takes for speech and for which the model hallucinates a word or two.
//!
//! The cues come from the temporal envelope and from the spectral fine structure: the log spectrum minus its envelope.

use std::ops::Range;

use ndarray::{Array1, s};
use realfft::RealFftPlanner;

use super::{Complex32, HOP, Stft};

const FFT_SIZE: usize = 4 * HOP;
/// 80 Hz to 3 kHz.
const ANALYZED_BINS: Range<usize> = 5..197;
/// The lower half of `ANALYZED_BINS`, where the harmonics of a voice are clearest.
const HARMONIC_BIN_COUNT: usize = 96;
/// The spectral envelope is the mean over this many bins on each side.
const ENVELOPE_RADIUS_BINS: usize = 8;
/// Pitch periods in samples: 400 Hz down to 70 Hz.
const PITCH_PERIODS: Range<usize> = 40..230;
/// The partials of music are still at the same frequencies after this many hops.
const PERSISTENCE_LAG_HOPS: usize = 8;
/// Speech over hum has a persistence under 0.5, and music 0.64 or more.
const MUSIC_PERSISTENCE_THRESHOLD: f32 = 0.62;
/// A vowel lasts at least this many hops.
const VOWEL_HOPS: usize = 5;
/// A vowel has a higher periodicity than this. Typing scores up to 0.22.
const VOICING_THRESHOLD: f32 = 0.25;
/// The temporal envelope has one value for each block of 8 ms.
const BLOCK_SAMPLES: usize = HOP / 2;
/// A whisper is unvoiced too, but it sustains this fraction of its peak energy for `SYLLABLE_BLOCKS`, which is 64 ms.
const MIN_SUSTAINED_FRACTION: f32 = 0.04;
const SYLLABLE_BLOCKS: usize = 8;
/// Hiss is above this fraction of its peak energy more than half of the time.
const STATIONARY_FRACTION: f32 = 0.5;

/// Returns whether `audio` is music, clicks or hiss. Audio that is too short to classify counts as speech.
pub fn is_non_speech(audio: &[f32]) -> bool {
    let frames = compute_fine_structure(audio);
    if frames.len() <= 2 * PERSISTENCE_LAG_HOPS {
        return false;
    }
    let is_music = compute_persistence(&frames) > MUSIC_PERSISTENCE_THRESHOLD;
    is_music || lacks_syllabic_envelope(audio) && compute_voicing(&frames) < VOICING_THRESHOLD
}

/// Returns the fine structure over `ANALYZED_BINS` of each STFT frame that lies wholly inside `audio`.
fn compute_fine_structure(audio: &[f32]) -> Vec<Array1<f32>> {
    let mut stft = Stft::new(FFT_SIZE);
    let mut spectrum = [Complex32::ZERO; FFT_SIZE / 2 + 1];
    let frames = audio.as_chunks::<HOP>().0.iter().map(|hop| {
        stft.push(hop.iter().copied(), &mut spectrum);
        let log_powers: Array1<f32> = spectrum[ANALYZED_BINS].iter().map(|bin| (bin.norm_sqr() + 1e-12).ln()).collect();
        Array1::from_shape_fn(ANALYZED_BINS.len(), |bin| {
            let first_bin = bin.saturating_sub(ENVELOPE_RADIUS_BINS);
            let end_bin = ANALYZED_BINS.len().min(bin + ENVELOPE_RADIUS_BINS + 1);
            let neighborhood = log_powers.slice(s![first_bin..end_bin]);
            log_powers[bin] - neighborhood.sum() / neighborhood.len() as f32
        })
    });
    frames.skip(FFT_SIZE / HOP - 1).collect()
}

/// Returns the mean cosine similarity of each frame with the frame `PERSISTENCE_LAG_HOPS` before or after it, whichever
/// is higher.
fn compute_persistence(frames: &[Array1<f32>]) -> f32 {
    let lagged_pairs = frames.iter().zip(&frames[PERSISTENCE_LAG_HOPS..]);
    let similarities: Vec<f32> = lagged_pairs.map(|(a, b)| a.dot(b) / (a.dot(a) * b.dot(b)).sqrt().max(1.0)).collect();
    let get_similarity = |index: usize| similarities.get(index).copied().unwrap_or(0.0);
    let best_similarities = (0..frames.len()).map(|index| {
        let backward = index.checked_sub(PERSISTENCE_LAG_HOPS).map_or(0.0, get_similarity);
        get_similarity(index).max(backward)
    });
    best_similarities.sum::<f32>() / frames.len() as f32
}

/// Returns the highest mean periodicity of any `VOWEL_HOPS` consecutive frames.
///
/// A frame's periodicity is the peak over `PITCH_PERIODS` of the normalized autocorrelation of its whitened spectrum.
fn compute_voicing(frames: &[Array1<f32>]) -> f32 {
    let inverse_fft = RealFftPlanner::<f32>::new().plan_fft_inverse(FFT_SIZE);
    let compute_periodicity = |frame: &Array1<f32>| {
        let mut whitened_spectrum = inverse_fft.make_input_vec();
        let mut autocorrelation = inverse_fft.make_output_vec();
        for (bin, log_power) in whitened_spectrum[ANALYZED_BINS].iter_mut().zip(frame).take(HARMONIC_BIN_COUNT) {
            bin.re = (log_power / 2.0).exp();
        }
        inverse_fft.process(&mut whitened_spectrum, &mut autocorrelation).expect("buffers match the plan");
        autocorrelation[PITCH_PERIODS].iter().copied().fold(0.0, f32::max) / autocorrelation[0]
    };
    let periodicities: Vec<f32> = frames.iter().map(compute_periodicity).collect();
    let means = periodicities.windows(VOWEL_HOPS).map(|window| window.iter().sum::<f32>() / VOWEL_HOPS as f32);
    means.fold(0.0, f32::max)
}

/// Returns whether the temporal envelope of `audio` is impulsive or stationary.
fn lacks_syllabic_envelope(audio: &[f32]) -> bool {
    let blocks = audio.as_chunks::<BLOCK_SAMPLES>().0;
    let energies: Vec<f32> = blocks.iter().map(|block| block.iter().map(|sample| sample * sample).sum()).collect();
    let find_minimum = |values: &[f32]| values.iter().copied().fold(f32::MAX, f32::min);
    let peak_energy = energies.iter().copied().fold(0.0, f32::max);
    let sustained_energy = energies.windows(SYLLABLE_BLOCKS).map(find_minimum).fold(0.0, f32::max);
    let is_impulsive = sustained_energy - find_minimum(&energies) < MIN_SUSTAINED_FRACTION * peak_energy;
    let loud_block_count = energies.iter().filter(|energy| **energy > STATIONARY_FRACTION * peak_energy).count();
    is_impulsive || 2 * loud_block_count > energies.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns one second of `generate_sample(seconds, white_noise)` over a faint noise floor.
    fn synthesize_audio(mut generate_sample: impl FnMut(f32, f32) -> f32) -> Vec<f32> {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut draw_noise = || rng.f32() - 0.5;
        (0..16_000).map(|index| generate_sample(index as f32 / 16_000.0, draw_noise()) + 1e-3 * draw_noise()).collect()
    }

    fn generate_sawtooth(cycles: f32) -> f32 {
        0.1 * (cycles.fract() - 0.5)
    }

    #[test]
    fn a_tone_clicks_and_hiss_are_non_speech() {
        assert!(is_non_speech(&synthesize_audio(|time, _| generate_sawtooth(220.0 * time))));
        assert!(is_non_speech(&synthesize_audio(|time, noise| noise * (-150.0 * (time % 0.2)).exp())));
        assert!(is_non_speech(&synthesize_audio(|_, noise| noise)));
    }

    #[test]
    fn a_voiced_or_whispered_syllable_is_speech() {
        let envelope = |time: f32| f32::from((0.35..0.65).contains(&time));
        let voiced = synthesize_audio(|time, _| envelope(time) * generate_sawtooth(100.0 * time + 60.0 * time * time));
        assert!(!is_non_speech(&voiced));
        assert!(!is_non_speech(&synthesize_audio(|time, noise| envelope(time) * noise)));
    }
}
