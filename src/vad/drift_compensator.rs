//! Compensates for clock drift between separately recorded headsets, by correlating the onsets of their cross-talk.

use std::collections::VecDeque;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, s};

use super::power_to_db;
use crate::dsp::HOP;
use crate::types::Time;

/// The interval between estimates: 20 s, in which a clock error of 100 ppm accumulates to 2 ms.
const ESTIMATION_INTERVAL_HOPS: usize = 1250;
const MAX_LAG_HOPS: usize = 32;
/// A smaller lag is not corrected, because sound takes this long to cross a table.
const LAG_TOLERANCE_SAMPLES: f32 = 200.0;
/// The correlation coefficient above which two channels are taken to contain the same sound.
const MIN_CORRELATION: f32 = 0.25;
const MAX_DELAY: Time = Time::from_millis(4000);

/// Delays each channel until it is aligned with the one that lags most.
pub struct DriftCompensator {
    delay_lines: Vec<VecDeque<f32>>,
    /// The delay, in samples, that each line approaches.
    target_delays: Vec<usize>,
    /// The levels since the last estimate, `[hop][channel]`.
    levels_db: Vec<f32>,
}

impl DriftCompensator {
    pub fn new(channel_count: usize) -> Self {
        Self {
            delay_lines: vec![VecDeque::new(); channel_count],
            target_delays: vec![0; channel_count],
            levels_db: Vec::new(),
        }
    }

    /// Returns the duration of the audio in the longest delay line.
    pub fn buffered_duration(&self) -> Time {
        Time::from_samples(self.delay_lines.iter().map(VecDeque::len).max().unwrap_or(0))
    }

    /// Delays one hop of interleaved `frames` in place.
    pub fn push(&mut self, frames: &mut [f32]) {
        let channel_count = self.delay_lines.len();
        for (channel, (line, &target_delay)) in self.delay_lines.iter_mut().zip(&self.target_delays).enumerate() {
            line.extend(frames[channel..].iter().step_by(channel_count));
            // Inserting or dropping one sample in a hop is inaudible.
            if line.len() < HOP + target_delay {
                line.push_front(line[0]);
            } else if line.len() > HOP + target_delay {
                line.pop_front();
            }
            let squared_differences =
                line.range(..HOP).zip(line.range(1..HOP)).map(|(previous, next)| (next - previous).powi(2));
            self.levels_db.push(power_to_db(squared_differences.sum::<f32>() + 1e-9));
            for (output, sample) in frames[channel..].iter_mut().step_by(channel_count).zip(line.drain(..HOP)) {
                *output = sample;
            }
        }
        if self.levels_db.len() == ESTIMATION_INTERVAL_HOPS * channel_count {
            self.update_target_delays();
        }
    }

    fn update_target_delays(&mut self) {
        let channel_count = self.delay_lines.len();
        let levels_db = ArrayView2::from_shape((ESTIMATION_INTERVAL_HOPS, channel_count), &self.levels_db)
            .expect("`levels_db` covers one interval");
        let mut onsets = Array2::from_shape_fn((channel_count, ESTIMATION_INTERVAL_HOPS - 1), |(channel, hop)| {
            (levels_db[[hop + 1, channel]] - levels_db[[hop, channel]]).clamp(0.0, 15.0)
        });
        onsets -= &onsets.mean_axis(Axis(1)).expect("the interval is not empty").insert_axis(Axis(1));
        let energies = onsets.pow2().sum_axis(Axis(1));
        let reference_channel = (0..channel_count)
            .max_by(|a, b| energies[*a].total_cmp(&energies[*b]))
            .expect("there is at least one channel");
        let mut delays = Vec::new();
        for (channel_onsets, line) in onsets.rows().into_iter().zip(&self.delay_lines) {
            let lag = estimate_lag(channel_onsets, onsets.row(reference_channel));
            let correction = lag.filter(|lag| lag.abs() > LAG_TOLERANCE_SAMPLES).unwrap_or(0.0);
            delays.push(line.len() as f32 - correction);
        }
        let min_delay = delays.iter().copied().fold(f32::MAX, f32::min);
        self.target_delays =
            delays.iter().map(|delay| ((delay - min_delay) as usize).min(MAX_DELAY.samples())).collect();
        self.levels_db.clear();
    }
}

/// Returns by how many samples `onsets` lags `reference`, or `None` if they are uncorrelated.
fn estimate_lag(onsets: ArrayView1<f32>, reference: ArrayView1<f32>) -> Option<f32> {
    let template = reference.slice(s![MAX_LAG_HOPS..reference.len() - MAX_LAG_HOPS]);
    let correlation: Vec<f32> =
        onsets.windows(template.len()).into_iter().map(|shifted| shifted.dot(&template)).collect();
    let peak_index = (1..2 * MAX_LAG_HOPS).max_by(|a, b| correlation[*a].total_cmp(&correlation[*b]))?;
    let previous = correlation[peak_index - 1];
    let peak = correlation[peak_index];
    let next = correlation[peak_index + 1];
    // Parabolic interpolation gives the fraction of a hop.
    let fraction = (0.5 * (next - previous) / (2.0 * peak - previous - next)).clamp(-0.5, 0.5);
    let is_correlated = peak > MIN_CORRELATION * (onsets.dot(&onsets) * template.dot(&template)).sqrt();
    is_correlated.then_some((peak_index as f32 - MAX_LAG_HOPS as f32 + fraction) * HOP as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compensates_100_ppm_drift_for_an_hour() {
        // Both channels contain the same syllable-like bursts.
        let get_sample = |index: usize| {
            let mut burst_rng = fastrand::Rng::with_seed(index as u64 / 2777);
            let amplitude = if burst_rng.bool() { burst_rng.f32() } else { 0.01 };
            amplitude * (index % 2) as f32
        };
        let mut compensator = DriftCompensator::new(2);
        let mut frames = [0.0; 2 * HOP];
        for hop_start in (0..3600 * 16_000).step_by(HOP) {
            for (index, frame) in (hop_start..).zip(frames.as_chunks_mut::<2>().0) {
                frame.copy_from_slice(&[get_sample(index), 0.1 * get_sample(index - index / 10_000)]);
            }
            compensator.push(&mut frames);
            let delay = compensator.delay_lines[0].len() as f32 - compensator.delay_lines[1].len() as f32;
            let expected = hop_start as f32 / 10_000.0;
            assert!((delay - expected).abs() < 1.5 * LAG_TOLERANCE_SAMPLES, "delay {delay} at sample {hop_start}");
        }
    }
}
