#!/usr/bin/env python3
"""Score scribed against bounds.toml, and exit with 1 if any metric is out of bounds."""

import argparse
import functools
import json
import logging
import operator
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import nist
import vocabulary
import voices
from live import measure_replays
from oracle import build_oracle_transcript
from project import (
    BENCHES,
    GENERATED_DIRECTORY,
    REPLAY_ARGUMENTS,
    SCRIBED,
    SPEAKER_MODELS,
    build_benchmark,
    load_dataset,
)
from score import parse_stm, read_stm, score_transcript
from timing import time_command

WITHOUT_VOICES = "--set=speakers.voices=false"
OPERATORS = {"max": operator.le, "min": operator.ge, "less_than": operator.lt}


class Bound(NamedTuple):
    kind: str  # A key of OPERATORS.
    metric: str
    limit: float | dict


class Check(NamedTuple):
    passed: bool
    description: str


@functools.cache
def run_transcribe(dataset_name: str, *options: str) -> str:
    return subprocess.check_output([SCRIBED, "transcribe", *options, *load_dataset(dataset_name).files], text=True)


def get_hypothesis(dataset_name: str, *options: str) -> list[dict]:
    return parse_stm(run_transcribe(dataset_name, "--format", "stm", *options))


def measure_vocabulary(dataset_name: str) -> dict:
    """Decodes with a vocabulary that is built for `speech`. On any other set its entries are only distractors."""
    references = {
        name: read_stm(load_dataset(name).reference_path) for name in ("speech", "ami-mix", "ami-headsets", "calls")
    }
    misses = vocabulary.count_rare_misses(references["speech"], get_hypothesis("speech"))
    entries = vocabulary.build_vocabulary(misses, [segment for segments in references.values() for segment in segments])
    path = GENERATED_DIRECTORY / "vocabulary.txt"
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(entries))
    reference = references[dataset_name]
    unbiased = get_hypothesis(dataset_name)
    biased = get_hypothesis(dataset_name, "--vocabulary", str(path))
    return vocabulary.score_biasing(entries, reference, unbiased, biased) | score_transcript(reference, biased)


def measure_run(run: dict) -> dict:
    """Returns the metrics of `run`, a table of bounds.toml."""
    name = run["set"]
    options = run.get("options", [])
    if "speaker_model" in run:
        options = [*options, f"--set=speakers.model={SPEAKER_MODELS[run['speaker_model']]}"]
    files, reference_path = load_dataset(name)
    replay = [SCRIBED, *REPLAY_ARGUMENTS, *options]
    match run.get("scorer", "wer"):
        case "wer":
            reference = read_stm(reference_path)
            hypothesis = get_hypothesis(name, *options)
            metrics = score_transcript(reference, hypothesis)
            return metrics | score_recordings(reference, hypothesis) if run.get("per_recording") else metrics
        case "live":
            return measure_replays(reference_path, [[*replay, file] for file in files])
        case "live_concurrent":
            return measure_replays(reference_path, [[*replay, *files]])
        case "live_busy":
            executable = build_benchmark("busy_replay")
            return measure_replays(reference_path, [[executable, file] for file in files])
        case "speakers":
            reference = read_stm(reference_path)
            hypothesis = get_hypothesis(name, *options)
            metrics = score_transcript(reference, hypothesis) | score_recordings(reference, hypothesis)
            metrics["speaker_cost"] = round(metrics["speaker_wer"] - metrics["wer"], 1)
            return metrics | nist.score_diarization(reference_path, run_transcribe(name, "--format", "stm", *options))
        case "diarization_time":
            command = [SCRIBED, "transcribe", *options, *files]
            with_s, without_s = (time_command([*command, *extra]).usage.wall_s for extra in ([], [WITHOUT_VOICES]))
            return {"with_s": with_s, "without_s": without_s, "percent": round(100 * (1 - without_s / with_s), 1)}
        case "tracker_time":
            readers = sorted({Path(file).name.split("-")[0] for file in files})[:12]
            paths = "\n".join(file for file in files if Path(file).name.split("-")[0] in readers)
            settings = [option.removeprefix("--set=") for option in options]
            return json.loads(
                subprocess.check_output([build_benchmark("diarization"), *settings], input=paths, text=True)
            )
        case "voices":
            return voices.measure_recognition(options)
        case "confidence":
            return nist.score_confidence(reference_path, run_transcribe(name, "--format", "ctm"))
        case "oracle":
            reference = read_stm(reference_path)
            with tempfile.TemporaryDirectory() as directory:
                run_transcribe(name, "--lattices", directory)
                return {"wer": score_transcript(reference, build_oracle_transcript(Path(directory), reference))["wer"]}
        case "vocabulary":
            return measure_vocabulary(name)
        case "non_speech":
            return {"utterances": len(run_transcribe(name, "--format", "stm").splitlines())}
        case scorer:
            sys.exit(f"bounds.toml names an unknown scorer: {scorer}")


def score_recordings(reference: list[dict], hypothesis: list[dict]) -> dict:
    """Returns the WER of each recording, and how many recordings have the correct speaker count."""
    scores = {
        name: score_transcript(*([s for s in side if s["session_id"] == name] for side in (reference, hypothesis)))
        for name in dict.fromkeys(segment["session_id"] for segment in reference)
    }
    count_errors = [score["hypothesis_speakers"] - score["reference_speakers"] for score in scores.values()]
    return {
        "speaker_count_errors": count_errors,
        "recording_wer": {name: score["wer"] for name, score in scores.items()},
        "correct_speaker_counts": count_errors.count(0),
    }


def get_metric(metrics: Any, path: str) -> Any:
    """Looks up a dotted `path`. Returns None if a metric on the path is null."""
    for key in path.split("."):
        if metrics is None:
            break
        metrics = metrics[key]
    return metrics


def list_bounds(run: dict) -> list[Bound]:
    return [Bound(kind, metric, limit) for kind in OPERATORS for metric, limit in run.get(kind, {}).items()]


def check_bounds(name: str, run: dict, results: dict[str, dict]) -> Iterator[Check]:
    for bound in list_bounds(run):
        paths = [bound.metric]
        if bound.metric == "recording_wer":
            paths = [f"recording_wer.{recording}" for recording in results[name]["recording_wer"]]
        for path in paths:
            value = get_metric(results[name], path)
            if isinstance(bound.limit, dict):
                limit = get_metric(results[bound.limit["run"]], path) + bound.limit.get("margin", 0)
            else:
                limit = bound.limit
            passed = value is not None and OPERATORS[bound.kind](value, limit)
            yield Check(passed, f"{name} {path} {value} ({bound.kind} {limit:g})")


def main() -> None:
    runs = tomllib.loads((BENCHES / "bounds.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="runs of bounds.toml; all by default")
    parser.add_argument("--short", action="store_true", help="only the runs for CI")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in runs]:
        parser.error(f"unknown run {', '.join(unknown)}; choose from {', '.join(runs)}")
    logging.disable(logging.WARNING)

    results: dict[str, dict] = {}
    outcomes = []
    for name in args.names or [name for name, run in runs.items() if run.get("short") or not args.short]:
        dependencies = [bound.limit["run"] for bound in list_bounds(runs[name]) if isinstance(bound.limit, dict)]
        for required in [*dependencies, name]:
            if required not in results:
                results[required] = measure_run(runs[required])
                print(required, json.dumps(results[required]), flush=True)
        for check in check_bounds(name, runs[name], results):
            print("  ok  " if check.passed else "  FAIL", check.description, flush=True)
            outcomes.append(check.passed)
    print(f"eval: {sum(outcomes)} passed, {outcomes.count(False)} failed")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
