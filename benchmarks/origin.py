"""When and where jobs were measured, in words for the page and the chart."""

import os
import platform
import re
import sys
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import execute
from benchmarks.results import JobResult


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    return f"{cores}, {memory:.0f} GB, Linux and Python {platform.python_version()}"


def version(module: str) -> str | None:
    """Another process imports it, since this one must stay small."""
    if not find_spec(module):
        return None
    return execute((sys.executable, "-c", f"import {module}; print({module}.__version__)"))[0]


def in_words(jobs: Collection[JobResult]) -> str:
    """The words follow "Measured"."""
    first, last = (pick(job.started[:10] for job in jobs) for pick in (min, max))
    when = f"on {first}" if first == last else f"from {first} to {last}"
    tools = f"recordsmith {_either(job.version for job in jobs)}"
    if tensorflow := _either(job.tensorflow for job in jobs if job.tensorflow):
        tools += f" and TensorFlow {tensorflow}"
    return f"{when} with {tools}, on {_either(job.machine for job in jobs)}"


def _either(values: Iterable[str]) -> str:
    return " or ".join(sorted(set(values)))
