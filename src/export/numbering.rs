//! Numbers an export's speakers by their first appearance.

use std::collections::BTreeMap;

use crate::transcript::Utterance;
use crate::types::SpeakerId;

/// Relabels `utterances`, which are in the order in which they were spoken, so that no number is skipped.
/// Returns the old label for each new one that differs from it.
pub fn renumber_speakers(utterances: &mut [Utterance]) -> BTreeMap<SpeakerId, SpeakerId> {
    let mut new_labels = BTreeMap::new();
    for utterance in utterances {
        let next_label = SpeakerId(new_labels.len() + 1);
        utterance.speaker = *new_labels.entry(utterance.speaker).or_insert(next_label);
    }
    new_labels.into_iter().filter(|(old, new)| old != new).map(|(old, new)| (new, old)).collect()
}
