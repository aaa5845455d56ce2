"""From records to batches. One thread reads and parses ahead, and workers decode the pictures.

What a batch holds is settled before any worker sees it, so it never depends on their number.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, islice, pairwise, repeat, takewhile
from typing import NamedTuple, TypeVar

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Ints, Spans, aligned
from recordsmith._dataset.ahead import across_forks, on_a_thread
from recordsmith._dataset.records import Records, Rows, naming
from recordsmith._loader.collate import PendingBatch, ReadyBatch, total_size
from recordsmith._loader.order import Sampler
from recordsmith._loader.remembered import Remembered
from recordsmith._loader.transformed import TransformedBatch
from recordsmith._loader.work import Backlog
from recordsmith._sample.codecs import BadValueError, Batch, join_batches, to_columns
from recordsmith._sample.schema import Schema
from recordsmith._tfrecord.decode import NoExampleError
from recordsmith._threads import Task, Workers

_Content = TypeVar("_Content", Spans, Spans | Batch)

_AHEAD_BYTES = 64 << 20
"""Batches are begun until those that wait for the caller take so much, or more for many workers."""
_WORKERS_A_READER = 8
_MOST_TOGETHER = 16
_READS = 4
"""A shuffle's window of large records is read in at least so many parts."""
_RUN_BYTES = 4 << 20
"""Small records are decoded so many bytes at a time, since one batch is too little for a thread."""


@dataclass(frozen=True)
class BatchSizes:
    """The sizes of a pass's batches, of which all but the last have `size` records."""

    size: int
    drop_remainder: bool = False
    full: int | None = None
    """If the number of records is known, there are so many full batches, and then the `last`."""
    last: tuple[int, ...] = ()

    def for_records(self, count: int) -> "BatchSizes":
        """Give the sizes for so many records."""
        full, rest = divmod(count, self.size)
        return replace(self, full=full, last=(rest,) if rest and not self.drop_remainder else ())

    @property
    def count(self) -> int:
        return (self.full or 0) + len(self.last)

    def starting_at(self, batch: int) -> Iterator[int]:
        """Yield the size of each batch from this number on."""
        if self.full is None:
            return repeat(self.size)
        return chain(repeat(self.size, self.full - batch), self.last[max(batch - self.full, 0) :])

    def records_before(self, batch: int) -> int:
        full = batch if self.full is None else min(batch, self.full)
        return full * self.size + sum(self.last[: batch - full])


class _Begun(NamedTuple):
    """A batch that is under way, or several that are made as one and have these `sizes`."""

    batch: PendingBatch | ReadyBatch
    sizes: Sequence[int] = ()

    def finished(self) -> Iterator[Batch]:
        if len(self.sizes) < 2:
            yield self.batch.finished()
            return
        columns = self.batch.finished()
        for start, stop in pairwise(accumulate(self.sizes, initial=0)):
            yield {key: column[start:stop] for key, column in columns.items()}


