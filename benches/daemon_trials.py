#!/usr/bin/env python3
"""Long-running trials of the daemon, on Linux. Each prints its metrics; exits with 1 if any is out of bounds."""

import contextlib
import json
import math
import os
import random
import re
import resource
import selectors
import statistics
import subprocess
import threading
import time
from pathlib import Path

from daemon import Daemon, apply_events, connect_viewer, wait_until
from project import SCRIBED
from seed import seed_database
from trial import (
    SENTENCE_PERIOD_S,
    TrialResult,
    export_utterances,
    is_meeting_end,
    run_trials,
    start_pulseaudio,
    start_service_without_devices,
    write_excerpt,
    write_sparse_speech,
)


def measure_crash_recovery(directory: Path) -> TrialResult:
    """Kills the daemon at a random time after the first final, while more finals and revisions are being stored."""
    effects = ["trim", "0", "=1.7", "=14", "=15.4", "=18", "=19.1", "pad", "0.9@1.7", "0.9@3.1", "0.9", "repeat", "3"]
    file = write_excerpt(directory / "board.wav", *effects)
    rng = random.Random(1)
    finals = 0
    lost = 0
    for _ in range(50):
        with Daemon(
            "replay", file, "--speed=4", "--data", directory / "data", "--set=first_pass.update_ms=2000"
        ) as daemon:
            events: list[dict] = []
            killer = threading.Timer(rng.uniform(0, 2), daemon.process.kill)
            for event in connect_viewer(daemon, "board").read_events():
                events.append(event)
                if event.get("state") == "final" and not killer.ident:
                    killer.start()
        # A revision that was stored but not yet sent may have replaced or retracted a final.
        with start_service_without_devices(directory) as daemon:
            later = [
                event
                for event in daemon.request(f"/meetings/{events[0]['meeting']}/transcript")
                if event["seq"] > events[-1]["seq"]
            ]
        delivered = {
            id_: utterance["text"]
            for id_, utterance in apply_events(events + later).items()
            if utterance["state"] != "partial"
        }
        stored = {id_: utterance["text"] for id_, utterance in export_utterances(directory / "data").items()}
        finals += len(delivered)
        lost += len(delivered.items() - stored.items())
    return TrialResult(finals > 0 and lost == 0, {"kills": 50, "finals": finals, "lost": lost})


def measure_full_disk(directory: Path) -> TrialResult:
    """Fills a real 8 MB file system. Mounting it needs root."""
    file = write_excerpt(directory / "board.wav", "trim", "0", "14")
    data_directory = directory / "disk"
    data_directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "trial", data_directory], check=True)
    try:
        with Daemon("replay", file, "--format=events", "--record", "--data", data_directory) as daemon:
            with contextlib.suppress(OSError):
                (data_directory / "filler").write_bytes(bytes(9 << 20))
            wait_until(lambda: any(map(is_meeting_end, daemon.stdout_events)))
            storage_error = daemon.request("/rooms/board")["storage_error"]
            captions = apply_events(daemon.stdout_events)
            (data_directory / "filler").unlink()
            wait_until(lambda: daemon.stdout_events[-1].get("state") == "ok", 10)
            flagged = sum(utterance.get("stored") is False for utterance in captions.values())
            metrics = {
                "captions": len(captions),
                "flagged": flagged,
                "stored_later": len(export_utterances(data_directory)),
                "storage_error": storage_error,
            }
    finally:
        subprocess.run(["umount", data_directory], check=True)
    passed = bool(storage_error) and metrics["stored_later"] == flagged == len(captions) > 0
    return TrialResult(passed, metrics)


def measure_device_recovery(directory: Path) -> TrialResult:
    """Measures the time from a restart of the sound server, with speech playing, to the first partial."""
    file = write_excerpt(directory / "talk.wav", "trim", "5.05", "4")
    latencies = []
    with contextlib.ExitStack() as stack:
        with start_pulseaudio(directory, 1) as env:
            options = ["--device=table", "--set=audio.device_channels=1", "--data", str(directory / "data")]
            daemon = stack.enter_context(Daemon("serve", *options, env=env))
            events = connect_viewer(daemon, "room").read_events()
            next(event for event in events if event.get("state") == "ok")
        for _ in range(5):
            next(event for event in events if event.get("state") == "missing")
            time.sleep(2 + random.random())
            with start_pulseaudio(directory, 1), subprocess.Popen(["paplay", file], env=os.environ | env):
                restart_time = time.monotonic()
                next(event for event in events if event.get("state") == "partial")
                latencies.append(round(time.monotonic() - restart_time, 2))
                next(event for event in events if event.get("state") == "revised")
        meetings = len(daemon.request("/meetings"))
    return TrialResult(max(latencies) < 3 and meetings == 1, {"seconds_to_caption": latencies, "meetings": meetings})


