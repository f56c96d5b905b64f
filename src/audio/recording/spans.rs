//! Reads or erases a time span across all segments of a recording.

use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use waveadapter::header::read_wav_header;
use waveadapter::{SampleFormat, WavError, WavReader};

use super::segment::{BYTES_PER_SAMPLE, create_wav_writer, parse_start_time, to_io_error};
use crate::types::Time;

/// The peak to which a clip is normalized, on the 16-bit scale.
const CLIP_TARGET_PEAK: f32 = 24_000.0;
/// A lower peak is taken to be this, which limits the gain of a silent clip.
const MIN_CLIP_PEAK: f32 = 500.0;

/// Overwrites `span` with zeros in every source and channel of the recording in `directory`.
pub fn erase_recorded_span(directory: &Path, span: Range<Time>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let mut file = File::options().read(true).write(true).open(&path)?;
        let Some(segment_start) = parse_start_time(&path) else { continue };
        // A crash can leave a file with no header yet.
        let Ok(header) = read_wav_header(&file) else { continue };
        let frame_bytes = (BYTES_PER_SAMPLE * header.channels()) as u64;
        // The file's length is the limit, since after a crash the header may count fewer samples than there are.
        let file_length = file.metadata()?.len();
        let to_offset =
            |time: Time| (header.data_offset + (time - segment_start).samples() as u64 * frame_bytes).min(file_length);
        let start_offset = to_offset(span.start);
        file.seek(SeekFrom::Start(start_offset))?;
        io::copy(&mut io::repeat(0).take(to_offset(span.end) - start_offset), &mut file)?;
        file.sync_data()?;
    }
    Ok(())
}

/// Returns `span` of the recording in `directory` as a mono WAV file: the peak-normalized sum of all sources and
/// channels.
pub fn read_recorded_clip(directory: &Path, span: Range<Time>) -> io::Result<Vec<u8>> {
    let mut mix = vec![0.0f32; (span.end - span.start).samples()];
    for entry in fs::read_dir(directory)? {
        add_segment_to_mix(&entry?.path(), span.start, &mut mix).map_err(to_io_error)?;
    }
    encode_normalized(&mix).map_err(to_io_error)
}

/// Adds the channels of the segment at `path` to `mix`, which starts at `mix_start`. Ignores a file that is no segment.
fn add_segment_to_mix(path: &Path, mix_start: Time, mix: &mut [f32]) -> Result<(), WavError> {
    let Some(segment_start) = parse_start_time(path) else { return Ok(()) };
    let Some(output) = mix.get_mut((segment_start - mix_start).samples()..) else { return Ok(()) };
    let Ok(file) = File::open(path) else { return Ok(()) };
    // A crash can leave a file with no header yet.
    let Ok(mut reader) = WavReader::new(BufReader::new(file)) else { return Ok(()) };
    if reader.sample_format() != Some(SampleFormat::I16) {
        return Ok(());
    }
    reader.seek_to_frame((mix_start - segment_start).samples())?;
    let mut frame = Vec::new();
    for sum in output {
        frame.clear();
        if !matches!(reader.read_raw_interleaved(1, &mut frame), Ok(1)) {
            break;
        }
        for &sample in frame.as_chunks().0 {
            *sum += f32::from(i16::from_le_bytes(sample));
        }
    }
    Ok(())
}

fn encode_normalized(mix: &[f32]) -> Result<Vec<u8>, WavError> {
    let gain = CLIP_TARGET_PEAK / mix.iter().fold(MIN_CLIP_PEAK, |peak, sample| sample.abs().max(peak));
    let mut writer = create_wav_writer(Cursor::new(Vec::new()), 1)?;
    for sample in mix {
        writer.write_raw_interleaved(&((sample * gain) as i16).to_le_bytes())?;
    }
    Ok(writer.finalize()?.into_inner())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::WavRecorder;

    #[test]
    fn a_clip_mixes_all_sources_and_omits_an_erased_span() {
        let directory = tempfile::tempdir().unwrap();
        let to_span = |start, end| Time::from_millis(start)..Time::from_millis(end);
        // Source 0 has three channels from 0 to 20 ms, and source 1 has one from 10 to 30 ms.
        WavRecorder::new(directory.path().into(), 0, 3).write(Time::ZERO, &mut [0.125; 960], &[]).unwrap();
        WavRecorder::new(directory.path().into(), 1, 1).write(Time::from_millis(10), &mut [0.125; 320], &[]).unwrap();
        File::create(directory.path().join("0-000000030.wav")).unwrap();
        erase_recorded_span(directory.path(), to_span(15, 25)).unwrap();

        let clip = read_recorded_clip(directory.path(), to_span(5, 35)).unwrap();
        let actual: Vec<i16> = hound::WavReader::new(&clip[..]).unwrap().samples().map(Result::unwrap).collect();
        assert_eq!(actual, [18_000, 24_000, 0, 0, 6_000, 0].map(|level| [level; 80]).as_flattened());
    }
}
