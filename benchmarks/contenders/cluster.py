"""A Dask worker, whose own memory is what the harness sees."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.contenders import start_clock
from benchmarks.measure import RECORDSMITH

_PICTURES_A_FILE = 1300


def worker(source: str, out: str, count: str) -> int:
    """Serve one build. Its client and scheduler are no children that this process waits for."""
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from distributed import Worker
    from servers import free_ports, listens, wait_until

    (port,) = free_ports(1)
    address, shards = f"tcp://127.0.0.1:{port}", int(count) // _PICTURES_A_FILE
    command = [*RECORDSMITH, "build", "images", source, "-o", out, "--shards", shards]
    ended, writing = os.pipe()
    if not os.fork():
        try:
            _build_with_scheduler(port, [*map(str, command), "--scheduler", address, "--quiet"])
            os.write(writing, b"built")
        finally:
            os._exit(0)
    os.close(writing)
    wait_until(lambda: listens(port))

    async def serve() -> bytes:
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        async with Worker(address, nthreads=1, death_timeout=5, **local):
            return await asyncio.to_thread(os.read, ended, 5)

    start_clock()
    if asyncio.run(serve()) != b"built":
        sys.exit("the build failed")
    return int(count)


def _build_with_scheduler(port: int, command: list[str]) -> None:
    from servers import NO_DASHBOARD, listens, running, wait_until

    scheduler = [sys.executable, "-m", "dask", "scheduler", "--host", "127.0.0.1", "--port", port]
    with running([*scheduler, *NO_DASHBOARD]):
        wait_until(lambda: listens(port))
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
