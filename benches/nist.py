"""Metrics from NIST's scoring toolkit (Debian's `sctk`)."""

import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path


def convert_stm_to_rttm(stm: str) -> str:
    return "".join(
        f"SPEAKER {recording} 1 {start} {float(end) - float(start):.3f} <NA> <NA> {speaker} <NA> <NA>\n"
        for recording, _, speaker, start, end, *_ in map(str.split, stm.splitlines())
    )


def score_diarization(reference_path: Path, stm: str) -> dict:
    """Returns the DER and its parts from `md-eval`, with a collar of 0.25 s and overlapping speech scored."""
    rttm_path = reference_path.with_suffix(".rttm")
    reference = rttm_path.read_text() if rttm_path.exists() else convert_stm_to_rttm(reference_path.read_text())
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "hypothesis.rttm").write_text(convert_stm_to_rttm(stm))
        Path(directory, "reference.rttm").write_text(reference)
        command = ["sctk", "md-eval", "-c", "0.25", "-r", "reference.rttm", "-s", "hypothesis.rttm"]
        report = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout
    patterns = {"der": r"OVERALL SPEAKER DIARIZATION ERROR = ([\d.]+)"} | {
        name: rf"{label} TIME =.*\( *([\d.]+) percent of scored speaker"
        for name, label in (
            ("missed", "MISSED SPEAKER"),
            ("false_alarm", "FALARM SPEAKER"),
            ("confusion", "SPEAKER ERROR"),
        )
    }
    return {name: float(re.findall(pattern, report)[-1]) for name, pattern in patterns.items()}


def score_confidence(reference_path: Path, ctm: str) -> dict:
    """Returns the normalized cross entropy from `sclite`.

    It cannot score overlaps, so each recording is one segment.
    """
    timed_words: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for line in reference_path.read_text().splitlines():
        recording, _, _, start, end, *words = line.split()
        step = (float(end) - float(start)) / max(1, len(words))
        timed_words[recording] += [(float(start) + index * step, word) for index, word in enumerate(words)]
    segments = (
        f"{name} 1 all 0 99999 {' '.join(word for _, word in sorted(timed_words[name]))}\n"
        for name in sorted(timed_words)
    )
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "ref.stm").write_text("".join(segments))
        Path(directory, "hypothesis.ctm").write_text(
            "".join(sorted(ctm.splitlines(True), key=lambda line: line.split()[0]))
        )
        command = ["sctk", "sclite", "-r", "ref.stm", "stm", "-h", "hypothesis.ctm", "ctm", "-o", "sum", "stdout"]
        report = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout
    return {"nce": float(re.findall(r"Sum/Avg.*\| *(-?[\d.]+) *\|", report)[-1])}
