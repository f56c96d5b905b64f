//! Applies the clustering's corrections to a transcript, and tells the clustering what people have decided.

use super::Transcript;
use crate::diarization::{Assignment, LabelCorrection, ManualLabels, SegmentLabels};
use crate::transcript::{EventPayload, Utterance, UtteranceState};
use crate::types::{SpeakerId, Word};

impl Transcript {
    /// Returns the speakers that a person has named or given utterances to, and those utterances.
    pub fn get_manual_labels(&self) -> ManualLabels {
        let mut labels = ManualLabels { speakers: self.speakers.list_manually_named(), assignments: Vec::new() };
        for utterance in self.attributed_ids.iter().filter_map(|id| self.log.get_utterance(*id)) {
            let Utterance { id, speaker, start, end, .. } = *utterance;
            labels.speakers.insert(speaker);
            if let Some(segment_id) = self.segments.get_segment_id(id) {
                labels.assignments.push(Assignment { segment_id, span: start..end, speaker });
            }
        }
        labels
    }

    pub(super) fn apply_correction(&mut self, correction: LabelCorrection) -> Vec<EventPayload> {
        match correction {
            LabelCorrection::Relabeled(labels) => self.relabel_segment(&labels),
            LabelCorrection::Merged { from, into } => self.apply_automatic_merge(from, into),
            LabelCorrection::Recognized { speaker, name } => {
                let is_merged = self.speakers.resolve(speaker) != speaker;
                if is_merged || !self.speakers.set_recognized_name(speaker, name) {
                    return Vec::new();
                }
                self.announce_speaker(speaker, None)
            }
        }
    }

    /// Splits and joins the utterances of a segment so that they follow `labels`. Those that a person has changed stay.
    fn relabel_segment(&mut self, labels: &SegmentLabels) -> Vec<EventPayload> {
        let segment_id = labels.segment_id;
        let mut payloads = Vec::new();
        let mut unedited = Vec::new();
        for id in self.segments.remove(segment_id) {
            if self.edited_ids.contains(&id) || self.attributed_ids.contains(&id) {
                payloads.extend(self.regroup_words(&std::mem::take(&mut unedited), labels));
                self.segments.push(segment_id, id);
            } else {
                unedited.extend(self.log.get_utterance(id).cloned());
            }
        }
        payloads.extend(self.regroup_words(&unedited, labels));
        payloads
    }

    /// Makes one utterance of each speaker's run of words in `old`, which are consecutive. Returns those that changed.
    fn regroup_words(&mut self, old: &[Utterance], labels: &SegmentLabels) -> Vec<EventPayload> {
        let mut words: Vec<(SpeakerId, &Utterance, &Word)> = Vec::new();
        for utterance in old {
            for word in &utterance.words {
                words.push((self.speakers.resolve(labels.get_speaker_at(word.start)), utterance, word));
            }
        }
        let mut payloads = Vec::new();
        for group in words.chunk_by(|previous, next| previous.0 == next.0) {
            let (speaker, first_source, _) = group[0];
            let group_words: Vec<Word> = group.iter().map(|(_, _, word)| (*word).clone()).collect();
            // An old utterance passes its id on to the group that has its first word.
            let mut predecessors =
                group.iter().filter(|(_, old, word)| std::ptr::eq(*word, &old.words[0])).map(|(_, old, _)| *old);
            let (id, mut replaces) = match predecessors.next() {
                Some(old) => (old.id, old.replaces.clone()),
                None => (self.allocate_id(), Vec::new()),
            };
            replaces.extend(predecessors.flat_map(|old| old.replaces.iter().copied().chain([old.id])));
            self.segments.push(labels.segment_id, id);
            if first_source.speaker != speaker || first_source.words != group_words {
                let new = self.create_utterance(speaker, UtteranceState::Revised, first_source.bearing, group_words);
                payloads.extend(new.map(|new| EventPayload::Utterance(Utterance { id, replaces, ..new })));
            }
        }
        payloads
    }

    /// Ignores the merge if the two have different names that were not recognized from their voices, or if a person
    /// has assigned an utterance to `from` or has merged it already.
    fn apply_automatic_merge(&mut self, from: SpeakerId, into: SpeakerId) -> Vec<EventPayload> {
        if self.speakers.resolve(from) != from {
            return Vec::new();
        }
        let into = self.speakers.resolve(into);
        let names = self.speakers.get_given_name(from).zip(self.speakers.get_given_name(into));
        let mut attributed = self.attributed_ids.iter().filter_map(|id| self.log.get_utterance(*id));
        if names.is_some_and(|(first, second)| first != second) || attributed.any(|utterance| utterance.speaker == from)
        {
            return Vec::new();
        }
        self.merge_speakers(from, into)
    }
}
