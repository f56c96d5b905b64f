//! Speaker embeddings: their extraction from audio, their pooling over time, and their comparison.

mod centroid;
mod echo;
mod filterbank;
mod frames;
mod network;
mod pretrained;
mod scoring;

use std::ops::{AddAssign, Index, IndexMut, SubAssign};

use ndarray::ArrayView1;

pub use centroid::Centroid;
pub use echo::ECHO_WIDTH;
pub use frames::FrameEmbeddings;
pub use network::BuiltinNetwork;
pub use pretrained::PretrainedModel;
pub use scoring::{ScoreNormalizer, SimilarityMode};

/// The length of the built-in network's voice vector, and of its position vector.
pub const BUILTIN_WIDTH: usize = 80;
/// The length of those two vectors together.
pub const VOICE_WIDTH: usize = 2 * BUILTIN_WIDTH;

/// The kinds of evidence about a speaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// The pretrained model's embedding.
    Pretrained,
    /// The output of the built-in network that is invariant to the speaker's position.
    Voice,
    /// The output of the built-in network that depends on the voice and the position together.
    Position,
    /// The fine structure that the room's reflections leave on the spectrum.
    Echo,
}

impl Feature {
    pub const ALL: [Self; 4] = [Self::Pretrained, Self::Voice, Self::Position, Self::Echo];

    /// Returns the seconds of speech at which the feature depends as much on the phonetic content as on the speaker.
    pub fn get_noise_seconds(self) -> f32 {
        match self {
            Self::Pretrained | Self::Echo => 1.5,
            Self::Voice | Self::Position => 0.6,
        }
    }
}

/// The SHA-256 of each speaker model's weights. Vectors are comparable only if they come from the same model.
#[derive(Clone, Debug, Default)]
pub struct ModelIds {
    pub builtin: String,
    pub pretrained: Option<String>,
}

/// Describes the speaker of some speech. A sum of embeddings describes all of their speech.
///
/// The default is the embedding of no speech.
#[derive(Clone, Debug, Default)]
pub struct SpeakerEmbedding {
    /// By [`Feature`]. Those that were not extracted are empty.
    centroids: [Centroid; Feature::ALL.len()],
    /// The similarity of the echo between the halves of each phrase, times the phrase's seconds.
    pub(super) echo_stability: f32,
    /// The seconds of the phrases that are long enough to have a stability.
    pub(super) echo_stability_seconds: f32,
}

impl SpeakerEmbedding {
    /// Returns the duration of the speech.
    pub fn seconds(&self) -> f32 {
        self[Feature::Voice].seconds
    }

    /// Sets `feature` for an embedding of one phrase of `seconds`.
    pub(super) fn set_feature(&mut self, feature: Feature, direction: ArrayView1<f32>, seconds: f32) {
        self[feature] = Centroid::new(direction, seconds, feature.get_noise_seconds());
    }
}

impl Index<Feature> for SpeakerEmbedding {
    type Output = Centroid;

    fn index(&self, feature: Feature) -> &Centroid {
        &self.centroids[feature as usize]
    }
}

impl IndexMut<Feature> for SpeakerEmbedding {
    fn index_mut(&mut self, feature: Feature) -> &mut Centroid {
        &mut self.centroids[feature as usize]
    }
}

impl AddAssign<&SpeakerEmbedding> for SpeakerEmbedding {
    fn add_assign(&mut self, other: &SpeakerEmbedding) {
        for feature in Feature::ALL {
            self[feature].add(&other[feature]);
        }
        self.echo_stability += other.echo_stability;
        self.echo_stability_seconds += other.echo_stability_seconds;
    }
}

impl SubAssign<&SpeakerEmbedding> for SpeakerEmbedding {
    fn sub_assign(&mut self, other: &SpeakerEmbedding) {
        for feature in Feature::ALL {
            self[feature].subtract(&other[feature]);
        }
        self.echo_stability -= other.echo_stability;
        self.echo_stability_seconds -= other.echo_stability_seconds;
    }
}
