"""Shared parts of the trials: test audio, a private PulseAudio server, and the runner."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from daemon import Daemon, wait_until
from project import ROOT, SCRIBED

# The interval between sentences in long audio. A slow CPU needs a longer one.
SENTENCE_PERIOD_S = int(os.environ.get("TRIAL_PERIOD", "10"))
# With the channels in this order, PulseAudio does not remix them.
ALSA_CHANNEL_ORDER = "front-left front-right rear-left rear-right front-center lfe side-left side-right"


class TrialResult(NamedTuple):
    passed: bool
    metrics: dict


def write_excerpt(path: Path, *effects: str) -> Path:
    """Writes the demo meeting's first channel to `path`, with the SoX `effects` applied."""
    subprocess.run(["sox", ROOT / "demo" / "meeting.flac", "-b", "16", path, "remix", "1", *effects], check=True)
    return path


def export_utterances(data_directory: Path) -> dict[int, dict]:
    output = subprocess.check_output([SCRIBED, "export", "--format=json", "--data", data_directory])
    return {utterance["id"]: utterance for utterance in json.loads(output)["utterances"]}


def is_meeting_end(event: dict) -> bool:
    return event["type"] == "meeting" and event["state"] == "ended"


@contextlib.contextmanager
def start_pulseaudio(directory: Path, channels: int) -> Iterator[dict[str, str]]:
    """Runs a private server whose sink `table` is captured by the ALSA device `table`. Yields its environment."""
    (directory / "alsa.conf").write_text('pcm.table { type pulse device "table.monitor" hint { show on } }')
    (directory / "socket").unlink(missing_ok=True)
    env = dict.fromkeys(["PULSE_RUNTIME_PATH", "PULSE_STATE_PATH"], str(directory)) | {
        "PULSE_SERVER": f"unix:{directory}/socket",
        "PULSE_COOKIE": f"{directory}/cookie",
        "ALSA_CONFIG_PATH": f"{directory}/alsa.conf",
        "DBUS_SESSION_BUS_ADDRESS": f"unix:path={directory}/none",
    }
    options = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes", "--log-level=0"]
    channel_map = "mono" if channels == 1 else ",".join(ALSA_CHANNEL_ORDER.split()[:channels])
    sink = (
        f"--load=module-null-sink sink_name=table rate=48000 channels={channels} channel_map={channel_map} norewinds=1"
    )
    listener = f"--load=module-native-protocol-unix auth-anonymous=1 socket={directory}/socket"
    with subprocess.Popen(
        ["pulseaudio", *options, sink, listener], env=os.environ | env, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until((directory / "socket").exists, 30)
            yield env
        finally:
            server.kill()


def write_sparse_speech(directory: Path, hours: float, period_s: int = SENTENCE_PERIOD_S) -> Path:
    """Writes audio with one short sentence every `period_s` seconds, and room noise in between."""
    path = directory / "board.wav"
    with (
        wave.open(str(write_excerpt(directory / "sentence.wav", "trim", "14", "1.5"))) as sentence,
        wave.open(str(path), "w") as out,
    ):
        out.setparams(sentence.getparams())
        spoken = sentence.readframes(24_000)
        period = spoken + (spoken[2400:7200] * 7 * period_s)[: 32_000 * period_s - len(spoken)]
        out.writeframes(period * (round(hours * 3600) // period_s))
    return path


def start_service_without_devices(directory: Path, *options: str, **variables: str) -> Daemon:
    env = {"ALSA_CONFIG_PATH": os.devnull} | variables
    return Daemon("serve", "--service", "--data", directory / "data", *options, env=env)


def run_trials(description: str | None, *all_trials: Callable[[Path], TrialResult]) -> None:
    """Runs the trials named on the command line. A trial's name is its function's, without `measure_`."""
    trials = {trial.__name__.removeprefix("measure_"): trial for trial in all_trials}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(trials)}; all by default")
    outcomes = []
    for name in parser.parse_args().names or trials:
        with tempfile.TemporaryDirectory() as directory:
            result = trials[name](Path(directory))
        print("  ok  " if result.passed else "  FAIL", name, json.dumps(result.metrics), flush=True)
        outcomes.append(result.passed)
    sys.exit(not all(outcomes))
