//! Every setting that a room accepts has its effect in that room, and in no other.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Baseline settings, and settings that must each change the result on `audio` when added to the baseline.
struct SettingGroup {
    baseline: &'static str,
    audio: fn() -> Audio,
    /// Finals are compared only where partials cannot split them.
    compares_finals: bool,
    settings: &'static [&'static str],
}

fn load_overlap() -> Audio {
    load_excerpt(18.0..24.0)
}

const SETTING_GROUPS: [SettingGroup; 4] = [
    SettingGroup {
        baseline: "",
        audio: || load_overlap().to_mono(),
        compares_finals: false,
        settings: &[
            "segment.threshold = 95",
            "segment.switch_penalty = 50",
            "segment.shortest_speech_ms = 1000",
            "segment.pause_ms = 2000",
            "segment.padding_ms = 0",
            "speakers.names = ['Ana']",
            "decode.language = 'de'",
            "decode.vocabulary = 'names.txt'",
            "decode.documents = ['agenda.md']",
            "decode.ngram = 'tiny.arpa'",
            "decode.beam = 0",
        ],
    },
    SettingGroup {
        baseline: "segment.pause_ms = 2000",
        audio: || load_excerpt(FIRST_TWO_TURNS).to_mono(),
        compares_finals: false,
        settings: &["segment.longest_turn_ms = 4000", "speakers.voices = false", "speakers.count = 1"],
    },
    SettingGroup {
        baseline: "decode.language = 'en'",
        audio: || {
            load_excerpt(20.0..24.0).to_mono().concat(&create_silence(1.0)).concat(&load_excerpt(20.0..24.0).to_mono())
        },
        compares_finals: false,
        settings: &["decode.ngram_language = 'de'", "decode.adapt = false"],
    },
    SettingGroup {
        baseline: "",
        audio: || {
            let mut audio = load_excerpt(FIRST_TURN);
            audio.samples.chunks_mut(4).for_each(|frame| frame[3] = frame[2]);
            audio
        },
        compares_finals: true,
        settings: &[
            "audio.layout = 'single'",
            "audio.channels = '0-1'",
            "array.microphones = '0-1'",
            "array.playback = '0'",
            "array.positions = [[0.05, 0], [0, 0.05], [-0.05, 0], [0, -0.05]]",
            "array.health = false",
            "array.superdirective = false",
        ],
    },
];

/// The settings that the other tests in this file cover.
const OTHER_SETTINGS: [&str; 7] = [
    "audio.devices",
    "audio.device_channels",
    "audio.remote",
    "meetings.start",
    "meetings.end_after_silence_s",
    "meetings.record",
    "meetings.keep_days",
];

/// Sends `audio` to `room`, and returns the results without the times, which depend on when the source connected.
fn transcribe_in_room(client: &Client, room: &str, audio: &Audio, includes_finals: bool) -> Vec<Value> {
    let mut socket = client.subscribe(room, 0);
    let mut events = Vec::new();
    let mut source = RemoteSource::connect(client, room, audio.format.channel_count);
    source.send_backlog(audio);
    source.close();
    read_until(&mut socket, &mut events, has_ended);
    assert!(events.iter().all(|event| event["type"] != "overload"), "{room} was overloaded");
    let finals = events.iter().filter(|event| includes_finals && event["state"] == "final");
    let describe_words = |utterance: &Value| {
        json!(Vec::from_iter(as_slice(&utterance["words"]).iter().map(|word| [&word["text"], &word["confidence"]])))
    };
    let describe = |utterance: &Value| {
        json!([utterance["speaker"], utterance["name"], utterance["bearing"], describe_words(utterance)])
    };
    let conditions = events.iter().filter(|event| event["type"] == "channel").map(|event| event["condition"].clone());
    build_transcript(&events).iter().map(describe).chain(finals.map(describe_words)).chain(conditions).collect()
}

