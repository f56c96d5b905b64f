#!/usr/bin/env python3
"""Check the file readers on the evaluation data's WAV files, and on a recording of four hours."""

import argparse
import csv
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from project import DATA_DIRECTORY, ROOT, SAMPLE_RATE, SCRIBED, require_data
from timing import time_command

# No recorder writes these. Each must be rejected with its reason.
EXPECTED_REJECTIONS = {r"-be\b": "big-endian", r"-1234Hz-": "past the limits", r"-5S-(36|45|53|64)bit": "-bit samples"}
CHANNELS = 8
SAMPLE_BYTES = 3
SPEECH_S = 4.7
# Peak memory differs by a few megabytes from run to run.
MEMORY_TOLERANCE_MB = 10


def check_formats() -> bool:
    directory = DATA_DIRECTORY / "formats"
    require_data(directory)
    rows = list(csv.DictReader((directory / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    command = [SCRIBED, "transcribe", "--verbose", "--layout", "single", *(row["file"] for row in rows)]
    log = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False).stderr.splitlines()
    read_count = rejected_count = 0
    for row in rows:
        messages = "\n".join(line for line in log if f" {row['file']}" in line)
        reason = next(
            (reason for pattern, reason in EXPECTED_REJECTIONS.items() if re.search(pattern, row["file"])), None
        )
        if re.fullmatch(rf".*: {row['channels']} channels? at {row['rate']} Hz, {row['frames']} frames", messages):
            read_count += 1
        elif reason and messages.startswith("scribed:") and reason in messages:
            rejected_count += 1
        else:
            print(f"FAILED {row}: {messages or log[-1:]}")
    print(f"formats: {read_count} of {len(rows)} read as expected, {rejected_count} rejected with the reason")
    return read_count + rejected_count == len(rows)


def write_rf64(path: Path, seconds: int, ending: bytes) -> None:
    """Writes a sparse file of silence that ends with the samples `ending`."""
    frame_bytes = CHANNELS * SAMPLE_BYTES
    size = seconds * SAMPLE_RATE * frame_bytes
    with path.open("wb") as file:
        file.write(struct.pack("<4si4s", b"RF64", -1, b"WAVE"))
        file.write(struct.pack("<4sIQQQI", b"ds64", 28, size + 72, size, size // frame_bytes, 0))
        file.write(
            struct.pack(
                "<4sIHHIIHH",
                b"fmt ",
                16,
                1,
                CHANNELS,
                SAMPLE_RATE,
                SAMPLE_RATE * frame_bytes,
                frame_bytes,
                8 * SAMPLE_BYTES,
            )
        )
        file.write(struct.pack("<4si", b"data", -1))
        file.seek(size - len(ending), os.SEEK_CUR)
        file.write(ending)


def check_long_recording(seconds: int, ending: bytes, layout: str) -> tuple[bool, float]:
    """Returns whether every frame was read and the words are at the end, and the peak memory in megabytes."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "long.wav")
        write_rf64(path, seconds, ending)
        command = [SCRIBED, "transcribe", "--verbose", "--format", "json", "--layout", layout, str(path)]
        result = time_command(command)
        usage = result.usage
        starts = [word["start"] for utterance in json.loads(result.stdout)["utterances"] for word in utterance["words"]]
        has_correct_times = len(starts) >= 5 and all(seconds - SPEECH_S - 0.5 < start < seconds for start in starts)
        passed = has_correct_times and f" {seconds * SAMPLE_RATE} frames" in result.stderr
        print(
            f"{seconds // 60} minutes, {path.stat().st_size / 2**30:.2f} GiB, layout {layout}: {usage.peak_mb:.0f} MB,",
            f"{usage.wall_s:.0f} s ({usage.cpu_s:.0f} s of CPU),",
            f"{len(starts)} words {'at the expected times' if passed else 'FAILED'}",
            flush=True,
        )
    return passed, usage.peak_mb


def check_streaming(layout: str) -> bool:
    channel_map = "pan=8c|" + "|".join(f"c{channel}=c{channel % 4}" for channel in range(CHANNELS))
    source = ["ffmpeg", "-v", "error", "-t", str(SPEECH_S), "-i", str(ROOT / "demo" / "meeting.flac")]
    ending = subprocess.check_output([*source, "-af", channel_map, "-ar", str(SAMPLE_RATE), "-f", "s24le", "-"])
    (short_passed, short_mb), (long_passed, long_mb) = (
        check_long_recording(s, ending, layout) for s in (240, 4 * 3600)
    )
    if long_mb > short_mb + MEMORY_TOLERANCE_MB:
        print(f"FAILED: four hours took {long_mb - short_mb:.0f} MB more than four minutes")
    return short_passed and long_passed and long_mb <= short_mb + MEMORY_TOLERANCE_MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="leave out the long recording")
    parser.add_argument("--layout", default="single", help="for the long recording; an array takes much longer")
    arguments = parser.parse_args()
    sys.exit(0 if all([check_formats(), arguments.short or check_streaming(arguments.layout)]) else 1)


if __name__ == "__main__":
    main()
