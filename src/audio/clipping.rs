//! Detects clipping by counting the flat peaks of each channel.

use super::AudioFormat;

/// The number of consecutive equal samples, at the minimum or maximum so far, that make one flat peak.
const FLAT_PEAK_SAMPLES: u32 = 3;
/// Below this peak-to-peak amplitude, equal samples are only quantization.
const MIN_PEAK_TO_PEAK: f32 = 0.1;
/// A block with no sample above this amplitude is not examined.
const MIN_AMPLITUDE: f32 = 0.02;
const MIN_FLAT_PEAKS_TO_REPORT: u32 = 20;
/// The counts are reset at this interval, so a channel is reported at most once in it.
const RESET_INTERVAL_SECONDS: u64 = 60;

#[derive(Clone, Default)]
struct ChannelState {
    previous_sample: f32,
    run_length: u32,
    min_max: Option<(f32, f32)>,
    flat_peak_count: u32,
}

pub struct ClippingDetector {
    channels: Vec<ChannelState>,
    reset_interval_frames: u64,
    frames_since_reset: u64,
}

impl ClippingDetector {
    pub fn new(format: AudioFormat) -> Self {
        Self {
            channels: vec![ChannelState::default(); format.channel_count],
            reset_interval_frames: RESET_INTERVAL_SECONDS * u64::from(format.sample_rate),
            frames_since_reset: 0,
        }
    }

    /// Examines interleaved `samples`, and returns the indices of the channels that are newly found to clip.
    pub fn push(&mut self, samples: &[f32]) -> Vec<usize> {
        let mut clipped_channels = Vec::new();
        if !samples.iter().fold(false, |is_loud, sample| is_loud | (sample.abs() > MIN_AMPLITUDE)) {
            self.advance_frames((samples.len() / self.channels.len()) as u64);
            return clipped_channels;
        }
        for frame in samples.chunks_exact(self.channels.len()) {
            for (index, (channel, &sample)) in self.channels.iter_mut().zip(frame).enumerate() {
                channel.run_length = if sample == channel.previous_sample { channel.run_length + 1 } else { 1 };
                channel.previous_sample = sample;
                let (min, max) =
                    channel.min_max.map_or((sample, sample), |(min, max)| (min.min(sample), max.max(sample)));
                channel.min_max = Some((min, max));
                if channel.run_length == FLAT_PEAK_SAMPLES
                    && max - min > MIN_PEAK_TO_PEAK
                    && (max - sample).min(sample - min) < 1e-3 * (max - min)
                {
                    channel.flat_peak_count += 1;
                    if channel.flat_peak_count == MIN_FLAT_PEAKS_TO_REPORT {
                        clipped_channels.push(index);
                    }
                }
            }
            self.advance_frames(1);
        }
        clipped_channels
    }

    fn advance_frames(&mut self, frame_count: u64) {
        self.frames_since_reset += frame_count;
        if self.frames_since_reset >= self.reset_interval_frames {
            self.frames_since_reset %= self.reset_interval_frames;
            self.channels.fill(ChannelState::default());
        }
    }
}
