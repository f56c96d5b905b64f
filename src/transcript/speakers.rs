//! The names of a transcript's speakers, and the labels that have been merged.

use std::collections::{BTreeSet, HashMap};

use crate::types::SpeakerId;

#[derive(Default)]
pub struct SpeakerTable {
    names: HashMap<SpeakerId, String>,
    /// Every label that has been named or merged. It stays known without utterances, so that its edits can be undone.
    labels: BTreeSet<SpeakerId>,
    /// The speakers whose name comes from a remembered voice, and those whose name a person has set or removed.
    recognized: BTreeSet<SpeakerId>,
    manually_named: BTreeSet<SpeakerId>,
    /// The label that each merged label has become. The recognizer may go on using the merged one.
    merged_into: HashMap<SpeakerId, SpeakerId>,
}

impl SpeakerTable {
    pub fn get_name(&self, speaker: SpeakerId) -> Option<&String> {
        self.names.get(&speaker)
    }

    /// Returns the name of `speaker`, unless it comes from a remembered voice.
    pub fn get_given_name(&self, speaker: SpeakerId) -> Option<&String> {
        self.get_name(speaker).filter(|_| !self.recognized.contains(&speaker))
    }

    pub fn list_manually_named(&self) -> BTreeSet<SpeakerId> {
        self.manually_named.iter().copied().filter(|speaker| self.names.contains_key(speaker)).collect()
    }

    pub fn mark_manually_named(&mut self, speaker: SpeakerId) {
        self.manually_named.insert(speaker);
    }

    /// Sets or removes a name from a remembered voice, unless the speaker's name was given in another way.
    /// Returns whether the name has changed.
    pub fn set_recognized_name(&mut self, speaker: SpeakerId, name: Option<String>) -> bool {
        let is_given = self.manually_named.contains(&speaker) || self.get_given_name(speaker).is_some();
        if is_given || self.get_name(speaker) == name.as_ref() {
            return false;
        }
        self.set_name(speaker, name);
        self.recognized.insert(speaker);
        true
    }

    /// Returns the labels that are `speaker`: its own, and those that were merged into it.
    pub fn list_aliases(&self, speaker: SpeakerId) -> Vec<SpeakerId> {
        let merged = self.merged_into.iter().filter(|(_, into)| **into == speaker).map(|(from, _)| *from);
        merged.chain([speaker]).collect()
    }

    pub fn labels(&self) -> impl Iterator<Item = SpeakerId> {
        self.labels.iter().copied()
    }

    pub fn resolve(&self, speaker: SpeakerId) -> SpeakerId {
        self.merged_into.get(&speaker).copied().unwrap_or(speaker)
    }

    pub fn set_name(&mut self, speaker: SpeakerId, name: Option<String>) {
        self.labels.insert(speaker);
        self.recognized.remove(&speaker);
        match name {
            Some(name) => self.names.insert(speaker, name),
            None => self.names.remove(&speaker),
        };
    }

    /// Merges `from` into `into`, which takes its name if it has none. A given name also replaces a recognized one.
    pub fn merge(&mut self, from: SpeakerId, into: SpeakerId) {
        for target in self.merged_into.values_mut().filter(|target| **target == from) {
            *target = into;
        }
        self.merged_into.insert(from, into);
        self.labels.extend([from, into]);
        let was_recognized = self.recognized.remove(&from);
        let was_manually_named = self.manually_named.remove(&from);
        let Some(name) = self.names.remove(&from) else { return };
        if was_recognized {
            if self.get_name(into).is_none() {
                self.set_recognized_name(into, Some(name));
            }
        } else if self.get_given_name(into).is_none() {
            self.set_name(into, Some(name));
            self.manually_named.extend(was_manually_named.then_some(into));
        }
    }

    pub fn unmerge(&mut self, speaker: SpeakerId) {
        self.labels.insert(speaker);
        self.merged_into.remove(&speaker);
    }

    /// Repeats the change that a stored `speaker` event announced.
    pub fn replay_event(&mut self, speaker: SpeakerId, name: Option<String>, merges: &[SpeakerId]) {
        // The event does not say who removed a name, and a person must not have to do so twice.
        if name.is_none() && self.get_name(speaker).is_some() {
            self.mark_manually_named(speaker);
        }
        self.unmerge(speaker);
        for from in merges {
            self.merge(*from, speaker);
        }
        self.set_name(speaker, name);
    }
}
