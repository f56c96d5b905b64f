//! `scribed check`: measures the quality of the channels, and whether this processor keeps up.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use parking_lot::Mutex;

use super::{serve::get_room_configs, write_stdout};
use crate::audio::{AudioFile, AudioFormat, DeviceMonitor, POLL_INTERVAL, ReadResult};
use crate::config::Config;
use crate::diarization::{Diarizer, SpeakerModelChoice};
use crate::dsp::{ChannelStats, extract_channel};
use crate::frontend::{FrontEnd, FrontEndEvent};
use crate::models::RetryPolicy;
use crate::nn::Priority;
use crate::recognizer::Engine;
use crate::types::{ChannelCondition, DeviceState, SAMPLE_RATE, SourceLayout, SourceNotice, Time};

const DEFAULT_FILE_SECONDS: u64 = 60;
const DEFAULT_DEVICE_SECONDS: u64 = 8;
/// The quantiles of a channel's level that stand for its speech and for its noise.
const SPEECH_QUANTILE: f32 = 0.95;
const NOISE_QUANTILE: f32 = 0.05;
const DEAD_DBFS: f32 = -95.0;
const QUIET_DBFS: f32 = -50.0;
const MIN_SNR_DB: f32 = 15.0;
const MIN_BANDWIDTH_HZ: usize = 5000;
/// The multiples of real time that one room needs: to lose no audio, and for captions within half a second.
const MIN_SPEED: f64 = 4.0;
const LOW_LATENCY_SPEED: f64 = 20.0;
const BENCHMARK_SECONDS: usize = 4;

pub fn run_check(
    config: Config,
    file: Option<PathBuf>,
    devices: Vec<String>,
    seconds: Option<u64>,
) -> anyhow::Result<()> {
    let mut advice = Vec::new();
    if let Some(path) = file {
        advice.extend(check_file(&path, &config, Time::from_millis(1000 * seconds.unwrap_or(DEFAULT_FILE_SECONDS)))?);
    } else {
        for (_, room) in get_room_configs(&config, devices)? {
            for monitor in DeviceMonitor::create_all(&room.audio) {
                advice.extend(check_device(
                    monitor,
                    &room,
                    Duration::from_secs(seconds.unwrap_or(DEFAULT_DEVICE_SECONDS)),
                )?);
            }
        }
    }
    let engine = config.load_engine(RetryPolicy::Now)?;
    advice.extend(check_processor(&config, &engine));
    advice.extend(check_speaker_models(&config, &engine.diarizer));
    let summary = if advice.is_empty() { "All is well.".into() } else { format!("Advice:\n- {}", advice.join("\n- ")) };
    write_stdout(|output| writeln!(output, "\n{summary}"));
    Ok(())
}

fn check_file(path: &Path, config: &Config, max_duration: Time) -> anyhow::Result<Vec<String>> {
    let mut file = AudioFile::open(path)?;
    let mut analyzer = SourceAnalyzer::new(file.format, config)?;
    while analyzer.front_end.position() < max_duration
        && let Some(samples) = file.read()?
    {
        analyzer.push(samples);
    }
    Ok(analyzer.print_report(&path.display().to_string()))
}

fn check_device(mut monitor: DeviceMonitor, config: &Config, duration: Duration) -> anyhow::Result<Vec<String>> {
    let Some(format) = monitor.probe() else { bail!(monitor.state.unwrap_or_default().1) };
    let start = Instant::now();
    let name = monitor.input.as_ref().map(|input| input.name.clone()).unwrap_or_default();
    let mut analyzer = SourceAnalyzer::new(format, config)?;
    let mut ring = monitor.connect(format, start, Arc::default());
    tracing::info!("listening to {name} for {} s; talk as in a meeting", duration.as_secs());
    while start.elapsed() < duration {
        monitor.poll();
        let (state, message) = monitor.state.clone().unwrap_or_default();
        ensure!(matches!(state, DeviceState::Ok | DeviceState::Silent), message);
        match ring.read() {
            ReadResult::Frames(samples) => analyzer.push(samples),
            _ => std::thread::sleep(POLL_INTERVAL),
        }
    }
    Ok(analyzer.print_report(&name))
}

/// Runs a front end over one source, and gathers its findings and each channel's statistics.
struct SourceAnalyzer {
    format: AudioFormat,
    front_end: FrontEnd,
    channel_stats: Arc<Mutex<Vec<ChannelStats>>>,
    findings: Findings,
}

struct Findings {
    has_speech: bool,
    layout: Option<SourceLayout>,
    channels: Vec<ChannelHealth>,
}

#[derive(Clone, Copy)]
struct ChannelHealth {
    condition: ChannelCondition,
    is_clipping: bool,
}

impl Findings {
    fn note_event(&mut self, event: &FrontEndEvent) {
        match *event {
            FrontEndEvent::TrackAdded { .. } => self.has_speech = true,
            FrontEndEvent::Notice(SourceNotice::Channel { channel, condition, .. }) => {
                self.channels[channel].condition = condition
            }
            FrontEndEvent::Notice(SourceNotice::Clipping { channel, .. }) => self.channels[channel].is_clipping = true,
            FrontEndEvent::Notice(SourceNotice::Layout { layout, .. }) => self.layout = Some(layout),
            _ => {}
        }
    }
}

