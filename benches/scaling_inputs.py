"""The inputs that scaling.py times. No setting was tuned on these texts or this room."""

import functools
import gzip
import random
import subprocess
from pathlib import Path

from project import DATA_DIRECTORY, SAMPLE_RATE, SCRIBED
from seed import SYLLABLES, seed_database

# The built-in model was trained on neither.
GENERAL_TEXT = DATA_DIRECTORY / "text" / "icsi.txt.gz"
DOMAIN_TEXT = DATA_DIRECTORY / "text" / "ami-dev.txt.gz"
MICROPHONE_COUNT = 32
ARRAY_SECONDS = 15
# Evaluation and tuning use small seeds.
ARRAY_SEED = 7919


def read_lines(source: Path, word_count: int, from_end: bool = False) -> list[str]:
    """Returns lines of `source` with at least `word_count` words.

    They are not repeated, so the n-gram count grows realistically.
    """
    lines = []
    for line in gzip.decompress(source.read_bytes()).decode().splitlines()[:: -1 if from_end else 1]:
        lines.append(line)
        word_count -= len(line.split())
        if word_count <= 0:
            return lines
    raise ValueError(f"{source} is {word_count} words short")


@functools.cache
def write_text_sample(directory: Path, source: Path, word_count: int, from_end: bool = False) -> Path:
    path = directory / f"{source.name}-{word_count}-{from_end}.txt"
    path.write_text("\n".join(read_lines(source, word_count, from_end)))
    return path


@functools.cache
def train_model(corpus: Path) -> Path:
    path = corpus.with_suffix(".arpa")
    subprocess.check_output([SCRIBED, "lm", "train", "--order=4", corpus, "--output", path])
    return path


def generate_name(rng: random.Random) -> str:
    return " ".join("".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))).capitalize() for _ in range(2))


def write_vocabulary(directory: Path, entry_count: int) -> Path:
    """Writes a list of names, of which every tenth has a pronunciation."""
    path = directory / "vocabulary.txt"
    rng = random.Random(1)
    path.write_text(
        "\n".join(
            generate_name(rng) + ("" if n % 10 else f" = {generate_name(rng).lower()}") for n in range(entry_count)
        )
    )
    return path


def write_document(directory: Path, word_count: int) -> Path:
    """Adds capitals and periods to transcript lines, because key phrase extraction relies on them."""
    path = directory / "minutes.txt"
    rng = random.Random(1)
    people = [generate_name(rng) for _ in range(word_count // 500)]
    lines = (line.capitalize() for line in read_lines(GENERAL_TEXT, word_count) if line)
    path.write_text(
        "\n".join(f"{line}." if n % 10 else f"{line}, {rng.choice(people)}." for n, line in enumerate(lines))
    )
    return path


@functools.cache
def write_archive(directory: Path, meetings: int, word_count: int, open_room: str | None = None) -> Path:
    """Returns a directory whose `data` subdirectory holds the meetings."""
    parent = directory / f"{meetings}-of-{word_count}-{open_room}"
    seed_database(parent / "data", meetings, word_count, open_room)
    return parent


def write_multipart_body(audio: Path, boundary: str) -> Path:
    """Writes the request body that OpenAI's clients send."""
    path = audio.with_suffix(".form")
    part = f"--{boundary}\r\nContent-Disposition: form-data; name="
    head = f'{part}"model"\r\n\r\nany\r\n{part}"file"; filename="{audio.name}"\r\n\r\n'
    path.write_bytes(head.encode() + audio.read_bytes() + f"\r\n--{boundary}--\r\n".encode())
    return path


@functools.cache
def write_array_meeting(directory: Path) -> Path:
    """Simulates four speakers at a circular array.

    Each channel has its own impulse response and noise, so none is a duplicate.
    """
    # These take seconds to import, and no other benchmark needs them.
    import numpy as np
    import soundfile
    from make_meetings import read_speakers
    from make_scenes import Room, Scene, generate_conversation, make_circular_array, render_audio

    path = directory / "table.wav"
    rng = np.random.default_rng(ARRAY_SEED)
    scene = Scene("table", mics=make_circular_array(MICROPHONE_COUNT, 0.10))
    speakers = read_speakers(DATA_DIRECTORY / "speech")
    participants = map(str, rng.choice(list(speakers), scene.speaker_count, replace=False))
    # Only short turns let everybody speak in the time.
    pool = {speaker: sorted(speakers[speaker], key=lambda utterance: len(utterance[1]))[:2] for speaker in participants}
    turns = generate_conversation(pool, ARRAY_SECONDS, rng)
    room = Room(scene.mics, rng)
    # Later reflections would take longer to simulate than the benchmarks take to run.
    room.order = min(room.order, 20)
    audio = render_audio(scene, turns, room, rng)[: ARRAY_SECONDS * SAMPLE_RATE]
    soundfile.write(path, 0.5 * audio / np.abs(audio).max(), SAMPLE_RATE, "PCM_16")
    return path


def write_channel_subset(directory: Path, channels: int) -> Path:
    """Writes `channels` evenly spaced channels of the same meeting."""
    path = directory / f"array-{channels}.wav"
    selected = range(1, MICROPHONE_COUNT + 1, MICROPHONE_COUNT // channels)
    subprocess.run(["sox", write_array_meeting(directory), path, "remix", *map(str, selected)], check=True)
    return path
