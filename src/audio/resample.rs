//! Converts a source's frames to the internal format: the selected channels, finite samples, 16 kHz.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};

use super::{AudioError, AudioFormat, AudioSettings, LayoutChoice, MAX_CHANNELS, SUPPORTED_SAMPLE_RATES};
use crate::types::{SAMPLE_RATE, Time};

/// Larger samples and NaN are replaced by zero. The limit exceeds any real level, even of a float file that is scaled
/// as 16-bit integers, and its square is far from overflow.
const MAX_AMPLITUDE: f32 = 65_536.0;

/// Selects channels, downmixes them if the layout is `single`, and resamples them.
pub struct FormatConverter {
    /// The format of the input.
    pub format: AudioFormat,
    selected_channels: Vec<usize>,
    downmixes: bool,
    /// `None` if the input is already at `SAMPLE_RATE`.
    resampler: Option<BufferedResampler>,
}

impl FormatConverter {
    pub fn new(format: AudioFormat, settings: &AudioSettings) -> Result<Self, AudioError> {
        let selected_channels = match &settings.channels {
            Some(list) => list.0.clone(),
            None => (0..format.channel_count).collect(),
        };
        if !SUPPORTED_SAMPLE_RATES.contains(&format.sample_rate)
            || !(1..=MAX_CHANNELS).contains(&selected_channels.len())
        {
            return Err(AudioError::UnsupportedFormat(format));
        }
        if let Some(&requested) = selected_channels.iter().find(|&&channel| channel >= format.channel_count) {
            return Err(AudioError::ChannelOutOfRange { requested, format });
        }
        let downmixes = settings.layout == LayoutChoice::Single;
        let mut converter = Self { format, selected_channels, downmixes, resampler: None };
        if format.sample_rate != SAMPLE_RATE {
            converter.resampler = Some(BufferedResampler::new(format.sample_rate as usize, converter.channel_count()));
        }
        Ok(converter)
    }

    /// Returns the indices of the input channels that are used.
    pub fn selected_channels(&self) -> &[usize] {
        &self.selected_channels
    }

    /// Returns the channel count of the output.
    pub fn channel_count(&self) -> usize {
        if self.downmixes { 1 } else { self.selected_channels.len() }
    }

    /// Converts interleaved `samples`, and appends the interleaved frames that are ready to `output`.
    pub fn push(&mut self, samples: &[f32], output: &mut Vec<f32>) {
        let destination = self.resampler.as_mut().map_or(&mut *output, |resampler| &mut resampler.pending_samples);
        for frame in samples.chunks_exact(self.format.channel_count) {
            let selected = self.selected_channels.iter().map(|&channel| frame[channel]);
            let sanitized = selected.map(|sample| if sample.abs() <= MAX_AMPLITUDE { sample } else { 0.0 });
            if self.downmixes {
                destination.push(sanitized.sum::<f32>() / self.selected_channels.len() as f32);
            } else {
                destination.extend(sanitized);
            }
        }
        if let Some(resampler) = &mut self.resampler {
            resampler.input_frame_count += (samples.len() / self.format.channel_count) as u64;
            resampler.process_pending(output);
        }
    }

    /// Pushes `frame_count` input frames of zeros.
    pub fn push_silence(&mut self, frame_count: u64, output: &mut Vec<f32>) {
        let frame = vec![0.0; self.format.channel_count];
        for _ in 0..frame_count {
            self.push(&frame, output);
        }
    }

    /// Flushes the resampler into `output`, so that the output has the duration of the input.
    pub fn finish(&mut self, output: &mut Vec<f32>) {
        let Some(resampler) = &mut self.resampler else { return };
        let channel_count = resampler.inner.nbr_channels();
        let expected_frames = Time::from_frames(resampler.input_frame_count, self.format.sample_rate).samples();
        let final_length = output.len() + (expected_frames - resampler.output_frame_count) * channel_count;
        while output.len() < final_length {
            resampler.pending_samples.resize(resampler.inner.input_frames_next() * channel_count, 0.0);
            resampler.process_pending(output);
        }
        output.truncate(final_length);
    }
}

/// Adapts a resampler with fixed chunks to input of any length, and compensates for its delay.
struct BufferedResampler {
    inner: Fft<f32>,
    pending_samples: Vec<f32>,
    /// The output frames of the filter's delay that are still to be dropped.
    remaining_delay_frames: usize,
    input_frame_count: u64,
    output_frame_count: usize,
}

impl BufferedResampler {
    fn new(input_rate: usize, channel_count: usize) -> Self {
        let chunk_frames = input_rate / 50;
        let inner = Fft::new_custom(
            input_rate,
            SAMPLE_RATE as usize,
            chunk_frames,
            1,
            channel_count,
            WindowFunction::BlackmanHarris2,
            FixedSync::Both,
        )
        .expect("the sample rates are positive");
        Self {
            remaining_delay_frames: inner.output_delay(),
            inner,
            pending_samples: Vec::new(),
            input_frame_count: 0,
            output_frame_count: 0,
        }
    }

    /// Resamples the whole chunks of `pending_samples`, and appends the result to `output`.
    fn process_pending(&mut self, output: &mut Vec<f32>) {
        let channel_count = self.inner.nbr_channels();
        let input_frames = self.inner.input_frames_next();
        let output_frames = self.inner.output_frames_next();
        let chunk_length = input_frames * channel_count;
        let mut resampled = vec![0.0; output_frames * channel_count];
        for chunk in self.pending_samples.chunks_exact(chunk_length) {
            let source = InterleavedSlice::new(chunk, channel_count, input_frames).expect("the chunk is whole");
            let mut destination =
                InterleavedSlice::new_mut(&mut resampled, channel_count, output_frames).expect("the chunk is whole");
            self.inner.process_into_buffer(&source, &mut destination, None).expect("the resampler chose the sizes");
            let dropped_frames = self.remaining_delay_frames.min(output_frames);
            output.extend(&resampled[dropped_frames * channel_count..]);
            self.remaining_delay_frames -= dropped_frames;
            self.output_frame_count += output_frames - dropped_frames;
        }
        let pending_length = self.pending_samples.len();
        self.pending_samples.drain(..pending_length - pending_length % chunk_length);
    }
}

#[cfg(test)]
mod tests {
    use std::f32::consts::TAU;

    use super::*;
    use crate::types::load_test_settings;

    #[test]
    fn preserves_length_and_phase_at_every_sample_rate() {
        let settings = load_test_settings("audio", "channels = 1");
        let compute_sine = |index: usize, sample_rate: u32| (TAU * 200.0 * index as f32 / sample_rate as f32).sin();
        for input_rate in [8_000, 11_025, 16_000, 22_050, 44_100, 48_000, 192_000] {
            let samples: Vec<f32> =
                (0..input_rate as usize).flat_map(|index| [f32::NAN, compute_sine(index, input_rate)]).collect();
            let mut converter =
                FormatConverter::new(AudioFormat { sample_rate: input_rate, channel_count: 2 }, &settings).unwrap();
            let mut output = Vec::new();
            for chunk in samples.chunks(2 * 333) {
                converter.push(chunk, &mut output);
            }
            converter.finish(&mut output);
            assert_eq!(output.len(), SAMPLE_RATE as usize);
            let is_accurate = |index: usize| (output[index] - compute_sine(index, SAMPLE_RATE)).abs() < 0.08;
            assert!((500..15_500).all(is_accurate), "{input_rate}");
        }
    }
}
