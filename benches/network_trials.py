#!/usr/bin/env python3
"""Trials of audio over the network, on Linux. Exits with 1 if any metric is out of bounds."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from daemon import TOKEN, Daemon, WebSocket, apply_events, connect_viewer, wait_until
from project import SCRIBED
from trial import (
    TrialResult,
    export_utterances,
    is_meeting_end,
    run_trials,
    start_pulseaudio,
    start_service_without_devices,
    write_excerpt,
    write_sparse_speech,
)

LISTEN_PATH = "/v1/listen?encoding=linear16&sample_rate=16000"
# The start and duration in seconds of three sentences of the demo meeting.
SENTENCES = [("14", "1.3"), ("2.1", "2.2"), ("4.9", "4.2")]


def time_call(function: Callable[[], object]) -> float:
    start_time = time.monotonic()
    function()
    return time.monotonic() - start_time


def send_audio(stream: WebSocket, audio: bytes, speed: float = 1) -> None:
    """Streams 16-bit mono `audio` at 16 kHz in chunks of 100 ms, at `speed` times real time."""
    start_time = time.monotonic()
    for start in range(0, len(audio), 3200):
        time.sleep(max(0, start_time + start / 32_000 / speed - time.monotonic()))
        stream.send(audio[start : start + 3200])


def measure_uploads(directory: Path) -> TrialResult:
    """Alternates uploads with `transcribe`. Reports the ratio of their times, and whether their words are equal."""
    metrics = {}
    same_words = True
    with start_service_without_devices(directory) as daemon:
        for name, file, runs in [
            ("5 s", write_excerpt(directory / "short.wav", "trim", "4.5", "5"), 5),
            ("1 h", write_sparse_speech(directory, 1), 1),
        ]:
            ratios = []
            for _ in range(runs):
                start_time = time.monotonic()
                transcript = json.loads(subprocess.check_output([SCRIBED, "transcribe", "--format=json", file]))
                upload_start_time = time.monotonic()
                response = daemon.request("/v1/listen?punctuate=true", file)
                ratios.append((time.monotonic() - upload_start_time) / (upload_start_time - start_time))
                expected = " ".join(utterance["text"] for utterance in transcript["utterances"])
                actual = response["results"]["channels"][0]["alternatives"][0]["transcript"]
                same_words &= actual == expected != ""
            metrics[name] = round(statistics.median(ratios), 2)
    return TrialResult(same_words and max(metrics.values()) <= 1.1, metrics | {"same_words": same_words})


def measure_short_clip(directory: Path) -> TrialResult:
    """Measures the median time to transcribe a 3 s clip: alone, and while a long upload is being transcribed."""
    clip = write_excerpt(directory / "clip.wav", "trim", "4.9", "3")
    long_file = write_excerpt(directory / "long.wav", "repeat", "20")
    metrics = {}
    with start_service_without_devices(directory) as daemon:
        for name in ("alone_s", "beside_upload_s"):
            if name == "beside_upload_s":
                daemon.request("/uploads?name=long.wav", long_file)
            times = [time_call(lambda: daemon.request("/v1/listen", clip)) for _ in range(9)]
            metrics[name] = round(statistics.median(times), 2)
        is_upload_running = not daemon.request("/meetings")[0]["ended"]
    return TrialResult(is_upload_running and metrics["beside_upload_s"] <= 3 * metrics["alone_s"], metrics)


def measure_long_stream(directory: Path) -> TrialResult:
    """Streams 12 hours with a sentence every minute, at full speed. Reports the memory after every two hours.

    By default glibc gives each thread an arena, which grows by about 6 MB whenever that thread first runs the encoder.
    The daemon gets one arena here, so that those steps cannot hide a leak or be taken for one.
    """
    minute = write_excerpt(directory / "minute.raw", "trim", "14", "1.6", "pad", "0.4", "58").read_bytes()
    resident_mb = []
    with start_service_without_devices(directory, MALLOC_ARENA_MAX="1") as daemon:
        stream = WebSocket(daemon, LISTEN_PATH)
        events = stream.read_events()
        for _ in range(6):
            for _ in range(120):
                send_audio(stream, minute, 100_000)
                next(event for event in events if event["is_final"])
            resident_mb.append(round(daemon.get_resident_mb(), 1))
    return TrialResult(resident_mb[-1] < resident_mb[0] + 3, {"resident_mb": resident_mb})


def measure_finalize(directory: Path) -> TrialResult:
    """Measures the median milliseconds to the response to `Finalize`, sent at the end of a sentence and 0.5 s later."""
    metrics: dict[str, list[int]] = {"immediate": [], "after_pause": []}
    with start_service_without_devices(directory) as daemon:
        stream = WebSocket(daemon, LISTEN_PATH)
        events = stream.read_events()
        for (name, pause), span in itertools.product(zip(metrics, ["0", "0.5"], strict=True), SENTENCES):
            audio = write_excerpt(directory / "sentence.raw", "trim", *span, "pad", "0", pause).read_bytes()
            latencies = []
            for _ in range(3):
                send_audio(stream, audio)
                stream.send({"type": "Finalize"})
                latencies.append(time_call(lambda: next(event for event in events if event["from_finalize"])))
            metrics[name].append(round(1000 * statistics.median(latencies)))
    return TrialResult(statistics.median(metrics["immediate"]) <= 250, metrics)


def measure_api_load(directory: Path) -> TrialResult:
    """Measures a live room's median final latency: alone, and beside an upload and a stream sent at full speed."""
    room = write_excerpt(directory / "board.wav", "trim", "14", "1.6", "pad", "0.4", "2", "repeat", "5")
    long_file = write_excerpt(directory / "long.wav", "repeat", "20")
    metrics = {}
    for name in ("alone", "with_api_load"):
        with concurrent.futures.ThreadPoolExecutor() as pool, Daemon("replay", room, "--format=events") as daemon:
            if name != "alone":
                pool.submit(daemon.request, "/v1/listen", long_file)
                pool.submit(send_audio, WebSocket(daemon, LISTEN_PATH), long_file.read_bytes()[44:], 1000)
            next(filter(is_meeting_end, connect_viewer(daemon, "board").read_events()))
        events = daemon.stdout_events
        latencies = (event["at"] - events[0]["at"] - event["end"] for event in events if event.get("state") == "final")
        metrics[name] = round(statistics.median(latencies), 2)
    return TrialResult(metrics["with_api_load"] <= 1.2 * metrics["alone"], metrics)


