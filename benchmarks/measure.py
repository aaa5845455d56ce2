"""Running one contender once. This process stays small: a child's peak memory starts at ours."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

RECORDSMITH = (sys.executable, "-m", "recordsmith")
ROOT = Path(__file__).resolve().parents[1]
PEERS = Path(os.environ.get("RECORDSMITH_PEERS", ROOT / ".venv-peers")).absolute()
"""The environment of the loaders that need PyTorch or OpenCV 4, which `make bench-peers` makes."""
_PEER_SETTINGS = (
    "NO_ALBUMENTATIONS_UPDATE=1",
    "HF_HUB_OFFLINE=1",
    "HF_HUB_DISABLE_TELEMETRY=1",
    # Each loader has a worker for each core, so further threads, or ones that spin, would slow it.
    "OPENBLAS_NUM_THREADS=1",
    "OPENCV_FOR_THREADS_NUM=1",
    "OMP_NUM_THREADS=1",
    "OMP_WAIT_POLICY=passive",
    # FFCV's OpenCV needs a newer one than PyTorch would load.
    f"LD_PRELOAD={PEERS / 'native/lib/libstdc++.so.6'}",
)
_FUNCTION = ("-m", "benchmarks.contenders")


@dataclass(frozen=True)
class Contender:
    name: str
    command: tuple[object, ...]
    count: int | None = None
    """For a command that is timed as a whole process. A function reports its own count and time."""
    target: float | None = None
    """The least for the job's first contender's rate over this one's."""
    versus: str | None = None
    """Another contender to take in place of the first."""
    peer: bool = False
    """The first must beat it by more than the spread, and their outputs must be equivalent."""
    other_tool: bool = False
    """It is no peer, but the page counts it among the tools that we may lose to."""
    megabytes: int | None = None
    """The most memory that it may take."""
    flat: float | None = None
    """It may take so many times the first contender's memory."""
    serial: float | None = None
    """The most for the share of its CPU time that only one core can do, which it reports."""
    source: Callable[[], AbstractContextManager[None]] = nullcontext
    """Makes, for the length of one run, a source that is too large to keep."""
    staging: int = 0
    """The bytes that it writes and removes again, beyond its output."""
    check: tuple[object, ...] | None = None
    """A command that fails unless its output is right."""
    same_as: str | None = None
    """It is not run: its row holds this contender's runs against another target."""


@dataclass(frozen=True)
class Run:
    rate: float
    megabytes: float
    bytes: int
    bytes_each: float
    serial: float | None = None


class JobError(Exception):
    """A job cannot be measured. The others still can."""


def function(name: str, *arguments: object) -> tuple[object, ...]:
    return (sys.executable, *_FUNCTION, name, *arguments)


def peers_function(name: str, *arguments: object) -> tuple[object, ...]:
    return ("env", *_PEER_SETTINGS, PEERS / "bin/python", *_FUNCTION, name, *arguments)


def execute(command: tuple[object, ...]) -> tuple[str, float, float]:
    """Its last line of output, its seconds, and its largest process's peak megabytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise JobError(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return output.read().strip().rpartition("\n")[2], seconds, usage.ru_maxrss * 1024 / 1e6


@contextmanager
def _memory_at_hand(folder: Path, size: float) -> Iterator[None]:
    """A virtual machine gives free stretches of 2 MiB back to its host, and is slow to get them
    again. So this much is used just before a run, and a page of each MiB is held throughout."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as held:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as freed:
            for _ in range(int(size) >> 20):
                freed.write(bytes(1 << 20))
                held.write(bytes(4096))
        yield


def measure(contender: Contender, out: Path, room: float = 0) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    with contender.source(), _memory_at_hand(out, 1.3 * room + contender.staging):
        printed, seconds, megabytes = execute(contender.command)
    serial = None
    if (count := contender.count) is None:
        count, seconds = json.loads(printed).values()
        if isinstance(count, dict):
            count, serial = count["count"], count["serial"]
    files = [path for path in out.rglob("*") if path.is_file() and ".recordsmith" not in path.parts]
    written = sum(path.stat().st_size for path in files)
    return Run(count / seconds, megabytes, written, written / count, serial)
