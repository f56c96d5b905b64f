//! Every audio format, as ffmpeg and sox write it, decodes to the right samples at the right times.

use std::io::{self, Read};
use std::path::Path;

use scribed::audio::{AudioError, AudioFile};

use crate::support::*;

const SAMPLE_RATE: usize = 48_000;
const VIDEO_INPUT: &str = "-f lavfi -i color=s=32x32:r=5:d=3";

fn decode_seekable(bytes: &[u8]) -> Result<Audio, AudioError> {
    Audio::from_file(AudioFile::from_bytes(bytes.to_vec(), Path::new("test"))?)
}

/// A reader that cannot seek and returns chunks of random sizes, like a network stream.
struct ShortReader {
    cursor: io::Cursor<Vec<u8>>,
    rng: fastrand::Rng,
}

impl Read for ShortReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.cursor.by_ref().take(self.rng.u64(1..300)).read(buffer)
    }
}

fn decode_stream(bytes: &[u8]) -> Result<Audio, AudioError> {
    let stream = ShortReader { cursor: io::Cursor::new(bytes.to_vec()), rng: fastrand::Rng::with_seed(1) };
    Audio::from_file(AudioFile::from_reader(stream, Path::new("test"))?)
}

#[track_caller]
fn assert_decodes_to(audio: &Audio, bytes: &[u8], tolerance: f32, description: &str) {
    for decoded in [decode_seekable(bytes), decode_stream(bytes)] {
        let decoded = decoded.unwrap_or_else(|error| panic!("{description}: {error}"));
        assert_eq!((decoded.format, decoded.samples.len()), (audio.format, audio.samples.len()), "{description}");
        assert!(decoded.samples.iter().zip(&audio.samples).all(|(a, b)| (a - b).abs() < tolerance), "{description}");
    }
}

/// Returns the delay of the chirp in `decoded` at `seconds`, in milliseconds. The search range is ±100 ms.
fn measure_delay_millis(decoded: &Audio, seconds: f64) -> f64 {
    let original = create_chirp(SAMPLE_RATE as u32, 1).samples;
    let decoded = decoded.to_mono().samples;
    let position = (seconds * SAMPLE_RATE as f64) as usize;
    let correlate = |start: usize| {
        (0..SAMPLE_RATE / 10)
            .step_by(8)
            .map(|offset| original[position + offset] * decoded[start + offset])
            .sum::<f32>()
    };
    let correlations =
        (position - SAMPLE_RATE / 10..position + SAMPLE_RATE / 10).map(|start| (correlate(start), start));
    let (_, peak_position) = correlations.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    (peak_position as f64 - position as f64) * 1000.0 / SAMPLE_RATE as f64
}

#[test]
fn wav_of_every_bit_depth_rate_and_channel_count_is_decoded() {
    for (rate, channels, tolerance, command) in [
        (8_000, 1, 0.02, "sox in.wav -b 8 out.wav"),
        (8_000, 1, 0.02, "sox in.wav -e mu-law out.wav"),
        (8_000, 2, 0.02, "sox in.wav -e a-law out.wav"),
        (192_000, 1, 1e-4, "sox in.wav -b 24 out.wav"),
        (8_000, 32, 1e-4, "sox in.wav -b 32 out.wav"),
        (44_100, 3, 1e-4, "sox in.wav -e float -b 32 out.wav"),
        (11_025, 1, 1e-4, "sox in.wav -e float -b 64 out.wav"),
        (8_000, 8, 1e-4, "ffmpeg -i in.wav -c:a pcm_s24le -rf64 always -write_bext 1 out.wav"),
        (8_000, 2, 1e-4, "ffmpeg -i in.wav -f wav -"),
        (8_000, 2, 1e-4, "ffmpeg -i in.wav -rf64 always -f wav -"),
        (8_000, 1, 1e-4, "sox in.wav -t raw - | sox -t raw -r 8000 -e signed -b 16 - -b 24 -t wav - | cat"),
    ] {
        let audio = create_chirp(rate, channels);
        assert_decodes_to(&audio, &convert_audio(&audio, command), tolerance, command);
    }
}

