use super::*;

#[test]
fn similar_segments_follow_a_correction_from_then_on_and_return_when_it_is_undone() {
    let mut fixture = Fixture::new("");
    fixture.add_voices([1, 2, FIRST_TWIN_VOICE].repeat(4));
    assert_eq!(fixture.labels, [1, 2, 1].repeat(4));
    fixture.assign_segment(5, 7);
    assert_eq!(fixture.labels, [1, 2, 7].repeat(4));
    fixture.assign_segment(5, 1);
    assert_eq!(fixture.labels, [1, 2, 1].repeat(4));

    fixture.assign_segment(5, 7);
    fixture.add_voices([1, 2, FIRST_TWIN_VOICE, 3]);
    fixture.finish();
    assert_eq!(fixture.labels, [[1, 2, 7].repeat(5), vec![8]].concat());
}

#[test]
fn a_correction_that_the_voice_does_not_explain_moves_nothing_else() {
    for label in [2, 3] {
        let mut fixture = Fixture::new("");
        fixture.add_voices([1, 2].repeat(3));
        fixture.assign_segment(2, label);
        fixture.finish();
        assert_eq!(fixture.labels, [1, 2, label, 2, 1, 2]);
    }
}

#[test]
fn a_line_that_is_taken_from_a_headset_leaves_its_wearer_the_later_ones() {
    for label in [2, 3] {
        let mut fixture = Fixture::with_two_speakers("", HEADSETS, TrackKind::Headset);
        fixture.assign_segment(2, label);
        assert_eq!(fixture.guess_label(HEADSETS[0], TrackKind::Headset, 1), 1);
        fixture.add_segment(HEADSETS[0], TrackKind::Headset, 1);
        fixture.finish();
        assert_eq!(fixture.labels, [1, 2, label, 2, 1]);
    }
}
