//! Captures a device into a ring buffer that outlives the device's stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use cpal::traits::{DeviceTrait, StreamTrait};
use cpal::{BufferSize, ErrorKind, FromSample, SampleFormat, SizedSample, Stream, StreamConfig, SupportedBufferSize};
use parking_lot::Mutex;

use super::throttle::CallbackThrottle;
use crate::audio::{AudioError, InputDevice, RingWriter};

/// cpal gives the device two periods, so this is also how late the callback may run without an overrun.
const PERIOD_MS: u32 = 32;

/// A ring buffer whose frame 0 is at `epoch`, which keeps a room's sources on one clock.
pub struct CaptureBuffer {
    /// The lock is never contended: while a capture runs, only its callback takes it.
    pub writer: Mutex<RingWriter>,
    pub epoch: Instant,
    pub sample_rate: u32,
}

impl CaptureBuffer {
    /// Returns the frame position that corresponds to the current time.
    pub fn get_clock_position(&self) -> u64 {
        (self.epoch.elapsed().as_secs_f64() * f64::from(self.sample_rate)) as u64
    }
}

/// A running input stream. Dropping it closes the device.
pub struct Capture {
    pub flags: Arc<CaptureFlags>,
    pub started_at: Instant,
    _stream: Stream,
}

/// The stream's callbacks set these flags. The reader of a flag clears it, except `failed`.
#[derive(Default)]
pub struct CaptureFlags {
    pub received_frames: AtomicBool,
    pub received_nonzero: AtomicBool,
    pub failed: AtomicBool,
    overrun: AtomicBool,
}

impl Capture {
    pub fn start(input: &InputDevice, buffer: Arc<CaptureBuffer>) -> Result<Self, AudioError> {
        let flags = Arc::<CaptureFlags>::default();
        let build_stream = match input.config.sample_format() {
            SampleFormat::F32 => build_stream::<f32>,
            SampleFormat::I32 => build_stream::<i32>,
            SampleFormat::I24 => build_stream::<cpal::I24>,
            SampleFormat::I16 => build_stream::<i16>,
            SampleFormat::U16 => build_stream::<u16>,
            SampleFormat::I8 => build_stream::<i8>,
            SampleFormat::U8 => build_stream::<u8>,
            other => unreachable!("sample format {other} is never selected"),
        };
        let to_error = |cause| AudioError::Capture { name: input.name.clone(), cause };
        let stream = build_stream(input, buffer, flags.clone()).map_err(to_error)?;
        stream.play().map_err(to_error)?;
        Ok(Self { flags, started_at: Instant::now(), _stream: stream })
    }
}

fn build_stream<T>(
    input: &InputDevice,
    buffer: Arc<CaptureBuffer>,
    flags: Arc<CaptureFlags>,
) -> Result<Stream, cpal::Error>
where
    T: SizedSample,
    f32: FromSample<T>,
{
    let format = input.format();
    let buffer_size = match *input.config.buffer_size() {
        SupportedBufferSize::Range { min, max } => {
            BufferSize::Fixed((format.sample_rate * PERIOD_MS / 1000).min(max).max(min))
        }
        SupportedBufferSize::Unknown => BufferSize::Default,
    };
    let error_flags = flags.clone();
    // A stream that is slow to close must not keep the ring open.
    let buffer = Arc::downgrade(&buffer);
    let mut is_first_block = true;
    let mut write_block = move |samples: &[T]| {
        let Some(buffer) = buffer.upgrade() else { return };
        if flags.failed.load(Relaxed) {
            return;
        }
        let Some(mut writer) = buffer.writer.try_lock() else { return };
        // At the start and after an overrun, only the wall clock gives the block's position.
        let get_block_position =
            || buffer.get_clock_position().saturating_sub((samples.len() / format.channel_count) as u64);
        if std::mem::take(&mut is_first_block) {
            writer.fill_to(get_block_position());
        } else if flags.overrun.swap(false, Relaxed) {
            writer.skip_to(get_block_position());
        }
        flags.received_frames.store(true, Relaxed);
        flags.received_nonzero.fetch_or(samples.iter().any(|sample| *sample != T::EQUILIBRIUM), Relaxed);
        writer.write(samples.iter().map(|sample| sample.to_sample()));
    };
    let mut throttle = input.converts_channels.then(CallbackThrottle::default);
    input.device.build_input_stream(
        StreamConfig { buffer_size, ..input.config.config() },
        move |samples: &[T], _| {
            write_block(samples);
            if let Some(throttle) = &mut throttle {
                throttle.sleep_after_callback(format.duration((samples.len() / format.channel_count) as u64));
            }
        },
        move |error| match error.kind() {
            ErrorKind::Xrun | ErrorKind::DeviceChanged => error_flags.overrun.store(true, Relaxed),
            ErrorKind::RealtimeDenied => {}
            _ => error_flags.failed.store(true, Relaxed),
        },
        None,
    )
}
