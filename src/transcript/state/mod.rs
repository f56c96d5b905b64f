//! The state of one transcript. It turns stream events and edits into the events that clients see.

mod edits;
mod labels;
mod revision;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::segments::SegmentIndex;
use super::speakers::SpeakerTable;
use super::{Event, EventLog, EventPayload, RetractReason, SequenceCounter, Utterance, UtteranceState};
use crate::recognizer::{Hypothesis, StreamEvent};
use crate::types::{SourceNotice, SpeakerId, Time, Turn, TurnId, Word, join_words};

/// More utterance ids, and more revisions of one utterance, than partials can have used since the last write.
const UNSTORED_ID_MARGIN: u64 = 1000;
const UNSTORED_REVISION_MARGIN: u32 = 1000;

pub struct Transcript {
    pub log: EventLog,
    speakers: SpeakerTable,
    /// The utterances that are not revised yet. A turn has several where the first pass found a change of speaker.
    unrevised_ids: BTreeMap<TurnId, u64>,
    segments: SegmentIndex,
    bearings: HashMap<TurnId, u16>,
    /// The utterances whose words a person has set, and those whose speaker a person has set.
    edited_ids: HashSet<u64>,
    attributed_ids: BTreeSet<u64>,
    /// The highest label that the recognizer has allocated, which may have no utterance.
    last_allocated_speaker: SpeakerId,
    last_id: u64,
    last_speech_end: Time,
}

impl Transcript {
    /// Goes on from `stored_events`, which are in the order of their `seq`.
    pub fn new(room: String, counter: SequenceCounter, stored_events: Vec<Event>) -> Self {
        let mut speakers = SpeakerTable::default();
        let mut last_id = if stored_events.is_empty() { 0 } else { UNSTORED_ID_MARGIN };
        for event in &stored_events {
            match &event.payload {
                EventPayload::Utterance(Utterance { id, .. }) | EventPayload::Retract { id, .. } => {
                    last_id = last_id.max(id + UNSTORED_ID_MARGIN);
                }
                EventPayload::Speaker { speaker, name, merges } => {
                    speakers.replay_event(*speaker, name.clone(), merges)
                }
                _ => {}
            }
        }
        Self {
            log: EventLog::new(room, counter, stored_events),
            speakers,
            unrevised_ids: BTreeMap::new(),
            segments: SegmentIndex::default(),
            bearings: HashMap::new(),
            edited_ids: HashSet::new(),
            attributed_ids: BTreeSet::new(),
            last_allocated_speaker: SpeakerId(0),
            last_id,
            last_speech_end: Time::ZERO,
        }
    }

    /// Creates an empty transcript whose events are neither stored nor broadcast.
    pub fn detached() -> Self {
        Self::new(String::new(), SequenceCounter::new(0), Vec::new())
    }

    /// Returns the events to broadcast, of which there are none if nothing changes that a client can see.
    pub fn apply(&mut self, event: StreamEvent) -> Vec<Arc<Event>> {
        let payloads = match event {
            StreamEvent::Partial(hypothesis) => self.apply_hypothesis(hypothesis, UtteranceState::Partial),
            StreamEvent::Final(Hypothesis { turn, words, .. }) if words.is_empty() => {
                let id = self.unrevised_ids.remove(&turn);
                Vec::from_iter(id.map(|id| EventPayload::Retract { id, reason: RetractReason::NoSpeech }))
            }
            StreamEvent::Final(hypothesis) => self.apply_hypothesis(hypothesis, UtteranceState::Final),
            StreamEvent::Revised { turns, utterances, crosstalk_times } => {
                self.apply_revision(&turns, utterances, &crosstalk_times)
            }
            StreamEvent::RevisionSkipped { turns } => vec![EventPayload::Overload { ids: self.release_turns(&turns) }],
            StreamEvent::LabelCorrected(correction) => self.apply_correction(correction),
            StreamEvent::SpeakersUpdated(speakers) => {
                self.last_allocated_speaker = speakers.get_last_label();
                Vec::new()
            }
            StreamEvent::SpeakerNamed { speaker, name } => {
                let speaker = self.speakers.resolve(speaker);
                // After a restart, a name that a person has given outranks the one in the settings.
                if self.speakers.get_given_name(speaker).is_some() {
                    Vec::new()
                } else {
                    self.name_speaker(speaker, name)
                }
            }
            StreamEvent::Notice(notice) => self.apply_notice(notice),
            StreamEvent::Gap { start, end } => vec![EventPayload::Gap { start, end }],
            StreamEvent::Load(state) => vec![EventPayload::Load { state }],
            StreamEvent::Fault => vec![EventPayload::Fault],
            StreamEvent::SpeechStarted(_)
            | StreamEvent::TurnCut(_)
            | StreamEvent::Lattice(_)
            | StreamEvent::SpeakersFinished(_)
            | StreamEvent::FlushStarted
            | StreamEvent::Barrier(..)
            | StreamEvent::Ended { .. } => Vec::new(),
        };
        self.append_all(payloads)
    }

