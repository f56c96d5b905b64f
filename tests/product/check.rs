//! `scribed check` on a file.

use crate::support::*;

#[test]
fn check_reports_the_layout_and_each_channel_fault() {
    let directory = tempfile::tempdir().unwrap();
    let mut audio = load_excerpt(FIRST_TWO_TURNS);
    let clean_report =
        run_command(&mut create_command(&["check", &audio.write_wav(&directory, "good.wav")])).assert_success();
    assert!(clean_report.contains("layout: array") && !clean_report.contains("Channel"), "{clean_report}");
    for frame in audio.samples.chunks_mut(4) {
        frame[1] = 0.0;
        frame[2] = (frame[2] * 30.0).clamp(-0.9, 0.9);
    }
    let faulty_report =
        run_command(&mut create_command(&["check", &audio.write_wav(&directory, "bad.wav")])).assert_success();
    assert!(
        faulty_report.contains("bad.wav is dead") && faulty_report.contains("bad.wav is clipping"),
        "{faulty_report}"
    );
    let narrowband_report = run_command(&mut create_command(&[
        "check",
        &load_excerpt(FIRST_TURN).to_mono().resample(8000).write_wav(&directory, "phone.wav"),
    ]))
    .assert_success();
    assert!(narrowband_report.contains("telephone quality"), "{narrowband_report}");
}
