#!/usr/bin/env python3
"""Fill a data directory with synthetic meetings, in database format 1."""

import argparse
import itertools
import json
import random
import secrets
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

SCHEMA_PATH = Path(__file__).resolve().parent.parent / "src" / "storage" / "migrations" / "1.sql"
COMMON_WORDS = (
    "the we to and that it of a is so you for this in have on be with but not about next can should think budget "
    "plan report design meeting project week team agree board review cost draft decide change number quarter"
)
SYLLABLES = [onset + vowel for onset in "bdfgklmnprstv" for vowel in "aeiou"]
# Word frequencies follow Zipf's law, as in real speech.
WORDS = COMMON_WORDS.split() + ["".join(parts) for parts in itertools.product(SYLLABLES, SYLLABLES, ["", "n", "ster"])]
CUMULATIVE_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
WORD_SECONDS = 0.32
PAUSE_SECONDS = 0.6


def generate_utterances(count: int, rng: random.Random) -> Iterator[dict]:
    """Yields `revised` utterance events with `count` words in total."""
    now = 1.0
    for number in itertools.count(1):
        if count <= 0:
            return
        texts = rng.choices(WORDS, cum_weights=CUMULATIVE_WEIGHTS, k=min(count, rng.randint(3, 27)))
        texts[0] = texts[0].capitalize()
        texts[-1] += "."
        times = [round(now + WORD_SECONDS * index, 3) for index in range(len(texts) + 1)]
        words = [
            {
                "text": text,
                "start": start,
                "end": end,
                "confidence": 0.4 if rng.random() < 0.05 else 0.95,
                "stable": True,
            }
            for text, start, end in zip(texts, times, times[1:], strict=False)
        ]
        fields = {
            "type": "utterance",
            "id": number,
            "revision": 1,
            "state": "revised",
            "speaker": f"S{rng.randint(1, 5)}",
        }
        yield fields | {"start": times[0], "end": times[-1], "text": " ".join(texts), "words": words}
        count -= len(texts)
        now = times[-1] + PAUSE_SECONDS


def seed_database(directory: Path, meetings: int, words: int, open_room: str | None = None) -> None:
    """Writes `meetings` meetings of `words` words each, a day apart.

    The last has just ended, or is still running in `open_room`.
    """
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    database = sqlite3.connect(directory / "meetings.sqlite")
    rng = random.Random(1)
    sequence_numbers = itertools.count(1)
    # Python's SQLite may be too old to know this option, but can still store it.
    schema = SCHEMA_PATH.read_text().replace("search (search, rank) VALUES", "search_config VALUES")
    database.executescript(schema + "PRAGMA user_version = 1;")
    for days_ago in reversed(range(meetings)):
        utterances = list(generate_utterances(words, rng))
        is_open = days_ago == 0 and open_room is not None
        room = open_room or "room"
        seconds = utterances[-1]["end"]
        started = time.time() - seconds - 86_400 * days_ago
        name = time.strftime("%Y-%m-%d-%H%M", time.localtime(started))
        metadata = (
            name,
            room,
            None,
            int(started * 1000),
            int(seconds * 1000),
            not is_open,
            None,
            secrets.token_hex(16),
        )
        database.execute("INSERT INTO meetings VALUES (?, ?, ?, ?, ?, ?, ?, ?, '', '')", metadata)
        start, end = ({"type": "meeting", "meeting": name, "state": state} for state in ("started", "ended"))
        for event, seq in zip([start, *utterances, *[end] * (not is_open)], sequence_numbers, strict=False):
            row = (seq, name, event.get("text"), json.dumps(event | {"seq": seq, "room": room}, separators=(",", ":")))
            database.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)
    database.execute("UPDATE numbering SET seq = ?", [next(sequence_numbers)])
    database.commit()
    database.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--meetings", type=int, default=1)
    parser.add_argument("--words", type=int, default=1000, help="in each meeting")
    parser.add_argument("--open", metavar="ROOM", help="leave the last meeting running, so that this room resumes it")
    args = parser.parse_args()
    seed_database(args.directory, args.meetings, args.words, args.open)


if __name__ == "__main__":
    main()
