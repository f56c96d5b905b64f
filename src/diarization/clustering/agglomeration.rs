//! Agglomerative clustering, which merges the pair with the highest affinity first.

use std::collections::HashMap;

use ndarray::Array2;

use super::{AffinityScorer, CANNOT_LINK, Cluster, MUST_LINK};

/// The links between two groups add up over a long meeting, but their errors are not independent.
const MAX_LINK_SCORE: f32 = 1.0;

/// Evidence about whether a phrase has the speaker of the phrase at `previous_index`.
#[derive(Clone, Copy)]
pub struct Link {
    pub previous_index: usize,
    pub score: f32,
}

/// A cluster, and the indices of the seeds and the phrases that it consists of.
#[derive(Clone, Default)]
pub struct Group {
    pub cluster: Cluster,
    pub seed_indices: Vec<usize>,
    pub phrase_indices: Vec<usize>,
    pub links: Vec<Link>,
}

impl Group {
    pub fn from_phrase(index: usize, cluster: &Cluster, link: Option<Link>) -> Self {
        let mut group = Self::default();
        group.add_phrase(index, cluster, link);
        group
    }

    pub fn add_phrase(&mut self, index: usize, cluster: &Cluster, link: Option<Link>) {
        self.cluster.merge(cluster);
        self.phrase_indices.push(index);
        self.links.extend(link);
    }

    /// Returns whether the group has enough speech to be a speaker of its own.
    pub fn has_min_duration(&self, scorer: AffinityScorer) -> bool {
        self.cluster.qualifying_seconds >= scorer.normalizer.get_min_speaker_seconds()
    }

    fn merge(&mut self, other: Self) {
        self.cluster.merge(&other.cluster);
        self.seed_indices.extend(other.seed_indices);
        self.phrase_indices.extend(other.phrase_indices);
        self.links.extend(other.links);
    }
}

/// Merges `groups` while any pair has a positive affinity.
///
/// There are at most `max_count` results, unless more are confirmed. At least `min_count` of them have the minimum duration, if
/// `groups` allow it.
pub fn agglomerate_groups(
    scorer: AffinityScorer,
    mut groups: Vec<Group>,
    min_count: usize,
    max_count: usize,
) -> Vec<Group> {
    let mut remaining: Vec<usize> = (0..groups.len()).collect();
    let mut link_scores = sum_link_scores(&groups);
    let compute_affinity = |a: &Group, b: &Group, link_score: f32| {
        scorer.compute_affinity(&a.cluster, &b.cluster) + link_score.clamp(-MAX_LINK_SCORE, MAX_LINK_SCORE)
    };
    // Only the upper triangle is used.
    let mut affinities = Array2::from_shape_fn(link_scores.dim(), |(a, b)| {
        if a < b { compute_affinity(&groups[a], &groups[b], link_scores[[a, b]]) } else { CANNOT_LINK }
    });
    loop {
        let qualified_count = remaining.iter().filter(|&&index| groups[index].has_min_duration(scorer)).count();
        let can_merge = |&(a, b): &(usize, usize)| {
            let would_leave_too_few = qualified_count <= min_count
                && groups[a].has_min_duration(scorer)
                && groups[b].has_min_duration(scorer);
            let are_confirmed = groups[a].cluster.is_confirmed && groups[b].cluster.is_confirmed;
            !are_confirmed && (!would_leave_too_few || affinities[[a, b]] >= MUST_LINK - MAX_LINK_SCORE)
        };
        let pairs = remaining.iter().enumerate().flat_map(|(rank, &b)| remaining[..rank].iter().map(move |&a| (a, b)));
        let best_pair = pairs.filter(can_merge).max_by(|x, y| affinities[*x].total_cmp(&affinities[*y]));
        let Some((target, source)) = best_pair.filter(|&pair| affinities[pair] > 0.0 || remaining.len() > max_count)
        else {
            return remaining.into_iter().map(|index| std::mem::take(&mut groups[index])).collect();
        };
        let source_group = std::mem::take(&mut groups[source]);
        groups[target].merge(source_group);
        remaining.retain(|index| *index != source);
        for &other in &remaining {
            let link_score = link_scores[[target, other]] + link_scores[[source, other]];
            link_scores[[target, other]] = link_score;
            link_scores[[other, target]] = link_score;
            affinities[[target.min(other), target.max(other)]] =
                compute_affinity(&groups[target], &groups[other], link_score);
        }
    }
}

/// Returns the symmetric matrix of the total score of the links between each two of `groups`.
fn sum_link_scores(groups: &[Group]) -> Array2<f32> {
    let mut group_indices = HashMap::new();
    for (group_index, group) in groups.iter().enumerate() {
        group_indices.extend(group.phrase_indices.iter().map(|phrase_index| (*phrase_index, group_index)));
    }
    let mut scores = Array2::zeros((groups.len(), groups.len()));
    for (group_index, group) in groups.iter().enumerate() {
        for link in &group.links {
            if let Some(&other_index) = group_indices.get(&link.previous_index) {
                scores[[group_index, other_index]] += link.score;
            }
        }
    }
    &scores + &scores.t()
}
