#!/usr/bin/env python3
"""Time every kind of input at a typical size and at ten times that, and print Markdown.

A ratio well over 10 indicates superlinear cost. On a busy machine, use the ratio of CPU times.
Needs Linux, SoX and GNU time, and for the arrays the dependencies of make_scenes.py.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import scaling_inputs as inputs
from daemon import Daemon, WebSocket, apply_events, wait_until
from project import SCRIBED, require_data
from scaling_inputs import DOMAIN_TEXT, GENERAL_TEXT
from timing import Usage, print_header, print_row, time_command
from trial import start_service_without_devices, write_excerpt, write_sparse_speech

FORMATS = ["text", "markdown", "docx", "json", "stm", "ctm", "rttm", "srt", "vtt"]
CHANNEL_COUNTS = {f"array-{count}": count for count in (2, 4, 8, 16, 32)}
# A fast operation is repeated for this long, to reduce the timing noise.
MIN_MEASUREMENT_S = 0.5
# Words in a short meeting. Storing a thousand one-hour meetings would take minutes.
ARCHIVED_WORDS = 1000


class Benchmark(NamedTuple):
    typical_size: int
    unit: str
    measure: Callable[[Path, int], Usage]


def format_usage(usage: Usage) -> list[str]:
    return [f"{usage.wall_s:#.3g} ({usage.cpu_s:#.3g})", f"{usage.peak_mb:,.0f}"]


def format_ratio(usage: Usage, base: Usage) -> str:
    cpu_ratio = f"{usage.cpu_s / base.cpu_s:.1f}" if base.cpu_s else "?"
    return f"{usage.wall_s / base.wall_s:.1f} ({cpu_ratio})"


def repeat_measurement(measure: Callable[[], Usage], max_runs: int = 1000) -> Usage:
    """Returns the median wall time, mean CPU time and highest peak of runs that last `MIN_MEASUREMENT_S` in total."""
    runs: list[Usage] = []
    while sum(run.wall_s for run in runs) < MIN_MEASUREMENT_S and len(runs) < max_runs:
        runs.append(measure())
    wall_s = statistics.median(run.wall_s for run in runs)
    return Usage(wall_s, statistics.mean(run.cpu_s for run in runs), max(run.peak_mb for run in runs))


def measure_command(*arguments: str | Path) -> Usage:
    return repeat_measurement(lambda: time_command([SCRIBED, *arguments]).usage)


def measure_requests(daemon: Daemon, send: Callable[[], object], max_runs: int = 1000) -> Usage:
    """Times `send`, with the CPU time and peak memory of `daemon`. Use a new daemon, so that the peak is this run's."""

    def measure() -> Usage:
        initial_cpu_s = daemon.get_cpu_seconds()
        start_time = time.perf_counter()
        send()
        return Usage(time.perf_counter() - start_time, daemon.get_cpu_seconds() - initial_cpu_s, daemon.get_peak_mb())

    return repeat_measurement(measure, max_runs)


