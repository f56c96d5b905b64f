"""Locations of the binary and the evaluation data."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

BENCHES = Path(__file__).resolve().parent
ROOT = BENCHES.parent
SCRIBED = os.path.abspath(os.environ.get("SCRIBED", ROOT / "target" / "release" / "scribed"))
REPLAY_ARGUMENTS = ["replay", "--once", "--format", "events", "--listen", "127.0.0.1:0"]
DATA_DIRECTORY = Path(os.environ.get("SCRIBED_SHARED", ROOT.parent / "shared")) / "data"
GENERATED_DIRECTORY = ROOT / "target" / "eval"
GENERATORS = {
    "mixed": "make_meetings.py",
    "mixed-calls": "make_calls.py",
    "scenes": "make_scenes.py",
    "robustness": "make_robustness_sets.py",
}
SPEAKER_MODELS = {"builtin": "builtin", "campplus": str(ROOT / "target" / "campplus.onnx")}
SAMPLE_RATE = 16_000


class Dataset(NamedTuple):
    files: list[str]
    reference_path: Path


def require_data(path: Path = DATA_DIRECTORY) -> None:
    """Exits with instructions if `path`, a part of the evaluation data, does not exist."""
    if not path.exists():
        sys.exit(f"{path} is missing; set SCRIBED_SHARED to the directory that docs/figures.md describes")


def load_dataset(name: str) -> Dataset:
    """Returns the audio files and the STM reference of the set `name`. A simulated set is generated on first use."""
    require_data()
    family = name.split("/")[0]
    base = GENERATED_DIRECTORY if family in GENERATORS else DATA_DIRECTORY
    reference_path = base / (name if family in ("robustness", "mixed-calls") else family) / "ref.stm"
    if family in GENERATORS and not (reference_path.exists() and (base / name).is_dir()):
        output_directory = base / (name if family == "robustness" else family)
        subprocess.run([sys.executable, BENCHES / GENERATORS[family], output_directory], check=True)
    files = sorted(str(path) for path in (base / name).iterdir() if path.suffix in (".wav", ".flac", ".mp3"))
    return Dataset(files, reference_path)


def build_benchmark(name: str) -> str:
    """Builds the Rust benchmark `name` and returns the path of its executable."""
    command = ["cargo", "build", "--release", "--quiet", "--bench", name, "--message-format", "json"]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return next(m["executable"] for m in messages if m.get("executable") and m["target"]["name"] == name)
