"""Reading the next parts of a stream while the caller works on this one."""

from collections.abc import Iterator
from itertools import islice
from queue import SimpleQueue
from threading import Semaphore, Thread

from recordsmith._tfrecord.spans import Spans

_PARTS = 2
_PATIENCE = 0.05
"""Seconds after which an idle thread ends. So a dropped iterator leaves nothing to stop, and no
pool is needed, which would refuse work once the main thread has ended."""


def read_ahead(parts: Iterator[Spans]) -> Iterator[Spans]:
    """The same parts, and any error in its turn. Taking only the first starts no thread."""
    yield from islice(parts, 1)
    room = Semaphore(_PARTS)
    ready: SimpleQueue[Spans | BaseException | None] = SimpleQueue()

    def read() -> None:
        try:
            while room.acquire(timeout=_PATIENCE):
                ready.put(next(parts))
            ready.put(None)
        except BaseException as end:
            ready.put(end)

    ready.put(None)  # no thread is reading
    while not isinstance(part := ready.get(), StopIteration):
        if part is None:
            Thread(target=read, name="recordsmith-read").start()
        elif isinstance(part, BaseException):
            raise part
        else:
            room.release()
            yield part
