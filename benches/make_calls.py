#!/usr/bin/env python3
"""Mix the meetings that people have without an array, from read speech and measured rooms.

Each directory of OUT has its recordings and a ref.stm:
  speakerphone/  a video call on loudspeakers. Channel 0 is the room's microphone: two people, and the echo of
                 the call at their level, late and distorted. Channel 1 is the call's sound: two more people.
  conference/    the recording of a video conference: eight close voices on one channel, through a speech codec
  panned/        an edited stereo programme: four close voices, each placed between left and right
  inverted/      one microphone on two channels, one of them wired the wrong way round
The output is deterministic for the same arguments. Needs ffmpeg.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from make_meetings import Turn, compute_rms, db_to_gain, generate_turns, list_rooms, read_seat_responses, read_speakers
from project import DATA_DIRECTORY, SAMPLE_RATE
from scipy.signal import fftconvolve

ECHO_DELAYS_MS = (5, 60, 220)
Render = Callable[[np.ndarray, list[np.ndarray], int, np.random.Generator], np.ndarray]


def build_dry_tracks(turns: list[Turn], speaker_count: int) -> np.ndarray:
    dry = np.zeros(((turns[-1].end // SAMPLE_RATE + 2) * SAMPLE_RATE, speaker_count))
    for turn in turns:
        dry[turn.start : turn.end, turn.seat] += turn.audio
    return dry


def reverberate(signal: np.ndarray, seat: np.ndarray) -> np.ndarray:
    return fftconvolve(signal, seat[:, 0])[: len(signal)]


def generate_noise(shape: tuple[int, ...], decibels: float, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(shape) * db_to_gain(decibels)


def apply_codec(signal: np.ndarray) -> np.ndarray:
    scale = 0.5 / np.abs(signal).max()
    with tempfile.TemporaryDirectory() as directory:
        plain, coded, decoded = (f"{directory}/{name}" for name in ("plain.wav", "coded.opus", "decoded.wav"))
        soundfile.write(plain, signal * scale, SAMPLE_RATE)
        subprocess.run(["ffmpeg", "-v", "error", "-i", plain, "-b:a", "24k", "-application", "voip", coded], check=True)
        subprocess.run(["ffmpeg", "-v", "error", "-i", coded, "-ar", str(SAMPLE_RATE), decoded], check=True)
        return np.resize(soundfile.read(decoded)[0], len(signal)) / scale


def render_speakerphone(dry: np.ndarray, seats: list[np.ndarray], index: int, rng: np.random.Generator) -> np.ndarray:
    far = apply_codec(dry[:, 2:].sum(1))
    delayed = np.roll(far, ECHO_DELAYS_MS[index % len(ECHO_DELAYS_MS)] * SAMPLE_RATE // 1000)
    echo = reverberate(6 * np.tanh(delayed / 6), seats[2])
    room = (
        reverberate(dry[:, 0], seats[0]) + reverberate(dry[:, 1], seats[1]) + echo + generate_noise(far.shape, -32, rng)
    )
    return np.stack([room, far * db_to_gain(3)], axis=1)


def render_conference(dry: np.ndarray, _seats: list[np.ndarray], _index: int, rng: np.random.Generator) -> np.ndarray:
    return apply_codec(dry.sum(1) + generate_noise((len(dry),), -45, rng))


def render_panned(dry: np.ndarray, _seats: list[np.ndarray], _index: int, rng: np.random.Generator) -> np.ndarray:
    angles = np.radians([15, 35, 55, 75])
    return dry @ np.stack([np.cos(angles), np.sin(angles)], axis=1) + generate_noise((len(dry), 2), -45, rng)


def render_inverted(dry: np.ndarray, _seats: list[np.ndarray], _index: int, rng: np.random.Generator) -> np.ndarray:
    mono = dry.sum(1)
    return np.stack([mono, -mono], axis=1) + generate_noise((len(dry), 2), -45, rng) * compute_rms(mono)


# Each kind's speaker count, recording count and seconds.
KINDS: dict[Render, tuple[int, int, int]] = {
    render_speakerphone: (4, 3, 120),
    render_conference: (8, 2, 360),
    render_panned: (4, 1, 120),
    render_inverted: (2, 1, 60),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--speech", type=Path, default=DATA_DIRECTORY / "speech")
    parser.add_argument("--rooms", type=Path, default=DATA_DIRECTORY / "rooms")
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    speakers = read_speakers(args.speech)
    rooms = list_rooms(args.rooms)
    for render, (speaker_count, recording_count, seconds) in KINDS.items():
        kind = render.__name__.removeprefix("render_")
        directory = args.out / kind
        stm = []
        directory.mkdir(parents=True, exist_ok=True)
        for index in range(recording_count):
            name = f"{kind}{index}"
            participants = [str(speaker) for speaker in rng.choice(list(speakers), speaker_count, replace=False)]
            turns = generate_turns({speaker: speakers[speaker] for speaker in participants}, seconds, rng)
            seats = read_seat_responses(args.rooms, rooms[-1 - index % len(rooms)])
            audio = render(build_dry_tracks(turns, speaker_count), seats, index, rng)
            soundfile.write(directory / f"{name}.wav", 0.5 * audio / np.abs(audio).max(), SAMPLE_RATE, "PCM_16")
            stm += [
                f"{name} 1 {t.speaker} {t.start / SAMPLE_RATE:.2f} {t.end / SAMPLE_RATE:.2f} {t.text}\n" for t in turns
            ]
        (directory / "ref.stm").write_text("".join(stm))


if __name__ == "__main__":
    main()
