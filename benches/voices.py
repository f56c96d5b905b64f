"""Measure how remembered voices are recognized in later meetings, and how often a stranger gets a name."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from make_calls import apply_codec, build_dry_tracks, generate_noise, reverberate
from make_meetings import Turn, generate_turns, list_rooms, read_seat_responses, read_speakers, read_trimmed
from project import DATA_DIRECTORY, SAMPLE_RATE, SCRIBED

REMEMBERED_COUNT = 20
ENROLLMENT_S = 30
MEETING_S = 90


def enroll_speaker(name: str, utterances: list[tuple[Path, str]], directory: Path, options: list[str]) -> None:
    """Remembers `name` from the first `ENROLLMENT_S` of `utterances`, and removes those that it has used."""
    audio = np.zeros(0)
    while len(audio) < ENROLLMENT_S * SAMPLE_RATE and len(utterances) > 1:
        audio = np.concatenate([audio, read_trimmed(utterances.pop(0)[0])])
    path = directory / "sample.wav"
    soundfile.write(path, 0.02 * audio[: ENROLLMENT_S * SAMPLE_RATE], SAMPLE_RATE)
    command = [SCRIBED, "voices", "add", name, str(path), "--speakers=1", f"--data={directory}/data", *options]
    subprocess.run(command, check=True, capture_output=True)


def render_meeting(turns: list[Turn], index: int, rng: np.random.Generator) -> np.ndarray:
    """Renders even meetings as a video conference, and odd ones at one microphone in a measured room."""
    dry = build_dry_tracks(turns, 4)
    if index % 2 == 0:
        return apply_codec(dry.sum(1) + generate_noise((len(dry),), -45, rng))
    rooms = list_rooms(DATA_DIRECTORY / "rooms")
    seats = read_seat_responses(DATA_DIRECTORY / "rooms", rooms[index // 2 % len(rooms)])
    return sum(reverberate(dry[:, seat], seats[seat]) for seat in range(4)) + generate_noise((len(dry),), -30, rng)


def measure_recognition(options: list[str]) -> dict:
    """Remembers half of the readers of `speech`. Each later meeting has two of them and two strangers.

    The percentages are of the transcribed time in which one person speaks alone.
    """
    rng = np.random.default_rng(1)
    speakers = read_speakers(DATA_DIRECTORY / "speech")
    names = [str(name) for name in rng.permutation(list(speakers))]
    remembered = names[:REMEMBERED_COUNT]
    strangers = names[REMEMBERED_COUNT:]
    # Pairs of the true speaker and the transcript's name or label, ten times a second.
    pairs: list[tuple[str, str]] = []
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        for name in remembered:
            enroll_speaker(name, speakers[name], directory, options)
        for index in range(REMEMBERED_COUNT // 2):
            participants = remembered[2 * index : 2 * index + 2] + strangers[2 * index : 2 * index + 2]
            turns = generate_turns({name: speakers[name] for name in participants}, MEETING_S, rng)
            audio = render_meeting(turns, index, rng)
            path = directory / "meeting.wav"
            soundfile.write(path, 0.5 * audio / np.abs(audio).max(), SAMPLE_RATE)
            command = [SCRIBED, "transcribe", "--format=stm", str(path), f"--data={directory}/data", *options]
            for _, _, label, start, end, *_ in map(str.split, subprocess.check_output(command, text=True).splitlines()):
                for sample in np.arange(float(start), float(end), 0.1) * SAMPLE_RATE:
                    active = [turn.speaker for turn in turns if turn.start <= sample < turn.end]
                    pairs += [(active[0], label)] if len(active) == 1 else []

    def to_percent(flags: list[bool]) -> float:
        return round(100 * sum(flags) / len(flags), 1)

    return {
        "named_percent": to_percent([label == speaker for speaker, label in pairs if speaker in remembered]),
        "strangers_named_percent": to_percent(
            [label in remembered for speaker, label in pairs if speaker in strangers]
        ),
    }
