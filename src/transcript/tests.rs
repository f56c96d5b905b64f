use std::collections::BTreeMap;

use super::*;
use crate::diarization::{LabelCorrection, SegmentLabels, SpeakerRun};
use crate::recognizer::{Hypothesis, RevisedUtterance, StreamEvent};
use crate::types::{SpeakerId, Time, TrackId, Turn, TurnId, parse_words};

/// Creates a turn of one second that starts at `start_millis`.
pub fn create_turn(start_millis: u64) -> Turn {
    let id = TurnId { start: Time::from_millis(start_millis), track: TrackId { source: 0, index: 0 } };
    Turn { id, end: Time::from_millis(start_millis + 1000) }
}

/// Creates a partial of speaker 1. Its words are stable up to a `|` in `script`.
pub fn create_partial(turn: Turn, script: &str) -> StreamEvent {
    let (stable, unstable) = script.split_once('|').unwrap_or((script, ""));
    let mut words = parse_words(stable);
    words.extend(parse_words(unstable).into_iter().map(|word| crate::types::Word { stable: false, ..word }));
    StreamEvent::Partial(Hypothesis { turn: turn.id, speaker: SpeakerId(1), words })
}

pub fn create_final(turn: Turn, script: &str) -> StreamEvent {
    StreamEvent::Final(Hypothesis { turn: turn.id, speaker: SpeakerId(1), words: parse_words(script) })
}

/// Each script comes with a number that is both its speaker and its segment id.
pub fn create_revision(turns: &[Turn], scripts: &[(usize, &str)]) -> StreamEvent {
    let create = |&(number, script)| RevisedUtterance {
        segment_id: number,
        speaker: SpeakerId(number),
        words: parse_words(script),
    };
    StreamEvent::Revised {
        turns: turns.into(),
        utterances: scripts.iter().map(create).collect(),
        crosstalk_times: Vec::new(),
    }
}

/// Each run is its start in milliseconds and its speaker.
pub fn create_relabeling(segment_id: usize, runs: &[(u64, usize)]) -> StreamEvent {
    let runs =
        runs.iter().map(|&(start, label)| SpeakerRun { start: Time::from_millis(start), speaker: SpeakerId(label) });
    StreamEvent::LabelCorrected(LabelCorrection::Relabeled(SegmentLabels { segment_id, runs: runs.collect() }))
}

fn create_merge(from: usize, into: usize) -> StreamEvent {
    StreamEvent::LabelCorrected(LabelCorrection::Merged { from: SpeakerId(from), into: SpeakerId(into) })
}

fn create_recognition(label: usize, name: Option<&str>) -> StreamEvent {
    StreamEvent::LabelCorrected(LabelCorrection::Recognized { speaker: SpeakerId(label), name: name.map(String::from) })
}

fn create_text_edit(id: u64, revision: u32, text: &str) -> Edit {
    Edit::Utterance { id, revision, text: Some(text.into()), speaker: None }
}

fn get_lines(transcript: &Transcript) -> Vec<String> {
    let format_line = |utterance: &Utterance| format!("{}: {}", utterance.get_name_or_label(), utterance.text);
    transcript.get_utterances().iter().map(format_line).collect()
}

/// Creates a transcript from what `transcript` would have stored.
fn reload(transcript: &mut Transcript) -> Transcript {
    let stored = transcript.log.begin_save().1.iter().map(|event| Event::clone(event)).collect();
    Transcript::new("room".into(), SequenceCounter::new(u64::MAX / 4), stored)
}

/// Applies `event` to a client's texts by id, as `docs/api.md` tells clients to.
fn apply_to_client(texts: &mut BTreeMap<u64, String>, event: &Event) {
    match &event.payload {
        EventPayload::Utterance(utterance) => {
            texts.retain(|id, _| !utterance.replaces.contains(id));
            texts.insert(utterance.id, utterance.text.clone());
        }
        EventPayload::Retract { id, .. } => drop(texts.remove(id)),
        _ => {}
    }
}

