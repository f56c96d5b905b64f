//! Language identification, and pinning the language.

use crate::support::*;

fn has_cyrillic(text: &str) -> bool {
    text.contains(|character| ('а'..='я').contains(&character))
}

#[test]
fn short_turn_keeps_the_language_and_a_sentence_switches_it_unless_pinned() {
    let short = synthesize_speech("ru", "Хорошо.");
    let sentence = synthesize_speech("ru", "Сегодня мы поговорим о новом проекте и о наших планах.");
    assert!(
        has_cyrillic(&join_text(&transcribe_audio(&short, &[]))),
        "without context, the short turn must be Russian"
    );
    let english = load_excerpt(0.0..13.9).to_mono().concat(&create_silence(1.0));
    let utterances = transcribe_audio(&english.concat(&short).concat(&sentence), &[]);
    let (last, earlier) = utterances.split_last().unwrap();
    assert!(
        !has_cyrillic(&join_text(earlier)) && last["text"].as_str().unwrap().contains("проект"),
        "{}",
        join_text(&utterances)
    );

    assert_eq!(
        join_text(&transcribe_audio(&load_excerpt(14.0..15.6).to_mono(), &["--language=en"])),
        "That is good news."
    );
    let pinned = replay_audio(&short.concat(&sentence), &["--language=en"]);
    assert!(!pinned.iter().any(|event| has_cyrillic(&event.to_string())));
    run_command(&mut create_command(&["transcribe", DEMO_MEETING_PATH, "--set=decode.language=ja"]))
        .assert_failure(&["\"ja\"", "bg cs da"]);
}
