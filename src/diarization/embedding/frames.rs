//! The frame-level embeddings of a clip, and their pooling into a speaker embedding.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::{BUILTIN_WIDTH, Feature, SpeakerEmbedding, VOICE_WIDTH};
use crate::asr::model::FRAME_DURATION;
use crate::nn::float;
use crate::types::Time;

/// Neighboring frames overlap, so the two halves of less speech than this have similar echoes in any room.
const MIN_STABILITY_SECONDS: f32 = 2.0;

/// One embedding for each 80 ms of a clip, stored as prefix sums so that pooling a span takes constant time.
pub struct FrameEmbeddings {
    pub start: Time,
    /// `[frame + 1][VOICE_WIDTH + 1]`: the weighted voice vectors, and in the last column the weights, which are low
    /// where there is no speech.
    voice_sums: Array2<f32>,
    /// `[frame + 1][ECHO_WIDTH]`, or no columns if the echo is not used.
    echo_sums: Array2<f32>,
}

impl FrameEmbeddings {
    /// Each row of `voice_frames` is a voice vector followed by the logit of its attention weight.
    pub(super) fn new(start: Time, voice_frames: ArrayView2<f32>, echo_frames: ArrayView2<f32>) -> Self {
        let mut voice_sums = Array2::zeros((voice_frames.nrows() + 1, VOICE_WIDTH + 1));
        for (frame, mut row) in voice_frames.rows().into_iter().zip(voice_sums.rows_mut().into_iter().skip(1)) {
            let weight = float::sigmoid(frame[VOICE_WIDTH]);
            row.scaled_add(weight, &frame.slice(s![..=VOICE_WIDTH]));
            row[VOICE_WIDTH] = weight;
        }
        let mut echo_sums = Array2::zeros((echo_frames.nrows() + 1, echo_frames.ncols()));
        echo_sums.slice_mut(s![1.., ..]).assign(&echo_frames);
        for sums in [&mut voice_sums, &mut echo_sums] {
            sums.accumulate_axis_inplace(Axis(0), |previous, sum| *sum += previous);
        }
        Self { start, voice_sums, echo_sums }
    }

    pub fn frame_count(&self) -> usize {
        self.voice_sums.nrows() - 1
    }

    pub fn end(&self) -> Time {
        self.start + FRAME_DURATION * self.frame_count()
    }

    /// Pools the frames of all `spans` into one speaker embedding.
    pub fn pool(&self, spans: impl IntoIterator<Item = Range<Time>>) -> SpeakerEmbedding {
        let to_frame = |time: Time| ((time - self.start).samples() / FRAME_DURATION.samples()).min(self.frame_count());
        let spans: Vec<_> = spans.into_iter().map(|span| to_frame(span.start)..to_frame(span.end)).collect();
        let pooled_count: usize = spans.iter().map(Range::len).sum();
        let voice = sum_frames(&self.voice_sums, &spans, 0..self.frame_count());
        let seconds = (FRAME_DURATION * pooled_count).seconds() as f32;
        let mut embedding = SpeakerEmbedding::default();
        embedding.set_feature(Feature::Voice, voice.slice(s![..BUILTIN_WIDTH]), seconds);
        embedding.set_feature(Feature::Position, voice.slice(s![BUILTIN_WIDTH..VOICE_WIDTH]), seconds);

        let middle_frame = spans.iter().cloned().flatten().nth(pooled_count / 2).unwrap_or(0);
        let early_echo = sum_frames(&self.echo_sums, &spans, 0..middle_frame);
        let late_echo = sum_frames(&self.echo_sums, &spans, middle_frame..self.frame_count());
        if seconds >= MIN_STABILITY_SECONDS && !early_echo.is_empty() {
            embedding.echo_stability_seconds = seconds;
            let norm_product = (early_echo.dot(&early_echo) * late_echo.dot(&late_echo)).sqrt();
            let cosine = early_echo.dot(&late_echo) / norm_product.max(1e-12);
            embedding.echo_stability = cosine * (seconds + 2.0 * Feature::Echo.get_noise_seconds());
        }
        embedding.set_feature(Feature::Echo, (early_echo + late_echo).view(), seconds);
        embedding
    }
}

/// Returns the sum of the frames that are in both `spans` and `bounds`.
fn sum_frames(prefix_sums: &Array2<f32>, spans: &[Range<usize>], bounds: Range<usize>) -> Array1<f32> {
    spans.iter().fold(Array1::zeros(prefix_sums.ncols()), |sum, span| {
        let [start, end] = [span.start, span.end].map(|frame| frame.clamp(bounds.start, bounds.end));
        sum + prefix_sums.row(end) - prefix_sums.row(start)
    })
}
