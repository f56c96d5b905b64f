//! Aggregates several devices into one source. Their clocks drift, so the faster ones drop a frame now and then.

use std::ops::Range;

use crate::audio::format::copy_into_channels;
use crate::audio::ring::{POLL_INTERVAL, ReadResult, RingReader, RingWriter, create_ring};
use crate::audio::{AudioError, AudioFormat, AudioSettings, FormatConverter, LayoutChoice};
use crate::types::SAMPLE_RATE;

/// A device with at most this many channels is one microphone, and is downmixed.
pub const MAX_MICROPHONE_CHANNELS: usize = 2;
/// The mean lead over the slowest device that is tolerated before a frame is dropped.
const MAX_DRIFT_FRAMES: f32 = 32.0;
/// A device that lags the fastest one by more than this has stalled.
const STALL_FRAMES: usize = SAMPLE_RATE as usize / 2;
/// The coefficient of the backlog's moving average. Devices deliver in blocks, so drift shows only over some seconds.
const BACKLOG_SMOOTHING: f32 = 0.001;

/// The state of one device. Frames are counted after resampling.
struct DeviceStream {
    reader: RingReader,
    converter: FormatConverter,
    pending_samples: Vec<f32>,
    /// The frames of silence that were output during a stall. As many frames are dropped from what arrives next.
    deficit_frames: usize,
    /// The frames that have been dropped against the deficit since it was last zero.
    recovered_frames: usize,
    /// The moving average of the pending frames.
    mean_backlog: f32,
    /// The output position from which silence has replaced the device.
    stall_start: Option<u64>,
}

pub struct DeviceAggregator {
    devices: Vec<DeviceStream>,
    output: RingWriter,
}

fn create_converter(format: AudioFormat) -> Result<FormatConverter, AudioError> {
    let layout =
        if format.channel_count <= MAX_MICROPHONE_CHANNELS { LayoutChoice::Single } else { LayoutChoice::Headsets };
    let settings = AudioSettings { devices: Vec::new(), remote: false, layout, channels: None, device_channels: None };
    FormatConverter::new(format, &settings)
}

impl DeviceStream {
    fn new(reader: RingReader) -> Result<Self, AudioError> {
        Ok(Self {
            converter: create_converter(reader.format)?,
            reader,
            pending_samples: Vec::new(),
            deficit_frames: 0,
            recovered_frames: 0,
            mean_backlog: 0.0,
            stall_start: None,
        })
    }

    fn count_pending_frames(&self) -> usize {
        self.pending_samples.len() / self.converter.channel_count()
    }

    fn drop_frames(&mut self, frame_count: usize) {
        self.pending_samples.drain(..frame_count * self.converter.channel_count());
    }

    /// Reads what the device has delivered, and marks its losses in `output`. Returns whether its ring is still open.
    fn read_available(&mut self, output: &mut RingWriter) -> bool {
        let mut losses: Vec<Range<u64>> = Vec::new();
        let position = output.position();
        let is_open = loop {
            match self.reader.read() {
                ReadResult::Frames(samples) => self.converter.push(samples, &mut self.pending_samples),
                ReadResult::Gap { frames } => {
                    let start = position + self.count_pending_frames() as u64 - self.deficit_frames as u64;
                    self.converter.push_silence(frames, &mut self.pending_samples);
                    losses.push(
                        start..start + frames * u64::from(SAMPLE_RATE) / u64::from(self.reader.format.sample_rate),
                    );
                }
                other => break other == ReadResult::Empty,
            }
        };
        let late_frames = self.deficit_frames.min(self.count_pending_frames());
        self.drop_frames(late_frames);
        self.deficit_frames -= late_frames;
        self.recovered_frames = if self.deficit_frames == 0 { 0 } else { self.recovered_frames + late_frames };

        let mut stall_end = position;
        // The device runs again but does not catch up, so the frames of the deficit are lost.
        if self.recovered_frames > 2 * STALL_FRAMES {
            self.deficit_frames = 0;
            self.recovered_frames = 0;
            self.pending_samples
                .resize(self.pending_samples.len() + STALL_FRAMES * self.converter.channel_count(), 0.0);
            stall_end += STALL_FRAMES as u64;
        }
        // A stall from position 0 is no loss: the device only opened later than the others.
        if self.deficit_frames == 0
            && let Some(stall_start) = self.stall_start.take()
            && stall_start > 0
        {
            losses.push(stall_start..stall_end);
        }
        for loss in losses {
            output.mark_loss(loss);
        }
        is_open
    }
}