    /// Adds an event that changes no utterance.
    pub fn announce(&mut self, payload: EventPayload) -> Arc<Event> {
        self.log.append(payload)
    }

    /// Returns each open partial that has stable words, cut down to those.
    pub fn get_stable_partials(&self) -> Vec<Utterance> {
        let utterances = self.unrevised_ids.values().filter_map(|id| self.log.get_utterance(*id));
        let get_stable_part = |partial: &Utterance| {
            let words = partial.words.iter().take_while(|word| word.stable).cloned().collect();
            let stable = self.create_utterance(partial.speaker, partial.state, partial.bearing, words)?;
            Some(Utterance { id: partial.id, revision: partial.revision, ..stable })
        };
        utterances.filter(|utterance| utterance.state == UtteranceState::Partial).filter_map(get_stable_part).collect()
    }

    /// Adds as finals the partials that [`Self::get_stable_partials`] returned before a crash.
    pub fn finalize_partials(&mut self, partials: Vec<Utterance>) -> Vec<Arc<Event>> {
        let mut payloads = Vec::new();
        for partial in partials {
            self.last_id = self.last_id.max(partial.id + UNSTORED_ID_MARGIN);
            let revision = partial.revision + UNSTORED_REVISION_MARGIN;
            payloads.push(EventPayload::Utterance(Utterance { state: UtteranceState::Final, revision, ..partial }));
        }
        self.append_all(payloads)
    }

    /// Returns the end of the latest utterance that was added since the transcript was loaded.
    pub fn last_speech_end(&self) -> Time {
        self.last_speech_end
    }

    /// Returns the highest label that has been used.
    pub fn get_last_speaker(&self) -> SpeakerId {
        self.labels().fold(self.last_allocated_speaker, SpeakerId::max)
    }

    /// Returns the labels that stand for `label`'s speaker, since others may have been merged into them.
    pub fn list_aliases(&self, label: SpeakerId) -> Vec<SpeakerId> {
        self.speakers.list_aliases(self.speakers.resolve(label))
    }

    /// Returns the utterances in the order in which they were spoken.
    pub fn get_utterances(&self) -> Vec<Utterance> {
        let mut utterances: Vec<_> = self.log.utterances().cloned().collect();
        utterances.sort_by_key(|utterance| (utterance.start, utterance.end));
        utterances
    }

    fn append_all(&mut self, payloads: Vec<EventPayload>) -> Vec<Arc<Event>> {
        let events: Vec<_> = payloads.into_iter().map(|payload| self.log.append(payload)).collect();
        let ends = events.iter().filter_map(|event| Some(event.utterance()?.end));
        self.last_speech_end = ends.fold(self.last_speech_end, Time::max);
        events
    }

