//! The speaker models, and the stateless part of diarization: from a clip's words to phrases with embeddings.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::embedding::{BuiltinNetwork, Feature, ModelIds, PretrainedModel};
use super::segmentation::{PhraseCutter, SegmentationModel, SpeakerActivity, get_span, split_at_turns};
use super::{FrameEmbeddings, Phrase, PrecedingSpeech, SpeakerModelChoice, SpeakerSegment, SpeakerSettings};
use crate::asr::decode::Clip;
use crate::models::{Manifest, ModelCache, ModelSettings, RetryPolicy, load_optional_model};
use crate::nn::{Compute, onnx};
use crate::types::{Time, TrackId, TrackKind, Turn, Word};

const EMBEDDING_MANIFEST: &str = include_str!("../../models/campplus.toml");
const SEGMENTATION_MANIFEST: &str = include_str!("../../models/segmentation.toml");
const REQUIRED_DISK_BYTES: u64 = 35_000_000;
/// The audio that the pretrained model gets for one phrase. A short phrase is padded, and a long one cut to its middle.
const MIN_EMBEDDED_DURATION: Time = Time::from_millis(400);
const MAX_EMBEDDED_DURATION: Time = Time::from_millis(2500);
const EMBEDDED_MARGIN: Time = Time::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as speakers.model: {cause}; give a speaker embedding in ONNX form, or \"builtin\"", path.display())]
pub struct SpeakerModelError {
    path: PathBuf,
    cause: String,
}

pub struct Diarizer {
    pub model_ids: Arc<ModelIds>,
    /// Why each of the pinned models that the settings call for is not in use.
    pub load_failures: Vec<String>,
    builtin: BuiltinNetwork,
    pretrained: Option<PretrainedModel>,
    /// It serves only the built-in network. Beside a pretrained model it costs time and gains nothing.
    segmentation: Option<SegmentationModel>,
}

/// The words of one second-pass segment, with its speaker's separated signal.
pub struct PhraseRequest<'a> {
    pub clip: Clip<'a>,
    pub preceding_speech: &'a PrecedingSpeech,
    pub words: &'a [Word],
    pub turns: &'a [Turn],
    pub track_kind: TrackKind,
    /// Without it, the phrases have no embeddings, and their track alone identifies the speaker.
    pub uses_embeddings: bool,
}

impl Diarizer {
    /// Loads the models that `settings` choose. Only a model that the user has named can fail.
    pub fn load(
        settings: &SpeakerSettings,
        model_settings: &ModelSettings,
        retry_policy: RetryPolicy,
    ) -> Result<Self, SpeakerModelError> {
        let manifest = Manifest::from_toml(EMBEDDING_MANIFEST, "speaker model", REQUIRED_DISK_BYTES);
        let cache = ModelCache::new(&manifest, model_settings);
        let mut load_failures = Vec::new();
        let pretrained = match &settings.model {
            _ if !settings.voices => None,
            Some(SpeakerModelChoice::Builtin) => None,
            Some(SpeakerModelChoice::OnnxFile(path)) => Some(load_model_file(path, &cache)?),
            None => {
                let consequence = "The built-in network takes its place, and confuses similar voices more often";
                let parse = |bytes: &[u8]| {
                    load_verified_model(bytes.into(), &cache)
                        .map_err(|cause| format!("cannot use the speaker model: {cause}"))
                };
                let result = load_optional_model(&manifest, model_settings, retry_policy, consequence, parse);
                result.map_err(|cause| load_failures.push(cause)).ok()
            }
        };
        let mut segmentation = None;
        if settings.voices && pretrained.is_none() {
            let manifest = Manifest::from_toml(SEGMENTATION_MANIFEST, "segmentation model", REQUIRED_DISK_BYTES);
            let consequence = "Without it, more speaker changes are missed";
            let parse = |bytes: &[u8]| SegmentationModel::load(bytes.into());
            let result = load_optional_model(&manifest, model_settings, retry_policy, consequence, parse);
            segmentation = result.map_err(|cause| load_failures.push(cause)).ok();
        }
        let (pretrained_id, pretrained) = pretrained.unzip();
        let model_ids = Arc::new(ModelIds { builtin: BuiltinNetwork::compute_model_id(), pretrained: pretrained_id });
        Ok(Self { model_ids, load_failures, builtin: BuiltinNetwork::default(), pretrained, segmentation })
    }

    /// Returns the built-in network's frame embeddings, which are cheap enough for every partial.
    pub fn extract_frames(&self, compute: Compute, clip: Clip, track: TrackId, kind: TrackKind) -> FrameEmbeddings {
        self.builtin.extract_frames(compute, clip, !is_one_position(track, kind))
    }