impl DeviceAggregator {
    /// Returns the format of the aggregate of devices with `formats`.
    pub fn get_combined_format(formats: impl Iterator<Item = AudioFormat>) -> Result<AudioFormat, AudioError> {
        let mut total_channels = 0;
        for format in formats {
            total_channels += create_converter(format)?.channel_count();
        }
        Ok(AudioFormat { sample_rate: SAMPLE_RATE, channel_count: total_channels })
    }

    /// Returns the aggregator of `readers`, and the ring that [`Self::run`] writes.
    pub fn new(readers: Vec<RingReader>) -> Result<(Self, RingReader), AudioError> {
        let (output, output_reader) =
            create_ring(Self::get_combined_format(readers.iter().map(|reader| reader.format))?);
        let devices = readers.into_iter().map(DeviceStream::new).collect::<Result<_, _>>()?;
        Ok((Self { devices, output }, output_reader))
    }

    /// Blocks until the rings of all devices have ended.
    pub fn run(mut self) {
        while self.forward_frames() {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Outputs the frames that all devices have delivered, with silence for a stalled device.
    /// Returns whether any ring is still open.
    fn forward_frames(&mut self) -> bool {
        let mut is_any_open = false;
        for device in &mut self.devices {
            is_any_open |= device.read_available(&mut self.output);
        }
        let pending_counts = self.devices.iter().map(DeviceStream::count_pending_frames);
        let overdue_frames = pending_counts.clone().max().unwrap_or(0).saturating_sub(STALL_FRAMES);
        let frame_count = pending_counts.min().unwrap_or(0).max(overdue_frames);
        let total_channels = self.devices.iter().map(|device| device.converter.channel_count()).sum();
        let min_backlog = self.devices.iter().map(|device| device.mean_backlog).fold(f32::MAX, f32::min);

        let mut combined = vec![0.0; frame_count * total_channels];
        let mut first_channel = 0;
        for device in &mut self.devices {
            let end_channel = first_channel + device.converter.channel_count();
            copy_into_channels(&device.pending_samples, first_channel..end_channel, &mut combined, total_channels);
            first_channel = end_channel;

            let copied_frames = device.count_pending_frames().min(frame_count);
            device.drop_frames(copied_frames);
            device.deficit_frames += frame_count - copied_frames;
            if copied_frames < frame_count {
                device.stall_start.get_or_insert(self.output.position() + copied_frames as u64);
            }
            // During a stall the backlog does not measure drift.
            if overdue_frames == 0 {
                device.mean_backlog += BACKLOG_SMOOTHING * (device.count_pending_frames() as f32 - device.mean_backlog);
                if device.mean_backlog > min_backlog + MAX_DRIFT_FRAMES && device.count_pending_frames() > 0 {
                    device.drop_frames(1);
                    device.mean_backlog -= 1.0;
                }
            }
        }
        // A write that does not fit is dropped whole, and after a long gap `combined` is longer than the ring.
        for block in combined.chunks(STALL_FRAMES * total_channels) {
            self.output.write(block.iter().copied());
        }
        is_any_open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the writers of two mono devices, their aggregator, and its output.
    fn create_aggregator() -> (Vec<RingWriter>, DeviceAggregator, RingReader) {
        let (writers, readers) =
            (0..2).map(|_| create_ring(AudioFormat { sample_rate: SAMPLE_RATE, channel_count: 1 })).unzip();
        let (aggregator, output) = DeviceAggregator::new(readers).unwrap();
        (writers, aggregator, output)
    }

    struct Simulation {
        max_skew_seconds: f32,
        last_frame: [f32; 2],
    }

    /// Aggregates two devices whose samples are their capture times. The second one's clock is fast by the fraction
    /// `drift`, and it delivers nothing during `stall_seconds`.
    fn simulate_devices(duration_seconds: usize, drift: f64, stall_seconds: Range<f64>) -> Simulation {
        let (mut writers, mut aggregator, mut output) = create_aggregator();
        let mut simulation = Simulation { max_skew_seconds: 0.0, last_frame: [0.0; 2] };
        let mut frames_written = [0; 2];
        let mut rng = fastrand::Rng::with_seed(4);
        let mut now = 0.0;
        while now < duration_seconds as f64 {
            now += 0.008 + 0.001 * rng.f64();
            for (device, sample_rate) in [16_000.0, 16_000.0 * (1.0 + drift)].into_iter().enumerate() {
                let is_stalled = device == 1 && stall_seconds.contains(&now);
                while (frames_written[device] + 512) as f64 <= now * sample_rate && !is_stalled {
                    let block = frames_written[device]..frames_written[device] + 512;
                    writers[device].write(block.map(|frame: usize| (frame as f64 / sample_rate) as f32));
                    frames_written[device] += 512;
                }
            }
            aggregator.forward_frames();
            while let ReadResult::Frames(samples) = output.read() {
                let frame: [f32; 2] = *samples.last_chunk().unwrap();
                simulation.max_skew_seconds = simulation.max_skew_seconds.max((frame[0] - frame[1]).abs());
                simulation.last_frame = frame;
            }
        }
        simulation
    }

    #[test]
    fn drift_of_100_ppm_stays_within_5_ms_for_an_hour() {
        for drift in [1e-4, -1e-4] {
            let Simulation { max_skew_seconds, last_frame } = simulate_devices(3600, drift, 0.0..0.0);
            assert!(max_skew_seconds < 0.005 && last_frame[0] > 3599.9, "{max_skew_seconds} {last_frame:?}");
        }
    }

    #[test]
    fn a_device_recovers_from_an_unreported_loss() {
        let (mut writers, mut aggregator, mut output) = create_aggregator();
        let mut last_frame = [0.0; 2];
        for block in 0..250 {
            let running_count = if (30..130).contains(&block) { 1 } else { 2 };
            for writer in &mut writers[..running_count] {
                writer.write([1.0; 512].into_iter());
            }
            aggregator.forward_frames();
            while let ReadResult::Frames(samples) = output.read() {
                last_frame = *samples.last_chunk().unwrap();
            }
        }
        assert_eq!(last_frame, [1.0; 2]);
    }

    #[test]
    fn an_overrun_is_marked_at_its_position_and_does_not_affect_the_other_device() {
        let (mut writers, mut aggregator, mut output) = create_aggregator();
        let mut combined = Vec::new();
        let mut losses = Vec::new();
        for block in 0..20 {
            writers[0].write([1.0; 500].into_iter());
            if !(8..12).contains(&block) {
                writers[1].skip_to(500 * block);
                writers[1].write([1.0; 500].into_iter());
            }
            aggregator.forward_frames();
            loop {
                match output.read() {
                    ReadResult::Frames(samples) => combined.extend_from_slice(samples),
                    ReadResult::Loss { offset, frames } => losses.push((combined.len() as i64 / 2 + offset, frames)),
                    _ => break,
                }
            }
        }
        assert_eq!(losses, [(4000, 2000)]);
        let expected = (0..10_000).flat_map(|frame| [1.0, if (4000..6000).contains(&frame) { 0.0 } else { 1.0 }]);
        assert!(combined.into_iter().eq(expected));
    }

    #[test]
    fn a_stalled_device_does_not_block_the_other_and_resynchronizes() {
        let during = simulate_devices(12, 0.0, 10.0..13.0).last_frame;
        assert!(during[0] > 11.4 && during[1] == 0.0, "{during:?}");
        let after = simulate_devices(20, 0.0, 10.0..13.0).last_frame;
        assert!(after[0] > 19.9 && (after[0] - after[1]).abs() < 0.03, "{after:?}");
    }
}