    fn allocate_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Creates an utterance that has no id or revision yet. Returns `None` if there are no words.
    fn create_utterance(
        &self,
        speaker: SpeakerId,
        state: UtteranceState,
        bearing: Option<u16>,
        words: Vec<Word>,
    ) -> Option<Utterance> {
        let speaker = self.speakers.resolve(speaker);
        Some(Utterance {
            id: 0,
            revision: 0,
            state,
            speaker,
            name: self.speakers.get_name(speaker).cloned(),
            bearing,
            start: words.first()?.start,
            end: words.last()?.end,
            text: join_words(&words),
            words,
            replaces: Vec::new(),
        })
    }

    fn apply_notice(&mut self, notice: SourceNotice) -> Vec<EventPayload> {
        match notice {
            SourceNotice::TurnWithdrawn(id) => {
                let ids = self.release_turns(&[Turn { id, end: Time::MAX }]);
                ids.into_iter().map(|id| EventPayload::Retract { id, reason: RetractReason::Crosstalk }).collect()
            }
            SourceNotice::Bearing { turn, bearing } => {
                self.bearings.insert(turn, bearing);
                Vec::new()
            }
            SourceNotice::Channel { source, channel, condition } => {
                vec![EventPayload::Channel { source, channel, condition }]
            }
            SourceNotice::Layout { source, layout } => vec![EventPayload::Layout { source, layout }],
            SourceNotice::Clipping { source, channel } => vec![EventPayload::Clipping { source, channel }],
            SourceNotice::TracksMerged { .. } => Vec::new(),
        }
    }

    fn apply_hypothesis(
        &mut self,
        Hypothesis { turn, speaker, words }: Hypothesis,
        state: UtteranceState,
    ) -> Vec<EventPayload> {
        let bearing = self.bearings.get(&turn).copied();
        let Some(utterance) = self.create_utterance(speaker, state, bearing, words) else { return Vec::new() };
        let id = self.unrevised_ids.get(&turn).copied().unwrap_or_else(|| self.allocate_id());
        self.unrevised_ids.insert(turn, id);
        vec![EventPayload::Utterance(Utterance { id, ..utterance })]
    }

    fn labels(&self) -> impl Iterator<Item = SpeakerId> {
        self.log.utterances().map(|utterance| utterance.speaker).chain(self.speakers.labels())
    }

    /// An empty `name` removes the name.
    fn name_speaker(&mut self, speaker: SpeakerId, name: String) -> Vec<EventPayload> {
        self.speakers.set_name(speaker, (!name.is_empty()).then_some(name));
        self.announce_speaker(speaker, None)
    }

    fn merge_speakers(&mut self, from: SpeakerId, into: SpeakerId) -> Vec<EventPayload> {
        if from == into {
            return Vec::new();
        }
        self.speakers.merge(from, into);
        self.announce_speaker(into, Some(from))
    }

    /// Returns the `speaker` event, and then each utterance that the speaker's name or the merge of `merged` alters.
    fn announce_speaker(&self, speaker: SpeakerId, merged: Option<SpeakerId>) -> Vec<EventPayload> {
        let name = self.speakers.get_name(speaker).cloned();
        let is_altered = |utterance: &&Utterance| {
            Some(utterance.speaker) == merged || utterance.speaker == speaker && utterance.name != name
        };
        let altered =
            self.relabel_utterances(self.log.utterances().filter(is_altered).map(|utterance| &utterance.id), speaker);
        let announcement = EventPayload::Speaker { speaker, name, merges: Vec::from_iter(merged) };
        std::iter::once(announcement).chain(altered).collect()
    }

    /// Returns the utterances with these `ids` that still exist, as `speaker`'s.
    fn relabel_utterances<'a>(&self, ids: impl Iterator<Item = &'a u64>, speaker: SpeakerId) -> Vec<EventPayload> {
        let speaker = self.speakers.resolve(speaker);
        let name = self.speakers.get_name(speaker);
        let relabel =
            |old: &Utterance| EventPayload::Utterance(Utterance { speaker, name: name.cloned(), ..old.clone() });
        ids.filter_map(|id| self.log.get_utterance(*id)).map(relabel).collect()
    }
}
