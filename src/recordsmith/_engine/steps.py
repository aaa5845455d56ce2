"""Steps that arrive in any order and must run in order, with no thread set aside for them."""

from collections.abc import Callable
from threading import Lock


class OrderedSteps:
    def __init__(self, first: int, stopped: Callable[[], bool]) -> None:
        self._next, self._stopped = first, stopped
        self._steps: dict[int, Callable[[], None]] = {}
        self._lock, self._running = Lock(), False

    def add(self, number: int, step: Callable[[], None]) -> None:
        """Add a step. The caller must call `run` soon after."""
        with self._lock:
            self._steps[number] = step

    def run(self) -> None:
        """Run all steps whose turn has come, unless another thread is running them."""
        with self._lock:
            if self._running:
                return
            self._running = True
        while not self._stopped():
            with self._lock:
                if self._next not in self._steps:
                    self._running = False
                    return
            self._steps.pop(self._next)()
            self._next += 1
