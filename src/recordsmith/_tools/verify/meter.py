"""Counts the bytes that are checked, for a bar in a terminal, and stops the threads on leaving."""

import sys
from concurrent.futures import CancelledError
from typing import Any, Self

from recordsmith._engine.progress import new_bar
from recordsmith._text import byte_size

_LEAST_FOR_BAR = 64 << 20


class Meter:
    def __init__(self, total: int) -> None:
        self._total, self._stopped = total, False
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self._total >= _LEAST_FOR_BAR and sys.stderr.isatty():
            self._bar = new_bar(
                lambda task: f"{byte_size(task.completed)} of {byte_size(task.total)}"
            )
            self._task = self._bar.add_task("verifying", total=self._total)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        if self._bar:
            self._bar.stop()

    def advance(self, size: int) -> None:
        if self._stopped:
            raise CancelledError
        if self._bar:
            self._bar.advance(self._task, size)
