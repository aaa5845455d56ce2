"""Real servers for the tests, all on 127.0.0.1."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY, SECRET = "testkey", "testsecret"
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dask_scheduler():
    """Gives its address."""
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "dask", "scheduler", "--host", "127.0.0.1", "--port", port]
    with running([*command, *NO_DASHBOARD]):
        wait_until(lambda: listens(port))
        yield f"tcp://127.0.0.1:{port}"


def dask_worker(address, **options):
    command = [sys.executable, "-m", "dask", "worker", address, "--host", "127.0.0.1"]
    return running([*command, *NO_DASHBOARD, "--nthreads", 1, "--no-nanny"], **options)


@contextmanager
def s3_server(folder):
    """SeaweedFS with the bucket `bucket`. Gives the process, and the environment that finds it."""
    pytest.importorskip("obstore", reason="needs the extra cloud")
    if not shutil.which("weed") or not shutil.which("curl"):
        pytest.skip("needs curl, and SeaweedFS's weed as an S3 server")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."]
    options += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32"]
    options += ["-volume.preStopSeconds=0", "-s3", "-s3.port.iceberg=0", "-s3.config=s3.json"]
    options += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    endpoint = f"http://127.0.0.1:{ports[0]}"
    create = ["curl", "-sf", "--noproxy", "*", "-m", "20", "-X", "PUT", f"{endpoint}/bucket"]
    create += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}"]
    create += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    with running(["weed", "server", *options], cwd=folder) as process:
        wait_until(lambda: subprocess.run(create, capture_output=True).returncode == 0)
        settings = {
            "AWS_ENDPOINT": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }
        yield process, {k: v for k, v in os.environ.items() if not k.startswith("AWS_")} | settings


class _Forwarding(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        rule = self.server.rule(self)
        length, body = int(self.headers.get("Content-Length", 0)), b""
        pause = rule / 50 if isinstance(rule, float) else 0
        while len(body) < length and (
            more := self.rfile.read(min(length // 50 + 1, length - len(body)))
        ):
            body += more
            time.sleep(pause)
        if rule == "drop":
            self.close_connection = True
            return
        if isinstance(rule, tuple):
            status, headers = rule[0], {}
            content = (
                b"" if self.command == "HEAD" else f"<Error><Code>{rule[1]}</Code></Error>".encode()
            )
        else:
            with closing(HTTPConnection(self.server.target)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                status, headers, content = answer.status, dict(answer.headers), answer.read()
        headers.pop("Transfer-Encoding", None)
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for start in range(0, len(content), step := len(content) // 50 + 1):
            self.wfile.write(content[start : start + step])
            time.sleep(0 if length else pause)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


@contextmanager
def proxy(endpoint, rule):
    """Gives the address of a proxy in front of a server on this machine.

    For each request, `rule` returns None, the seconds that its body takes as a float, a status
    with an error's code, or "drop".
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarding) as server:
        server.target, server.rule = endpoint.removeprefix("http://"), rule
        server.block_on_close, server.handle_error = False, lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