    /// Returns the segments of each of `requests`. A result depends on no other request.
    pub fn extract_phrases(&self, compute: Compute, requests: &[PhraseRequest]) -> Vec<Vec<SpeakerSegment>> {
        let activities = self.analyze_activity(compute, requests);
        let cut_segments = |(request, activity)| self.cut_segments(compute, request, activity);
        let mut results: Vec<_> = requests.par_iter().zip(&activities).with_max_len(1).map(cut_segments).collect();
        if let Some(model) = &self.pretrained {
            let mut phrases = Vec::new();
            for (request, segments) in requests.iter().zip(&mut results).filter(|(request, _)| request.uses_embeddings)
            {
                for phrase in segments.iter_mut().flat_map(|segment| &mut segment.phrases) {
                    phrases.push((request.clip.slice(get_embedded_span(&phrase.span)), phrase));
                }
            }
            let vectors = onnx::map_chunks(compute, &phrases, |(clip, _)| {
                model.compute_embedding(clip.audio).expect("a verified model takes any phrase")
            });
            for ((clip, phrase), vector) in phrases.into_iter().zip(vectors) {
                let seconds = phrase.embedding.seconds().min((clip.end() - clip.start).seconds() as f32);
                phrase.embedding.set_feature(Feature::Pretrained, vector.view(), seconds);
            }
        }
        results
    }

    fn analyze_activity(&self, compute: Compute, requests: &[PhraseRequest]) -> Vec<SpeakerActivity> {
        let mut activities: Vec<_> = requests.iter().map(|_| SpeakerActivity::default()).collect();
        let Some(model) = &self.segmentation else { return activities };
        let mut signals = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let is_one_position = is_one_position(request.turns[0].id.track, request.track_kind);
            if request.uses_embeddings && !request.words.is_empty() && !is_one_position {
                signals.push((index, request.preceding_speech.prepend_to(request.clip)));
            }
        }
        let mut windows = Vec::new();
        for (index, (audio, start)) in &signals {
            let clips = SegmentationModel::split_into_windows(Clip { audio, start: *start });
            windows.extend(clips.into_iter().map(|clip| (*index, clip)));
        }
        for (index, window) in
            onnx::map_chunks(compute, &windows, |(index, clip)| (*index, model.analyze_window(*clip)))
        {
            activities[index].0.push(window);
        }
        activities
    }

    fn cut_segments(
        &self,
        compute: Compute,
        request: &PhraseRequest,
        activity: &SpeakerActivity,
    ) -> Vec<SpeakerSegment> {
        let frames = (request.uses_embeddings && !request.words.is_empty())
            .then(|| self.extract_frames(compute, request.clip, request.turns[0].id.track, request.track_kind));
        let mut previous_span = request.clip.start - request.preceding_speech.last_clause_duration..request.clip.start;
        let create_segment = |words: &[Word]| {
            let (track_kind, phrases) = match &frames {
                Some(frames) => {
                    (request.track_kind, PhraseCutter { frames, activity }.cut_phrases(words, previous_span.clone()))
                }
                None => (TrackKind::Headset, vec![Phrase { span: get_span(words), ..Phrase::default() }]),
            };
            previous_span = phrases[phrases.len() - 1].span.clone();
            SpeakerSegment { track: request.turns[0].id.track, track_kind, word_count: words.len(), phrases }
        };
        split_at_turns(request.words, request.turns).into_iter().map(create_segment).collect()
    }
}

/// Returns whether the track itself gives the speaker's position, so that neither the echo nor segmentation is needed.
fn is_one_position(track: TrackId, kind: TrackKind) -> bool {
    kind == TrackKind::Headset || kind == TrackKind::Spatial && track.is_direction()
}

fn get_embedded_span(phrase: &Range<Time>) -> Range<Time> {
    let duration =
        (phrase.end - phrase.start + EMBEDDED_MARGIN * 2).clamp(MIN_EMBEDDED_DURATION, MAX_EMBEDDED_DURATION);
    let start = phrase.start.midpoint(phrase.end) - Time::from_samples(duration.samples() / 2);
    start..start + duration
}

fn load_model_file(path: &Path, cache: &ModelCache) -> Result<(String, PretrainedModel), SpeakerModelError> {
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string());
    bytes
        .and_then(|bytes| load_verified_model(bytes, cache))
        .map_err(|cause| SpeakerModelError { path: path.into(), cause })
}

/// Returns the model's id and the model. `cache` remembers which files this version of scribed has verified.
fn load_verified_model(bytes: Vec<u8>, cache: &ModelCache) -> Result<(String, PretrainedModel), String> {
    let id = hex::encode(Sha256::digest(&bytes));
    let model = PretrainedModel::load(bytes)?;
    let marker_name = format!("{id}.verified");
    let version = env!("CARGO_PKG_VERSION");
    if cache.read_marker_file(&marker_name, Duration::MAX).as_deref() != Some(version) {
        model.verify()?;
        cache.write_marker_file(&marker_name, version);
    }
    Ok((id, model))
}
