//! The stateful part of the second pass: rescoring, trimming at cuts, and cross-talk suppression.

use super::batch::DecodedInterferer;
use super::overlap::OverlapTrimmer;
use super::{DecodedSegment, SegmentRequest};
use crate::asr::decode::{AdaptationState, Clip, Decoder, Language, Lattice, RescoredResult};
use crate::nn::Compute;
use crate::types::{Time, Word};

/// What the second pass carries from one segment of a stream to the next.
#[derive(Default)]
pub struct SecondPassState {
    adaptation: AdaptationState,
    overlap_trimmer: OverlapTrimmer,
}

/// The result of the second pass for one segment.
pub struct Revision {
    pub words: Vec<Word>,
    /// The midpoints of the words that were removed as cross-talk.
    pub crosstalk_times: Vec<Time>,
    pub lattices: Vec<Lattice>,
    /// The speaker's separated signal before noise reduction, for diarization, and the time of its first sample.
    audio: Vec<f32>,
    audio_start: Time,
}

impl Revision {
    pub fn as_clip(&self) -> Clip<'_> {
        Clip { audio: &self.audio, start: self.audio_start }
    }
}

impl SecondPassState {
    /// Returns the language that has been detected in the stream so far.
    pub fn language(&self) -> Option<Language> {
        self.adaptation.language()
    }

    /// Turns `decoded`, the result of `decode_segments` for `request`, into the segment's words.
    ///
    /// Call it for a stream's segments in the order of the audio.
    pub fn rescore_segment(
        &mut self,
        compute: Compute,
        decoder: &Decoder,
        request: SegmentRequest,
        decoded: DecodedSegment,
    ) -> Revision {
        // The interferers are decoded in the language that was known before this segment.
        let learned_language = self.language();
        let RescoredResult { mut words, lattices } =
            decoder.rescore_result(compute, decoded.target_result, request.context, &mut self.adaptation);
        self.overlap_trimmer.trim_words(request.segment, &mut words);

        let mut interferers = Vec::new();
        for DecodedInterferer { interferer, result } in decoded.interferers {
            let interferer_words = match result {
                Some(result) => decoder.select_words(compute, result, request.context, learned_language),
                None => Vec::new(),
            };
            interferers.push((interferer, interferer_words));
        }
        let is_crosstalk = |word: &mut Word| {
            interferers
                .iter()
                .any(|(interferer, interferer_words)| interferer.is_crosstalk(&decoded.target, word, interferer_words))
        };
        let crosstalk_times = words.extract_if(.., is_crosstalk).map(|word| word.midpoint()).collect();
        let audio = decoded.unfiltered_audio.unwrap_or(decoded.target.audio);
        Revision { words, crosstalk_times, lattices, audio, audio_start: decoded.target.start }
    }
}