impl SourceAnalyzer {
    fn new(format: AudioFormat, config: &Config) -> anyhow::Result<Self> {
        // The names describe a whole room, and this may be one of its devices.
        let mut options = config.front_end_options();
        options.channel_names.clear();
        let front_end = FrontEnd::new(0, format, &options)?;
        let channel_count = front_end.channel_count();
        let channel_stats = Arc::new(Mutex::new(vec![ChannelStats::default(); channel_count]));
        let tap_stats = channel_stats.clone();
        let front_end = front_end.with_tap(Box::new(move |_, hop| {
            for (channel, stats) in tap_stats.lock().iter_mut().enumerate() {
                stats.push(&extract_channel(hop, channel));
            }
        }));
        let channels = vec![ChannelHealth { condition: ChannelCondition::Good, is_clipping: false }; channel_count];
        Ok(Self { format, front_end, channel_stats, findings: Findings { has_speech: false, layout: None, channels } })
    }

    fn push(&mut self, samples: &[f32]) {
        self.front_end.push(samples, &mut |event| self.findings.note_event(&event));
    }

    /// Prints the measurements, and returns the advice.
    fn print_report(mut self, name: &str) -> Vec<String> {
        let current_layout = self.front_end.layout();
        self.front_end.finish(&mut |event| self.findings.note_event(&event));
        let Findings { has_speech, layout, channels } = self.findings;
        let channel_stats = std::mem::take(&mut *self.channel_stats.lock());
        let mut advice = Vec::new();
        let mut table =
            format!("{name}: {}\nchannel  level dB  noise dB  clipping  bandwidth Hz  health\n", self.format);
        for (index, (stats, health)) in channel_stats.iter().zip(channels).enumerate() {
            let level = stats.compute_level_quantile(SPEECH_QUANTILE);
            let noise = stats.compute_level_quantile(NOISE_QUANTILE);
            let bandwidth = stats.estimate_bandwidth();
            let state = if level < DEAD_DBFS { "dead".into() } else { health.condition.to_string() };
            let clipping = if health.is_clipping { "yes" } else { "no" };
            table += &format!("{index:>7}  {level:>8.0}  {noise:>8.0}  {clipping:>8}  {bandwidth:>12}  {state}\n");
            let problem = match () {
                () if level < DEAD_DBFS => "is dead; check its cable, mute switch and gain",
                () if health.is_clipping => "is clipping; turn its gain down",
                () if health.condition != ChannelCondition::Good => health.condition.get_description(),
                () if !has_speech => continue,
                () if level < QUIET_DBFS => "is very quiet; turn its gain up, or move it nearer",
                () if level - noise < MIN_SNR_DB => "is noisy; move it nearer the talkers, and away from fans",
                () if bandwidth < MIN_BANDWIDTH_HZ => "has telephone quality; Bluetooth headsets often do",
                () => continue,
            };
            advice.push(format!("Channel {index} of {name} {problem}."));
        }
        if !has_speech {
            advice.push(format!("No speech was heard on {name}; talk during the check."));
        }
        // Without speech, only a single channel's layout is certain.
        let layout = layout.or(current_layout).filter(|layout| has_speech || *layout == SourceLayout::Single);
        let layout = layout.map_or("unknown".into(), |layout| layout.to_string());
        write_stdout(|output| writeln!(output, "{table}layout: {layout}\n"));
        advice
    }
}

fn check_speaker_models(config: &Config, diarizer: &Diarizer) -> Vec<String> {
    let model = match (&diarizer.model_ids.pretrained, &config.speakers.model) {
        (None, _) if !config.speakers.voices => "none".into(),
        (None, _) => "built in".into(),
        (Some(_), Some(SpeakerModelChoice::OnnxFile(path))) => path.display().to_string(),
        (Some(_), _) => "CAM++".into(),
    };
    write_stdout(|output| writeln!(output, "speaker model: {model}"));
    diarizer.load_failures.iter().map(|cause| format!("Speakers will be confused more often: {cause}.")).collect()
}

fn check_processor(config: &Config, engine: &Engine) -> Option<String> {
    engine.warm_up();
    let silence = vec![0.0; BENCHMARK_SECONDS * SAMPLE_RATE as usize];
    let start = Instant::now();
    engine.decode_and_discard(Priority::Realtime, &silence);
    let speed = BENCHMARK_SECONDS as f64 / start.elapsed().as_secs_f64();
    let (verdict, advice) = match speed / config.rooms.len().max(1) as f64 {
        LOW_LATENCY_SPEED.. => ("keeps up", None),
        MIN_SPEED.. => {
            ("keeps up, with slow updates", Some("Captions will lag by a second or so; more cores would help."))
        }
        _ => ("does not keep up", Some("Audio may be lost; close other programs, or use a faster processor.")),
    };
    let thread_count = engine.pool.thread_count();
    write_stdout(|output| {
        writeln!(output, "processor: {speed:.0} times real time on {thread_count} threads; it {verdict}")
    });
    advice.map(String::from)
}