#[test]
fn a_split_keeps_the_id_and_names_and_merges_reach_earlier_utterances() {
    let mut transcript = Transcript::detached();
    transcript.apply(create_final(create_turn(0), "Well?@0-300 Yes.@400-900"));
    transcript.apply(create_revision(&[create_turn(0)], &[(1, "Well?@0-300"), (2, "Yes.@400-900")]));
    transcript.apply(StreamEvent::SpeakerNamed { speaker: SpeakerId(1), name: "Ana".into() });
    let get_labels = |transcript: &Transcript| {
        Vec::from_iter(transcript.get_utterances().iter().map(|one| format!("{}:{}", one.id, one.get_name_or_label())))
    };
    assert_eq!(get_labels(&transcript), ["2:Ana", "1:S2"]);

    let events = transcript.apply(create_merge(2, 1));
    let announcement = WireEvent::new(events[0].clone(), false);
    assert!(announcement.json().starts_with(r#"{"type":"speaker","speaker":"S1","name":"Ana","merges":["S2"]"#));
    assert_eq!(get_labels(&transcript), ["2:Ana", "1:Ana"]);
    transcript.apply(create_relabeling(1, &[(0, 3)]));
    assert_eq!(get_labels(&transcript), ["2:S3", "1:Ana"]);
}

#[test]
fn a_client_that_left_at_any_event_catches_up_to_the_same_text() {
    let [a, b, c, d] = [0, 1000, 2000, 3000].map(create_turn);
    let mut transcript = Transcript::detached();
    let stream_events = [
        StreamEvent::Gap { start: Time::ZERO, end: Time::ZERO },
        create_partial(a, "we@0-100"),
        create_partial(b, "a@1000-1100"),
        create_final(a, "We.@0-100"),
        create_final(b, "Agreed.@1000-1400"),
        create_final(c, "Hm.@2000-2100"),
        create_final(d, ""),
        create_revision(&[a, b], &[(1, "We@0-100 agreed.@1000-1400")]),
        create_revision(&[c, d], &[]),
        create_revision(&[], &[(2, "Yes.@1200-1500")]),
        StreamEvent::Fault,
    ];
    let events: Vec<_> = stream_events.into_iter().flat_map(|event| transcript.apply(event)).collect();
    assert_eq!(events.len(), 10, "a turn that never had words is never mentioned");
    for seen_count in 1..=events.len() {
        let mut texts = BTreeMap::new();
        for event in events[..seen_count].iter().chain(&transcript.log.get_events_after(events[seen_count - 1].seq)) {
            apply_to_client(&mut texts, event);
        }
        assert_eq!(texts.into_values().collect::<Vec<_>>(), ["We agreed.", "Yes."]);
    }
    assert_eq!(transcript.log.get_events_after(0).len(), 5, "state, not history");
    assert_eq!(transcript.get_utterances()[0].revision, 3);
}

#[test]
fn a_revision_goes_around_an_edit_and_never_brings_back_what_a_person_deleted() {
    let turns = [0, 1000, 2000, 3000].map(create_turn);
    let mut transcript = Transcript::detached();
    for (turn, script) in
        turns.iter().zip(["Ask@0-500", "shove@1100-1400 on@1400-1600", "two@2100-2500", "Oops.@3100-3500"])
    {
        transcript.apply(create_final(*turn, script));
    }
    let conflict = EditError::RevisionConflict { id: 2, current: 1, requested: 0 };
    assert_eq!(transcript.edit(create_text_edit(2, 0, "Sean")).err(), Some(conflict));
    transcript.edit(create_text_edit(2, 1, "Siobhán")).unwrap();
    transcript.edit(create_text_edit(4, 1, " ")).unwrap();
    transcript.apply(create_revision(&turns, &[(1, "Ask@0-500 chevron@1000-1700 too.@2100-2500 Oops.@3100-3500")]));
    assert_eq!(get_lines(&transcript), ["S1: Ask", "S1: Siobhán", "S1: too."]);
}

#[test]
fn a_final_whose_speaker_was_changed_gets_its_revised_words_and_keeps_that_speaker() {
    let turns = [0, 1000, 2000].map(create_turn);
    let mut transcript = Transcript::detached();
    transcript.apply(create_revision(&[], &[(2, "Earlier.@0-0")]));
    for (turn, script) in turns.iter().zip(["Ask@0-500", "shove@1100-1400 on@1400-1600", "two@2100-2500"]) {
        transcript.apply(create_final(*turn, script));
    }
    transcript
        .edit(Edit::Utterance { id: 3, revision: 1, text: None, speaker: Some(SpeakerChoice::Label(SpeakerId(2))) })
        .unwrap();
    transcript.apply(create_revision(&turns, &[(1, "Ask@0-500 Siobhán@1000-1700 too.@2100-2500")]));
    transcript.apply(create_relabeling(1, &[(0, 3)]));
    assert_eq!(get_lines(&transcript), ["S2: Earlier.", "S3: Ask", "S2: Siobhán", "S3: too."]);
    assert_eq!(transcript.log.get_utterance(3).unwrap().state, UtteranceState::Revised);
}

#[test]
fn the_recognizer_never_overrides_what_a_person_said_about_speakers() {
    let mut transcript = Transcript::detached();
    transcript.apply(create_revision(
        &[],
        &[(1, "One.@0-100"), (2, "Two.@200-300"), (3, "Three.@400-500"), (4, "Four.@600-700")],
    ));
    for (speaker, name) in [(1, "Ana"), (2, "Ben")] {
        transcript.edit(Edit::Name { speaker: SpeakerId(speaker), name: name.into() }).unwrap();
    }
    transcript.edit(Edit::Merge { from: SpeakerId(3), into: SpeakerId(1) }).unwrap();
    transcript
        .edit(Edit::Utterance { id: 4, revision: 1, text: None, speaker: Some(SpeakerChoice::Label(SpeakerId(2))) })
        .unwrap();
    transcript.apply(create_merge(2, 1));
    transcript.apply(create_merge(3, 5));
    transcript.apply(create_relabeling(4, &[(0, 1)]));
    transcript.apply(create_revision(&[], &[(3, "Again.@800-900")]));
    assert_eq!(get_lines(&transcript), ["Ana: One.", "Ben: Two.", "Ana: Three.", "Ben: Four.", "Ana: Again."]);
}

#[test]
fn a_reloaded_transcript_has_new_ids_and_the_old_names_and_merges() {
    let mut before = Transcript::detached();
    before.apply(create_revision(&[], &[(1, "One.@0-100"), (2, "Two.@200-300"), (3, "Three.@400-500")]));
    before.edit(Edit::Name { speaker: SpeakerId(1), name: "Ana".into() }).unwrap();
    for from in [2, 3] {
        before.edit(Edit::Merge { from: SpeakerId(from), into: SpeakerId(1) }).unwrap();
    }
    before.edit(Edit::Unmerge { speaker: SpeakerId(3), ids: vec![3] }).unwrap();
    let mut after = reload(&mut before);
    let unstored = before.apply(create_partial(create_turn(1000), "a@1000-1100"));
    after.apply(StreamEvent::SpeakerNamed { speaker: SpeakerId(1), name: "Channel 1".into() });
    let added = after.apply(create_revision(&[], &[(2, "Four.@2000-2100"), (3, "Five.@3000-3100")]));
    assert!(added[0].utterance().unwrap().id > unstored[0].utterance().unwrap().id);
    assert_eq!(get_lines(&after), ["Ana: One.", "Ana: Two.", "S3: Three.", "Ana: Four.", "S3: Five."]);
}

#[test]
fn stable_words_become_a_final_that_outranks_the_later_partials() {
    let mut before = Transcript::detached();
    before.apply(create_partial(create_turn(0), "We@0-100 agreed@100-400 | two@400-600"));
    before.apply(create_partial(create_turn(5000), "| a@5000-5100"));
    let checkpoint = before.get_stable_partials();
    let last_seen = before.apply(create_partial(create_turn(0), "We@0-100 agreed@100-400 to@400-600"));
    let mut after = reload(&mut before);
    let finals = after.finalize_partials(checkpoint);
    let (seen, restored) = (last_seen[0].utterance().unwrap(), finals[0].utterance().unwrap());
    assert!(restored.id == seen.id && restored.revision > seen.revision && restored.state == UtteranceState::Final);
    assert_eq!(get_lines(&after), ["S1: We agreed"]);
}

#[test]
fn words_beyond_the_turn_of_a_reassigned_final_get_its_speaker_too() {
    let mut transcript = Transcript::detached();
    transcript.apply(create_revision(&[], &[(2, "Earlier.@0-0")]));
    transcript.apply(create_final(create_turn(1000), "agreed@1200-1900"));
    transcript
        .edit(Edit::Utterance { id: 2, revision: 1, text: None, speaker: Some(SpeakerChoice::Label(SpeakerId(2))) })
        .unwrap();
    transcript.apply(create_revision(&[create_turn(1000)], &[(1, "We@700-900 agreed@1200-1900 too.@2000-2400")]));
    assert_eq!(get_lines(&transcript), ["S2: Earlier.", "S2: We agreed too."]);
}

#[test]
fn any_relabeling_keeps_every_word_once_for_any_client_and_leaves_an_edited_line_alone() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..100 {
        let mut transcript = Transcript::detached();
        let mut events = transcript.apply(create_revision(&[], &[(1, "a@0-1 b@1-2 c@2-3 d@3-4 e@4-5 f@5-6 g@6-7")]));
        events.extend(transcript.apply(create_relabeling(1, &[(0, 1), (3, 2), (4, 1)])));
        events.extend(transcript.edit(create_text_edit(2, 1, "D")).unwrap());
        let mut labels = Vec::new();
        for _ in 0..4 {
            labels = Vec::from_iter((0..7).map(|start| (start, rng.usize(1..=2))));
            events.extend(transcript.apply(create_relabeling(1, &labels)));
        }
        labels[3].1 = 2;
        let is_one_line = |a: &(u64, usize), b: &(u64, usize)| a.1 == b.1 && a.0 != 3 && b.0 != 3;
        let format_line = |run: &[(u64, usize)]| {
            let texts =
                Vec::from_iter(run.iter().map(|(start, _)| ["a", "b", "c", "D", "e", "f", "g"][*start as usize]));
            format!("S{}: {}", run[0].1, texts.join(" "))
        };
        assert_eq!(get_lines(&transcript), Vec::from_iter(labels.chunk_by(is_one_line).map(format_line)));

        let expected = BTreeMap::from_iter(transcript.get_utterances().into_iter().map(|one| (one.id, one.text)));
        for seen_count in 1..=events.len() {
            let mut texts = BTreeMap::new();
            for event in events[..seen_count].iter().chain(&transcript.log.get_events_after(events[seen_count - 1].seq))
            {
                apply_to_client(&mut texts, event);
            }
            assert_eq!(texts, expected);
        }
    }
}

#[test]
fn a_recognized_name_can_be_withdrawn_and_yields_to_a_person() {
    let mut transcript = Transcript::detached();
    transcript.apply(create_revision(&[], &[(1, "One.@0-100"), (2, "Two.@200-300"), (3, "Three.@400-500")]));
    for label in 1..=3 {
        transcript.apply(create_recognition(label, Some("Ana")));
    }
    for (label, name) in [(2, "Ben"), (3, "")] {
        transcript.edit(Edit::Name { speaker: SpeakerId(label), name: name.into() }).unwrap();
        transcript.apply(create_recognition(label, Some("Cy")));
    }
    assert_eq!(get_lines(&transcript), ["Ana: One.", "Ben: Two.", "S3: Three."]);
    assert!(reload(&mut transcript).apply(create_recognition(3, Some("Ana"))).is_empty());
    transcript.apply(create_recognition(1, None));
    assert_eq!(get_lines(&transcript)[0], "S1: One.");
    transcript.apply(create_recognition(1, Some("Ana")));
    transcript.apply(create_merge(2, 1));
    assert_eq!(get_lines(&transcript), ["Ben: One.", "Ben: Two.", "S3: Three."]);
}