#[test]
fn wav_with_padded_samples_is_decoded() {
    let audio = create_chirp(8_000, 1);
    for (bits, sample_bytes, shift) in [(12, 2, 0), (20, 3, 0), (24, 4, 0), (24, 4, 1)] {
        let mut bytes = convert_audio(&audio, &format!("sox in.wav -b {} -t wavpcm out.wav", 8 * sample_bytes));
        bytes[34] = bits;
        bytes[44..].chunks_exact_mut(sample_bytes).for_each(|sample| sample.rotate_left(shift));
        // The decoder detects a padding low byte by its zeros, which real 24-bit samples do not have.
        bytes[44] |= shift as u8;
        assert_decodes_to(&audio, &bytes, 1e-4, &format!("{bits} bits in {sample_bytes} bytes"));
    }
}

#[test]
fn wav_with_a_wrong_length_or_extra_chunks_is_decoded() {
    let audio = create_chirp(8_000, 2);
    let original = convert_audio(&audio, "cat in.wav");
    for length in [0, 4_000, 1 << 20, u32::MAX] {
        let mut bytes = original.clone();
        for offset in [4, 40] {
            bytes[offset..offset + 4].copy_from_slice(&length.to_le_bytes());
        }
        assert_decodes_to(&audio, &bytes, 1e-4, &format!("a length of {length}"));
    }
    let metadata_chunk = [&b"iXML"[..], &9_000_u32.to_le_bytes(), &[b' '; 9_000]].concat();
    assert_decodes_to(&audio, &[&original[..], &metadata_chunk].concat(), 1e-4, "iXML chunk after the audio");
    assert_decodes_to(
        &audio,
        &[&original[..36], &metadata_chunk, &original[36..]].concat(),
        1e-4,
        "iXML chunk before the audio",
    );
}

#[test]
fn compressed_audio_and_video_keep_their_timing() {
    for (is_streamable, channels, video_input, options) in [
        (true, 1, "", "out.flac"),
        (true, 2, "", "out.mp3"),
        (true, 1, "", "-q:a 5 -write_xing 0 out.mp3"),
        (false, 1, "", "out.m4a"),
        (false, 1, "", "-c:a alac out.m4a"),
        (true, 1, "", "out.aiff"),
        (false, 1, "", "out.caf"),
        (true, 1, "", "-c:a adpcm_ms out.wav"),
        (true, 2, "", "out.ogg"),
        (true, 1, "", "-b:a 12k out.opus"),
        (true, 4, "", "-af channelmap=channel_layout=quad out.opus"),
        (true, 1, "", "-live 1 out.webm"),
        (false, 1, VIDEO_INPUT, "-c:v mpeg4 out.mp4"),
        (true, 1, VIDEO_INPUT, "-c:v mpeg4 -movflags empty_moov -frag_duration 500000 out.mp4"),
        (true, 1, VIDEO_INPUT, "-c:v mpeg4 -c:a aac out.mkv"),
        (true, 2, VIDEO_INPUT, "-deadline realtime out.webm"),
    ] {
        let audio = create_chirp(SAMPLE_RATE as u32, channels);
        let bytes = convert_audio(&audio, &format!("ffmpeg {video_input} -i in.wav {options}"));
        let decoded = decode_seekable(&bytes).unwrap_or_else(|error| panic!("{options}: {error}"));
        let extra_frames = (decoded.samples.len() / channels).checked_sub(3 * SAMPLE_RATE);
        assert!(
            decoded.format == audio.format && extra_frames.is_some_and(|extra_frames| extra_frames < SAMPLE_RATE / 20),
            "{options}: {extra_frames:?}"
        );
        assert!(
            measure_delay_millis(&decoded, 2.5).abs() < 4.0,
            "{options}: {} ms",
            measure_delay_millis(&decoded, 2.5)
        );
        assert!(!is_streamable || decode_stream(&bytes).unwrap().samples == decoded.samples, "{options}");
    }
}

