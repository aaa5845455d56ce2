"""Counts the bytes that are checked, for a bar in a terminal, and stops the threads on leaving."""

import sys
from concurrent.futures import CancelledError
from typing import Any, Self

_LEAST_FOR_BAR = 64 << 20


class Meter:
    def __init__(self, total: int) -> None:
        self._total, self._stopped = total, False
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self._total >= _LEAST_FOR_BAR and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                "verifying",
                progress.BarColumn(bar_width=20),
                progress.DownloadColumn(),
                progress.TimeRemainingColumn(compact=True),
                console=console.Console(stderr=True),
                transient=True,
                refresh_per_second=5,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task("", total=self._total)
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