@dataclass(frozen=True)
class Pipeline:
    """One pass over some records, whose pictures are decoded on threads."""

    records: Records
    sampler: Sampler
    sizes: BatchSizes
    workers: int
    ahead: bool = True
    """Read on a thread. If false, the caller reads each batch when it asks for it."""
    features: Schema = field(default_factory=dict)
    """Features that take the place of the schema's own."""
    remembered: Remembered | None = None
    joins_batches: bool = False
    """Several batches from memory may be made as one, and cut apart."""
    transformed: Callable[[int], TransformedBatch] | None = None
    """Makes a loader's own part of a batch of so many records."""

    def batches(self, first: int = 0) -> Iterator[Batch]:
        """Yield the batches from number `first` on, also if the process forks on the way."""
        return across_forks(self._finished, first, lambda _: 1)

    def _finished(self, first: int) -> Iterator[Batch]:
        workers, least = Workers(self.workers), 1 / (4 + 2 * self.workers)
        readers = Workers(2 + self.workers // _WORKERS_A_READER, "recordsmith-fetch")
        sampler = replace(self.sampler, skip=self.sizes.records_before(first))
        if self.remembered and all(map(self.remembered.has, sampler.rows(self.records))):
            begun = self._recalled(self.remembered, sampler, first, workers)
        else:
            begun = self._pending(sampler, first, workers, readers)
        if self.ahead:
            room = _AHEAD_BYTES * max(self.workers / _WORKERS_A_READER, 1)
            begun = on_a_thread(begun, lambda each: max(each.batch.bytes / room, least))
        try:
            for each in begun:
                yield from each.finished()
        finally:
            workers.stop()  # First, since the reading thread may be waiting for them.
            readers.stop()
            begun.close()

    def _pending(
        self, sampler: Sampler, first: int, workers: Workers, readers: Workers
    ) -> Generator[_Begun, None, None]:
        capacities, backlog = self.sizes.starting_at(first), Backlog(workers)
        batch = None
        pieces = cut(self._parts(sampler, first, workers, readers), self.sizes.starting_at(first))
        for rows, content, completes in pieces:
            if not batch:
                capacity = next(capacities)
                if completes and not isinstance(content, Spans) and not self.transformed:
                    yield _Begun(ReadyBatch(content, total_size(content)))
                    continue
                batch = self._empty_batch(capacity, backlog)
            try:
                batch.add(rows, content)
            except Exception:
                batch.wait()  # An earlier record's error comes first.
                raise
            if completes:
                yield _Begun(batch)
                batch = None
        if batch and not self.sizes.drop_remainder:
            yield _Begun(batch)

    def _recalled(
        self, remembered: Remembered, sampler: Sampler, first: int, workers: Workers
    ) -> Generator[_Begun, None, None]:
        """Make batches from memory. Making small ones as one saves handing the GIL over."""
        sizes, backlog, together = self.sizes.starting_at(first), Backlog(workers), 1
        rows = _Numbers(sampler.rows(self.records))
        while own := list(islice(sizes, together)):
            batch, numbers = self._empty_batch(sum(own), backlog), rows.take(sum(own))
            batch.add(numbers, remembered.recall(numbers))
            if self.joins_batches:
                fitting = _RUN_BYTES * len(own) // max(batch.bytes, 1)
                together = max(min(fitting, _MOST_TOGETHER), 1)
            yield _Begun(batch, own)

    def _empty_batch(self, capacity: int, backlog: Backlog) -> PendingBatch:
        transformed = self.transformed(capacity) if self.transformed else None
        return PendingBatch(self.records, capacity, self.features, transformed, backlog)

    def _parts(
        self, sampler: Sampler, first: int, workers: Workers, readers: Workers
    ) -> Iterator[tuple[Rows, Spans | Batch]]:
        """Yield payloads, or columns where the workers can make those of many batches at once."""
        records, schema = self.records, self.records.schema
        # A schema must widen in step with the batches, or they would depend on the workers.
        if records.widens_schema():
            return sampler.read(records, bulk=True)
        if make := records.maker():
            return _in_turn(
                ((rows, partial(make, rows)) for rows in sampler.rows(records)), workers
            )
        if memory := self.remembered:
            length = _run_length(memory.schema, self.sizes.size) or self.sizes.size
            read = cut(sampler.read(records, bulk=True), repeat(length))
            jobs = ((rows, partial(_decoded_and_kept, memory, rows, own)) for rows, own, _ in read)
            return _in_turn(jobs, workers)
        if self.ahead and sampler.seed is not None and records.granularity()[0] == 1:
            # Large records are read singly, which is more than one thread can do for many workers.
            lengths = _read_lengths(self.sizes.starting_at(first), records.granularity()[1])
            numbers = takewhile(len, map(_Numbers(sampler.rows(records)).take, lengths))
            reads = ((rows, partial(records.take, rows)) for rows in numbers)
            return _in_turn(reads, readers, readers.count)
        parts = sampler.read(records, bulk=True)
        if self.transformed or not (length := _run_length(schema, self.sizes.size)):
            return parts
        runs = (
            (rows, partial(_decoded_if_regular, records.schema or {}, payloads))
            for rows, payloads, _ in cut(parts, repeat(length))
        )
        return _in_turn(runs, workers)


def plain_batches(
    records: Records, sampler: Sampler, sizes: BatchSizes, *, decode: bool
) -> Iterator[Batch]:
    """Make the batches on the caller's own thread, where there is little to decode."""
    pending: list[tuple[int, Batch]] = []
    for rows, payloads, completes in cut(sampler.read(records, bulk=True), repeat(sizes.size)):
        with naming(records, rows):
            pending.append((len(rows), to_columns(payloads, records.schema, decoding=decode)))
        if completes:
            yield join_batches(pending)
            pending = []
    if pending and not sizes.drop_remainder:
        yield join_batches(pending)


def cut(
    parts: Iterator[tuple[Rows, _Content]], sizes: Iterator[int]
) -> Iterator[tuple[Rows, _Content, bool]]:
    """Cut the parts wherever a batch ends, and say of each piece whether it completes one."""
    room = next(sizes, 0)
    for rows, content in parts if room else ():
        at = 0
        while at < len(rows):
            own = slice(at, min(at + room, len(rows)))
            room, at = room - (own.stop - at), own.stop
            if isinstance(content, Spans):
                yield rows[own], content[own], not room
            else:
                yield rows[own], {key: column[own] for key, column in content.items()}, not room
            if not (room := room or next(sizes, 0)):
                return


def _read_lengths(sizes: Iterator[int], window: int) -> Iterator[int]:
    """Count the records of each read: several small batches, or equal parts of a large one."""
    most = max(window // _READS, 1)
    for size in sizes:
        if size <= most:
            yield size + sum(islice(sizes, most // size - 1))
        else:
            parts = -(-size // most)
            yield from ((size + part) // parts for part in range(parts))


class _Numbers:
    """Hands out the numbers of some arrays, any count at a time."""

    def __init__(self, arrays: Iterator[Ints]) -> None:
        self._arrays, self._held = arrays, np.empty(0, np.int64)

    def take(self, count: int) -> Ints:
        while len(self._held) < count and (more := next(self._arrays, None)) is not None:
            self._held = np.concatenate([self._held, more])
        taken, self._held = self._held[:count], self._held[count:]
        return taken


def _in_turn(
    jobs: Iterator[tuple[Rows, Callable[[], Spans | Batch]]], workers: Workers, ahead: int = 0
) -> Iterator[tuple[Rows, Spans | Batch]]:
    """Keep every worker busy with the jobs, and yield their results, or an error, in order.

    So many jobs are begun `ahead`, or else two for each worker, as far as their results are small.
    """
    begun: deque[tuple[Rows, Task[Spans | Batch]]] = deque()
    most = 2
    while True:
        try:
            for rows, job in islice(jobs, max(most - len(begun), 0)):
                begun.append((rows, workers.submit(job)))
        except Exception:
            yield from ((rows, task.result()) for rows, task in begun)
            raise
        if not begun:
            return
        rows, task = begun.popleft()
        result = task.result()
        most = ahead or max(
            min(2 * workers.count, 2 * _AHEAD_BYTES // max(total_size(result), 1)), 2
        )
        yield rows, result


def _run_length(schema: Schema | None, batch_size: int) -> int:
    """Return how many records to decode together, or 0 unless several batches are small."""
    if not schema or not all(feature.fixed for feature in schema.values()):
        return 0
    record_bytes = sum(
        math.prod(size or 0 for size in feature.shape) * np.dtype(feature.dtype or "u1").itemsize
        for feature in schema.values()
    )
    batches = _RUN_BYTES // (batch_size * (record_bytes + 100))
    return batches * batch_size if batches > 1 else 0


def _decoded_and_kept(remembered: Remembered, rows: Rows, payloads: Spans) -> Spans | Batch:
    """Decode only those records that are not in memory. With many ranks, few epochs have all."""
    if len(missing := remembered.missing(rows := np.asarray(rows))):
        content = _decoded_if_regular(remembered.schema, payloads[missing])
        if isinstance(content, Spans) or not remembered.keep(rows[missing], content):
            return payloads
    return remembered.recall(rows)


def _decoded_if_regular(schema: Schema, payloads: Spans) -> Spans | Batch:
    """Decode the records if all is as the schema says. Otherwise each batch must do so alone."""
    pictures = {key for key, feature in schema.items() if feature.encoding == "image"}
    try:
        batch = to_columns(payloads, schema, decoding=True, kept_encoded=pictures)
    except (BadValueError, NoExampleError):
        return payloads
    if batch.keys() != schema.keys():
        return payloads
    for key, column in batch.items():
        feature = schema[key]
        if isinstance(column, Spans):
            batch[key] = aligned((len(column), *(size or 0 for size in feature.shape)), np.uint8)
            if not batch[key].size or _imaging.decode_ordinary(column, batch[key]):
                return payloads
        elif isinstance(column, list) and (feature.encoding or feature.kind != "bytes"):
            return payloads
    return batch