#[test]
fn each_recognition_setting_changes_its_own_room_only() {
    let directory = tempfile::tempdir().unwrap();
    let mut config = String::new();
    for (group_index, group) in SETTING_GROUPS.iter().enumerate() {
        // The first and the last room of a group have the baseline alone.
        for (index, setting) in [&[""], group.settings, &[""]].concat().iter().enumerate() {
            config += &format!("[rooms.r{group_index}-{index}]\naudio.remote = true\n{}\n{setting}\n", group.baseline);
        }
    }
    let agenda = "# Agenda\n\n- A few MoreDays to check\n- Who needs MoreDays?\n";
    let files = [
        ("rooms.toml", &*config),
        ("names.txt", "Chekk = check"),
        ("agenda.md", agenda),
        ("tiny.arpa", include_str!("../text/tiny.arpa")),
    ];
    for (name, contents) in files {
        fs::write(directory.path().join(name), contents).unwrap();
    }
    let mut command = create_command(&["serve", "--listen=127.0.0.1:0", "--data=data", "--config=rooms.toml"]);
    let mut daemon = Process::start(command.arg(RARE_PARTIALS).current_dir(&directory));
    let client = daemon.create_client();

    let mut ineffective = Vec::new();
    for (group_index, group) in SETTING_GROUPS.iter().enumerate() {
        let audio = (group.audio)();
        let rooms: Vec<_> = (0..group.settings.len() + 2).map(|index| format!("r{group_index}-{index}")).collect();
        let transcribe = |room: &str| transcribe_in_room(&client, room, &audio, group.compares_finals);
        let transcribe_pair = |pair: &[String]| {
            std::thread::scope(|scope| {
                let threads: Vec<_> = pair.iter().map(|room| scope.spawn(|| transcribe(room))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
            })
        };
        let results: Vec<_> = rooms.chunks(2).flat_map(transcribe_pair).collect();
        assert_eq!(results.first(), results.last(), "the baseline of group {group_index} is not repeatable");
        let changes = group.settings.iter().zip(&results[1..]);
        ineffective.extend(changes.filter(|(_, result)| **result == results[0]).map(|(setting, _)| *setting));
    }
    assert_eq!(ineffective, [""; 0]);
}

#[test]
fn room_can_enable_speaker_embeddings_when_the_global_setting_is_off() {
    let data_directory = tempfile::tempdir().unwrap();
    let mut command = create_command(&["serve", "--listen=127.0.0.1:0", RARE_PARTIALS, "--set=speakers.voices=false"]);
    command.args(["--set=rooms.hr.audio.remote=true", "--set=rooms.hr.speakers.voices=true", "--data"]);
    let mut daemon = Process::start(command.arg(data_directory.path()));
    let utterances = transcribe_in_room(&daemon.create_client(), "hr", &load_excerpt(FIRST_TWO_TURNS).to_mono(), false);
    assert_ne!(utterances[0][0], utterances[utterances.len() - 1][0]);
}

#[cfg(target_os = "linux")]
#[test]
fn each_device_and_meeting_setting_changes_its_own_room_only() {
    let pulse_audio = PulseAudioFixture::new();
    let data_directory = create_format_1_directory();
    let database = open_database(&data_directory);
    let copy_meeting =
        "INSERT INTO meetings SELECT 'kept', 'plain', title, started, millis, 1, NULL, 'x', '', '' FROM meetings";
    database.execute_batch(&format!("UPDATE meetings SET room = 'custom', started = 0; {copy_meeting}")).unwrap();
    let config = "[rooms.plain]\naudio.devices = ['lectern']\n\
        [rooms.waiting]\naudio.remote = true\nmeetings.start = 'speech'\n\
        [rooms.custom]\naudio.devices = ['table']\naudio.device_channels = 3\n\
        meetings.end_after_silence_s = 4\nmeetings.record = true\nmeetings.keep_days = 1\n";
    fs::write(data_directory.path().join("rooms.toml"), config).unwrap();
    let mut command = create_command(&["serve", "--listen=127.0.0.1:0", "--config=rooms.toml", "--data=."]);
    let mut daemon = Process::start(pulse_audio.set_environment(command.current_dir(&data_directory)));
    let client = daemon.create_client();
    daemon.wait_for_log("plain: listening to lectern: 2 channels");
    daemon.wait_for_log("custom: listening to table: 3 channels");
    daemon.wait_for_log("erased meeting");
    read_until(&mut client.subscribe("custom", 0), &mut Vec::new(), has_ended);

    let states = ["plain", "waiting", "custom"].map(|room| client.get_json(&format!("/rooms/{room}"))["state"].clone());
    assert_eq!(states, ["running", "waiting", "idle"]);
    let describe = |meeting: &Value| format!("{} {}", meeting["room"].as_str().unwrap(), meeting["has_audio"]);
    let mut meetings: Vec<_> = as_slice(&client.get_json("/meetings")).iter().map(describe).collect();
    meetings.sort();
    assert_eq!(meetings, ["custom true", "plain false", "plain false"]);
    assert!(!daemon.terminate().stderr.contains("waiting: listening"));
}

#[test]
fn these_tests_cover_every_setting_that_a_room_accepts() {
    let mut section = "";
    let mut accepted = BTreeSet::new();
    for line in include_str!("../../config/default.toml").lines().take_while(|line| !line.starts_with("# Rooms")) {
        section = line.strip_prefix('[').map_or(section, |name| name.trim_end_matches(']'));
        let Some((key, value)) = line.trim_start_matches("# ").split_once(" = ") else { continue };
        if scribed::config::Config::load(None, &[format!("rooms.a.{section}.{key}={value}")]).is_ok() {
            accepted.insert(format!("{section}.{key}"));
        }
    }
    let settings = SETTING_GROUPS.iter().flat_map(|group| group.settings).chain(&OTHER_SETTINGS);
    assert_eq!(accepted, settings.map(|setting| setting.split(' ').next().unwrap().to_owned()).collect());
}
