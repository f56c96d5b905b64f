"""Runs the daemon for a benchmark, with HTTP and WebSocket clients that need only the standard library."""

import contextlib
import http.client
import json
import os
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from project import SCRIBED

TOKEN = "trial"


class Daemon:
    def __init__(self, *arguments: str | Path, env: dict[str, str] | None = None, binary: str = SCRIBED) -> None:
        command = [binary, *map(str, arguments), "--listen=127.0.0.1:0"]
        env = os.environ | {"SCRIBED_TOKEN": TOKEN} | (env or {})
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert self.process.stdout and self.process.stderr
        # The events of `--format events`, each with its arrival time as "at".
        self.stdout_events: list[dict] = []
        threading.Thread(target=self._collect_events, args=[self.process.stdout], daemon=True).start()
        link = next(line for line in self.process.stderr if "captions are at" in line)
        threading.Thread(target=list, args=[self.process.stderr], daemon=True).start()
        self.port = int(link.strip().rstrip("/").rsplit(":", 1)[1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def _collect_events(self, lines: Iterable[str]) -> None:
        for line in lines:
            if line.startswith("{"):
                self.stdout_events.append({"at": time.monotonic()} | json.loads(line))

    def request(self, path: str, upload: Path | None = None, headers: dict[str, str] | None = None) -> Any:
        """Returns the JSON response to a GET of `path`, or to a POST if there is a file to `upload`."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            body = upload.read_bytes() if upload else None
            headers = {"Authorization": f"Bearer {TOKEN}"} | (headers or {})
            connection.request("POST" if upload else "GET", path, body, headers)
            return json.load(connection.getresponse())

    def get_resident_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def get_peak_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def get_cpu_seconds(self) -> float:
        # The clock id that clock_getcpuclockid(3) returns on Linux. /proc counts only in steps of 10 ms.
        return time.clock_gettime((~self.process.pid << 3) | 2)


class WebSocket:
    """A minimal WebSocket client, cheap enough to run a thousand of."""

    def __init__(self, daemon: Daemon, path: str) -> None:
        self.socket = socket.create_connection(("127.0.0.1", daemon.port))
        self.socket.sendall(
            f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
            "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
        )
        self.buffer = b""
        self.is_upgraded = False

    def send(self, message: bytes | dict) -> None:
        """Sends one frame of up to 64 kB, with a masking key of zeros."""
        opcode, data = (0x81, json.dumps(message).encode()) if isinstance(message, dict) else (0x82, message)
        size = bytes([0x80 | len(data)]) if len(data) < 126 else struct.pack(">BH", 0xFE, len(data))
        self.socket.sendall(bytes([opcode]) + size + bytes(4) + data)

    def receive(self) -> list[bytes]:
        """Reads from the socket once, and returns the text messages that this completes."""
        chunk = self.socket.recv(1 << 16)
        messages = []
        if not chunk:
            raise ConnectionError("the daemon closed the connection")
        self.buffer += chunk
        if not self.is_upgraded and b"\r\n\r\n" in self.buffer:
            assert self.buffer.startswith(b"HTTP/1.1 101"), self.buffer
            self.buffer = self.buffer.split(b"\r\n\r\n", 1)[1]
            self.is_upgraded = True
        while self.is_upgraded and len(self.buffer) >= 4:
            start = {126: 4, 127: 10}.get(self.buffer[1], 2)
            size = int.from_bytes(self.buffer[2:start], "big") if start > 2 else self.buffer[1]
            if len(self.buffer) < start + size:
                break
            if self.buffer[0] == 0x81:
                messages.append(self.buffer[start : start + size])
            self.buffer = self.buffer[start + size :]
        return messages

    def read_events(self) -> Iterator[dict]:
        with contextlib.suppress(ConnectionError):
            while True:
                yield from map(json.loads, self.receive())


def connect_viewer(daemon: Daemon, room: str, after: int = 0) -> WebSocket:
    return WebSocket(daemon, f"/rooms/{room}/events?after={after}")


def apply_events(events: Iterable[dict]) -> dict[int, dict]:
    """Returns the current utterances after `events`, by id."""
    utterances: dict[int, dict] = {}
    for event in events:
        for removed_id in event.get("replaces", []) + ([event["id"]] if event["type"] == "retract" else []):
            utterances.pop(removed_id, None)
        if event["type"] == "utterance":
            utterances[event["id"]] = event
    return utterances


def wait_until(condition: Callable[[], object], timeout_s: float = 600) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_s} s"
        time.sleep(0.05)
