//! Compares speaker embeddings, with scores that are normalized within the meeting.
//!
//! A similarity alone says little: noise lowers all similarities, and a telephone line raises them. So the distance of
//! two embeddings is how much less similar they are to each other than each one's phrases are among themselves.

use super::{Feature, SpeakerEmbedding};

/// The weight of the meeting's cohesion in the cohesion of one embedding, as seconds of speech.
const COHESION_PRIOR_SECONDS: f32 = 4.0;
/// The weight of the value 1 in the meeting's cohesion, and of 0 in its echo stability.
const MEETING_PRIOR_SECONDS: f32 = 5.0;
const ECHO_PRIOR_SECONDS: f32 = 3.0;
/// The echo stability that a constant pitch produces by itself, without any room.
const BASELINE_ECHO_STABILITY: f32 = 0.35;
/// The weight of the echo's margin, for each unit of stability above the baseline.
const ECHO_WEIGHT: f32 = 1.9;
/// People shift in their seats, so a different echo is only weak evidence for two speakers.
const MIN_ECHO_MARGIN: f32 = -0.16;
/// The features that describe the voice, and their weights in its margin.
const VOICE_WEIGHTS: [(Feature, f32); 3] =
    [(Feature::Pretrained, 8.0), (Feature::Voice, 0.7), (Feature::Position, 0.3)];
/// The speech that creates a speaker at the start of a meeting, with and without the pretrained model.
const MIN_SPEAKER_SECONDS: f32 = 1.0;
const MIN_BUILTIN_SPEAKER_SECONDS: f32 = 1.3;
/// A cluster with less than this fraction of all speech may be an outlier, unless it has `MAX_OUTLIER_SECONDS`.
const OUTLIER_FRACTION: f32 = 0.015;
const MAX_OUTLIER_SECONDS: f32 = 3.5;
/// The variance that remains between long samples of one speaker, from changes of mood and posture.
const WITHIN_SPEAKER_VARIANCE: f32 = 0.15;

/// Whether a comparison includes the features that depend on the speaker's position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SimilarityMode {
    SamePosition,
    AnyPosition,
}

impl Feature {
    /// Returns the distance at which two embeddings are as likely to be from one speaker as from two.
    /// That of the echo is a fraction of the cohesion.
    fn get_distance_threshold(self) -> f32 {
        match self {
            Self::Pretrained => 0.41,
            Self::Voice | Self::Position => 0.2,
            Self::Echo => 0.42,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct WeightedMean {
    sum: f32,
    weight: f32,
}

impl WeightedMean {
    fn get_value(self, prior: f32, prior_weight: f32) -> f32 {
        (self.sum + prior * prior_weight) / (self.weight + prior_weight)
    }
}

/// What a meeting's own audio has shown about its embeddings, without any labels.
#[derive(Clone, Default)]
pub struct ScoreNormalizer {
    /// By [`Feature`]: the similarity of consecutive phrases within a sentence, which nearly always have one speaker.
    cohesions: [WeightedMean; Feature::ALL.len()],
    echo_stability: WeightedMean,
    speech_seconds: f32,
    has_pretrained: bool,
}

impl ScoreNormalizer {
    pub fn observe_speech(&mut self, embedding: &SpeakerEmbedding) {
        self.speech_seconds += embedding.seconds();
        self.has_pretrained |= !embedding[Feature::Pretrained].is_empty();
        self.echo_stability.sum += embedding.echo_stability;
        self.echo_stability.weight += embedding.echo_stability_seconds;
    }

    /// Returns the speech that it takes to create a speaker. It grows with the meeting, since so does the chance of outliers.
    pub fn get_min_speaker_seconds(&self) -> f32 {
        let initial = if self.has_pretrained { MIN_SPEAKER_SECONDS } else { MIN_BUILTIN_SPEAKER_SECONDS };
        (OUTLIER_FRACTION * self.speech_seconds).clamp(initial, MAX_OUTLIER_SECONDS)
    }

    /// Takes two consecutive phrases of one sentence.
    pub fn observe_continuation(&mut self, previous: &SpeakerEmbedding, next: &SpeakerEmbedding) {
        for (feature, cohesion) in Feature::ALL.into_iter().zip(&mut self.cohesions) {
            if let Some(similarity) = previous[feature].compute_similarity(&next[feature]) {
                let weight = (previous[feature].seconds.recip() + next[feature].seconds.recip()).recip();
                cohesion.sum += weight * similarity;
                cohesion.weight += weight;
            }
        }
    }

    /// Returns how far the distance of `a` and `b` is below its threshold, which is scaled by `threshold_factor`.
    /// It is positive for one speaker, and zero if they have no feature in common.
    pub fn compute_margin(
        &self,
        a: &SpeakerEmbedding,
        b: &SpeakerEmbedding,
        mode: SimilarityMode,
        threshold_factor: f32,
    ) -> f32 {
        let compute_feature_margin = |feature: Feature| {
            if mode == SimilarityMode::AnyPosition && matches!(feature, Feature::Position | Feature::Echo) {
                return None;
            }
            let similarity = a[feature].compute_similarity(&b[feature])?;
            let prior = self.cohesions[feature as usize].get_value(1.0, MEETING_PRIOR_SECONDS);
            let [cohesion_a, cohesion_b] =
                [a, b].map(|embedding| embedding[feature].estimate_cohesion(prior, COHESION_PRIOR_SECONDS));
            let cohesion = cohesion_a.midpoint(cohesion_b);
            let scale = match feature {
                // A new position or separation hardly affects the pretrained model, so it needs no allowance for them.
                Feature::Pretrained => threshold_factor.min(1.0),
                // Without a room, the echo has neither cohesion nor distance, and must not count for one speaker.
                Feature::Echo => threshold_factor * cohesion,
                Feature::Voice | Feature::Position => threshold_factor,
            };
            Some(scale * feature.get_distance_threshold() - (cohesion - similarity))
        };
        let mut voice_margin = WeightedMean::default();
        for (feature, weight) in VOICE_WEIGHTS {
            if let Some(margin) = compute_feature_margin(feature) {
                voice_margin.sum += weight * margin;
                voice_margin.weight += weight;
            }
        }
        let mut margin = voice_margin.get_value(0.0, f32::EPSILON);
        // One side of a call may have a room and the other none, so the pair's own stability counts most.
        let own_stability = WeightedMean {
            sum: a.echo_stability + b.echo_stability,
            weight: a.echo_stability_seconds + b.echo_stability_seconds,
        };
        let meeting_stability = self.echo_stability.get_value(0.0, ECHO_PRIOR_SECONDS);
        let stability = own_stability.get_value(meeting_stability, MEETING_PRIOR_SECONDS).min(1.0);
        if stability > BASELINE_ECHO_STABILITY
            && let Some(echo_margin) = compute_feature_margin(Feature::Echo)
        {
            margin += ECHO_WEIGHT * (stability - BASELINE_ECHO_STABILITY) * echo_margin.max(MIN_ECHO_MARGIN);
        }
        margin
    }
}

impl SpeakerEmbedding {
    /// Returns the variance of a margin with `other`, up to a constant factor. Short speech has a high variance.
    pub(in crate::diarization) fn compute_variance(&self, other: &Self) -> f32 {
        WITHIN_SPEAKER_VARIANCE + self.seconds().max(0.01).recip() + other.seconds().max(0.01).recip()
    }
}
