"""Runs config/nginx.conf in real nginx, in front of two daemons that accept one stream each."""

import contextlib
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import time
from http.client import HTTPSConnection

import pytest
from conftest import ROOT, TOKEN, start_daemon
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

HOST_NAMES = ["captions.example", "annex.captions.example"]


@contextlib.contextmanager
def start_nginx(directory, port, daemons):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout privkey.pem -out fullchain.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *request.split(), *names], cwd=directory, check=True, capture_output=True)
    site = (ROOT / "config" / "nginx.conf").read_text().replace("/etc/ssl/scribed", str(directory))
    site = re.sub(r"10\.0\.0\.1([12]):8750", lambda match: daemons[int(match[1]) - 1].address, site)
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary}\n{site}}}"
    (directory / "nginx.conf").write_text(config.replace("listen 443", f"listen 127.0.0.1:{port}"))
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin") or "nginx"
    with subprocess.Popen([program, "-e", "stderr", "-p", directory, "-c", "nginx.conf"]) as process:
        try:
            while not (directory / "pid").exists():
                assert process.poll() is None
                time.sleep(0.05)
            yield ssl.create_default_context(cafile=directory / "fullchain.pem")
        finally:
            process.kill()


def test_requests_fail_over_from_full_or_stopped_daemon_and_rooms_route_by_host(tmp_path, short_clip):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with contextlib.ExitStack() as stack:
        limits = ["--set=server.most_streams=1", "--set=server.most_uploads=1"]
        daemons = [stack.enter_context(start_daemon(tmp_path / name, *limits)) for name in HOST_NAMES]
        tls_context = stack.enter_context(start_nginx(tmp_path, port, daemons))

        def send_request(method, path, body=None, host="localhost"):
            connection = stack.enter_context(
                contextlib.closing(HTTPSConnection("127.0.0.1", port, context=tls_context))
            )
            connection.request(method, path, body, {"Authorization": f"Token {TOKEN}", "Host": host})
            response = connection.getresponse()
            return response.status, json.load(response)

        def open_stream(address=f"wss://127.0.0.1:{port}", tls_context=tls_context):
            url = f"{address}/v1/listen?encoding=linear16&sample_rate=16000"
            return stack.enter_context(connect(url, ssl=tls_context, subprotocols=["token", TOKEN]))

        # These bypass nginx, so it considers the first daemon idle.
        open_stream(f"ws://{daemons[0].address}", None)
        host, first_port = daemons[0].address.split(":")
        upload = stack.enter_context(socket.create_connection((host, int(first_port))))
        upload.sendall(
            f"POST /v1/listen HTTP/1.1\r\nHost: localhost\r\nAuthorization: Token {TOKEN}\r\n".encode()
            + b"Content-Length: 9\r\n\r\n"
        )
        open_stream()
        with pytest.raises(InvalidStatus, match="503") as raised:
            open_stream()
        assert "retry-after" in raised.value.response.headers
        for _ in range(2):
            assert "good news" in json.dumps(send_request("POST", "/v1/listen", short_clip.wav))
        for _ in range(2):
            daemons[0].kill()
            assert send_request("GET", "/v1/models")[0] == 200

        daemons[1].kill()
        for daemon, name in zip(daemons, HOST_NAMES, strict=True):
            daemon.wait()
            stack.enter_context(
                start_daemon(daemon.data, "--behind-proxy", f"--public-url=https://{name}", address=daemon.address)
            )
        assert send_request("POST", "/rooms/room/meeting", host=HOST_NAMES[1])[0] == 201
        assert [len(send_request("GET", "/meetings", host=name)[1]) for name in HOST_NAMES * 2] == [0, 1, 0, 1]
