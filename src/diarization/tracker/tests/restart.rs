use super::*;
use crate::diarization::embedding::ECHO_WIDTH;
use crate::diarization::tracker::checkpoint::{CheckpointError, decode_snapshot};

#[test]
fn speakers_on_a_shared_microphone_keep_their_labels_after_a_restart() {
    let mut fixture = Fixture::new("");
    let kind = TrackKind::Shared;
    assert_eq!(fixture.start_track(MICROPHONE, kind, 1), 1);
    assert_eq!([2, 1, 2].map(|voice| fixture.add_segment(MICROPHONE, kind, voice)), [2, 1, 2]);
    fixture.restart();
    assert_eq!(fixture.start_track(MICROPHONE, kind, 2), 2);
    assert_eq!([1, 3].map(|voice| fixture.guess_label(MICROPHONE, kind, voice)), [1, 3]);
    assert_eq!([3, 1].map(|voice| fixture.add_segment(MICROPHONE, kind, voice)), [3, 1]);
    assert_eq!(fixture.corrections, []);
}

#[test]
fn channels_keep_their_labels_after_a_restart() {
    // Headsets, the sides of a call, and microphones without embeddings.
    for (overrides, kind) in [("", TrackKind::Headset), ("", TrackKind::Spatial), ("voices = false", TrackKind::Shared)]
    {
        let mut fixture = Fixture::with_two_speakers(overrides, HEADSETS, kind);
        fixture.restart();
        assert_eq!([2, 1, 0].map(|index| fixture.start_track(HEADSETS[index], kind, index as u64 + 1)), [3, 2, 1]);
        assert_eq!(fixture.corrections, []);
        fixture.restart();
        assert_eq!(HEADSETS.map(|track| fixture.tracker.add_track(track, kind).0), [1, 2, 3]);
    }
}

#[test]
fn a_headset_without_segments_keeps_its_reserved_label_after_a_restart() {
    let mut fixture = Fixture::with_two_speakers("", HEADSETS, TrackKind::Headset);
    assert_eq!(fixture.tracker.add_track(HEADSETS[2], TrackKind::Headset), SpeakerId(3));
    fixture.restart();
    assert_eq!(fixture.start_track(HEADSETS[2], TrackKind::Headset, 3), 3);
}

#[test]
fn speakers_at_an_array_are_matched_by_voice_after_each_restart() {
    // The directions of two microphones are shared tracks.
    for kind in [TrackKind::Spatial, TrackKind::Shared] {
        let mut fixture = Fixture::with_two_speakers("", DIRECTIONS, kind);
        fixture.restart();
        // A newcomer has the first speaker's track index, and the first speaker has a new one.
        assert_eq!(fixture.start_track(DIRECTIONS[0], kind, 3), 3);
        assert_eq!(fixture.start_track(DIRECTIONS[1], kind, 1), 1);
        assert_eq!(fixture.start_track(DIRECTIONS[2], kind, 2), 2);
        // This is long enough for the segments from after the restart to be frozen.
        for (index, voice) in [3, 1, 2].into_iter().enumerate().cycle().take(2 * MAX_RECENT_PHRASES) {
            assert_eq!(fixture.add_segment(DIRECTIONS[index], kind, voice), voice as usize);
        }
        let merge_labels = |from, into| LabelCorrection::Merged { from: SpeakerId(from), into: SpeakerId(into) };
        assert_eq!(fixture.corrections, [merge_labels(4, 1), merge_labels(5, 2)]);

        fixture.restart();
        assert_eq!(fixture.start_track(DIRECTIONS[0], kind, 2), 2);
        assert_eq!(fixture.start_track(DIRECTIONS[1], kind, 3), 3);
    }
}

#[test]
fn a_direction_without_an_embedding_gets_its_restored_label_with_its_first_segment() {
    let kind = TrackKind::Spatial;
    let mut fixture = Fixture::with_two_speakers("", DIRECTIONS, kind);
    fixture.restart();
    fixture.tracker.add_track(DIRECTIONS[0], kind);
    let snapshot = fixture.tracker.get_snapshot();
    assert_eq!(
        snapshot.guess_speaker(&mut Vec::new(), DIRECTIONS[0], fixture.now, SpeakerEmbedding::default()),
        SpeakerId(3)
    );
    assert_eq!(fixture.add_segment(DIRECTIONS[0], kind, 2), 2);
    assert_eq!(fixture.corrections, [LabelCorrection::Merged { from: SpeakerId(3), into: SpeakerId(2) }]);
}

#[test]
fn without_voices_directions_get_new_labels_after_a_restart() {
    let mut fixture = Fixture::with_two_speakers("voices = false", DIRECTIONS, TrackKind::Spatial);
    fixture.restart();
    assert_eq!([0, 1].map(|index| fixture.start_track(DIRECTIONS[index], TrackKind::Spatial, 1)), [3, 4]);
    assert_eq!(fixture.corrections, []);
}

#[test]
fn a_known_speaker_count_admits_no_new_label_after_a_restart() {
    let mut fixture = Fixture::with_two_speakers("count = 2", DIRECTIONS, TrackKind::Spatial);
    fixture.restart();
    assert!(fixture.guess_label(DIRECTIONS[0], TrackKind::Spatial, 3) <= 2);
    assert!(fixture.add_segment(DIRECTIONS[0], TrackKind::Spatial, 3) <= 2);
}

