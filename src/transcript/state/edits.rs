//! Applies a person's edits to a transcript.

use std::sync::Arc;

use super::Transcript;
use crate::transcript::edit::{Edit, EditError, SpeakerChoice, UtteranceVersion, align_text};
use crate::transcript::{Event, EventPayload, RetractReason, Utterance, UtteranceState};
use crate::types::{SpeakerId, Word};

impl Transcript {
    /// Makes a person's change, which the recognizer will not undo.
    pub fn edit(&mut self, edit: Edit) -> Result<Vec<Arc<Event>>, EditError> {
        let payloads = match edit {
            Edit::Name { speaker, name } => {
                let speaker = self.find_speaker(speaker)?;
                self.speakers.mark_manually_named(speaker);
                self.name_speaker(speaker, name)
            }
            Edit::Merge { from, into } => self.merge_speakers(self.find_speaker(from)?, self.find_speaker(into)?),
            Edit::Unmerge { speaker, mut ids } => {
                ids.sort_unstable();
                ids.dedup();
                self.speakers.unmerge(speaker);
                self.attributed_ids.extend(&ids);
                [self.announce_speaker(speaker, None), self.relabel_utterances(ids.iter(), speaker)].concat()
            }
            Edit::Utterance { id, revision, text, speaker } => {
                let old = self.get_editable(UtteranceVersion { id, revision })?;
                match (text, speaker.map(|choice| self.choose_speaker(choice))) {
                    (Some(text), speaker) => self.replace_words(&old, align_text(&old.words, &text), speaker),
                    (None, Some(speaker)) => self.move_utterance(&old, speaker),
                    (None, None) => self.replace_words(&old, old.words.clone(), None),
                }
            }
            Edit::Move { mut utterances, speaker } => {
                utterances.sort_by_key(|utterance| utterance.id);
                utterances.dedup_by_key(|utterance| (utterance.id, utterance.revision));
                let old: Vec<Utterance> =
                    utterances.into_iter().map(|utterance| self.get_editable(utterance)).collect::<Result<_, _>>()?;
                let speaker = self.choose_speaker(speaker);
                old.iter().flat_map(|old| self.move_utterance(old, speaker)).collect()
            }
            Edit::Split { utterance, word_index, speaker } => {
                let old = self.get_editable(utterance)?;
                self.split_utterance(&old, word_index, speaker.map(|choice| self.choose_speaker(choice)))?
            }
            Edit::Join { utterance, other } if utterance.id == other.id => {
                return Err(EditError::InvalidJoin(other.id));
            }
            Edit::Join { utterance, other } => {
                self.join_utterances(self.get_editable(utterance)?, self.get_editable(other)?)
            }
            Edit::Restore { id, revision, words, speaker } => {
                let old = self.get_editable(UtteranceVersion { id, revision })?;
                self.replace_words(&old, words, speaker.map(|choice| self.choose_speaker(choice)))
            }
            Edit::Insert { words, speaker, bearing } => {
                let id = self.allocate_id();
                let utterance = self.create_utterance(speaker, UtteranceState::Edited, bearing, words);
                Vec::from_iter(utterance.map(|utterance| EventPayload::Utterance(Utterance { id, ..utterance })))
            }
        };
        Ok(self.append_all(payloads))
    }

    fn get_editable(&self, UtteranceVersion { id, revision }: UtteranceVersion) -> Result<Utterance, EditError> {
        match self.log.get_utterance(id) {
            None => Err(EditError::UnknownUtterance(id)),
            Some(utterance) if utterance.state == UtteranceState::Partial => Err(EditError::StillPartial(id)),
            Some(utterance) if utterance.revision != revision => {
                Err(EditError::RevisionConflict { id, current: utterance.revision, requested: revision })
            }
            Some(utterance) => Ok(utterance.clone()),
        }
    }

    fn choose_speaker(&self, choice: SpeakerChoice) -> SpeakerId {
        match choice {
            SpeakerChoice::Label(label) => self.speakers.resolve(label),
            SpeakerChoice::New => SpeakerId(self.get_last_speaker().0 + 1),
        }
    }

    fn move_utterance(&mut self, old: &Utterance, speaker: SpeakerId) -> Vec<EventPayload> {
        // The words of a final are still to be revised.
        if old.state == UtteranceState::Final {
            self.attributed_ids.insert(old.id);
            return self.relabel_utterances([old.id].iter(), speaker);
        }
        self.replace_words(old, old.words.clone(), Some(speaker))
    }

    fn split_utterance(
        &mut self,
        old: &Utterance,
        word_index: usize,
        speaker: Option<SpeakerId>,
    ) -> Result<Vec<EventPayload>, EditError> {
        if !(1..old.words.len()).contains(&word_index) {
            return Err(EditError::InvalidSplit { word_index, word_count: old.words.len() });
        }
        let (first_words, second_words) = old.words.split_at(word_index);
        let second = Utterance { id: self.allocate_id(), revision: 0, replaces: Vec::new(), ..old.clone() };
        self.segments.insert_after(old.id, second.id);
        if self.attributed_ids.contains(&old.id) {
            self.attributed_ids.insert(second.id);
        }
        let mut payloads = self.replace_words(old, first_words.into(), None);
        payloads.extend(self.replace_words(&second, second_words.into(), speaker));
        Ok(payloads)
    }

    fn join_utterances(&mut self, mut utterance: Utterance, other: Utterance) -> Vec<EventPayload> {
        let [first, second] = if other.start < utterance.start { [&other, &utterance] } else { [&utterance, &other] };
        let mut words = [&first.words[..], &second.words].concat();
        words.sort_by_key(|word| word.start);
        self.edited_ids.insert(other.id);
        utterance.replaces.extend(other.replaces.into_iter().chain([other.id]));
        self.replace_words(&utterance, words, None)
    }

    /// Gives `old` these words, and `speaker` if there is one. Without words it is retracted.
    fn replace_words(&mut self, old: &Utterance, words: Vec<Word>, speaker: Option<SpeakerId>) -> Vec<EventPayload> {
        self.edited_ids.insert(old.id);
        if speaker.is_some() {
            self.attributed_ids.insert(old.id);
        }
        match self.create_utterance(speaker.unwrap_or(old.speaker), UtteranceState::Edited, old.bearing, words) {
            Some(new) => vec![EventPayload::Utterance(Utterance { id: old.id, replaces: old.replaces.clone(), ..new })],
            // The event that removed the ids in `replaces` goes with it, so clients who missed it must still be told.
            None => {
                let ids = old.replaces.iter().copied().chain([old.id]);
                ids.map(|id| EventPayload::Retract { id, reason: RetractReason::Edited }).collect()
            }
        }
    }

    /// Returns the speaker that `label` stands for, if the transcript has them.
    fn find_speaker(&self, label: SpeakerId) -> Result<SpeakerId, EditError> {
        let speaker = self.speakers.resolve(label);
        self.labels().find(|known| *known == speaker).ok_or(EditError::UnknownSpeaker(label))
    }
}
