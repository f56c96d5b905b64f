#!/usr/bin/env python3
"""Time scribed, the baseline and the hardware limit on this machine, and draw the chart."""

import argparse
import json
import logging
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from chart import draw_chart
from project import BENCHES, GENERATED_DIRECTORY, REPLAY_ARGUMENTS, SAMPLE_RATE, SCRIBED, build_benchmark, load_dataset
from score import parse_stm, read_stm, score_transcript
from timing import Usage, time_command

BASELINE = [sys.executable, str(BENCHES / "baseline.py")]
RESULTS_PATH = GENERATED_DIRECTORY / "speed.json"


def describe_cpu() -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = fields.get("model name", platform.machine())
    return f"{name} (family {fields.get('cpu family')}, model {fields.get('model')}), {os.cpu_count()} cores"


def summarize_usage(usage: Usage) -> dict[str, float]:
    return {"peak_mb": round(usage.peak_mb), "cpu_utilization": round(usage.cpu_utilization, 2)}


def compare_with_baseline(files: list[str], reference_path: Path | None, force_avx2: bool = False) -> dict:
    """Times the whole scribed process, and the baseline without its model loading."""
    options = ["--set", "engine.kernel=avx2"] if force_avx2 else []
    env = {"ONEDNN_MAX_CPU_ISA": "AVX2"} if force_avx2 else {}
    scribed = time_command([SCRIBED, "transcribe", "--format", "stm", *options, *files])
    baseline = time_command([*BASELINE, "transcribe", *files], env)
    times = json.loads(baseline.stderr.splitlines()[-1])
    metrics = {"audio_s": times["audio_s"], "scribed": round(scribed.usage.wall_s, 3), "baseline": times["wall_s"]}
    stems = {Path(file).stem for file in files}
    for name, result in {"scribed": scribed, "baseline": baseline}.items():
        metrics |= {f"{name}_{key}": value for key, value in summarize_usage(result.usage).items()}
        if reference_path:
            reference = [segment for segment in read_stm(reference_path) if segment["session_id"] in stems]
            metrics[f"{name}_wer"] = score_transcript(reference, parse_stm(result.stdout.decode()))["wer"]
    return metrics | {"ratio": round(metrics["baseline"] / metrics["scribed"], 2)}


def measure_encoder(_: Path) -> dict:
    metrics = json.loads(subprocess.check_output([build_benchmark("encoder")]))
    for seconds, baseline_ms in json.loads(subprocess.check_output([*BASELINE, "encoder", "3", "10", "30"])).items():
        times = metrics[seconds]
        times["scribed"] = times.pop("ours")
        times |= {"baseline": baseline_ms, "ratio": round(baseline_ms / times["scribed"], 2)}
    return metrics


def measure_speech(_: Path) -> dict:
    """Uses every fourth file, so that a slow CPU finishes in minutes."""
    dataset = load_dataset("speech")
    return compare_with_baseline(dataset.files[::4], dataset.reference_path)


def measure_meetings(_: Path) -> dict:
    return compare_with_baseline(*load_dataset("ami-mix"))


def measure_avx2(_: Path) -> dict:
    return compare_with_baseline(*load_dataset("ami-mix"), force_avx2=True)


def measure_hour(directory: Path) -> dict:
    """Concatenates real meetings, simulated meetings and read speech into one file of an hour."""
    files = [file for name in ("ami-mix", "mixed/single", "speech") for file in load_dataset(name).files]
    audio = np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])
    soundfile.write(directory / "hour.wav", np.resize(audio, 3600 * SAMPLE_RATE), SAMPLE_RATE)
    return compare_with_baseline([str(directory / "hour.wav")], None)


def measure_short_file(directory: Path) -> dict:
    """Times the whole process on 3 s of continuous speech."""
    longest = max(load_dataset("speech").files, key=os.path.getsize)
    path = directory / "short.wav"
    soundfile.write(path, soundfile.read(longest, 3 * SAMPLE_RATE, start=SAMPLE_RATE)[0], SAMPLE_RATE)
    times = [time_command([SCRIBED, "transcribe", path]).usage.wall_s for _ in range(7)]
    return {"wall_s": round(statistics.median(times), 3)}


def measure_rooms(_: Path) -> dict:
    clips = load_dataset("ami-mix").files
    runs = {"one": clips[1:2], "twelve": clips, "array": load_dataset("mixed/array").files[1:2]}
    return {
        name: summarize_usage(time_command([SCRIBED, *REPLAY_ARGUMENTS, *files]).usage) for name, files in runs.items()
    }


RUNS: dict[str, Callable[[Path], dict]] = {
    "encoder": measure_encoder,
    "meetings": measure_meetings,
    "speech": measure_speech,
    "hour": measure_hour,
    "avx2": measure_avx2,
    "short_file": measure_short_file,
    "rooms": measure_rooms,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(RUNS)}; all by default")
    names = parser.parse_args().names or RUNS
    logging.disable(logging.WARNING)

    # This downloads and converts the model, outside any measurement.
    time_command([SCRIBED, "transcribe", load_dataset("speech").files[0]])
    cpu = describe_cpu()
    print(cpu)
    results_by_cpu = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    results = results_by_cpu.setdefault(cpu, {})
    GENERATED_DIRECTORY.mkdir(exist_ok=True)
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            results[name] = RUNS[name](Path(directory))
        print(name, json.dumps(results[name]), flush=True)
        RESULTS_PATH.write_text(json.dumps(results_by_cpu))
    draw_chart(cpu, results, RESULTS_PATH.with_suffix(".svg"))
    print(f"The chart is in {RESULTS_PATH.with_suffix('.svg')}")


if __name__ == "__main__":
    main()
