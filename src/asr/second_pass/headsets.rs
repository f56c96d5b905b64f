//! Separates the speakers of a headset segment, with the latest estimate of the coupling between the channels.

use std::{collections::BTreeMap, ops::Range};

use super::crosstalk::{Interferer, find_overlap};
use super::signal::{SeparatedSignal, Separation};
use crate::dsp::{HOP, HOP_TIME};
use crate::frontend::Segment;
use crate::types::{Time, TrackId};
use crate::vad::{CrosstalkModel, CrosstalkSuppressor, SuppressedHop};

/// The level above the noise and the cross-talk at which a hop gets the mask weight 1.
const FULL_WEIGHT_EXCESS_DB: f32 = 6.0;

/// Another headset's turn that overlaps the segment.
struct InterferingTurn {
    channel: usize,
    overlap: Range<Time>,
    started_first: bool,
}

/// Returns the signals of the target speaker and the interferers. `channel_tracks` has the track of each channel.
pub fn separate_speakers(
    segment: &Segment,
    channel_tracks: &[TrackId],
    crosstalk_model: &CrosstalkModel,
) -> Separation {
    let target_turn = segment.turns[0].id;
    let find_channel = |track: TrackId| channel_tracks.iter().position(|channel_track| *channel_track == track);
    let target_channel = find_channel(target_turn.track).expect("the segment's track is one of `channel_tracks`");
    let interfering_turns: Vec<InterferingTurn> = segment
        .other_turns
        .iter()
        .filter(|turn| turn.id.track != target_turn.track)
        .filter_map(|turn| {
            Some(InterferingTurn {
                channel: find_channel(turn.id.track)?,
                overlap: find_overlap(turn, &segment.span())?,
                started_first: turn.id < target_turn,
            })
        })
        .collect();

    let channels = interfering_turns.iter().map(|turn| turn.channel).chain([target_channel]);
    let hops_by_channel = suppress_crosstalk(segment, crosstalk_model, channels);
    let extract_signal = |channel: usize, span: Range<Time>| {
        // The output is delayed by one hop.
        let hops = &hops_by_channel[&channel][1..];
        let to_hop_index = |time: Time| ((time - segment.origin).samples() / HOP).min(hops.len());
        let first_index = to_hop_index(span.start);
        let outputs = &hops[first_index..to_hop_index(span.end)];
        SeparatedSignal {
            start: segment.origin + HOP_TIME * first_index,
            audio: outputs.iter().flat_map(|output| output.samples).collect(),
            mask_weights: outputs.iter().map(|output| (output.excess_db / FULL_WEIGHT_EXCESS_DB).min(1.0)).collect(),
        }
    };
    let interferers = interfering_turns.into_iter().map(|turn| Interferer {
        signal: extract_signal(turn.channel, turn.overlap),
        started_first: turn.started_first,
    });
    Separation {
        target: extract_signal(target_channel, segment.get_span_with_overlap()),
        interferers: interferers.collect(),
    }
}

/// Runs the cross-talk suppressor over all of `segment`, and returns its output at every hop for each of `channels`.
fn suppress_crosstalk(
    segment: &Segment,
    crosstalk_model: &CrosstalkModel,
    channels: impl Iterator<Item = usize>,
) -> BTreeMap<usize, Vec<SuppressedHop>> {
    let mut suppressor = CrosstalkSuppressor::new(crosstalk_model.clone());
    let samples_per_hop = HOP * segment.channel_count;
    let mut samples = segment.samples.clone();
    samples.resize(samples.len().next_multiple_of(samples_per_hop), 0.0);
    // One more hop flushes the suppressor's delay.
    let silence = vec![0.0; samples_per_hop];
    let mut hops_by_channel: BTreeMap<usize, Vec<SuppressedHop>> =
        channels.map(|channel| (channel, Vec::new())).collect();
    for interleaved_hop in samples.chunks_exact(samples_per_hop).chain([&silence[..]]) {
        suppressor.push(interleaved_hop);
        for (channel, hops) in &mut hops_by_channel {
            hops.push(suppressor.suppress_crosstalk(*channel));
        }
    }
    hops_by_channel
}