def measure_viewers(directory: Path) -> TrialResult:
    """Connects 1,000 viewers, of which 100 never read and 100 keep reconnecting.

    Delivery latency is measured from the event's line on standard output.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    file = write_excerpt(directory / "board.wav", "repeat", "1", "pad", "3")
    rng = random.Random(1)
    selector = selectors.DefaultSelector()
    with Daemon("replay", file, "--format=events", "--data", directory / "data") as daemon:
        before = daemon.get_resident_mb()
        clients = [connect_viewer(daemon, "board") for _ in range(1000)]
        received: list[list[tuple[float, bytes]]] = [[] for _ in range(900)]
        for index in range(900):
            selector.register(clients[index].socket, selectors.EVENT_READ, index)
        peak = before
        next_change = time.monotonic() + 3
        reconnects = 0
        while not all(messages and b'"ended"' in messages[-1][1] for messages in received):
            for key, _ in selector.select(0.05):
                received[key.data] += [(time.monotonic(), message) for message in clients[key.data].receive()]
            if time.monotonic() > next_change:
                index = rng.randrange(100)
                next_change += 0.1
                reconnects += 1
                selector.unregister(clients[index].socket)
                clients[index].socket.close()
                clients[index] = connect_viewer(daemon, "board", json.loads(received[index][-1][1])["seq"])
                selector.register(clients[index].socket, selectors.EVENT_READ, index)
                peak = max(peak, daemon.get_resident_mb())
    sent = {event["seq"]: event["at"] for event in daemon.stdout_events if event["type"] == "utterance"}
    numbered = (
        (at, int(re.findall(rb'"seq":(\d+)', message)[0]))
        for client_messages in received[100:]
        for at, message in client_messages
    )
    p99_ms = 1000 * statistics.quantiles((at - sent[seq] for at, seq in numbered if seq in sent), n=100)[-1]
    views = (apply_events(json.loads(message) for _, message in messages) for messages in received)
    transcripts = len({json.dumps(sorted(view.items())) for view in views})
    metrics = {"p99_ms": round(p99_ms), "events": len(sent), "reconnects": reconnects, "transcripts": transcripts}
    passed = p99_ms < 100 and transcripts == 1 and peak < before + 200
    return TrialResult(passed, metrics | {"added_mb": round(peak - before)})


def measure_long_meeting(directory: Path) -> TrialResult:
    """Replays eight hours as fast as the pipeline accepts them."""
    path = write_sparse_speech(directory, 8)
    options = ["--speed=10000", "--format=events", "--set=first_pass.update_ms=2000", "--data", str(directory / "data")]
    peaks = []
    cpu_totals = []
    start_time = time.monotonic()
    with Daemon("replay", path, *options) as daemon:
        for hour in range(1, 9):
            peak = 0.0
            while not any(
                event.get("state") == "revised" and event["end"] > 3600 * hour - SENTENCE_PERIOD_S
                for event in daemon.stdout_events[-30:]
            ):
                peak = max(peak, daemon.get_resident_mb())
                time.sleep(0.2)
            peaks.append(round(peak))
            cpu_totals.append(daemon.get_cpu_seconds())
    # The replay waits for the pipeline, so any growth in latency shows as more CPU time for an hour.
    costs = [round(after - before) for before, after in zip([0.0, *cpu_totals], cpu_totals, strict=False)]
    metrics = {"resident_mb": peaks, "cpu_s": costs, "utterances": len(apply_events(daemon.stdout_events))}
    passed = max(peaks) <= 1.1 * peaks[0] and costs[-1] <= 1.2 * costs[0]
    return TrialResult(passed, metrics | {"seconds": round(time.monotonic() - start_time)})


def measure_continuous_speech(directory: Path) -> TrialResult:
    """Replays ten minutes of speech without a pause in real time. Reports the median final latency of each fifth."""
    file = write_excerpt(directory / "board.wav", "trim", "5.05", "=9", "repeat", "151")
    with Daemon("replay", file, "--format=events", "--set=first_pass.update_ms=2000") as daemon:
        next(filter(is_meeting_end, connect_viewer(daemon, "board").read_events()))
    start_time = daemon.stdout_events[0]["at"]
    finals = [event for event in daemon.stdout_events if event.get("state") == "final"]
    fifths = ([e["at"] - start_time - e["end"] for e in finals if e["end"] // 120 == fifth] for fifth in range(5))
    latencies = [round(statistics.median(fifth), 1) for fifth in fifths]
    return TrialResult(latencies[-1] <= 1.2 * latencies[0], {"final_latency_s": latencies})


def measure_overload(directory: Path) -> TrialResult:
    """Runs three times the rooms that the CPU can serve, at two passes for each.

    All have 35 s of speech, and one has a last sentence after a silence.
    """
    speech = write_excerpt(directory / "talk.wav", "trim", "0", "35")
    start_time = time.monotonic()
    subprocess.run([SCRIBED, "transcribe", speech], check=True, capture_output=True)
    capacity = max(1, math.ceil(35 / (time.monotonic() - start_time) / 2))
    ending = write_excerpt(directory / "ending.wav", "trim", "0", "4.7", "pad", "45", "3")
    subprocess.run(["sox", speech, ending, directory / "last.wav"], check=True)
    files = [
        write_excerpt(directory / f"room{n}.wav", "repeat", "1", "trim", str(n * 3.1 % 35), "35")
        for n in range(1, 3 * capacity)
    ]
    with Daemon("replay", *files, directory / "last.wav", "--format=events") as daemon:
        wait_until(lambda: sum(map(is_meeting_end, daemon.stdout_events)) == 3 * capacity)
    events = daemon.stdout_events
    first = {
        kind: next((round(e["at"] - events[0]["at"], 1) for e in events if e["type"] == kind), None)
        for kind in ("load", "overload", "gap")
    }
    order = [at for at in first.values() if at is not None]
    last = [event for event in events if event["room"] == "last"]
    final = [event for event in last if event.get("state") == "final"][-1]
    latency = round(final["at"] - last[0]["at"] - final["end"], 2)
    loads = [e["state"] for e in last if e["type"] == "load"]
    lost = round(sum(event["end"] - event["start"] for event in events if event["type"] == "gap"), 1)
    metrics = {"rooms": 3 * capacity, "first_at_s": first, "lost_s": lost, "final_latency_afterwards_s": latency}
    passed = order == sorted(order) and loads[:1] + loads[-1:] == ["behind", "normal"] and latency < 3
    return TrialResult(passed, metrics)


def measure_archive(directory: Path) -> TrialResult:
    """Queries 1,000 meetings of 5,000 words. Each metric is the median of five requests, in milliseconds."""
    seed_database(directory / "data", 1000, 5000)
    paths = [
        "/meetings",
        "/meetings?limit=1000",
        *(f"/search?q={words}" for words in ("the", "budget+rev", "vuvuster", "zzz", "the+vuvuster")),
    ]
    with start_service_without_devices(directory) as daemon:

        def time_request_ms(path: str) -> float:
            start_time = time.monotonic()
            assert isinstance(daemon.request(path), list)
            return 1000 * (time.monotonic() - start_time)

        metrics = {path: round(statistics.median(time_request_ms(path) for _ in range(5))) for path in paths}
    return TrialResult(max(metrics.values()) < 100, metrics)


def measure_idle(directory: Path) -> TrialResult:
    """Captures eight channels of faint noise at 48 kHz through PulseAudio. Reports the percentage of one core."""
    noise = directory / "noise.wav"
    subprocess.run(
        ["sox", "-n", "-r", "48000", "-c", "8", "-b", "16", noise, "synth", "45", *["pinknoise"] * 8, "vol", "0.003"],
        check=True,
    )
    options = ["--device=table", "--set=audio.device_channels=8", "--data", str(directory / "data")]
    with (
        start_pulseaudio(directory, 8) as env,
        subprocess.Popen(["paplay", "--no-remix", "--no-remap", noise], env=os.environ | env),
        Daemon("serve", *options, env=env) as daemon,
    ):
        time.sleep(12)
        before = daemon.get_cpu_seconds()
        time.sleep(30)
        percent = (daemon.get_cpu_seconds() - before) / 0.3
        levels = daemon.request("/rooms/room")["levels"]
    passed = percent < 3 and sum(level["db"] > -90 for level in levels) == 8
    return TrialResult(passed, {"percent": round(percent, 1)})


if __name__ == "__main__":
    run_trials(
        __doc__,
        measure_crash_recovery,
        measure_full_disk,
        measure_device_recovery,
        measure_viewers,
        measure_long_meeting,
        measure_continuous_speech,
        measure_overload,
        measure_archive,
        measure_idle,
    )
