"""Fixtures: a real daemon, and excerpts of the demo meeting with the command line's transcripts of them."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SCRIBED = os.environ.get("SCRIBED", ROOT / "target" / "release" / "scribed")
TOKEN = "open-sesame"
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"


@contextlib.contextmanager
def start_daemon(data, *options, address="127.0.0.1:0"):
    command = [SCRIBED, "serve", "--service", "--listen", address, "--data", data, *options]
    env = os.environ | {"SCRIBED_TOKEN": TOKEN, "ALSA_CONFIG_PATH": os.devnull}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            link = next(line for line in process.stderr if "captions are at" in line)
            process.address = link.split("://")[1].strip().rstrip("/")
            process.data = data
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    with start_daemon(tmp_path_factory.mktemp("data"), "--set=first_pass.update_ms=1000") as process:
        yield process


def run_ffmpeg(source, *options):
    return subprocess.check_output(["ffmpeg", "-v", "error", "-i", source, *options, "-"])


class Clip:
    def __init__(self, directory, *effects):
        self.path = directory / "clip.wav"
        subprocess.run(["sox", "-D", ROOT / "demo" / "meeting.flac", "-b", "16", self.path, *effects], check=True)
        self.wav = self.path.read_bytes()
        self.pcm = run_ffmpeg(self.path, "-f", "s16le")

    def transcribe(self):
        return json.loads(subprocess.check_output([SCRIBED, "transcribe", "--format=json", self.path]))["utterances"]

    def replay_finals(self):
        options = [
            "--once",
            "--speed=100",
            "--format=events",
            "--listen=127.0.0.1:0",
            "--set=first_pass.update_ms=2000",
        ]
        events = map(json.loads, subprocess.check_output([SCRIBED, "replay", *options, self.path]).splitlines())
        return [event["text"] for event in events if event.get("state") == "final"]


@pytest.fixture(scope="session")
def short_clip(tmp_path_factory):
    """One sentence, "That is good news.", with no silence after it."""
    return Clip(tmp_path_factory.mktemp("short"), "remix", "1", "trim", "14", "1.6")


@pytest.fixture(scope="session")
def two_speaker_clip(tmp_path_factory):
    """Two speakers with one sentence each, on four microphones."""
    return Clip(tmp_path_factory.mktemp("two"), "trim", "4.7", "=13.9")


@pytest.fixture(scope="session")
def second_channel_clip(tmp_path_factory):
    """Silence on the first channel, and "But the search page still takes too long." on the second."""
    return Clip(tmp_path_factory.mktemp("page"), "remix", "0", "1", "trim", "6.3", "2.9")
