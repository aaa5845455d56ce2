"""Running one contender once. This process stays small: a child's peak memory starts at ours."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RECORDSMITH = (sys.executable, "-m", "recordsmith")
_FUNCTION = (sys.executable, "-m", "benchmarks.contenders")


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
    megabytes: int | None = None
    """The most memory that it may take."""


@dataclass(frozen=True)
class Run:
    rate: float
    megabytes: float
    bytes: int
    bytes_each: float


def function(name: str, *arguments: object) -> tuple[object, ...]:
    return (*_FUNCTION, name, *arguments)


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
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return output.read().strip().rpartition("\n")[2], seconds, usage.ru_maxrss * 1024 / 1e6


def measure(contender: Contender, out: Path, room: float = 0) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    # A virtual machine gives idle memory back to its host, and is slow to get it again.
    with tempfile.TemporaryFile(dir=out) as file:
        for _ in range(int(1.3 * room) >> 20):
            file.write(bytes(1 << 20))
    printed, seconds, megabytes = execute(contender.command)
    if (count := contender.count) is None:
        count, seconds = json.loads(printed).values()
    files = [path for path in out.rglob("*") if path.is_file() and ".recordsmith" not in path.parts]
    written = sum(path.stat().st_size for path in files)
    return Run(count / seconds, megabytes, written, written / count)
