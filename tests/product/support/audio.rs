//! Test audio: excerpts of the demo meeting with their reference text, and synthetic signals.

use std::f32::consts::TAU;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use scribed::audio::{AudioError, AudioFile, AudioFormat};

use super::run_command;

// Spans of the demo meeting in seconds, cut in its pauses. Each of the first three turns has its own speaker.
pub const FIRST_TURN: Range<f64> = 0.0..4.7;
pub const SECOND_TURN: Range<f64> = 4.7..9.3;
pub const THIRD_TURN: Range<f64> = 9.3..13.9;
pub const FIRST_TWO_TURNS: Range<f64> = 0.0..9.3;
/// Three turns, of which the last two overlap. No other speech in the meeting does.
pub const OVERLAP_EXCERPT: Range<f64> = 13.9..26.1;
pub const WHOLE_MEETING: Range<f64> = 0.0..35.5;

pub const DEMO_MEETING_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/demo/meeting.flac");

#[derive(Clone)]
pub struct Audio {
    pub format: AudioFormat,
    /// The samples, with the channels interleaved.
    pub samples: Vec<f32>,
}

/// Returns all four channels of the demo meeting in `span`, which is in seconds.
pub fn load_excerpt(span: Range<f64>) -> Audio {
    static MEETING: LazyLock<Audio> = LazyLock::new(|| Audio::from_path(Path::new(DEMO_MEETING_PATH)));
    let to_index =
        |seconds: f64| (seconds * f64::from(MEETING.format.sample_rate)) as usize * MEETING.format.channel_count;
    Audio { format: MEETING.format, samples: MEETING.samples[to_index(span.start)..to_index(span.end)].to_vec() }
}

/// Returns the reference transcript of the turns that start in `span`.
pub fn reference_text(span: Range<f64>) -> String {
    let turns = include_str!("../../../demo/meeting.stm").lines().map(|line| line.splitn(6, ' ').collect::<Vec<_>>());
    let selected = turns.filter(|fields| span.contains(&fields[3].parse().unwrap()));
    selected.map(|fields| fields[5]).collect::<Vec<_>>().join(" ")
}

/// Returns one channel at 16 kHz. `signal` maps a time in seconds to a sample.
pub fn synthesize_signal(seconds: f64, mut signal: impl FnMut(f32) -> f32) -> Audio {
    let samples = (0..(seconds * 16_000.0) as usize).map(|index| signal(index as f32 / 16_000.0)).collect();
    Audio { format: AudioFormat { sample_rate: 16_000, channel_count: 1 }, samples }
}

/// Returns one channel of zeros at 16 kHz.
pub fn create_silence(seconds: f64) -> Audio {
    synthesize_signal(seconds, |_| 0.0)
}

/// Returns a 3 s chirp, whose autocorrelation has one peak. Each channel is quieter than the one before.
pub fn create_chirp(rate: u32, channels: usize) -> Audio {
    let compute_sample = |index: usize| {
        let time = (index / channels) as f32 / rate as f32;
        (0.5 - 0.01 * (index % channels) as f32) * (TAU * 150.0 * time * (1.0 + time)).sin()
    };
    Audio {
        format: AudioFormat { sample_rate: rate, channel_count: channels },
        samples: (0..3 * rate as usize * channels).map(compute_sample).collect(),
    }
}

/// Returns `text` as spoken by the `espeak-ng` voice `voice`, followed by 1.5 s of silence.
pub fn synthesize_speech(voice: &str, text: &str) -> Audio {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("speech.wav");
    run_command(Command::new("espeak-ng").args(["-v", voice, "-s", "140", "-w"]).arg(&path).arg(text)).assert_success();
    Audio::from_path(&path).resample(16_000).concat(&create_silence(1.5))
}

/// Runs the shell command `command` with `audio` as `in.wav`.
/// Returns the file `out.*` if the command names one, and otherwise its standard output.
pub fn convert_audio(audio: &Audio, command: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    audio.write_wav(&directory, "in.wav");
    let command = command.replace("ffmpeg", "ffmpeg -v error");
    let output = Command::new("sh").args(["-c", &command]).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    let output_name = command.split(' ').find(|word| word.starts_with("out."));
    output_name.map_or(output.stdout, |name| fs::read(directory.path().join(name)).unwrap())
}

pub fn quantize_sample(sample: f32) -> i16 {
    (sample * 32_768.0) as i16
}

/// Encodes `samples` as 16-bit little-endian PCM.
pub fn encode_pcm(samples: &[f32]) -> Vec<u8> {
    samples.iter().flat_map(|&sample| quantize_sample(sample).to_le_bytes()).collect()
}

impl Audio {
    /// Decodes `file` to its end.
    pub fn from_file(mut file: AudioFile) -> Result<Self, AudioError> {
        let mut samples = Vec::new();
        while let Some(chunk) = file.read()? {
            samples.extend(chunk);
        }
        Ok(Self { format: file.format, samples })
    }

    fn from_path(path: &Path) -> Self {
        Self::from_file(AudioFile::open(path).unwrap()).unwrap()
    }

    /// Returns the first channel.
    pub fn to_mono(&self) -> Self {
        let samples = self.samples.iter().step_by(self.format.channel_count).copied().collect();
        Self { format: AudioFormat { channel_count: 1, ..self.format }, samples }
    }

    pub fn concat(&self, next: &Self) -> Self {
        Self { format: self.format, samples: [&self.samples[..], &next.samples].concat() }
    }

    /// Resamples to `rate` by linear interpolation.
    pub fn resample(&self, rate: u32) -> Self {
        let channels = self.format.channel_count;
        let step = f64::from(self.format.sample_rate) / f64::from(rate);
        let frame_count = ((self.samples.len() / channels - 1) as f64 / step) as usize;
        let interpolate = |index: usize| {
            let position = (index / channels) as f64 * step;
            let left = position as usize * channels + index % channels;
            self.samples[left] + position.fract() as f32 * (self.samples[left + channels] - self.samples[left])
        };
        Self {
            format: AudioFormat { sample_rate: rate, channel_count: channels },
            samples: (0..frame_count * channels).map(interpolate).collect(),
        }
    }

    /// Returns the bytes of a 16-bit WAV file.
    pub fn encode_wav(&self) -> Vec<u8> {
        let spec = hound::WavSpec {
            channels: self.format.channel_count as u16,
            sample_rate: self.format.sample_rate,
            bits_per_sample: 16,
            sample_format: hound::SampleFormat::Int,
        };
        let mut bytes = std::io::Cursor::new(Vec::new());
        let mut writer = hound::WavWriter::new(&mut bytes, spec).unwrap();
        for &sample in &self.samples {
            writer.write_sample(quantize_sample(sample)).unwrap();
        }
        writer.finalize().unwrap();
        bytes.into_inner()
    }

    /// Writes a 16-bit WAV file, and returns its path as a command-line argument.
    pub fn write_wav(&self, directory: impl AsRef<Path>, name: &str) -> String {
        let path = directory.as_ref().join(name);
        fs::write(&path, self.encode_wav()).unwrap();
        path.to_str().unwrap().into()
    }
}
