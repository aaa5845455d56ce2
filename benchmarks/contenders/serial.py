"""Sampling the share of a process's CPU time that further cores would not shorten."""

import ctypes
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Self

_MICROSECONDS = 1000
"""The kernel's own tick may be longer."""
_FEWEST_TICKS = 100


class Sampler:
    """All time is serial but that of a worker without the GIL, the operating system's included.

    A worker is a thread with one of the given names that starts within the block. So a thread
    that the sampler does not know can only raise the share.
    """

    def __init__(self, workers: set[str]) -> None:
        self._workers = workers
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_suffix(".c"), f"{folder}/serial.so"
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
            self._library = ctypes.PyDLL(library)

    def __enter__(self) -> Self:
        threading.setprofile(self._meet_thread)
        self._sample_every(_MICROSECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self._sample_every(0)
        threading.setprofile(None)

    def _sample_every(self, microseconds: int) -> None:
        if self._library.sample_every(microseconds):
            raise OSError("the timer of CPU time cannot be set")

    def _meet_thread(self, *_: object) -> None:
        sys.setprofile(None)
        if threading.current_thread().name in self._workers:
            self._library.mark_worker()

    def share(self) -> float:
        serial, ticks = (
            ctypes.c_long.in_dll(self._library, name).value for name in ("serial_ticks", "ticks")
        )
        assert ticks >= _FEWEST_TICKS, f"{ticks} samples are too few"
        return serial / ticks
