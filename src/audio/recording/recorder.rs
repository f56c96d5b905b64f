//! Writes a source's audio as WAV files that are valid and synced to disk after every write.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::ops::Range;
use std::path::{Path, PathBuf};

use waveadapter::{WavError, WavWriter};

use super::segment::{create_wav_writer, format_file_name, to_io_error};
use crate::audio::to_pcm16;
use crate::types::Time;

/// A new segment starts at this size, which is below the 4 GiB that a WAV file can hold.
const MAX_SEGMENT_BYTES: u64 = 4_000_000_000;

pub struct WavRecorder {
    directory: PathBuf,
    source: usize,
    channel_count: usize,
    open_segment: Option<SegmentWriter>,
}

impl WavRecorder {
    pub fn new(directory: PathBuf, source: usize, channel_count: usize) -> Self {
        Self { directory, source, channel_count, open_segment: None }
    }

    /// Zeroes the frames of interleaved `samples` that lie in `erased_spans`, and appends all to the recording.
    /// A new segment starts if `start` is not the end of the previous write, or if that write failed.
    pub fn write(&mut self, start: Time, samples: &mut [f32], erased_spans: &[Range<Time>]) -> io::Result<()> {
        let sample_count = samples.len();
        let to_index = |time: Time| ((time - start).samples() * self.channel_count).min(sample_count);
        for span in erased_spans {
            samples[to_index(span.start)..to_index(span.end)].fill(0.0);
        }
        let result = match self.open_segment.take() {
            Some(segment) if segment.end == start && segment.writer.data_bytes() < MAX_SEGMENT_BYTES => {
                segment.append_samples(samples)
            }
            _ => self.start_segment(start, samples),
        };
        self.open_segment = Some(result.map_err(to_io_error)?);
        Ok(())
    }

    /// Creates a segment that holds `samples`. On failure its file is removed.
    fn start_segment(&self, start: Time, samples: &[f32]) -> Result<SegmentWriter, WavError> {
        let path = self.directory.join(format_file_name(self.source, start));
        let result =
            SegmentWriter::create(&path, self.channel_count, start).and_then(|segment| segment.append_samples(samples));
        if result.is_err() {
            let _ = fs::remove_file(&path);
        }
        result
    }
}

struct SegmentWriter {
    writer: WavWriter<BufWriter<File>>,
    /// A second handle of the writer's file, for `sync_data`.
    file: File,
    end: Time,
}

impl SegmentWriter {
    fn create(path: &Path, channel_count: usize, start: Time) -> Result<Self, WavError> {
        let file = crate::private_files::create_file(path)?;
        let writer = create_wav_writer(BufWriter::new(file.try_clone()?), channel_count)?;
        Ok(Self { writer, file, end: start })
    }

    /// Appends `samples`, updates the header, and syncs the file. A failure closes the segment.
    fn append_samples(mut self, samples: &[f32]) -> Result<Self, WavError> {
        for &sample in samples {
            self.writer.write_raw_interleaved(&to_pcm16(sample).to_le_bytes())?;
        }
        self.writer.update_header()?;
        self.file.sync_data()?;
        self.end += Time::from_samples(samples.len() / usize::from(self.writer.fmt().channels));
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::types::SAMPLE_RATE;

    fn encode_with_hound(samples: &[f32], channel_count: usize) -> Vec<u8> {
        let spec = hound::WavSpec {
            channels: channel_count as u16,
            sample_rate: SAMPLE_RATE,
            bits_per_sample: 16,
            sample_format: hound::SampleFormat::Int,
        };
        let mut output = Cursor::new(Vec::new());
        let mut writer = hound::WavWriter::new(&mut output, spec).unwrap();
        for &sample in samples {
            writer.write_sample(to_pcm16(sample)).unwrap();
        }
        writer.finalize().unwrap();
        output.into_inner()
    }

    #[test]
    fn the_file_matches_an_independent_encoder_after_every_write() {
        for channel_count in [1, 2, 3, 8, 18, 32] {
            let directory = tempfile::tempdir().unwrap();
            let mut recorder = WavRecorder::new(directory.path().into(), 0, channel_count);
            let mut samples: Vec<f32> = (0..3000 * channel_count).map(|index| (index as f32).sin()).collect();
            for start_frame in [0, 1000, 2000] {
                let block = start_frame * channel_count..(start_frame + 1000) * channel_count;
                recorder.write(Time::from_samples(start_frame), &mut samples[block.clone()], &[]).unwrap();
                let actual = fs::read(directory.path().join("0-000000000.wav")).unwrap();
                assert!(actual == encode_with_hound(&samples[..block.end], channel_count), "{channel_count} channels");
            }
        }
    }
}
