//! The stateless part of the second pass: separation, noise reduction, encoding and search.

use rayon::prelude::*;

use super::crosstalk::Interferer;
use super::signal::{SeparatedSignal, Separation};
use super::{SecondPassSettings, array, headsets};
use crate::asr::decode::{BiasingContext, Clip, DecodeMode, DecodeRequest, DecodeResult, Decoder};
use crate::dsp;
use crate::frontend::{ExtractionSpec, Segment};
use crate::nn::Compute;

/// After beamforming with more microphones, the Wiener filter gives no measurable gain.
const MAX_WIENER_MICROPHONES: usize = 2;

#[derive(Clone, Copy)]
pub struct SegmentRequest<'a> {
    pub segment: &'a Segment,
    pub context: &'a BiasingContext,
}

/// The separated signals and the search results of one segment, before rescoring.
pub struct DecodedSegment {
    /// The target speaker's signal after noise reduction.
    pub(super) target: SeparatedSignal,
    /// The audio of `target` before noise reduction, if that changed it.
    pub(super) unfiltered_audio: Option<Vec<f32>>,
    pub(super) target_result: DecodeResult,
    pub(super) interferers: Vec<DecodedInterferer>,
}

pub(super) struct DecodedInterferer {
    pub interferer: Interferer,
    /// `None` if the interferer does not correlate with the target, so that its words are not needed.
    pub result: Option<DecodeResult>,
}

/// The signals of one segment, ready for the decoder.
struct PreparedSegment {
    target: SeparatedSignal,
    unfiltered_audio: Option<Vec<f32>>,
    interferers: Vec<PreparedInterferer>,
}

struct PreparedInterferer {
    interferer: Interferer,
    needs_decoding: bool,
}

/// Separates and decodes `requests` in one batch. Returns one result for each, which depends on no other request.
pub fn decode_segments(
    compute: Compute,
    decoder: &Decoder,
    settings: &SecondPassSettings,
    requests: &[SegmentRequest],
) -> Vec<DecodedSegment> {
    let prepared_segments: Vec<PreparedSegment> = requests
        .par_iter()
        .with_max_len(1)
        .map(|request| prepare_segment(compute, settings, request.segment))
        .collect();

    let mut target_requests = Vec::new();
    let mut interferer_requests = Vec::new();
    for (&SegmentRequest { segment, context }, prepared) in requests.iter().zip(&prepared_segments) {
        let clip = prepared.target.as_clip();
        target_requests.push(DecodeRequest {
            clip,
            encoding: segment.find_first_pass_encoding(clip.start, clip.audio),
            context,
        });
        for PreparedInterferer { interferer, needs_decoding } in &prepared.interferers {
            if *needs_decoding {
                interferer_requests.push(DecodeRequest { clip: interferer.signal.as_clip(), encoding: None, context });
            }
        }
    }
    let target_results = decoder.decode_batch(compute, DecodeMode::SecondPass, &target_requests);
    let mut interferer_results = decoder.decode_batch(compute, DecodeMode::Final, &interferer_requests).into_iter();

    let mut decoded_segments = Vec::with_capacity(requests.len());
    for (prepared, target_result) in prepared_segments.into_iter().zip(target_results) {
        let mut interferers = Vec::new();
        for PreparedInterferer { interferer, needs_decoding } in prepared.interferers {
            let result = if needs_decoding { interferer_results.next() } else { None };
            interferers.push(DecodedInterferer { interferer, result });
        }
        decoded_segments.push(DecodedSegment {
            target: prepared.target,
            unfiltered_audio: prepared.unfiltered_audio,
            target_result,
            interferers,
        });
    }
    decoded_segments
}

fn prepare_segment(compute: Compute, settings: &SecondPassSettings, segment: &Segment) -> PreparedSegment {
    let Separation { mut target, mut interferers } = separate_speakers(compute, settings, segment);
    if !settings.crosstalk {
        interferers.clear();
    }
    let interferers = interferers
        .into_iter()
        .map(|interferer| PreparedInterferer { needs_decoding: interferer.may_leak_into(&target), interferer })
        .collect();

    let is_large_array = matches!(
        &segment.extraction,
        ExtractionSpec::Array { microphones, .. } if microphones.len() > MAX_WIENER_MICROPHONES
    );
    let mut unfiltered_audio = None;
    if settings.wiener
        && !is_large_array
        && let Some(filtered_audio) = dsp::apply_wiener_filter(&target.audio)
    {
        unfiltered_audio = Some(std::mem::replace(&mut target.audio, filtered_audio));
    }
    PreparedSegment { target, unfiltered_audio, interferers }
}

fn separate_speakers(compute: Compute, settings: &SecondPassSettings, segment: &Segment) -> Separation {
    match &segment.extraction {
        ExtractionSpec::Channel(channel) => {
            let samples = segment.extract_channel(*channel);
            let clip = Clip { audio: &samples, start: segment.origin }.slice(segment.get_span_with_overlap());
            Separation::without_masks(clip.start, clip.audio.into())
        }
        ExtractionSpec::Headsets { channel_tracks, crosstalk_model } => {
            headsets::separate_speakers(segment, channel_tracks, crosstalk_model)
        }
        ExtractionSpec::Array { microphones, locations } => {
            array::separate_speakers(compute, settings, segment, microphones, locations)
        }
    }
}
