//! Maps between the second pass's segments and the utterances that they became.

use std::collections::HashMap;

#[derive(Default)]
pub struct SegmentIndex {
    /// The utterance ids of each segment, in the order of their words. Some may have been deleted.
    utterance_ids: HashMap<usize, Vec<u64>>,
    segment_ids: HashMap<u64, usize>,
}

impl SegmentIndex {
    pub fn get_segment_id(&self, utterance_id: u64) -> Option<usize> {
        self.segment_ids.get(&utterance_id).copied()
    }

    pub fn push(&mut self, segment_id: usize, utterance_id: u64) {
        self.utterance_ids.entry(segment_id).or_default().push(utterance_id);
        self.segment_ids.insert(utterance_id, segment_id);
    }

    /// Adds `new_id` to the segment of `previous_id`, if that has one.
    pub fn insert_after(&mut self, previous_id: u64, new_id: u64) {
        let Some(segment_id) = self.get_segment_id(previous_id) else { return };
        let ids = self.utterance_ids.entry(segment_id).or_default();
        let index = ids.iter().rposition(|id| *id == previous_id).map_or(ids.len(), |index| index + 1);
        ids.insert(index, new_id);
        self.segment_ids.insert(new_id, segment_id);
    }

    /// Removes a segment, and returns its utterance ids.
    pub fn remove(&mut self, segment_id: usize) -> Vec<u64> {
        let ids = self.utterance_ids.remove(&segment_id).unwrap_or_default();
        for id in &ids {
            self.segment_ids.remove(id);
        }
        ids
    }
}
