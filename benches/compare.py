#!/usr/bin/env python3
"""Compare target/release/scribed (the candidate) with a baseline binary, for changes that must not alter results.

The two binaries run in alternation, so that both see the same machine load. A name selects one comparison:
  an evaluation set  `transcribe --format json`: the output byte for byte, wall time, CPU time and peak memory
  live               ami-mix clips replayed in real time: the latencies of live.py, CPU time and peak memory
  idle               a live room with faint noise and no speech: CPU utilization and memory (Linux only)

Prints a Markdown table; each ratio is the candidate's value over the baseline's. Exits with 1 if the output for any
evaluation set differs, and then saves the outputs in target/eval/compare. Live text depends on the load, so its WER
is printed but not checked.
"""

import argparse
import logging
import os
import random
import statistics
import struct
import sys
import tempfile
import time
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from daemon import Daemon
from project import GENERATED_DIRECTORY, REPLAY_ARGUMENTS, SAMPLE_RATE, SCRIBED, load_dataset
from timing import print_header, print_row, time_command

DATASETS = [
    "speech",
    "calls",
    "conversations",
    "ami-mix",
    "ami-headsets",
    "mixed/single",
    "mixed/headsets",
    "mixed/array",
]
LIVE_CLIP_COUNT = 3
IDLE_WARM_UP_S = 10
IDLE_MEASUREMENT_S = 30
# In 16-bit steps: about -70 dBFS. Digital silence would be reported as a device fault.
IDLE_NOISE_DEVIATION = 10


class Measurement(NamedTuple):
    metrics: dict[str, float | None]
    # What must be identical in every run of both binaries, if anything.
    output: bytes | None = None


def measure_transcription(dataset_name: str, binary: str) -> Measurement:
    result = time_command([binary, "transcribe", "--format", "json", *load_dataset(dataset_name).files])
    return Measurement(result.usage._asdict(), result.stdout)


def measure_live(binary: str) -> Measurement:
    """Replays the clips one at a time, and pools their latencies."""
    # The scorers take seconds to import, and no other comparison needs them.
    from live import compute_metrics, parse_events

    dataset = load_dataset("ami-mix")
    clips = dataset.files[:LIVE_CLIP_COUNT]
    results = [time_command([binary, *REPLAY_ARGUMENTS, clip]) for clip in clips]
    events = [event for result in results for event in parse_events(result.lines)]
    live = compute_metrics(events, dataset.reference_path, {Path(clip).stem for clip in clips})
    metrics = {
        f"{latency}.{percentile}": live[latency][percentile] if live[latency] else None
        for latency in ("word_latency_s", "final_latency_s", "revised_latency_s")
        for percentile in ("p50", "p90")
    }
    metrics |= {f"{name}.wer": live[name]["wer"] for name in ("first_pass", "second_pass")}
    metrics["cpu_s"] = sum(result.usage.cpu_s for result in results)
    metrics["peak_mb"] = max(result.usage.peak_mb for result in results)
    return Measurement(metrics)


def write_noise(path: Path, seconds: int) -> None:
    rng = random.Random(1)
    samples = [round(rng.gauss(0, IDLE_NOISE_DEVIATION)) for _ in range(seconds * SAMPLE_RATE)]
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes(struct.pack(f"<{len(samples)}h", *samples))


def measure_idle(binary: str) -> Measurement:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "idle.wav")
        write_noise(path, IDLE_WARM_UP_S + IDLE_MEASUREMENT_S + 10)
        with Daemon("replay", path, binary=binary) as daemon:
            time.sleep(IDLE_WARM_UP_S)
            initial_cpu_s = daemon.get_cpu_seconds()
            time.sleep(IDLE_MEASUREMENT_S)
            if daemon.process.poll() is not None:
                sys.exit(f"{binary} exited with {daemon.process.returncode} during the idle measurement")
            return Measurement(
                {
                    "percent_of_one_core": 100 * (daemon.get_cpu_seconds() - initial_cpu_s) / IDLE_MEASUREMENT_S,
                    "resident_mb": daemon.get_resident_mb(),
                    "peak_mb": daemon.get_peak_mb(),
                }
            )


def run_alternately(
    measure: Callable[[str], Measurement], binaries: dict[str, str], repeat_count: int
) -> dict[str, list[Measurement]]:
    """Measures each binary `repeat_count` times. The order is reversed in every other round, which cancels drift."""
    measurements: dict[str, list[Measurement]] = {role: [] for role in binaries}
    roles = list(binaries)
    for _ in range(repeat_count):
        for role in roles:
            measurements[role].append(measure(binaries[role]))
        roles.reverse()
    return measurements


def compute_median(measurements: list[Measurement], metric: str) -> float | None:
    values = [value for measurement in measurements if (value := measurement.metrics[metric]) is not None]
    return statistics.median(values) if values else None


def print_metrics(name: str, measurements: dict[str, list[Measurement]]) -> None:
    for metric in measurements["baseline"][0].metrics:
        baseline = compute_median(measurements["baseline"], metric)
        candidate = compute_median(measurements["candidate"], metric)
        cells = ["" if value is None else f"{value:.2f}" for value in (baseline, candidate)]
        ratio = f"{candidate / baseline:.3f}" if baseline and candidate is not None else ""
        print_row(name, metric, *cells, ratio)


def check_outputs(name: str, measurements: dict[str, list[Measurement]]) -> bool:
    """Returns whether every run printed the same bytes. Saves the outputs if they differ."""
    outputs = {
        f"{role}-{number}": measurement.output
        for role, runs in measurements.items()
        for number, measurement in enumerate(runs, 1)
        if measurement.output is not None
    }
    if len(set(outputs.values())) <= 1:
        if outputs:
            print_row(name, "output", "", "", "identical")
        return True
    directory = GENERATED_DIRECTORY / "compare" / name
    directory.mkdir(parents=True, exist_ok=True)
    for stale_path in directory.glob("*.json"):
        stale_path.unlink()
    for run, output in outputs.items():
        (directory / f"{run}.json").write_bytes(output)
    print_row(name, "output", "", "", f"DIFFERENT; see {directory}")
    return False


def main() -> None:
    comparisons: dict[str, Callable[[str], Measurement]] = {
        **{name: partial(measure_transcription, name) for name in DATASETS},
        "live": measure_live,
        "idle": measure_idle,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", metavar="BASELINE_BINARY")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(comparisons)}; by default all evaluation sets")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="print the medians of N runs of each binary")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in comparisons]:
        parser.error(f"unknown comparison {', '.join(unknown)}; choose from {', '.join(comparisons)}")
    if args.repeat < 1:
        parser.error(f"--repeat must be at least 1, not {args.repeat}")
    binaries = {"baseline": os.path.abspath(args.baseline), "candidate": SCRIBED}
    for role, binary in binaries.items():
        if not (os.path.isfile(binary) and os.access(binary, os.X_OK)):
            parser.error(f"the {role} binary {binary} is not an executable file")
    logging.disable(logging.WARNING)

    for role, binary in binaries.items():
        # This converts the model and loads it into the page cache, outside any measurement.
        time_command([binary, "transcribe", load_dataset("speech").files[0]])
        print(f"{role}: {binary}")
    print_header("Comparison", "Metric", "Baseline", "Candidate", "Ratio")
    different = []
    for name in args.names or DATASETS:
        measurements = run_alternately(comparisons[name], binaries, args.repeat)
        print_metrics(name, measurements)
        if not check_outputs(name, measurements):
            different.append(name)
    if different:
        sys.exit(f"the output differs for {', '.join(different)}")


if __name__ == "__main__":
    main()
