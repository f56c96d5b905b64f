//! A pretrained speaker embedding model in ONNX form, such as CAM++.

use ndarray::{Array1, Axis};

use super::filterbank::KaldiFilterbank;
use crate::audio::AudioFile;
use crate::dsp;
use crate::nn::onnx::OnnxModel;
use crate::types::Time;

/// Two excerpts for each of the demo meeting's three speakers, in milliseconds. They have a phrase's range of lengths.
const DEMO_EXCERPTS: [[(u64, u64); 2]; 3] =
    [[(600, 4240), (14_290, 15_790)], [(5040, 7540), (30_420, 32_420)], [(9690, 12_190), (23_200, 25_200)]];
const MIN_INPUT_DURATION: Time = Time::from_millis(300);
/// How much more similar the excerpts of one speaker must be, on average, than those of two.
const MIN_DEMO_CONTRAST: f32 = 0.2;
const MAX_WIDTH: usize = 4096;

pub struct PretrainedModel {
    model: OnnxModel,
    filterbank: KaldiFilterbank,
}

impl PretrainedModel {
    pub fn load(bytes: Vec<u8>) -> Result<Self, String> {
        let model = OnnxModel::load(bytes).map_err(|cause| format!("it cannot be loaded as ONNX ({cause})"))?;
        Ok(Self { model, filterbank: KaldiFilterbank::default() })
    }

    /// Returns the embedding of `audio`, or an empty one if that is too short.
    pub fn compute_embedding(&self, audio: &[f32]) -> Result<Array1<f32>, String> {
        if audio.len() < MIN_INPUT_DURATION.samples() {
            return Ok(Array1::zeros(0));
        }
        let input = self.filterbank.compute_features(&dsp::normalize_level(audio)).insert_axis(Axis(0)).into_dyn();
        let output = self.model.run(input.view());
        let output =
            output.map_err(|cause| format!("it fails on filterbanks of shape {:?} ({cause})", input.shape()))?;
        match *output.shape() {
            [1, 1..=MAX_WIDTH] => Ok(output.into_flat()),
            _ => Err(format!("its output has the shape {:?}, not [1, width]", output.shape())),
        }
    }

    /// Checks that the model takes phrases of all lengths, and distinguishes the speakers of the demo meeting.
    pub fn verify(&self) -> Result<(), String> {
        let mut file = AudioFile::open_demo();
        let channel_count = file.format.channel_count;
        let mut audio = Vec::new();
        while let Ok(Some(samples)) = file.read() {
            audio.extend(samples.iter().step_by(channel_count));
        }
        let get_excerpt = |start, end| &audio[Time::from_millis(start).samples()..Time::from_millis(end).samples()];
        let width = self.compute_embedding(get_excerpt(1000, 1000 + MIN_INPUT_DURATION.millis()))?.len();

        let mut embeddings = Vec::new();
        for (speaker, excerpts) in DEMO_EXCERPTS.into_iter().enumerate() {
            for (start, end) in excerpts {
                let embedding = self.compute_embedding(get_excerpt(start, end))?;
                if embedding.len() != width {
                    return Err("the width of its output depends on the length of its input".into());
                }
                embeddings.push((speaker, &embedding / embedding.dot(&embedding).sqrt()));
            }
        }
        let mut same_speaker = Vec::new();
        let mut other_speaker = Vec::new();
        for (index, (speaker, embedding)) in embeddings.iter().enumerate() {
            for (other, other_embedding) in &embeddings[..index] {
                let cosines = if speaker == other { &mut same_speaker } else { &mut other_speaker };
                cosines.push(embedding.dot(other_embedding));
            }
        }
        let [same, other] = [same_speaker, other_speaker].map(|cosines| Array1::from(cosines).mean().unwrap_or(0.0));
        if same - other >= MIN_DEMO_CONTRAST {
            return Ok(());
        }
        Err(format!("it does not distinguish the demo's voices (mean cosine {same:.2} within one, {other:.2} across)"))
    }
}
