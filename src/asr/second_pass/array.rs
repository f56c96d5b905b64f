//! Separates the speakers of a microphone array segment by WPE and mask-based MVDR, and refines its boundaries.

use std::ops::Range;

use super::SecondPassSettings;
use super::crosstalk::{Interferer, find_overlap};
use super::signal::{SeparatedSignal, Separation};
use crate::array::{MaskGuide, Spectrogram, TimeFrequencyMasks, beamform_mvdr, delay_and_sum, dereverberate};
use crate::dsp::{HOP, HOP_TIME};
use crate::frontend::{Segment, TalkerLocation};
use crate::nn::Compute;
use crate::types::{Time, Turn};

/// The target speaker's class in the masks. The interferers follow it.
const TARGET_CLASS: usize = 0;
/// The fraction of an interferer's mask weight that the masks wrongly assign to the target.
const MASK_LEAKAGE: f32 = 0.1;
/// The target is active at a hop if its mean mask weight within `SMOOTHING_RADIUS_HOPS` is above the threshold.
const ACTIVITY_THRESHOLD: f32 = 0.1;
const SMOOTHING_RADIUS_HOPS: usize = 2;
/// A boundary is not extended across a longer pause.
const MAX_PAUSE_HOPS: usize = 20;
const PADDING_HOPS: usize = 14;

/// Returns the signals of the target speaker and the interferers.
///
/// `microphones` are the channels to use, and `locations` are the known speaker locations with their TDOAs.
pub fn separate_speakers(
    compute: Compute,
    settings: &SecondPassSettings,
    segment: &Segment,
    microphones: &[usize],
    locations: &[TalkerLocation],
) -> Separation {
    let mut spectrogram = Spectrogram::new(compute, &segment.samples, segment.channel_count, microphones);
    if settings.dereverberate {
        dereverberate(compute, &mut spectrogram);
    }
    let to_hop = |time: Time| (time - segment.origin).min(segment.duration()).samples() / HOP;
    let to_hops = |span: Range<Time>| to_hop(span.start)..to_hop(span.end);
    let to_time = |hop: usize| segment.origin + HOP_TIME * hop;

    let target_turn = segment.turns[0].id;
    // A target whose track no longer exists has no TDOAs, so only the first microphone is used to steer toward it.
    let fallback_location = TalkerLocation {
        tracks: vec![target_turn.track],
        delays: (0..microphones.len()).map(|index| if index == 0 { 0.0 } else { f32::NAN }).collect(),
    };
    let has_target = |location: &TalkerLocation| location.tracks.contains(&target_turn.track);
    let target_location = locations.iter().find(|location| has_target(location)).unwrap_or(&fallback_location);
    let allowed_hops = to_hops(segment.get_max_span(&target_location.tracks));
    let turn_hops = to_hops(segment.span());
    let initial_hops = turn_hops.start.max(allowed_hops.start).min(turn_hops.end)..turn_hops.end;
    if !settings.separate {
        let audio = delay_and_sum(&spectrogram, &target_location.delays, initial_hops.clone());
        return Separation::without_masks(to_time(initial_hops.start), audio);
    }

    // Indexed by mask class.
    let mut active_locations = vec![target_location];
    active_locations
        .extend(locations.iter().filter(|location| !has_target(location) && find_turns(segment, location).count() > 0));
    let guides: Vec<MaskGuide> = active_locations
        .iter()
        .map(|location| MaskGuide {
            delays: location.delays.clone(),
            active_hops: find_turns(segment, location).map(|turn| to_hops(turn.id.start..turn.end)).collect(),
        })
        .collect();
    let masks = TimeFrequencyMasks::estimate(compute, &spectrogram, &guides);
    let extract_signal = |class: usize, hops: Range<usize>| SeparatedSignal {
        start: to_time(hops.start),
        audio: beamform_mvdr(compute, &spectrogram, &masks, class, hops.clone()),
        mask_weights: hops.map(|hop| masks.get_mean_weight(class, hop)).collect(),
    };

    let interferer_classes = TARGET_CLASS + 1..active_locations.len();
    let target_hops = if settings.refine_edges {
        let compute_target_weight = |hop: usize| {
            let interferer_weight =
                interferer_classes.clone().map(|class| masks.get_mean_weight(class, hop)).fold(0.0, f32::max);
            masks.get_mean_weight(TARGET_CLASS, hop) - MASK_LEAKAGE * interferer_weight
        };
        let hop_count = segment.duration().samples() / HOP;
        let target_weights: Vec<f32> = (0..hop_count).map(compute_target_weight).collect();
        refine_boundaries(&target_weights, initial_hops, allowed_hops)
    } else {
        initial_hops
    };

    let mut interferers = Vec::new();
    if settings.crosstalk {
        let target_span = to_time(target_hops.start)..to_time(target_hops.end);
        for class in interferer_classes {
            for turn in find_turns(segment, active_locations[class]) {
                if let Some(overlap) = find_overlap(turn, &target_span) {
                    let signal = extract_signal(class, to_hops(overlap));
                    interferers.push(Interferer { signal, started_first: turn.id < target_turn });
                }
            }
        }
    }
    Separation { target: extract_signal(TARGET_CLASS, target_hops), interferers }
}

/// Returns the turns in `segment` of the tracks at `location`.
fn find_turns<'a>(segment: &'a Segment, location: &'a TalkerLocation) -> impl Iterator<Item = &'a Turn> {
    segment.turns.iter().chain(&segment.other_turns).filter(|turn| location.tracks.contains(&turn.id.track))
}

/// Shrinks `initial_hops` to the target's activity, extends it within `allowed_hops` for as long as the activity
/// continues, and pads it. `target_weights` has the target's mask weight at each hop of the segment.
fn refine_boundaries(target_weights: &[f32], initial_hops: Range<usize>, allowed_hops: Range<usize>) -> Range<usize> {
    let is_active = |hop: &usize| {
        let window_start = hop.saturating_sub(SMOOTHING_RADIUS_HOPS);
        let window_end = (hop + SMOOTHING_RADIUS_HOPS + 1).min(target_weights.len());
        let window = &target_weights[window_start..window_end];
        window.iter().sum::<f32>() > ACTIVITY_THRESHOLD * window.len() as f32
    };
    let Some(mut first) = initial_hops.clone().find(is_active) else { return initial_hops };
    let mut last = initial_hops.clone().rfind(is_active).unwrap_or(first);
    while let Some(earlier) = (first.saturating_sub(MAX_PAUSE_HOPS).max(allowed_hops.start)..first).find(is_active) {
        first = earlier;
    }
    while let Some(later) = (last + 1..(last + MAX_PAUSE_HOPS).min(allowed_hops.end)).rfind(is_active) {
        last = later;
    }
    let start = first.saturating_sub(PADDING_HOPS).max(allowed_hops.start.min(initial_hops.start));
    let end = (last + PADDING_HOPS).min(allowed_hops.end.max(initial_hops.end));
    start..end
}
