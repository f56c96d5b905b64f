"""Measures the wall time, CPU time and peak memory of a command, and prints Markdown tables of such results."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

GNU_TIME = Path("/usr/bin/time")


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    @property
    def cpu_utilization(self) -> float:
        """The fraction of all cores that was used."""
        return self.cpu_s / self.wall_s / (os.cpu_count() or 1)


class OutputLine(NamedTuple):
    received_at: float  # On the clock of `time.monotonic`.
    content: bytes


class CommandResult(NamedTuple):
    usage: Usage
    lines: list[OutputLine]
    stderr: str

    @property
    def stdout(self) -> bytes:
        return b"".join(line.content for line in self.lines)


def time_command(command: Sequence[str | Path], env: dict[str, str] | None = None) -> CommandResult:
    """Runs `command` with `env` added to the environment. Exits with its standard error if it fails."""
    with tempfile.TemporaryDirectory() as directory:
        peak_path = Path(directory, "peak")
        stderr_path = Path(directory, "stderr")
        # On Linux a child inherits this process's peak RSS, which may be the higher. GNU time is a small parent.
        use_gnu_time = sys.platform == "linux" and GNU_TIME.exists()
        wrapper = [str(GNU_TIME), "--format=%M", f"--output={peak_path}"] if use_gnu_time else []
        arguments = [*wrapper, *command]
        start_time = time.perf_counter()
        with (
            stderr_path.open("wb") as stderr,
            subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=stderr, env=os.environ | (env or {})) as process,
        ):
            assert process.stdout
            lines = [OutputLine(time.monotonic(), line) for line in process.stdout]
            _, status, rusage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start_time
        log = stderr_path.read_text(errors="replace")
        if status:
            sys.exit(f"{log}{shlex.join(map(str, command[:2]))} exited with {os.waitstatus_to_exitcode(status)}")
        if use_gnu_time:
            peak_bytes = int(peak_path.read_text()) * 1024
        else:
            peak_bytes = rusage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return CommandResult(Usage(wall_s, rusage.ru_utime + rusage.ru_stime, peak_bytes / 1e6), lines, log)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)
