"""Reading the next parts of a stream while the caller works on this one."""

import os
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeVar

from recordsmith._arrays import Spans
from recordsmith._threads import Inbox, Threads

T = TypeVar("T")

_PARTS = 3


def read_ahead(start: Callable[[int], Iterator[Spans]], first: int) -> Iterator[Spans]:
    """Yield the parts that `start` gives from record `first`, and raise any error in its turn."""

    def read(first: int) -> Iterator[Spans]:
        parts = start(first)
        yield from islice(parts, 1)  # A look at the start needs no thread.
        yield from on_a_thread(parts, lambda _: 1 / _PARTS)

    return across_forks(read, first, len)


def across_forks(
    start: Callable[[int], Iterator[T]], first: int, length: Callable[[T], int]
) -> Iterator[T]:
    """Yield what `start` gives from `first` on. A forked child, with no threads, calls it again."""
    process = os.getpid()
    for part in start(first):
        first += length(part)
        yield part
        del part  # It may be large, and must not live on while the next is made.
        if os.getpid() != process:
            yield from across_forks(start, first, length)
            return


def on_a_thread(parts: Iterator[T], weight: Callable[[T], float]) -> Generator[T, None, None]:
    """Take parts until those that wait for the caller weigh 1. An error is raised in its turn."""
    ready: SimpleQueue[tuple[T, float] | BaseException | None] = SimpleQueue()
    """None says that no thread is reading."""
    taken: Inbox[float] = Inbox()
    threads, waiting, stopped = Threads("recordsmith-read"), 0.0, False

    def read() -> None:
        nonlocal waiting
        try:
            while not stopped:
                if round(waiting, 6) >= 1:
                    try:
                        waiting -= taken.get()
                    except Empty:
                        return ready.put(None)
                else:
                    part = next(parts)
                    waiting += (own := weight(part))
                    ready.put((part, own))
                    del part
        except BaseException as end:
            ready.put(end)

    ready.put(None)
    try:
        while not isinstance(item := ready.get(), StopIteration):
            if isinstance(item, BaseException):
                raise item
            if item is not None:
                taken.put(item[1])
                yield item[0]
            elif not threads.start(read):
                yield from parts
                return
    finally:
        stopped = True
        taken.put(0)
        threads.join()
        # An exception holds frames that hold it in turn. That cycle would keep the parts alive.
        item = None
        while not ready.empty():
            ready.get()