#[test]
fn audio_that_starts_after_the_video_keeps_its_offset() {
    let command = format!("ffmpeg {VIDEO_INPUT} -itsoffset 1 -i in.wav -c:v mpeg4 -c:a flac out.mkv");
    let mut decoded = decode_seekable(&convert_audio(&create_chirp(SAMPLE_RATE as u32, 1), &command)).unwrap();
    assert!(
        decoded.samples.drain(..SAMPLE_RATE).all(|sample| sample == 0.0)
            && measure_delay_millis(&decoded, 2.5).abs() < 4.0
    );
}

#[test]
fn chained_ogg_streams_are_all_decoded() {
    let decoded = decode_seekable(&convert_audio(
        &create_chirp(SAMPLE_RATE as u32, 1),
        "for n in 1 2; do ffmpeg -i in.wav -f opus -; done",
    ))
    .unwrap();
    assert!(decoded.samples.len().abs_diff(6 * SAMPLE_RATE) < SAMPLE_RATE / 20, "{}", decoded.samples.len());
}

#[test]
fn audio_after_corruption_keeps_its_timing() {
    for (options, tolerance) in
        [("out.flac", 0.1), ("out.m4a", 0.1), ("-page_duration 100000 out.opus", 0.1), ("out.mp3", 40.0)]
    {
        let mut bytes = convert_audio(&create_chirp(SAMPLE_RATE as u32, 1), &format!("ffmpeg -i in.wav {options}"));
        let size = bytes.len();
        bytes[size * 4 / 10..size / 2].fill(0x55);
        let delay = measure_delay_millis(&decode_seekable(&bytes).unwrap(), 2.5);
        assert!(delay.abs() < tolerance, "{options}: {delay} ms");
    }
}

#[test]
fn randomly_corrupted_file_is_decoded_or_rejected() {
    let audio = create_chirp(8_000, 2);
    let mut rng = fastrand::Rng::with_seed(6);
    for options in ["-rf64 always out.wav", "out.flac", "out.mp3", "out.opus", "out.webm"] {
        let original = convert_audio(&audio, &format!("ffmpeg -i in.wav -t 0.2 -fflags +bitexact {options}"));
        for _ in 0..200 {
            let mut bytes = original[..rng.usize(original.len() / 2..=original.len())].to_vec();
            for _ in 0..3 {
                bytes[rng.usize(..original.len().min(1000) / 2)] = rng.u8(..);
            }
            match decode_seekable(&bytes) {
                Ok(decoded) => assert!(decoded.samples.len().is_multiple_of(decoded.format.channel_count)),
                Err(error) => assert!(error.to_string().contains("test") && !error.to_string().contains('\n')),
            }
        }
    }
}

#[test]
fn files_read_together_become_named_channels() {
    let directory = tempfile::tempdir().unwrap();
    let stereo = create_chirp(8_000, 2);
    let mut short = create_chirp(8_000, 1);
    short.samples.truncate(9_999);
    let paths =
        [short.write_wav(&directory, "board Zoë.wav").into(), stereo.write_wav(&directory, "board table.WAV").into()];
    let file = AudioFile::open_together(&paths).unwrap();
    assert_eq!(file.channel_names(), ["Zoë", "table-1", "table-2"]);
    short.samples.resize(24_000, 0.0);
    let expected =
        short.samples.iter().zip(stereo.samples.chunks(2)).flat_map(|(sample, frame)| [*sample, frame[0], frame[1]]);
    let decoded = Audio::from_file(file).unwrap().samples;
    assert!(decoded.len() == 3 * 24_000 && decoded.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4));
    assert!(AudioFile::open_together(&paths[..1]).unwrap().channel_names().is_empty());
}
