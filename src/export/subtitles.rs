//! SRT and WebVTT, cut as broadcasters do: two short lines, broken at phrases, one cue at a time, long enough to read.

use quick_xml::escape::partial_escape;

use super::paragraph::format_timestamp;
use crate::transcript::Utterance;
use crate::types::{Time, Word, join_words};

const MAX_LINE_CHARS: usize = 42;
const MAX_NAME_CHARS: usize = 24;
const MIN_CUE_DURATION: Time = Time::from_millis(834);
const MAX_CUE_DURATION: Time = Time::from_millis(7000);
/// The time that a quick reader needs for one character.
const READING_TIME_PER_CHAR: Time = Time::from_millis(40);
/// A pause of this length between two words is a good place for a break.
const MIN_BREAK_PAUSE: Time = Time::from_millis(250);
/// Fewer words than this should not be left over for a cue of their own.
const MIN_REMAINING_WORDS: usize = 3;
/// English words that start a phrase.
const PHRASE_STARTERS: &str = "and but or so because if when while that which who to of in on for with at from about";

struct Cue {
    speaker_name: String,
    start: Time,
    end: Time,
    text: String,
}

/// Scores a break between two words, in the characters of line balance or cue length that it is worth.
fn score_break(before: &Word, after: &Word) -> usize {
    if before.ends_sentence() {
        60
    } else if before.text.ends_with([',', ';', ':']) {
        30
    } else if after.start - before.end >= MIN_BREAK_PAUSE {
        20
    } else if PHRASE_STARTERS.split(' ').any(|starter| starter == after.text) {
        12
    } else {
        0
    }
}

/// Formats the speaker's name and `words` on one line or two. Returns `None` if they do not fit.
fn wrap_lines(speaker_name: &str, words: &[Word]) -> Option<String> {
    let format_with_name = |words| format!("{speaker_name}: {}", join_words(words));
    let total_width = format_with_name(words).chars().count();
    if total_width <= MAX_LINE_CHARS {
        return Some(format_with_name(words));
    }
    // The index of the first word of the second line, and its score.
    let mut candidates = Vec::new();
    let mut prefix_width = speaker_name.chars().count() + 1;
    for (index, word) in words.iter().enumerate() {
        let top_width = prefix_width + usize::from(index == 0);
        let bottom_width = total_width - prefix_width - 1;
        if top_width.max(bottom_width) <= MAX_LINE_CHARS {
            let break_score = if index == 0 { 0 } else { score_break(&words[index - 1], word) };
            candidates.push((index, break_score + MAX_LINE_CHARS - top_width.abs_diff(bottom_width)));
        }
        prefix_width += 1 + word.text.chars().count();
    }
    let (index, _) = candidates.into_iter().max_by_key(|(_, score)| *score)?;
    Some(format!("{}\n{}", format_with_name(&words[..index]).trim_end(), join_words(&words[index..])))
}

/// Cuts a word that is longer than a line into pieces, each with the times of the whole.
fn split_long_word(word: &Word) -> Vec<Word> {
    let characters: Vec<char> = word.text.chars().collect();
    characters.chunks(MAX_LINE_CHARS).map(|piece| Word { text: piece.iter().collect(), ..word.clone() }).collect()
}

fn split_into_cues(utterance: &Utterance) -> Vec<Cue> {
    let speaker_name: String = utterance.get_display_name().chars().take(MAX_NAME_CHARS).collect();
    let words: Vec<Word> = utterance.words.iter().flat_map(split_long_word).collect();
    let mut cues = Vec::new();
    let mut remaining = &words[..];
    while let Some(first) = remaining.first() {
        let is_short_enough = |count: &usize| *count == 1 || remaining[count - 1].end - first.start <= MAX_CUE_DURATION;
        let word_counts = (1..=remaining.len()).take_while(is_short_enough);
        let candidates = word_counts.map_while(|count| Some((count, wrap_lines(&speaker_name, &remaining[..count])?)));
        let score_cue = |(count, text): &(usize, String)| match remaining.get(*count) {
            Some(next) if remaining.len() - count < MIN_REMAINING_WORDS => score_break(&remaining[count - 1], next),
            Some(next) => score_break(&remaining[count - 1], next) + text.chars().count(),
            None => usize::MAX,
        };
        let (count, text) = candidates.max_by_key(score_cue).expect("one piece fits on the second line");
        cues.push(Cue { speaker_name: speaker_name.clone(), start: first.start, end: remaining[count - 1].end, text });
        remaining = &remaining[count..];
    }
    cues
}

