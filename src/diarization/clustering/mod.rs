//! Clusters phrases into speakers: agglomeration finds the speakers, and a Viterbi pass then assigns every phrase.

mod affinity;
mod agglomeration;
mod viterbi;

use std::collections::BTreeMap;

pub use affinity::{AffinityScorer, CANNOT_LINK, Cluster, MUST_LINK, TrackSpan};
pub use agglomeration::{Group, Link, agglomerate_groups};
use viterbi::{ViterbiStep, find_best_path};

use super::MAX_SPEAKERS;
use crate::types::TrackId;

/// Agglomeration takes cubic time, so more groups than this are first reduced block by block.
const MAX_BLOCK_GROUPS: usize = 2 * MAX_SPEAKERS;

/// The thresholds that are tried in turn, as fractions of the usual one, until there are enough speakers.
const THRESHOLD_FACTORS: [f32; 6] = [1.0, 0.8, 0.6, 0.4, 0.2, 0.0];

pub struct PhraseInput<'a> {
    pub cluster: &'a Cluster,
    pub switch_penalty: f32,
    pub link: Option<Link>,
    /// The index of the seed that the phrase must stay with, if any.
    pub seed_index: Option<usize>,
}

impl PhraseInput<'_> {
    fn get_track(&self) -> TrackId {
        self.cluster.track_spans[0].track
    }
}

pub struct ClusteringProblem<'a> {
    pub scorer: AffinityScorer<'a>,
    /// Speakers that exist already. Each is in one of the results, whole.
    pub seeds: Vec<Cluster>,
    /// The phrases of each track are in the order of their time.
    pub phrases: Vec<PhraseInput<'a>>,
    /// The bounds on the number of speakers.
    pub min_count: usize,
    pub max_count: usize,
}

