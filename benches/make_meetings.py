#!/usr/bin/env python3
"""Mix four-speaker meetings from read speech and measured 8-microphone room impulse responses.

Each meeting is written in four layouts, with one reference:
  OUT/array/NAME.wav     the 8-microphone circle (radius 0.10 m), with the speakers 2 m away
  OUT/single/NAME.wav    the array's first microphone alone
  OUT/headsets/NAME.wav  one channel per speaker, with cross-talk and uneven gains
  OUT/faulty/NAME.wav    the array with its first channel dead and its fourth replaced by noise
The output is deterministic for the same arguments.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import soundfile
from project import DATA_DIRECTORY, SAMPLE_RATE
from scipy.signal import fftconvolve

SPEAKER_COUNT = 4
MICROPHONE_COUNT = 8
RADIUS_M = 0.10
SPEED_OF_SOUND_M_PER_S = 343.0
INTERRUPTION_PROBABILITY = 0.4

Level = TypeVar("Level", float, np.ndarray)


@dataclass
class Turn:
    seat: int
    speaker: str
    start: int
    audio: np.ndarray
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.audio)


def compute_rms(signal: np.ndarray) -> float:
    return float(np.sqrt(np.mean(signal**2)))


def db_to_gain(decibels: Level) -> Level:
    return 10 ** (decibels / 20)


def read_trimmed(path: Path) -> np.ndarray:
    """Returns the utterance at unit RMS, without leading and trailing silence."""
    audio, _ = soundfile.read(path)
    hop = SAMPLE_RATE // 100
    level = np.sqrt((audio[: len(audio) // hop * hop].reshape(-1, hop) ** 2).mean(1))
    active_frames = np.flatnonzero(level > level.max() * db_to_gain(-28))
    audio = audio[max(0, active_frames[0] - 10) * hop : (active_frames[-1] + 12) * hop]
    return audio / compute_rms(audio)


def read_speakers(directory: Path) -> dict[str, list[tuple[Path, str]]]:
    """Returns the (path, text) of each utterance in `directory`, by speaker."""
    speakers = defaultdict(list)
    for line in (directory / "transcripts.txt").read_text().splitlines():
        name, text = line.split(" ", 1)
        speakers[name.split("-")[0]].append((directory / f"{name}.flac", text.lower()))
    return dict(sorted(speakers.items()))


def generate_turns(pool: dict[str, list[tuple[Path, str]]], seconds: float, rng: np.random.Generator) -> list[Turn]:
    names = list(pool)
    remaining = {name: [pool[name][i] for i in rng.permutation(len(pool[name]))] for name in names}
    levels = {name: db_to_gain(rng.uniform(-4, 4)) for name in names}
    turns: list[Turn] = []
    while not turns or turns[-1].end < seconds * SAMPLE_RATE:
        choices = [name for name in names if remaining[name] and (not turns or name != turns[-1].speaker)]
        if not choices:
            break
        name = choices[rng.integers(len(choices))]
        path, text = remaining[name].pop()
        audio = read_trimmed(path) * levels[name]
        start = SAMPLE_RATE
        if turns and rng.random() < INTERRUPTION_PROBABILITY:
            max_overlap = min(3.0 * SAMPLE_RATE, 0.45 * len(turns[-1].audio), 0.45 * len(audio))
            start = turns[-1].end - int(rng.uniform(0.4, 1.0) * max_overlap)
        elif turns:
            start = turns[-1].end + int(rng.uniform(0.0, 1.2) * SAMPLE_RATE)
        turns.append(Turn(names.index(name), name, start, audio, text))
    return turns


def list_rooms(directory: Path) -> list[str]:
    """Returns the sorted names of the rooms that have impulse responses in `directory`."""
    return sorted({path.name.split("_")[1] for path in directory.glob("RIR_*_far_AnglA.flac")})


def read_seat_responses(directory: Path, room: str) -> list[np.ndarray]:
    """Returns impulse responses for four seats from two measured positions.

    Rolling the channels of a circular array rotates the room.
    """
    measured = [soundfile.read(directory / f"RIR_{room}_far_Angl{angle}.flac")[0] for angle in "AB"]
    seats = [np.roll(response, shift, axis=1) for shift in (0, MICROPHONE_COUNT // 2) for response in measured]
    starts = [max(0, int(np.abs(seat).max(1).argmax()) - 100) for seat in seats]
    return [
        seat[start:] / np.sqrt((seat**2).sum() / MICROPHONE_COUNT) for seat, start in zip(seats, starts, strict=True)
    ]


def generate_diffuse_noise(length: int, rng: np.random.Generator) -> np.ndarray:
    """Returns isotropic pink noise at the array, at unit RMS."""
    freqs = np.fft.rfftfreq(length, 1 / SAMPLE_RATE)
    mic_angles = 2 * np.pi * np.arange(MICROPHONE_COUNT) / MICROPHONE_COUNT
    field = np.zeros((len(freqs), MICROPHONE_COUNT), np.complex64)
    for _ in range(48):
        azimuth = rng.uniform(0, 2 * np.pi)
        height = rng.uniform(-1, 1)
        delays = RADIUS_M * np.sqrt(1 - height**2) * np.cos(azimuth - mic_angles) / SPEED_OF_SOUND_M_PER_S
        wave = rng.standard_normal(len(freqs)) + 1j * rng.standard_normal(len(freqs))
        phase = (2 * np.pi * np.outer(freqs, delays)).astype(np.float32)
        field += wave[:, None].astype(np.complex64) * (np.cos(phase) + 1j * np.sin(phase))
    noise = np.fft.irfft(field / np.sqrt(np.maximum(freqs, 80))[:, None], length, axis=0)
    return noise / compute_rms(noise) + db_to_gain(-25) * rng.standard_normal(noise.shape)


def render_audio(turns: list[Turn], seats: list[np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
    length = (turns[-1].end // SAMPLE_RATE + 2) * SAMPLE_RATE
    dry = np.zeros((length, SPEAKER_COUNT))
    for turn in turns:
        dry[turn.start : turn.end, turn.seat] += turn.audio
    wet = [fftconvolve(dry[:, [seat]], seats[seat], axes=0)[:length] for seat in range(SPEAKER_COUNT)]
    speech = np.sum(wet, axis=0)
    noise = generate_diffuse_noise(length, rng)
    array = (speech + noise * compute_rms(speech) * db_to_gain(-rng.uniform(8, 14))) * db_to_gain(
        rng.uniform(-1.5, 1.5, MICROPHONE_COUNT)
    )

    headsets = dry + noise[:, ::2] * db_to_gain(-35)
    for wearer in range(SPEAKER_COUNT):
        for other in set(range(SPEAKER_COUNT)) - {wearer}:
            headsets[:, wearer] += wet[other][:, 2 * wearer] * db_to_gain(-rng.uniform(12, 24))
    headsets *= db_to_gain(rng.uniform(-8, 8, SPEAKER_COUNT))
    # A separate generator keeps the other layouts independent of this one.
    faulty = array.copy()
    faulty[:, 0] = 0
    faulty[:, 3] = compute_rms(array) * np.random.default_rng(length).standard_normal(length)
    return {"array": array, "single": array[:, 0], "headsets": headsets, "faulty": faulty}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--meetings", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--speech", type=Path, default=DATA_DIRECTORY / "speech")
    parser.add_argument("--rooms", type=Path, default=DATA_DIRECTORY / "rooms")
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    speakers = read_speakers(args.speech)
    order = [str(name) for name in rng.permutation(list(speakers))]
    rooms = list_rooms(args.rooms)
    stm = []
    rttm = []
    for index in range(args.meetings):
        room = rooms[index % len(rooms)]
        name = f"meeting{index}_{room}"
        participants = [order[(index * SPEAKER_COUNT + seat) % len(order)] for seat in range(SPEAKER_COUNT)]
        turns = generate_turns({speaker: speakers[speaker] for speaker in participants}, args.seconds, rng)
        for layout, audio in render_audio(turns, read_seat_responses(args.rooms, room), rng).items():
            (args.out / layout).mkdir(parents=True, exist_ok=True)
            soundfile.write(args.out / layout / f"{name}.wav", 0.5 * audio / np.abs(audio).max(), SAMPLE_RATE, "PCM_16")
        for turn in turns:
            start = turn.start / SAMPLE_RATE
            end = turn.end / SAMPLE_RATE
            stm.append(f"{name} {turn.seat + 1} {turn.speaker} {start:.2f} {end:.2f} {turn.text}\n")
            rttm.append(f"SPEAKER {name} 1 {start:.2f} {end - start:.2f} <NA> <NA> {turn.speaker} <NA> <NA>\n")
    (args.out / "ref.stm").write_text("".join(stm))
    (args.out / "ref.rttm").write_text("".join(rttm))


if __name__ == "__main__":
    main()
