#!/usr/bin/env python3
"""Generate one robustness set and its reference. The output directory's name selects the set."""

import argparse
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from make_meetings import read_speakers, read_trimmed
from project import DATA_DIRECTORY, SAMPLE_RATE
from scipy import signal

DURATION_S = 600
Transform = Callable[[np.ndarray], np.ndarray]

TRANSFORMS: dict[str, Transform] = {
    "zeros": lambda audio: np.pad(audio, SAMPLE_RATE),
    "quiet": lambda audio: audio * 10**-1.5,
    "dc-offset": lambda audio: 0.7 * audio + 0.2,
    "clipped": lambda audio: (4 * audio / np.abs(audio).max()).clip(-1, 1),
}
CONVERSIONS = {"stereo": (".flac", ["-ar", "44100", "-ac", "2"]), "mp3": (".mp3", ["-b:a", "64k"])}


def generate_fan(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    air = signal.lfilter([1], [1, -0.95], rng.standard_normal(len(time))) * (1 + 0.2 * np.sin(2 * np.pi * 23 * time))
    return 0.01 * air + 0.01 * np.sin(2 * np.pi * 161 * time)


def generate_hum(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sum([0.05 / n * np.sin(2 * np.pi * 50 * n * time + rng.uniform(0, 6)) for n in range(1, 16)], axis=0)


def generate_typing(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    audio = np.zeros(len(time))
    at = 0
    while (at := at + int(SAMPLE_RATE * (rng.uniform(0.06, 0.25) + (rng.random() < 0.06) * 2))) < len(time) - 1600:
        resonance = signal.iirpeak(rng.uniform(300, 3500), 3, fs=SAMPLE_RATE)
        stroke = signal.lfilter(*resonance, rng.standard_normal(1600)) * np.exp(-np.arange(1600) / rng.uniform(60, 300))
        audio[at : at + 1600] += rng.uniform(0.1, 0.5) * stroke
    return audio


def generate_music(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Synthesizes plucked chords under a bowed melody with vibrato."""
    audio = np.zeros(len(time) + 2 * SAMPLE_RATE)
    for lowest, lengths, decay, vibrato in ((48, [1.0], 3, 0), (55, [0.5, 1.0], 4, 0), (60, [0.25, 0.5, 1.0], 0.5, 1)):
        at = 0
        while at < len(time):
            note = time[: int(SAMPLE_RATE * rng.choice(lengths))]
            hertz = 440 * 2 ** ((lowest + rng.choice([0, 2, 4, 7, 9, 12]) - 69) / 12)
            phase = 2 * np.pi * hertz * note + vibrato * np.sin(2 * np.pi * 5.5 * note)
            envelope = np.exp(-decay * note) * np.minimum(1, 30 * np.minimum(note, note[::-1]))
            audio[at : at + len(note)] += 0.05 * envelope * sum(np.sin(n * phase) / n for n in range(1, 11))
            at += len(note)
    return audio[: len(time)]


def write_noises(directory: Path, rng: np.random.Generator) -> str:
    time = np.arange(DURATION_S * SAMPLE_RATE) / SAMPLE_RATE
    soundfile.write(directory / "zeros.flac", 0 * time, SAMPLE_RATE)
    generators = {"fan": generate_fan, "hum": generate_hum, "typing": generate_typing, "music": generate_music}
    sounds = {"silence": 0 * time} | {name: generate(time, rng) for name, generate in generators.items()}
    for name, audio in sounds.items():
        soundfile.write(directory / f"{name}.flac", audio + 3e-4 * rng.standard_normal(len(time)), SAMPLE_RATE)
    return ""


def write_concatenated(path: Path, readings: list[tuple[str, np.ndarray, str]]) -> str:
    """Writes the (speaker, audio, text) `readings` back to back, and returns their STM lines."""
    soundfile.write(path, 0.04 * np.concatenate([audio for _, audio, _ in readings]), SAMPLE_RATE)
    ends = np.cumsum([len(audio) / SAMPLE_RATE for _, audio, _ in readings])
    return "".join(
        f"{path.stem} 1 {speaker} {end - len(audio) / SAMPLE_RATE:.2f} {end:.2f} {text}\n"
        for (speaker, audio, text), end in zip(readings, ends, strict=True)
    )


def shorten_pauses(audio: np.ndarray) -> np.ndarray:
    """Shortens every pause to 100 ms."""
    blocks = audio[: len(audio) // 160 * 160].reshape(-1, 160)
    loud = blocks.std(1) > 0.03 * blocks.std(1).max()
    return blocks[np.convolve(loud, np.ones(11), "same") > 0].ravel()


def write_continuous(directory: Path, rng: np.random.Generator) -> str:
    """Repeats the utterances of the reader with the most speech, in random order and at slightly varied speeds."""
    speakers = read_speakers(DATA_DIRECTORY / "speech")
    speaker = max(speakers, key=lambda name: sum(len(text) for _, text in speakers[name]))
    readings: list[tuple[str, np.ndarray, str]] = []
    while sum(len(audio) for _, audio, _ in readings) < DURATION_S * SAMPLE_RATE:
        path, text = speakers[speaker][rng.integers(len(speakers[speaker]))]
        readings.append(
            (speaker, shorten_pauses(signal.resample_poly(read_trimmed(path), rng.integers(98, 103), 100)), text)
        )
    return write_concatenated(directory / "continuous.flac", readings)


def write_pairs(directory: Path, gain: float) -> str:
    """Writes one reader directly after another, with the second scaled by `gain`."""
    readers = list(read_speakers(DATA_DIRECTORY / "speech").items())
    reference = ""
    for (first, first_utterances), (second, second_utterances) in zip(readers, readers[1:] + readers[:1], strict=True):
        (loud, loud_text) = first_utterances[0]
        (quiet, quiet_text) = second_utterances[1]
        pair = [(first, read_trimmed(loud), loud_text), (second, gain * read_trimmed(quiet), quiet_text)]
        reference += write_concatenated(directory / f"{first}-{second}.flac", pair)
    return reference


def write_transformed(directory: Path, name: str) -> str:
    for path in sorted((DATA_DIRECTORY / "speech").glob("*.flac")):
        if name in TRANSFORMS:
            soundfile.write(directory / path.name, TRANSFORMS[name](soundfile.read(path)[0]), SAMPLE_RATE)
        else:
            suffix, options = CONVERSIONS[name]
            subprocess.run(
                ["ffmpeg", "-v", "error", "-y", "-i", path, *options, directory / (path.stem + suffix)], check=True
            )
    return (DATA_DIRECTORY / "speech" / "ref.stm").read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    rng = np.random.default_rng(1)
    directory.mkdir(parents=True, exist_ok=True)
    writers = {
        "noises": lambda: write_noises(directory, rng),
        "continuous": lambda: write_continuous(directory, rng),
        "pairs": lambda: write_pairs(directory, 1),
        "quiet-after-loud": lambda: write_pairs(directory, 10**-1.5),
    }
    (directory / "ref.stm").write_text(
        writers.get(directory.name, lambda: write_transformed(directory, directory.name))()
    )


if __name__ == "__main__":
    main()