/// Creates cues that do not overlap. Where people talk at once, the later cue waits until the earlier has been read.
fn create_cues(utterances: &[Utterance]) -> Vec<Cue> {
    let mut cues: Vec<Cue> = utterances.iter().flat_map(split_into_cues).collect();
    cues.sort_by_key(|cue| cue.start);
    let mut previous_end = Time::ZERO;
    for index in 0..cues.len() {
        let next_start = cues.get(index + 1).map_or(Time::MAX, |next| next.start);
        let cue = &mut cues[index];
        let reading_time = READING_TIME_PER_CHAR * cue.text.chars().count();
        let min_duration = reading_time.min(cue.end - cue.start).clamp(MIN_CUE_DURATION, MAX_CUE_DURATION);
        cue.start = Time::from_millis(cue.start.max(previous_end).millis());
        let end = cue.end.min(next_start).clamp(cue.start + min_duration, cue.start + MAX_CUE_DURATION);
        cue.end = Time::from_millis(end.millis());
        previous_end = cue.end;
    }
    cues
}

fn format_cue_times(cue: &Cue, decimal_mark: char) -> String {
    let format_time = |time: Time| format!("{}{decimal_mark}{:03}", format_timestamp(time), time.millis() % 1000);
    format!("{} --> {}", format_time(cue.start), format_time(cue.end))
}

/// SRT has no escapes, so the characters that players take for markup become look-alikes.
fn replace_srt_markup(character: char) -> char {
    match character {
        '<' => '‹',
        '>' => '›',
        '{' => '｛',
        '}' => '｝',
        '\\' => '＼',
        other => other,
    }
}

pub fn format_srt(utterances: &[Utterance]) -> String {
    let format_cue = |(cue, number): (&Cue, usize)| {
        let text: String = cue.text.chars().map(replace_srt_markup).collect();
        format!("{number}\n{}\n{text}\n\n", format_cue_times(cue, ','))
    };
    create_cues(utterances).iter().zip(1..).map(format_cue).collect()
}

pub fn format_vtt(utterances: &[Utterance]) -> String {
    let format_cue = |cue: &Cue| {
        format!(
            "{}\n<v {}>{}\n\n",
            format_cue_times(cue, '.'),
            partial_escape(&cue.speaker_name),
            partial_escape(&cue.text)
        )
    };
    std::iter::once("WEBVTT\n\n".into()).chain(create_cues(utterances).iter().map(format_cue)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::{Transcript, create_revision};

    /// Each script is the utterance of another speaker, counted from 0.
    fn create_cues_from_scripts(scripts: &[String]) -> Vec<Cue> {
        let mut transcript = Transcript::detached();
        transcript.apply(create_revision(&[], &Vec::from_iter(scripts.iter().map(String::as_str).enumerate())));
        create_cues(&transcript.get_utterances())
    }

    #[test]
    fn cues_and_lines_break_at_phrases() {
        let text =
            "We agreed on the budget, which nobody had expected. The rest will have to wait for the spring meeting.";
        let script = text
            .split(' ')
            .zip(0..)
            .map(|(word, index)| format!("{word}@{}-{} ", index * 300, index * 300 + 300))
            .collect();
        assert_eq!(
            create_cues_from_scripts(&[script]).iter().map(|cue| &cue.text).collect::<Vec<_>>(),
            [
                "Speaker 0: We agreed on the budget,\nwhich nobody had expected.",
                "Speaker 0: The rest will have\nto wait for the spring meeting."
            ]
        );
    }

    #[test]
    fn any_speech_keeps_to_the_limits_and_loses_no_character() {
        let mut rng = fastrand::Rng::with_seed(8);
        let mut create_script = || {
            let mut millis = rng.u64(..60_000);
            let create_word = |_| {
                let length = if rng.u8(..30) == 0 { 100 } else { rng.usize(1..12) };
                let start = millis;
                millis += if rng.u8(..30) == 0 { 9000 } else { rng.u64(..600) };
                format!("{}@{start}-{millis} ", "é".repeat(length))
            };
            (0..40).map(create_word).collect::<String>()
        };
        let scripts: Vec<String> = (0..8).map(|_| create_script()).collect();
        let cues = create_cues_from_scripts(&scripts);
        for cue in &cues {
            assert!(
                cue.text.lines().count() <= 2 && cue.text.lines().all(|line| line.chars().count() <= MAX_LINE_CHARS)
            );
            assert!((MIN_CUE_DURATION..=MAX_CUE_DURATION).contains(&(cue.end - cue.start)));
        }
        assert!(cues.array_windows().all(|[cue, next]| cue.end <= next.start));
        assert_eq!(
            cues.iter().map(|cue| cue.text.matches('é').count()).sum::<usize>(),
            scripts.concat().matches('é').count()
        );
    }
}