def measure_lm(subcommand: str, directory: Path, words: int) -> Usage:
    """Scales all texts and models together."""
    general = inputs.write_text_sample(directory, GENERAL_TEXT, words)
    domain, held_out = (
        inputs.write_text_sample(directory, DOMAIN_TEXT, words // 20, from_end) for from_end in (False, True)
    )
    output = f"--output={directory / 'output'}"
    arguments: dict[str, Callable[[], list[str | Path]]] = {
        "train": lambda: ["--order=4", general, output],
        "mix": lambda: [inputs.train_model(general), inputs.train_model(domain), "--held-out", held_out, output],
        "prune": lambda: [inputs.train_model(general), output],
        "select": lambda: [inputs.train_model(domain), general, output],
        "perplexity": lambda: [inputs.train_model(general), held_out],
    }
    return measure_command("lm", subcommand, *arguments[subcommand]())


def measure_loading(option: str, write_input: Callable[[Path, int], Path], directory: Path, size: int) -> Usage:
    """Times only the loading of `option`'s file: 0.1 s of silence never reaches the recognizer."""
    silence = write_excerpt(directory / "silence.wav", "trim", "0", "0.1", "vol", "0")
    return measure_command("transcribe", silence, option, write_input(directory, size))


def measure_export(kind: str, directory: Path, words: int) -> Usage:
    return measure_command("export", f"--format={kind}", "--data", inputs.write_archive(directory, 1, words) / "data")


def measure_archive(paths: list[str], directory: Path, meetings: int) -> Usage:
    with start_service_without_devices(inputs.write_archive(directory, meetings, ARCHIVED_WORDS)) as daemon:

        def send_requests() -> None:
            for path in paths:
                assert isinstance(response := daemon.request(path), list), response

        return measure_requests(daemon, send_requests)


def measure_transcript(directory: Path, words: int) -> Usage:
    """Times the archive view's requests for a past meeting. The wall time includes this script's JSON parsing."""
    with start_service_without_devices(inputs.write_archive(directory, 3, words)) as daemon:
        # Each is opened once, since the daemon caches recently read meetings.
        unopened = daemon.request("/meetings")

        def open_view() -> None:
            address = f"/meetings/{unopened.pop()['id']}"
            assert "error" not in daemon.request(address) and apply_events(daemon.request(f"{address}/transcript"))

        return measure_requests(daemon, open_view, max_runs=len(unopened))


def measure_events(directory: Path, words: int) -> Usage:
    """Times the reading view's catch-up on a running meeting, up to the first `pulse`."""
    with start_service_without_devices(inputs.write_archive(directory, 1, words, "room")) as daemon:
        wait_until(lambda: daemon.request("/rooms/room").get("meeting"), 30)

        def open_view() -> None:
            client = WebSocket(daemon, "/rooms/room/events?after=0&pulse=true")
            messages = [b""]
            with client.socket:
                while not (messages[-1].startswith(b"{") and json.loads(messages[-1])["type"] == "pulse"):
                    messages += client.receive()
            assert sum(message.count(b'"confidence"') for message in messages) == words

        return measure_requests(daemon, open_view)


def measure_upload(vendor: str, directory: Path, minutes: int) -> Usage:
    audio = write_sparse_speech(directory, minutes / 60, period_s=30)
    body = inputs.write_multipart_body(audio, "parts")
    headers = {"Content-Type": "multipart/form-data; boundary=parts"}
    with start_service_without_devices(directory) as daemon:

        def post_openai() -> None:
            assert daemon.request("/v1/audio/transcriptions", body, headers)["text"]

        def post_deepgram() -> None:
            assert daemon.request("/v1/listen", audio)["results"]["channels"][0]["alternatives"][0]["transcript"]

        return measure_requests(daemon, {"openai": post_openai, "deepgram": post_deepgram}[vendor])


def measure_array(directory: Path, channels: int) -> Usage:
    result = time_command([SCRIBED, "transcribe", inputs.write_channel_subset(directory, channels)])
    # Another layout, or a channel that the health check leaves out, would understate the time.
    log = result.stderr
    assert "the layout is array" in log and ": channel " not in log, log
    assert result.stdout, "the transcript is empty"
    return result.usage


SEARCHES = [f"/search?q={words}&limit=50" for words in ("the", "budget+rev", "the+vuvuster", "zzz")]
BENCHMARKS = {
    **{
        f"lm-{name}": Benchmark(70_000, "words", partial(measure_lm, name))
        for name in ("train", "mix", "prune", "select", "perplexity")
    },
    "vocabulary": Benchmark(5000, "entries", partial(measure_loading, "--vocabulary", inputs.write_vocabulary)),
    "documents": Benchmark(70_000, "words", partial(measure_loading, "--documents", inputs.write_document)),
    **{f"export-{kind}": Benchmark(9000, "words", partial(measure_export, kind)) for kind in FORMATS},
    "list": Benchmark(100, "short meetings", partial(measure_archive, ["/meetings?limit=50"])),
    "search": Benchmark(100, f"short meetings, {len(SEARCHES)} queries", partial(measure_archive, SEARCHES)),
    "transcript": Benchmark(9000, "words", measure_transcript),
    "events": Benchmark(9000, "words", measure_events),
    **{vendor: Benchmark(1, "minute", partial(measure_upload, vendor)) for vendor in ("openai", "deepgram")},
}


def main() -> None:
    known = [*BENCHMARKS, *CHANNEL_COUNTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; all by default")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"unknown benchmark {', '.join(unknown)}; choose from {', '.join(known)}")
    require_data()

    print("Times are wall seconds, with CPU seconds in parentheses. Peak memory includes the mapped model.")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        if selected := [name for name in BENCHMARKS if name in names]:
            print_header("Input", "Typical size", "Seconds", "Peak MB", "Seconds at ten times", "Peak MB", "Ratio")
        for name in selected:
            benchmark = BENCHMARKS[name]
            typical = benchmark.measure(directory, benchmark.typical_size)
            large = benchmark.measure(directory, 10 * benchmark.typical_size)
            print_row(
                f"`{name}`",
                f"{benchmark.typical_size:,} {benchmark.unit}",
                *format_usage(typical),
                *format_usage(large),
                format_ratio(large, typical),
            )

        if arrays := [name for name in CHANNEL_COUNTS if name in names]:
            print_header(
                f"`transcribe`, {inputs.ARRAY_SECONDS} s", "Channels", "Seconds", "Peak MB", "Ratio to the first"
            )
        usages = []
        for name in arrays:
            usages.append(measure_array(directory, CHANNEL_COUNTS[name]))
            print_row(
                f"`{name}`", str(CHANNEL_COUNTS[name]), *format_usage(usages[-1]), format_ratio(usages[-1], usages[0])
            )


if __name__ == "__main__":
    main()