impl ClusteringProblem<'_> {
    /// Returns one group for each speaker. Every seed and every phrase is in exactly one.
    pub fn solve(mut self) -> Vec<Group> {
        // Forbidding merges would leave single outliers as the missing speakers. A stricter threshold finds real ones,
        // so that comes first.
        let min_count = std::mem::take(&mut self.min_count);
        for threshold_factor in THRESHOLD_FACTORS {
            self.scorer.threshold_factor = threshold_factor;
            let groups = self.find_speakers();
            if groups.len() >= min_count {
                return groups;
            }
        }
        self.min_count = min_count;
        self.find_speakers()
    }

    fn find_speakers(&self) -> Vec<Group> {
        let mut free_groups = Vec::new();
        for (index, phrase) in self.phrases.iter().enumerate().filter(|(_, phrase)| phrase.seed_index.is_none()) {
            free_groups.push(Group::from_phrase(index, phrase.cluster, phrase.link));
        }
        let mut groups: Vec<Group> = (0..self.seeds.len()).map(|index| self.create_group(vec![index])).collect();
        for (index, phrase) in self.phrases.iter().enumerate() {
            if let Some(seed_index) = phrase.seed_index {
                groups[seed_index].add_phrase(index, phrase.cluster, phrase.link);
            }
        }
        groups.extend(reduce_groups(self.scorer, free_groups, self.min_count));

        // Fragments must not count toward the maximum, so it applies only once they have been assigned.
        for max_count in [usize::MAX, self.max_count] {
            groups = agglomerate_groups(self.scorer, groups, self.min_count, max_count);
            groups = self.assign_phrases(&self.select_speakers(groups));
        }
        groups
    }

    fn create_group(&self, seed_indices: Vec<usize>) -> Group {
        let mut cluster = Cluster::default();
        for &index in &seed_indices {
            cluster.merge(&self.seeds[index]);
        }
        Group { cluster, seed_indices, ..Group::default() }
    }

    /// Removes the groups that are too small to be a speaker.
    fn select_speakers(&self, mut groups: Vec<Group>) -> Vec<Group> {
        groups.sort_by(|a, b| b.cluster.qualifying_seconds.total_cmp(&a.cluster.qualifying_seconds));
        let (mut speakers, fragments): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| group.has_min_duration(self.scorer) || !group.seed_indices.is_empty());
        for fragment in fragments {
            let has_words = fragment.cluster.qualifying_seconds > 0.0;
            // A channel is certainly somebody. A direction may be a noise or a reflection, so it must also have words.
            let has_own_track = fragment.cluster.track_spans.iter().any(|own| {
                let mut others = speakers.iter().flat_map(|speaker| &speaker.cluster.track_spans);
                (has_words || !own.track.is_direction()) && !others.any(|other| own.may_share_microphone(other))
            });
            let cannot_link =
                |speaker: &Group| self.scorer.compute_affinity(&speaker.cluster, &fragment.cluster) == CANNOT_LINK;
            if has_own_track || has_words && speakers.len() < self.min_count || speakers.iter().all(cannot_link) {
                speakers.push(fragment);
            }
        }
        speakers
    }

    /// Gives each phrase to one of `speakers`. Returns the resulting groups that are not empty.
    fn assign_phrases(&self, speakers: &[Group]) -> Vec<Group> {
        let mut current_speakers = vec![None; self.phrases.len()];
        let mut is_fixed: Vec<bool> = self.phrases.iter().map(|phrase| phrase.seed_index.is_some()).collect();
        for (speaker_index, speaker) in speakers.iter().enumerate() {
            for &index in &speaker.phrase_indices {
                current_speakers[index] = Some(speaker_index);
            }
            // With a known number of speakers, each keeps its longest phrase so that none disappears.
            let get_seconds = |index: &&usize| self.phrases[**index].cluster.qualifying_seconds;
            if speakers.len() <= self.min_count
                && let Some(&index) =
                    speaker.phrase_indices.iter().max_by(|a, b| get_seconds(a).total_cmp(&get_seconds(b)))
            {
                is_fixed[index] = true;
            }
        }
        let mut indices_by_track: BTreeMap<TrackId, Vec<usize>> = BTreeMap::new();
        for (index, phrase) in self.phrases.iter().enumerate() {
            indices_by_track.entry(phrase.get_track()).or_default().push(index);
        }

        let mut groups: Vec<Group> =
            speakers.iter().map(|speaker| self.create_group(speaker.seed_indices.clone())).collect();
        for indices in indices_by_track.values() {
            let create_step = |&index: &usize| {
                let phrase = &self.phrases[index];
                let score_speaker = |(speaker_index, speaker): (usize, &Group)| match (
                    current_speakers[index] == Some(speaker_index),
                    is_fixed[index],
                ) {
                    (true, true) => MUST_LINK,
                    (false, true) => CANNOT_LINK,
                    (true, false) => self.score_membership(phrase.cluster, &speaker.cluster),
                    (false, false) => self.scorer.compute_affinity(phrase.cluster, &speaker.cluster),
                };
                let scores = speakers.iter().enumerate().map(score_speaker).collect();
                ViterbiStep { scores, switch_penalty: phrase.switch_penalty }
            };
            let path = find_best_path(&indices.iter().map(create_step).collect::<Vec<_>>());
            for (&index, speaker_index) in indices.iter().zip(path) {
                groups[speaker_index].add_phrase(index, self.phrases[index].cluster, self.phrases[index].link);
            }
        }
        groups.retain(|group| !group.seed_indices.is_empty() || !group.phrase_indices.is_empty());
        groups
    }

    /// Returns the affinity of `phrase` with the rest of `speaker`, of which it is a part.
    fn score_membership(&self, phrase: &Cluster, speaker: &Cluster) -> f32 {
        let mut rest = speaker.clone();
        rest.embedding -= &phrase.embedding;
        self.scorer.compute_affinity(phrase, &rest)
    }
}

/// Agglomerates blocks of consecutive `groups` until at most `MAX_BLOCK_GROUPS` are left. It takes linear time.
pub fn reduce_groups(scorer: AffinityScorer, mut groups: Vec<Group>, min_count: usize) -> Vec<Group> {
    while groups.len() > MAX_BLOCK_GROUPS {
        let mut remaining = std::mem::take(&mut groups).into_iter();
        while remaining.len() > 0 {
            let block = remaining.by_ref().take(MAX_BLOCK_GROUPS).collect();
            groups.extend(agglomerate_groups(scorer, block, min_count.min(MAX_SPEAKERS - 1), MAX_SPEAKERS));
        }
    }
    groups
}
