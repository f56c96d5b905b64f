//! Learns from a person's corrections: the phrases that sound like a corrected one follow it to its new speaker.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{LabelCorrection, SpeakerTracker};
use crate::diarization::clustering::{AffinityScorer, Group, agglomerate_groups, reduce_groups};
use crate::types::{SpeakerId, Time};

/// A correction shows that a speaker may be two people, so their phrases are grouped with this stricter threshold.
const SPLIT_THRESHOLD_FACTOR: f32 = 0.6;
/// If more of a speaker's speech sounds like the corrected phrase, the voice does not explain the correction.
const MAX_FOLLOWING_FRACTION: f32 = 0.8;

/// What people have decided about a meeting's speakers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManualLabels {
    /// The speakers that have been named, or given an utterance.
    pub speakers: BTreeSet<SpeakerId>,
    pub assignments: Vec<Assignment>,
}

/// A person has given the words of a segment that lie in `span` to `speaker`.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub segment_id: usize,
    pub span: Range<Time>,
    pub speaker: SpeakerId,
}

/// How a correction has affected one phrase.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ManualState {
    #[default]
    None,
    Assigned(SpeakerId),
    /// It has followed the phrase that starts at `anchor_start`, away from `previous_speaker`.
    Propagated {
        anchor_start: Time,
        previous_speaker: SpeakerId,
    },
}

impl SpeakerTracker {
    pub(super) fn apply_manual_labels(&mut self, labels: &ManualLabels) -> Vec<LabelCorrection> {
        let old_speakers: Vec<_> = self.history.iter().map(|phrase| phrase.speaker).collect();
        let mut affected_speakers = &labels.speakers - &self.confirmed_speakers;
        for ((source, target), anchor_indices) in self.assign_phrases(&labels.assignments) {
            affected_speakers.extend([source, target]);
            self.propagate_correction(source, target, &anchor_indices);
        }
        self.confirmed_speakers.extend(&affected_speakers);
        self.state.last_label = labels.speakers.iter().map(|speaker| speaker.0).fold(self.state.last_label, usize::max);

        let mut relabeled_segments = BTreeSet::new();
        for (phrase, old_speaker) in self.history.iter_mut().zip(old_speakers) {
            phrase.is_fixed |= phrase.manual != ManualState::None
                || phrase.speaker.is_some_and(|speaker| affected_speakers.contains(&speaker));
            if phrase.speaker != old_speaker {
                relabeled_segments.insert(phrase.segment_id);
            }
        }
        self.recompute_speakers();
        self.report_relabeled_segments(relabeled_segments)
    }

    /// Applies the `assignments` that are new. Returns the indices of the phrases that have moved, by their old and
    /// their new speaker.
    fn assign_phrases(&mut self, assignments: &[Assignment]) -> BTreeMap<(SpeakerId, SpeakerId), Vec<usize>> {
        let mut moves: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for assignment in assignments {
            for index in self.find_segment(assignment.segment_id) {
                let phrase = &mut self.history[index];
                if assignment.span.contains(&phrase.get_span().start.midpoint(phrase.get_span().end)) {
                    phrase.manual = ManualState::Assigned(assignment.speaker);
                    if let Some(old) =
                        phrase.speaker.replace(assignment.speaker).filter(|old| *old != assignment.speaker)
                    {
                        phrase.cluster.detach_from_headset();
                        moves.entry((old, assignment.speaker)).or_default().push(index);
                    }
                }
            }
        }
        moves
    }

    /// Gives `target` the phrases of `source` that sound like the phrases at `anchor_indices`.
    fn propagate_correction(&mut self, source: SpeakerId, target: SpeakerId, anchor_indices: &[usize]) {
        // The earlier followers of an anchor go with it, which also undoes a correction whole.
        let anchor_starts: Vec<Time> =
            anchor_indices.iter().map(|index| self.history[*index].get_span().start).collect();
        let mut is_undo = false;
        for phrase in &mut self.history {
            if let ManualState::Propagated { anchor_start, previous_speaker } = phrase.manual
                && anchor_starts.contains(&anchor_start)
            {
                phrase.speaker = Some(target);
                if previous_speaker == target {
                    phrase.manual = ManualState::None;
                    is_undo = true;
                }
            }
        }
        if is_undo {
            return;
        }
        for index in self.find_similar_phrases(source, anchor_indices) {
            let phrase = &mut self.history[index];
            phrase.speaker = Some(target);
            phrase.manual = ManualState::Propagated { anchor_start: anchor_starts[0], previous_speaker: source };
        }
    }

    /// Groups the phrases of `source` and the anchors, and returns the others that share a group with an anchor.
    fn find_similar_phrases(&self, source: SpeakerId, anchor_indices: &[usize]) -> Vec<usize> {
        let is_free = |index: &usize| {
            let phrase = &self.history[*index];
            phrase.speaker == Some(source) && !matches!(phrase.manual, ManualState::Assigned(_))
        };
        let is_anchor = |index: &usize| anchor_indices.contains(index);
        let indices =
            (0..self.history.len()).filter(|index| self.history[*index].speaker == Some(source) || is_anchor(index));
        let groups = indices.map(|index| Group::from_phrase(index, &self.history[index].cluster, None)).collect();
        let scorer = AffinityScorer { normalizer: &self.state.normalizer, threshold_factor: SPLIT_THRESHOLD_FACTOR };
        let groups = agglomerate_groups(scorer, reduce_groups(scorer, groups, 0), 0, usize::MAX);

        // A lone "yeah" says too little about its voice to move other phrases.
        let can_propagate = |index: &usize| is_anchor(index) && self.history[*index].cluster.qualifying_seconds > 0.0;
        let (following, staying): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| group.phrase_indices.iter().any(can_propagate));
        let sum_seconds = |groups: &[Group]| groups.iter().map(|group| group.cluster.embedding.seconds()).sum::<f32>();
        let following_seconds = sum_seconds(&following);
        let is_split = staying.iter().any(|group| group.has_min_duration(scorer))
            && following_seconds < MAX_FOLLOWING_FRACTION * (following_seconds + sum_seconds(&staying));
        if !is_split {
            return Vec::new();
        }
        following.into_iter().flat_map(|group| group.phrase_indices).filter(is_free).collect()
    }
}