#[test]
fn restored_speakers_are_not_merged() {
    // Only the known count separates these two speakers, whose voices are the same.
    let mut fixture = Fixture::new("count = 2");
    assert_eq!([1, 1].map(|voice| fixture.add_segment(MICROPHONE, TrackKind::Shared, voice)), [1, 1]);
    assert_eq!(fixture.tracker.finish().len(), 1);
    fixture.restart();
    fixture.add_segment(MICROPHONE, TrackKind::Shared, 1);
    assert_eq!(fixture.corrections, []);
    assert_eq!(fixture.tracker.state.speakers.len(), 2);
}

#[test]
fn new_labels_follow_those_that_were_allocated_after_the_checkpoint() {
    let fixture = Fixture::with_two_speakers("", HEADSETS, TrackKind::Headset);
    let mut tracker = fixture.resume_tracker(7, &fixture.get_checkpoint());
    assert_eq!(HEADSETS.map(|track| tracker.add_track(track, TrackKind::Headset).0), [1, 2, 8]);
}

#[test]
fn a_checkpoint_round_trips_and_only_its_own_model_gets_its_pretrained_embeddings() {
    let mut snapshot = Fixture::with_two_speakers("", DIRECTIONS, TrackKind::Shared).tracker.get_snapshot();
    let embedding = &mut Arc::make_mut(&mut snapshot.speakers).get_mut(&SpeakerId(1)).unwrap().embedding;
    embedding.set_feature(Feature::Echo, Array1::linspace(-1.0, 1.0, ECHO_WIDTH).view(), 8.0);
    embedding.set_feature(Feature::Pretrained, Array1::linspace(-1.0, 1.0, 192).view(), 8.0);
    embedding.echo_stability = 0.5;
    let checkpoint = snapshot.to_checkpoint();
    assert_eq!(decode_snapshot(&checkpoint, &create_model_ids("a")).unwrap().to_checkpoint(), checkpoint);
    assert!(checkpoint.len() < 5600 + 750);
    let restored = decode_snapshot(&checkpoint, &create_model_ids("b")).unwrap();
    assert!(restored.speakers[&SpeakerId(1)].embedding[Feature::Pretrained].is_empty());
}

#[test]
fn the_checkpoint_format_is_stable() {
    let mut fixture = Fixture::new("");
    fixture.start_track(HEADSETS[0], TrackKind::Headset, 1);
    fixture.tracker.add_track(HEADSETS[1], TrackKind::Spatial);
    let expected = [
        "02 02000000",                                        // The version and the last label.
        "02000000 00000000 00000020 02 00000000 01000020 01", // Two tracks.
        "01000000 00000000 01000020 02000000",                // One reservation.
        "01000000 01000000 00000000 a0000000",                // One speaker: the label, seconds and voice width.
        &"00000000".repeat(160),                              // The voice vector.
        "00000000 00000000",                                  // The echo width and stability.
        "01000000 00000000 00000020 00000000 02",             // One track span: the track, restarts and kind.
        "0000000000000000 00fa000000000000",                  // Its start and end.
        "01000000 61 01000000 00000000 00000000",             // The model's id, and one empty pretrained embedding.
    ];
    assert_eq!(hex::encode(fixture.get_checkpoint()), expected.concat().replace(' ', ""));
}

#[test]
fn an_unusable_checkpoint_is_ignored() {
    let fixture = Fixture::with_two_speakers("", HEADSETS, TrackKind::Headset);
    let valid = fixture.get_checkpoint();
    let mut checkpoints: Vec<Vec<u8>> = (0..valid.len()).map(|length| valid[..length].to_vec()).collect();
    checkpoints.push([&valid[..], &[0]].concat());
    checkpoints.push([&[3], &valid[1..]].concat());
    checkpoints.push([&[1][..], &[0xff; 64]].concat());

    let modify_centroid = |modify: fn(&mut SpeakerEmbedding)| {
        let mut snapshot = fixture.tracker.get_snapshot();
        modify(&mut Arc::make_mut(&mut snapshot.speakers).get_mut(&SpeakerId(2)).unwrap().embedding);
        snapshot.to_checkpoint()
    };
    let wrong_size = modify_centroid(|embedding| embedding[Feature::Echo].sum = Array1::zeros(7));
    let result = decode_snapshot(&wrong_size, &create_model_ids("a"));
    assert!(matches!(result, Err(CheckpointError::EmbeddingSize { actual: 7, .. })));
    checkpoints.push(wrong_size);
    checkpoints.push(modify_centroid(|embedding| embedding[Feature::Voice].seconds = f32::NAN));

    for checkpoint in checkpoints {
        let mut tracker = fixture.resume_tracker(5, &checkpoint);
        assert_eq!(tracker.add_track(HEADSETS[0], TrackKind::Headset), SpeakerId(6));
        assert!(tracker.state.speakers.is_empty());
    }
}

#[test]
fn a_suspended_meeting_is_not_forced_to_its_speaker_count() {
    let mut fixture = Fixture::new("count = 2");
    fixture.add_voices([1, 1]);
    fixture.tracker.apply_update(TrackerUpdate::Suspend);
    fixture.finish();
    assert_eq!(fixture.labels, [1, 1]);
}
