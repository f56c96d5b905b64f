//! Prints, as JSON, what the speaker tracker costs in each hour of a four-hour meeting of twelve people.
//!
//! The arguments are `KEY=VALUE` settings. Standard input has one path a line, each a recording of one speaker.
//! The meeting repeats these in random order. Recognition and embedding keep no state, so they run once for each.

use std::path::Path;
use std::time::Instant;

use scribed::asr::decode::Clip;
use scribed::audio::AudioFile;
use scribed::config::Config;
use scribed::diarization::{PhraseRequest, PrecedingSpeech, SpeakerSegment, SpeakerTracker};
use scribed::frontend::FrontEnd;
use scribed::nn::Priority;
use scribed::recognizer::{Recognizer, StreamEvent, StreamFactory, WorkloadClass};
use scribed::types::{SpeakerId, Time, TrackId, TrackKind, Turn, TurnId};
use serde_json::json;

const TRACK: TrackId = TrackId { source: 0, index: TrackId::FIRST_CHANNEL_INDEX };
const HOUR_COUNT: u64 = 4;

/// Returns the duration and the segments of a mono recording at 16 kHz.
fn analyze_recording(
    config: &Config,
    recognizer: &Recognizer,
    path: &Path,
) -> anyhow::Result<(Time, Vec<SpeakerSegment>)> {
    let mut file = AudioFile::open(path)?;
    let mut audio = Vec::new();
    while let Some(samples) = file.read()? {
        audio.extend(samples);
    }
    let engine = &recognizer.engine;
    let mut options = config.stream_options("bench", WorkloadClass::Offline, engine.default_context.clone());
    options.speakers.voices = false;
    let (mut stream, events) = recognizer.open_stream(options);
    let source = stream.add_source(FrontEnd::new(0, file.format, &config.front_end_options())?);
    stream.push_audio(source, &audio);
    stream.finish();
    let mut words = Vec::new();
    for event in events.iter().take_while(|event| !matches!(event, StreamEvent::Ended { .. })) {
        if let StreamEvent::Revised { utterances, .. } = event {
            words.extend(utterances.into_iter().flat_map(|utterance| utterance.words));
        }
    }
    let clip = Clip { audio: &audio, start: Time::ZERO };
    let request = PhraseRequest {
        clip,
        preceding_speech: &PrecedingSpeech::default(),
        words: &words,
        turns: &[Turn { id: TurnId { start: clip.start, track: TRACK }, end: clip.end() }],
        track_kind: TrackKind::Shared,
        uses_embeddings: true,
    };
    let mut segments = engine.pool.run(Priority::Batch, |compute| engine.diarizer.extract_phrases(compute, &[request]));
    Ok((clip.end(), segments.remove(0)))
}

fn main() -> anyhow::Result<()> {
    let settings: Vec<String> = std::env::args().filter(|argument| argument.contains('=')).collect();
    let config = Config::load(None, &settings)?;
    let recognizer = config.load_recognizer()?;
    let mut recordings = Vec::new();
    for path in std::io::stdin().lines() {
        recordings.push(analyze_recording(&config, &recognizer, Path::new(&path?))?);
    }

    let mut tracker = SpeakerTracker::new(&config.speakers, recognizer.engine.diarizer.model_ids.clone(), SpeakerId(0));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut position = Time::ZERO;
    let mut millis_per_minute = Vec::new();
    for hour in 1..=HOUR_COUNT {
        let start = Instant::now();
        while position < Time::from_millis(3_600_000 * hour) {
            let (duration, mut segments) = recordings[rng.usize(..recordings.len())].clone();
            for phrase in segments.iter_mut().flat_map(|segment| &mut segment.phrases) {
                phrase.span = phrase.span.start + position..phrase.span.end + position;
            }
            tracker.add_segments(segments);
            position += duration;
        }
        millis_per_minute.push(start.elapsed().as_millis() / 60);
    }
    let start = Instant::now();
    tracker.finish();
    let results = json!({
        "ms_per_minute": millis_per_minute,
        "final_clustering_ms": start.elapsed().as_millis(),
        "hypothesis_speakers": tracker.get_snapshot().list_speakers().len(),
    });
    println!("{results}");
    Ok(())
}
