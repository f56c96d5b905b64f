//! Remembered voices, and their recognition among a meeting's speakers.

use ndarray::{Array1, ArrayView1};
use unicode_normalization::UnicodeNormalization;

use super::embedding::{Feature, ModelIds, SpeakerEmbedding};

/// With less speech, a voice is not remembered.
pub const MIN_ENROLLMENT_SECONDS: f32 = 5.0;
/// With less speech, a speaker is not recognized.
const MIN_RECOGNITION_SECONDS: f32 = 2.0;
/// The normalized cosines that name a speaker. A wrong name is worse than none, and the built-in network is unreliable.
const PRETRAINED_THRESHOLD: f32 = 0.55;
const BUILTIN_THRESHOLD: f32 = 0.8;
/// The cosine that a voiceprint is expected to have with an impostor, and its weight beside one speaker of the meeting.
const PRIOR_IMPOSTOR_COSINE: f32 = 0.2;
const PRIOR_IMPOSTOR_WEIGHT: f32 = 0.25;
/// A speaker with a higher cosine may be the same person under another label, and so does not count as an impostor.
const MAX_IMPOSTOR_COSINE: f32 = 0.8;
/// A speaker who has been named keeps the name down to this much below the threshold, so that it does not flicker.
const HYSTERESIS: f32 = 0.04;

/// A person's voice as one speaker model describes it. It is biometric data.
#[derive(Clone, Debug, PartialEq)]
pub struct Voiceprint {
    pub model_id: String,
    /// The duration of the speech that it was computed from.
    pub seconds: f32,
    /// The mean of the phrases' vectors.
    pub centroid: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RememberedVoice {
    pub name: String,
    pub voiceprints: Vec<Voiceprint>,
}

/// A feature by which a person can be recognized in another room.
struct RecognitionModel<'a> {
    id: &'a String,
    feature: Feature,
    threshold: f32,
}

/// Returns the models in use, the best first.
fn list_recognition_models(ids: &ModelIds) -> impl Iterator<Item = RecognitionModel<'_>> {
    let pretrained = ids.pretrained.as_ref();
    let pretrained =
        pretrained.map(|id| RecognitionModel { id, feature: Feature::Pretrained, threshold: PRETRAINED_THRESHOLD });
    pretrained.into_iter().chain([RecognitionModel {
        id: &ids.builtin,
        feature: Feature::Voice,
        threshold: BUILTIN_THRESHOLD,
    }])
}

/// Returns a voiceprint for each model that has speech in `embedding`.
pub(super) fn create_voiceprints(embedding: &SpeakerEmbedding, ids: &ModelIds) -> Vec<Voiceprint> {
    let create_voiceprint = |model: RecognitionModel| {
        let centroid = &embedding[model.feature];
        (!centroid.is_empty()).then(|| Voiceprint {
            model_id: model.id.clone(),
            seconds: centroid.seconds,
            centroid: (&centroid.sum / centroid.seconds).to_vec(),
        })
    };
    list_recognition_models(ids).filter_map(create_voiceprint).collect()
}

/// Returns the name of the one of `voices` that `embedding` is, if any. The speaker has had `current_name` so far,
/// and `others` are the meeting's other speakers.
pub(super) fn recognize_speaker<'a>(
    embedding: &SpeakerEmbedding,
    others: &[&SpeakerEmbedding],
    current_name: Option<&String>,
    voices: &'a [RememberedVoice],
    ids: &ModelIds,
) -> Option<&'a String> {
    let margins = voices.iter().filter_map(|voice| {
        let hysteresis = if current_name == Some(&voice.name) { HYSTERESIS } else { 0.0 };
        Some((&voice.name, voice.compute_margin(embedding, others, ids)? + hysteresis))
    });
    margins.filter(|(_, margin)| *margin > 0.0).max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(name, _)| name)
}

impl RememberedVoice {
    /// Returns the one of `voices` that has `name`, in any case and Unicode normalization.
    pub fn find<'a>(voices: &'a [Self], name: &str) -> Option<&'a Self> {
        let normalize = |name: &str| name.to_lowercase().nfc().collect::<String>();
        voices.iter().find(|voice| normalize(&voice.name) == normalize(name))
    }

    pub fn get_seconds(&self) -> f32 {
        self.voiceprints.iter().map(|voiceprint| voiceprint.seconds).fold(0.0, f32::max)
    }

    /// Adds the speech that `voices` already have under this name, and takes their spelling of it.
    pub fn merge_with_existing(mut self, voices: &[Self]) -> Self {
        let Some(existing) = Self::find(voices, &self.name) else { return self };
        self.name.clone_from(&existing.name);
        for new in &mut self.voiceprints {
            if let Some(old) = existing.find_voiceprint(&new.model_id, new.centroid.len()) {
                let sum: Array1<f32> =
                    &ArrayView1::from(&new.centroid) * new.seconds + &ArrayView1::from(&old.centroid) * old.seconds;
                new.seconds += old.seconds;
                new.centroid = (sum / new.seconds).to_vec();
            }
        }
        self
    }

    fn find_voiceprint(&self, model_id: &str, width: usize) -> Option<&Voiceprint> {
        self.voiceprints.iter().find(|voiceprint| voiceprint.model_id == model_id && voiceprint.centroid.len() == width)
    }

    /// Returns how far the normalized cosine with `embedding` is above its threshold, by the best model that both have.
    ///
    /// A shared channel such as the telephone raises the cosines with all voices, so it is normalized by `others`.
    fn compute_margin(
        &self,
        embedding: &SpeakerEmbedding,
        others: &[&SpeakerEmbedding],
        ids: &ModelIds,
    ) -> Option<f32> {
        let (model, voiceprint) = list_recognition_models(ids).find_map(|model| {
            let voiceprint = self.find_voiceprint(model.id, embedding[model.feature].sum.len())?;
            Some((model, ArrayView1::from(&voiceprint.centroid)))
        })?;
        let compute_cosine = |embedding: &SpeakerEmbedding| {
            let sum = &embedding[model.feature].sum;
            (embedding[model.feature].seconds >= MIN_RECOGNITION_SECONDS)
                .then(|| sum.dot(&voiceprint) / (sum.dot(sum) * voiceprint.dot(&voiceprint)).sqrt())
        };
        // The normalization only lowers a cosine, and costs much more than this.
        let cosine = compute_cosine(embedding).filter(|cosine| *cosine > model.threshold - HYSTERESIS)?;
        let impostor_cosines: Vec<f32> =
            others.iter().copied().filter_map(compute_cosine).filter(|cosine| *cosine < MAX_IMPOSTOR_COSINE).collect();
        let cosine_sum = impostor_cosines.iter().sum::<f32>() + PRIOR_IMPOSTOR_COSINE * PRIOR_IMPOSTOR_WEIGHT;
        let baseline = (cosine_sum / (impostor_cosines.len() as f32 + PRIOR_IMPOSTOR_WEIGHT)).max(0.0);
        Some((cosine - baseline) / (1.0 - baseline) - model.threshold)
    }
}
