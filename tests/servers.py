"""Real servers for the tests, all on 127.0.0.1."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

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
