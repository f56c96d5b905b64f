//! Local speaker activity from the segmentation model, which tells whether two adjacent spans have one speaker.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView3, Axis, s};

use crate::asr::decode::Clip;
use crate::dsp;
use crate::nn::onnx::OnnxModel;
use crate::types::Time;

/// The model was trained on windows of this length.
const MAX_WINDOW_DURATION: Time = Time::from_millis(10_000);
const WINDOW_OVERLAP: Time = Time::from_millis(2000);
/// A shorter clip has too little speech for the model to compare.
const MIN_CLIP_DURATION: Time = Time::from_millis(2500);
const FRAME_SAMPLES: usize = 270;
/// The distance from the start of a frame to the center of its receptive field.
const FRAME_OFFSET: Time = Time::from_samples(360);
/// The local speakers that are active in each of the model's classes.
const CLASS_SPEAKERS: [&[usize]; 7] = [&[], &[0], &[1], &[2], &[0, 1], &[0, 2], &[1, 2]];
const LOCAL_SPEAKER_COUNT: usize = 3;

pub struct SegmentationModel(OnnxModel);

/// The model's output for one window. Its local speakers mean nothing in any other window.
pub struct ActivityWindow {
    span: Range<Time>,
    /// `[frame][class]`.
    probabilities: Array2<f32>,
}

/// The windows that cover one clip. There are none without the model.
#[derive(Default)]
pub struct SpeakerActivity(pub Vec<ActivityWindow>);

impl SegmentationModel {
    pub fn load(bytes: Vec<u8>) -> Result<Self, String> {
        OnnxModel::load(bytes).map(Self).map_err(|cause| format!("cannot load the segmentation model: {cause}"))
    }

    /// Splits `clip` into overlapping windows of equal length.
    pub fn split_into_windows(clip: Clip) -> Vec<Clip> {
        if clip.audio.len() < MIN_CLIP_DURATION.samples() {
            return Vec::new();
        }
        let stepped_samples = clip.audio.len() - WINDOW_OVERLAP.samples();
        let count = stepped_samples.div_ceil((MAX_WINDOW_DURATION - WINDOW_OVERLAP).samples());
        let step = Time::from_samples(stepped_samples / count);
        let starts = (0..count).map(|index| clip.start + step * index);
        starts.map(|start| clip.slice(start..start + step + WINDOW_OVERLAP)).collect()
    }

    pub fn analyze_window(&self, window: Clip) -> ActivityWindow {
        let audio = dsp::normalize_level(window.audio);
        let input = ArrayView3::from_shape((1, 1, audio.len()), &audio).expect("the shape is the audio's");
        let output = self.0.run(input.into_dyn()).expect("the pinned model takes any window");
        let log_probabilities = output.remove_axis(Axis(0)).into_dimensionality().expect("it has frames and classes");
        ActivityWindow { span: window.span(), probabilities: log_probabilities.exp() }
    }
}

impl ActivityWindow {
    /// Returns the mean probability of each class in `span`.
    fn average_classes(&self, span: Range<Time>) -> Array1<f32> {
        let to_frame = |time: Time| {
            ((time - self.span.start - FRAME_OFFSET).samples() / FRAME_SAMPLES).min(self.probabilities.nrows())
        };
        let frames = self.probabilities.slice(s![to_frame(span.start)..to_frame(span.end.max(span.start)), ..]);
        frames.mean_axis(Axis(0)).unwrap_or_else(|| Array1::zeros(CLASS_SPEAKERS.len()))
    }

    /// Returns the fraction of `span` that each local speaker has. Overlapping speakers share their time.
    fn average_speakers(&self, span: Range<Time>) -> Array1<f32> {
        let mut fractions = Array1::zeros(LOCAL_SPEAKER_COUNT);
        for (probability, speakers) in self.average_classes(span).into_iter().zip(CLASS_SPEAKERS) {
            for &speaker in speakers {
                fractions[speaker] += probability / speakers.len() as f32;
            }
        }
        fractions
    }
}

impl SpeakerActivity {
    /// Returns 1 if `before` and `after` have the same speaker, and -1 if they have two. It is near 0 for silence.
    pub fn compute_continuity(&self, before: Range<Time>, after: Range<Time>) -> Option<f32> {
        let window = self.find_window(after.start).filter(|_| !before.is_empty())?;
        let [before, after] = [before, after].map(|span| window.average_speakers(span));
        let speech_product = before.sum() * after.sum();
        Some((2.0 * before.dot(&after) - speech_product) / (speech_product + 0.05))
    }

    /// Returns the window in which `time` is most central.
    fn find_window(&self, time: Time) -> Option<&ActivityWindow> {
        self.0.iter().min_by_key(|window| window.span.start.midpoint(window.span.end).distance(time))
    }
}
