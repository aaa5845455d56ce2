"""Reading the next parts of a stream while the caller works on this one."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from queue import SimpleQueue
from threading import Semaphore, Thread

from recordsmith._arrays import Spans

_PARTS = 3
_IDLE_SECONDS = 0.05
"""A thread ends after idling so long. So a dropped iterator leaves nothing to stop, and no
pool is needed, which would refuse work once the main thread has ended."""


def read_ahead(start: Callable[[int], Iterator[Spans]], first: int) -> Iterator[Spans]:
    """Yield the parts that `start` gives from record `first`, and raise any error in its turn."""
    process = os.getpid()
    for part in _on_a_thread(start(first)):
        yield part
        first += len(part)
        if os.getpid() != process:  # forked, and the thread stayed behind
            yield from read_ahead(start, first)
            return


def _on_a_thread(parts: Iterator[Spans]) -> Iterator[Spans]:
    yield from islice(parts, 1)  # a look at the start needs no thread
    room = Semaphore(_PARTS)
    ready: SimpleQueue[Spans | BaseException | None] = SimpleQueue()
    """None says that no thread is reading."""

    def read() -> None:
        try:
            while room.acquire(timeout=_IDLE_SECONDS):
                ready.put(next(parts))
            ready.put(None)
        except BaseException as end:
            ready.put(end)

    ready.put(None)
    while not isinstance(part := ready.get(), StopIteration):
        if isinstance(part, BaseException):
            raise part
        if part is not None:
            room.release()
            yield part
        elif not _started(read):
            yield from parts
            return


def _started(work: Callable[[], None]) -> bool:
    try:
        # A daemon that is within a kernel when Python exits would abort the process.
        Thread(target=work, name="recordsmith-read", daemon=False).start()
    except RuntimeError:  # the process is at its limit of threads, or is exiting
        return False
    return True