def measure_streams(directory: Path) -> TrialResult:
    """Finds how many streams of continuous speech get their last final within 3 s, without interim results."""
    audio = write_excerpt(directory / "talk.raw").read_bytes()
    metrics = {}
    with start_service_without_devices(directory, "--set=server.most_streams=1000") as daemon:

        def measure_final_latency(index: int) -> float:
            stream = WebSocket(daemon, LISTEN_PATH)
            offset = index * 98_000 % len(audio)
            send_audio(stream, audio[offset:] + audio[:offset])
            stream.send({"type": "CloseStream"})
            return time_call(lambda: next(event for event in stream.read_events() if event["type"] == "Metadata"))

        for count in (2**power for power in range(1, 9)):
            with concurrent.futures.ThreadPoolExecutor(count) as pool:
                metrics[count] = round(max(pool.map(measure_final_latency, range(count))), 1)
            if metrics[count] > 3:
                break
    return TrialResult(metrics[2] <= 3, {"seconds_behind_by_streams": metrics})


def measure_leaks(directory: Path) -> TrialResult:
    """Reports the daemon's resources after 500 clients that send a malformed frame and disconnect, and 5,000 more."""
    snapshots = []
    with start_service_without_devices(
        directory, "--set=server.most_streams=1000", "--set=server.most_requests=1000000"
    ) as daemon:
        for clients in (500, 5000):
            for index in range(clients):
                stream = WebSocket(daemon, LISTEN_PATH if index % 2 else "/v1/listen")
                stream.receive()
                stream.send(bytes(3201))
                stream.socket.close()
            time.sleep(12)
            threads = [path.read_text() for path in Path(f"/proc/{daemon.process.pid}/task").glob("*/comm")]
            snapshots.append(
                {
                    "mb": round(daemon.get_resident_mb()),
                    "threads": len(threads),
                    "files": len(os.listdir(f"/proc/{daemon.process.pid}/fd")),
                }
            )
    before, after = snapshots
    passed = after["mb"] < before["mb"] + 10 and all(after[kind] <= before[kind] for kind in ("threads", "files"))
    return TrialResult(passed, {"resources": snapshots})


def measure_outage(directory: Path) -> TrialResult:
    """Silently drops all traffic between `send` and the daemon for 30 s."""
    file = write_excerpt(directory / "talk.wav", "trim", "14", "1.6", "pad", "0.4", "2", "repeat", "9")
    is_up = threading.Event()

    def forward_bytes(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and is_up.is_set():
                sink.sendall(data)

    def run_proxy(listener: socket.socket, port: int) -> None:
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            while client := stack.enter_context(listener.accept()[0]):
                upstream = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                for pair in [(client, upstream), (upstream, client)]:
                    threading.Thread(target=forward_bytes, args=pair, daemon=True).start()

    options = ["--data", str(directory / "data"), "--set=audio.remote=true", "--set=first_pass.update_ms=2000"]
    with (
        start_pulseaudio(directory, 1) as env,
        Daemon("serve", *options, env=env) as daemon,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        is_up.set()
        threading.Thread(target=run_proxy, args=(listener, daemon.port), daemon=True).start()
        command = [
            SCRIBED,
            "send",
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            "--device=table",
            "--set=audio.device_channels=1",
        ]
        with subprocess.Popen(
            command, env=os.environ | env | {"SCRIBED_TOKEN": TOKEN}, stderr=subprocess.DEVNULL
        ) as sender:
            wait_until(lambda: daemon.request("/meetings"))
            threading.Timer(5, is_up.clear).start()
            threading.Timer(35, is_up.set).start()
            subprocess.run(["paplay", file], env=os.environ | env, check=True)
            sender.terminate()
        wait_until(lambda: daemon.request("/meetings")[0]["ended"])
        [meeting] = daemon.request("/meetings")
        starts = sorted(
            utterance["start"]
            for utterance in apply_events(daemon.request(f"/meetings/{meeting['id']}/transcript")).values()
        )
    drift = max(abs(start - starts[0] - 4 * index) for index, start in enumerate(starts))
    metrics = {"spoken": 10, "stored": len(export_utterances(directory / "data")), "max_time_error_s": round(drift, 2)}
    return TrialResult(metrics["stored"] == 10 and drift < 0.3, metrics)


if __name__ == "__main__":
    run_trials(
        __doc__,
        measure_uploads,
        measure_short_clip,
        measure_long_stream,
        measure_finalize,
        measure_api_load,
        measure_streams,
        measure_leaks,
        measure_outage,
    )
