//! Runs the clustering, and gives its groups the labels that change the fewest earlier ones.

use std::collections::{BTreeMap, BTreeSet};

use super::{LabelCorrection, SpeakerTracker};
use crate::diarization::clustering::{AffinityScorer, Cluster, ClusteringProblem, Group, Link, PhraseInput};
use crate::types::SpeakerId;

/// The phrases that are clustered again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Recent,
    WholeMeeting,
}

/// How strong the claim of one group to one label is.
#[derive(Default, PartialEq, PartialOrd)]
struct LabelClaim {
    is_confirmed: bool,
    /// A seed cannot be relabeled phrase by phrase, so its group must have its label or the one that replaces it.
    has_seed: bool,
    /// The speech in the group that has the label so far.
    seconds: f32,
}

struct LabelAssignment {
    /// The label of each group.
    labels: Vec<SpeakerId>,
    /// For each label that no group keeps, the label that replaces it.
    replacements: BTreeMap<SpeakerId, SpeakerId>,
}

impl SpeakerTracker {
    /// Clusters the phrases of `scope`, updates the labels and the speakers, and returns the changes.
    pub(super) fn recluster_phrases(&mut self, scope: Scope) -> Vec<LabelCorrection> {
        let first_index = if scope == Scope::Recent { self.frozen_count } else { 0 };
        let (seed_labels, groups) = self.find_groups(scope, first_index);
        let LabelAssignment { labels, replacements } = self.assign_labels(&groups, &seed_labels, first_index);

        let mut relabeled_segments = BTreeSet::new();
        for (group, &speaker) in groups.iter().zip(&labels) {
            for index in &group.phrase_indices {
                let phrase = &mut self.history[first_index + index];
                // A phrase whose old label is replaced by `speaker` is covered by that label's `Merged`.
                if phrase.speaker.replace(speaker).is_some_and(|old| *replacements.get(&old).unwrap_or(&old) != speaker)
                {
                    relabeled_segments.insert(phrase.segment_id);
                }
            }
        }
        let mut has_frozen_changed = scope == Scope::WholeMeeting;
        for (from, &into) in replacements.iter().filter(|(from, _)| self.frozen.contains_key(from)) {
            for phrase in self.history.range_mut(..first_index).filter(|phrase| phrase.speaker == Some(*from)) {
                phrase.speaker = Some(into);
            }
            if let Some(cluster) = self.archived.remove(from) {
                self.archived.entry(into).or_default().merge(&cluster);
            }
            has_frozen_changed = true;
        }
        if has_frozen_changed {
            self.recompute_speakers();
        } else {
            self.publish_speakers();
        }

        let mut corrections = self.report_relabeled_segments(relabeled_segments);
        // A recognized name must not pass to the speaker that absorbs its label.
        for &speaker in replacements.keys() {
            let old_name = self.recognized_names.remove(&speaker);
            corrections.extend(old_name.map(|_| LabelCorrection::Recognized { speaker, name: None }));
        }
        corrections.extend(replacements.into_iter().map(|(from, into)| LabelCorrection::Merged { from, into }));
        corrections.extend(self.recognize_speakers());
        corrections
    }

    pub(super) fn report_relabeled_segments(&self, segment_ids: BTreeSet<usize>) -> Vec<LabelCorrection> {
        let report = |segment_id| LabelCorrection::Relabeled(self.get_segment_labels(segment_id));
        segment_ids.into_iter().map(report).collect()
    }

    /// Returns the label of each seed, and the groups. Their phrase indices count from `first_index`.
    fn find_groups(&self, scope: Scope, first_index: usize) -> (Vec<SpeakerId>, Vec<Group>) {
        let phrases = || self.history.range(first_index..);
        let mut seeds = if scope == Scope::Recent { self.frozen.clone() } else { self.archived.clone() };
        for speaker in phrases().filter(|phrase| phrase.is_fixed).filter_map(|phrase| phrase.speaker) {
            seeds.entry(speaker).or_default();
        }
        self.mark_confirmed(&mut seeds);
        let (seed_labels, seeds): (Vec<SpeakerId>, Vec<Cluster>) = seeds.into_iter().unzip();
        let mut last_indices = BTreeMap::new();
        let inputs = phrases().enumerate().map(|(index, phrase)| PhraseInput {
            link: last_indices
                .insert(phrase.cluster.track_spans[0].track, index)
                .map(|previous_index| Link { previous_index, score: phrase.link_score }),
            cluster: &phrase.cluster,
            switch_penalty: phrase.switch_penalty,
            seed_index: seed_labels.iter().position(|label| phrase.is_fixed && phrase.speaker == Some(*label)),
        });
        let problem = ClusteringProblem {
            scorer: AffinityScorer::new(&self.state.normalizer),
            seeds,
            phrases: inputs.collect(),
            min_count: self.state.speaker_count.filter(|_| scope == Scope::WholeMeeting).unwrap_or(0),
            max_count: self.state.get_max_speakers(),
        };
        let groups = problem.solve();
        (seed_labels, groups)
    }

    /// Matches the existing labels to `groups` greedily by their claims, and allocates labels for the other groups.
    fn assign_labels(&mut self, groups: &[Group], seed_labels: &[SpeakerId], first_index: usize) -> LabelAssignment {
        let mut claims: BTreeMap<(SpeakerId, usize), LabelClaim> = BTreeMap::new();
        for (group_index, group) in groups.iter().enumerate() {
            for speaker in group.seed_indices.iter().map(|index| seed_labels[*index]) {
                let seconds = self.frozen.get(&speaker).map_or(0.0, |cluster| cluster.embedding.seconds());
                let is_confirmed = self.confirmed_speakers.contains(&speaker);
                claims.insert((speaker, group_index), LabelClaim { is_confirmed, has_seed: true, seconds });
            }
            for phrase in group.phrase_indices.iter().map(|index| &self.history[first_index + index]) {
                if let Some(speaker) = phrase.speaker {
                    claims.entry((speaker, group_index)).or_default().seconds += phrase.cluster.embedding.seconds();
                }
            }
        }
        let mut claims: Vec<_> = claims.into_iter().collect();
        claims.sort_by(|(_, a), (_, b)| b.partial_cmp(a).expect("durations are finite"));

        let mut labels = vec![None; groups.len()];
        for &((speaker, group_index), _) in &claims {
            let is_seed_elsewhere = seed_labels.contains(&speaker)
                && groups[group_index].seed_indices.iter().all(|index| seed_labels[*index] != speaker);
            if !labels.contains(&Some(speaker)) && !is_seed_elsewhere {
                labels[group_index].get_or_insert(speaker);
            }
        }
        // New labels are numbered in the order in which their speakers first spoke.
        let mut unlabeled: Vec<usize> = (0..groups.len()).filter(|index| labels[*index].is_none()).collect();
        unlabeled.sort_by_key(|index| groups[*index].phrase_indices.iter().min());
        for index in unlabeled {
            labels[index] = Some(self.allocate_label());
        }
        let labels: Vec<SpeakerId> = labels.into_iter().flatten().collect();

        let mut replacements = BTreeMap::new();
        for ((speaker, group_index), _) in claims.into_iter().filter(|((speaker, _), _)| !labels.contains(speaker)) {
            replacements.entry(speaker).or_insert(labels[group_index]);
        }
        LabelAssignment { labels, replacements }
    }
}
