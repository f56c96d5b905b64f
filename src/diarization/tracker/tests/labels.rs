use super::*;

#[test]
fn a_speaker_keeps_their_label_after_hours_of_silence_and_the_history_is_bounded() {
    let mut fixture = Fixture::new("");
    fixture.tracker = fixture.tracker.without_history();
    let mut add_segment = |voice| fixture.add_segment(MICROPHONE, TrackKind::Shared, voice);
    let first_label = add_segment(1);
    assert!((1..300).all(|minute| add_segment(2 + minute % 3) != first_label));
    assert_eq!(add_segment(1), first_label);
    assert_eq!(fixture.tracker.state.speakers.len(), 4);
    assert!(fixture.tracker.history.len() <= MAX_RECENT_PHRASES + 1);
}

#[test]
fn pending_tracks_get_the_labels_that_the_tracker_later_reserves() {
    let mut fixture = Fixture::new("");
    let kind = TrackKind::Headset;
    assert_eq!([2, 0, 2].map(|index| fixture.guess_label(HEADSETS[index], kind, 0)), [1, 2, 1]);
    assert_eq!(fixture.tracker.add_track(HEADSETS[2], kind), SpeakerId(1));
    assert_eq!([0, 1, 2].map(|index| fixture.guess_label(HEADSETS[index], kind, 0)), [2, 3, 1]);
    assert_eq!(fixture.pending_tracks, HEADSETS[..2]);
}

#[test]
fn a_snapshot_is_thread_safe_and_does_not_change_with_the_tracker() {
    let mut fixture = Fixture::with_two_speakers("", DIRECTIONS, TrackKind::Spatial);
    let snapshot = fixture.tracker.get_snapshot();
    let checkpoint = snapshot.to_checkpoint();
    fixture.start_track(DIRECTIONS[2], TrackKind::Spatial, 3);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(snapshot.to_checkpoint(), checkpoint));
    });
    assert_eq!(snapshot.get_track_kind(DIRECTIONS[1]), Some(TrackKind::Spatial));
    assert_eq!(snapshot.get_track_kind(DIRECTIONS[2]), None);
}

#[test]
fn a_backchannel_creates_no_speaker_except_on_a_channel_of_its_own() {
    for (tracks, kind, expected) in [
        ([MICROPHONE; 2], TrackKind::Shared, [1, 1]),
        ([MICROPHONE, HEADSETS[0]], TrackKind::Shared, [1, 1]),
        ([DIRECTIONS[0], DIRECTIONS[1]], TrackKind::Spatial, [1, 1]),
        ([HEADSETS[0], HEADSETS[1]], TrackKind::Spatial, [1, 2]),
        ([HEADSETS[0], HEADSETS[1]], TrackKind::Headset, [1, 2]),
    ] {
        let mut fixture = Fixture::new("");
        fixture.add_segment(tracks[0], kind, 1);
        let embedding = fixture.create_embedding(kind, 2);
        fixture.add_phrase(tracks[1], kind, Phrase { embedding, ..Phrase::default() });
        fixture.finish();
        assert_eq!(fixture.labels, expected, "{kind:?}");
    }
}

#[test]
fn the_final_clustering_changes_nothing_in_a_long_meeting_that_was_labeled_correctly() {
    let mut fixture = Fixture::new("");
    let voices: Vec<u64> = (1..=12).chain((0..400).map(|_| fixture.rng.u64(1..=12))).collect();
    fixture.add_voices(voices.clone());
    fixture.finish();
    assert_eq!(fixture.labels, Vec::from_iter(voices.into_iter().map(|voice| voice as usize)));
    assert_eq!(fixture.corrections, []);
}

#[test]
fn a_known_count_separates_similar_voices_throughout_the_meeting() {
    let mut fixture = Fixture::new("count = 3");
    fixture.add_voices([1, 2, 1, FIRST_TWIN_VOICE].repeat(40));
    assert_eq!(fixture.labels, [1, 2, 1, 1].repeat(40));
    fixture.finish();
    assert_eq!(fixture.labels, [1, 2, 1, 3].repeat(40));
}

#[test]
fn a_remembered_voice_is_named_and_a_stranger_is_not() {
    let mut earlier = Fixture::new("");
    earlier.add_voices([2, 2, 2]);
    let voiceprints = earlier.tracker.get_snapshot().create_voiceprints(&[SpeakerId(1)]);
    let mut foreign = RememberedVoice { name: "Another model's".into(), voiceprints: voiceprints.clone() };
    foreign.voiceprints[0].model_id = "other".into();
    let voices = [RememberedVoice { name: "Ana".into(), voiceprints }, foreign];

    let mut fixture = Fixture::new("");
    fixture.tracker.apply_update(TrackerUpdate::RememberedVoices(voices.into()));
    fixture.add_voices([1, 2, 3, 2, 1, 2]);
    assert_eq!(fixture.corrections, [LabelCorrection::Recognized { speaker: SpeakerId(2), name: Some("Ana".into()) }]);
}

#[test]
fn similar_voices_on_the_two_sides_of_a_call_are_two_speakers() {
    let mut fixture = Fixture::new("");
    for (side, voice) in [(0, 1), (0, 1), (1, FIRST_TWIN_VOICE), (1, FIRST_TWIN_VOICE)] {
        fixture.add_segment(HEADSETS[side], TrackKind::Spatial, voice);
    }
    fixture.finish();
    assert_eq!(fixture.labels, [1, 1, 2, 2]);
}
