"""Decoded batches. One thread reads and parses ahead of the caller, and workers decode pictures.

What a batch holds is settled before any worker sees it, so it never depends on their number.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, repeat

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._dataset.ahead import across_forks, on_a_thread
from recordsmith._dataset.batches import cut
from recordsmith._dataset.columns import Batch, join_batches, to_columns
from recordsmith._dataset.pictures import PictureColumn, StoredPictures, Values
from recordsmith._dataset.records import Records, Rows, naming
from recordsmith._dataset.sampler import Sampler
from recordsmith._dataset.schema import Schema
from recordsmith._dataset.small import decoded_if_regular, run_length
from recordsmith._dataset.workers import Task, Workers
from recordsmith._imaging import probe

_AHEAD_BYTES = 64 << 20
"""Batches are begun until those that wait for the caller take so much."""
_QUEUED_BYTES = 32 << 20
"""So many bytes of files may wait for the workers, which keeps them busy during a read."""
_TASK_BYTES = 768 << 10
"""Files of this total size take some milliseconds to decode."""
_PIXEL_COST = 0.05
"""Writing a decoded byte takes about this share of the time of reading a file's byte."""


@dataclass(frozen=True)
class BatchSizes:
    """All batches have `size` records, but for the last."""

    size: int
    drop_remainder: bool = False
    full: int | None = None
    """If the number of records is known, there are so many full batches, and then the `last`."""
    last: tuple[int, ...] = ()

    @classmethod
    def for_records(cls, count: int, size: int, drop_remainder: bool) -> "BatchSizes":
        full, rest = divmod(count, size)
        return cls(size, drop_remainder, full, (rest,) if rest and not drop_remainder else ())

    def starting_at(self, batch: int) -> Iterator[int]:
        if self.full is None:
            return repeat(self.size)
        return chain(repeat(self.size, self.full - batch), self.last[max(batch - self.full, 0) :])

    def records_before(self, batch: int) -> int:
        full = batch if self.full is None else min(batch, self.full)
        return full * self.size + sum(self.last[: batch - full])


@dataclass(frozen=True)
class Decoding:
    """One pass over some records."""

    records: Records
    sampler: Sampler
    sizes: BatchSizes
    workers: int
    ahead: bool = True
    """Otherwise the caller's own thread reads each batch when it is asked for."""
    features: Schema = field(default_factory=dict)
    """These take the place of the schema's own."""
    columns: Mapping[str, Callable[[int], PictureColumn]] = field(default_factory=dict)
    """Each makes its key's column for so many records, in place of the pictures as stored."""

    def batches(self, first: int = 0) -> Iterator[Batch]:
        return across_forks(self._finished, first, lambda _: 1)

    def _finished(self, first: int) -> Iterator[Batch]:
        workers, least = Workers(self.workers), 1 / (4 + 2 * self.workers)
        begun = self._begun(first, workers)
        if self.ahead:
            begun = on_a_thread(begun, lambda batch: max(batch.bytes / _AHEAD_BYTES, least))
        try:
            for batch in begun:
                yield batch.finished()
        finally:
            workers.stop()  # This comes first, since the reading thread may be waiting for them.
            begun.close()

    def _begun(
        self, first: int, workers: Workers
    ) -> Generator["_BegunBatch | _ReadyBatch", None, None]:
        sampler = replace(self.sampler, skip=self.sizes.records_before(first))
        capacities, backlog = self.sizes.starting_at(first), _Backlog(workers)
        batch = None
        pieces = cut(self._parts(sampler, workers), self.sizes.starting_at(first))
        for rows, content, completes in pieces:
            if not batch:
                capacity = next(capacities)
                if completes and not isinstance(content, Spans) and not self.columns:
                    yield _ReadyBatch(content, _total_size(content))
                    continue
                batch = _BegunBatch(self, capacity, backlog)
            try:
                batch.add(rows, content)
            except Exception:
                batch.wait()  # An earlier record's error comes first.
                raise
            if completes:
                yield batch
                batch = None
        if batch and not self.sizes.drop_remainder:
            yield batch

    def _parts(self, sampler: Sampler, workers: Workers) -> Iterator[tuple[Rows, Spans | Batch]]:
        """Yield payloads, or columns where the workers can make those of many batches at once."""
        records, schema = self.records, self.records.schema
        # A schema must widen in step with the batches, or they would depend on the workers.
        if records.widens_schema():
            return sampler.read(records, bulk=True)
        if make := records.maker():
            return _in_turn(
                ((rows, partial(make, rows)) for rows in sampler.rows(records)), workers
            )
        parts = sampler.read(records, bulk=True)
        if self.columns or not (length := run_length(schema, self.sizes.size)):
            return parts
        runs = (
            (rows, partial(decoded_if_regular, records.schema or {}, payloads))
            for rows, payloads, _ in cut(parts, repeat(length))
        )
        return _in_turn(runs, workers)


def _in_turn(
    jobs: Iterator[tuple[Rows, Callable[[], Spans | Batch]]], workers: Workers
) -> Iterator[tuple[Rows, Spans | Batch]]:
    """Keep every worker busy with the jobs, and yield their results, or an error, in order."""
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
        most = max(min(2 * workers.count, 2 * _AHEAD_BYTES // max(_total_size(result), 1)), 2)
        yield rows, result


@dataclass(frozen=True)
class _ReadyBatch:
    """A batch that was cut from columns which are decoded already."""

    columns: Batch
    bytes: int

    def finished(self) -> Batch:
        return self.columns


class _Backlog:
    """Hands tasks to the workers, and waits while too many files are held for them."""

    def __init__(self, workers: Workers) -> None:
        self._workers, self._bytes = workers, 0
        self._tasks: deque[tuple[Task[None], int]] = deque()

    def submit(self, work: Callable[[], None], size: int) -> Task[None]:
        while self._bytes > _QUEUED_BYTES and len(self._tasks) > 2 * self._workers.count:
            oldest, its_size = self._tasks.popleft()
            oldest.wait()
            self._bytes -= its_size
        self._tasks.append((task := self._workers.submit(work), size))
        self._bytes += size
        return task


class _BegunBatch:
    """A batch whose records have been parsed, and whose pictures the workers are decoding."""

    def __init__(self, decoding: Decoding, capacity: int, backlog: _Backlog) -> None:
        self._decoding, self._capacity, self._backlog = decoding, capacity, backlog
        self._pieces: list[tuple[int, Batch]] = []
        self._keys: dict[str, PictureColumn | None] = {}
        self._tasks: list[Task[None]] = []
        self._count = 0
        self.bytes = 0
        """It will take about so many."""

    def add(self, rows: Rows, content: Spans | Batch) -> None:
        records, own = self._decoding.records, self._decoding.columns
        schema = records.schema
        if schema is not None and self._decoding.features:
            schema = {**schema, **self._decoding.features}
        pictures = {key: one for key, one in (schema or {}).items() if one.encoding == "image"}
        if isinstance(content, Spans):
            self.bytes += int(content.lengths.sum())
            with naming(records, rows):
                content = to_columns(content, schema, decoding=True, kept_encoded=pictures)
        for key in list(content):
            if key not in own and key not in pictures:
                self._keys[key] = None
                continue
            if not (column := self._keys.get(key)):
                make = own.get(key) or partial(StoredPictures, key, pictures[key])
                column = self._keys[key] = make(self._capacity)
            self._submit(column, rows, content.pop(key))
        self._pieces.append((len(rows), content))
        self._count += len(rows)

    def wait(self) -> None:
        for task in self._tasks:
            task.result()

    def finished(self) -> Batch:
        self.wait()
        others = join_batches(self._pieces)
        return {
            key: column.finished(self._count) if column else others[key]
            for key, column in self._keys.items()
        }

    def _submit(self, column: PictureColumn, rows: Rows, values: Values) -> None:
        stored = _size(values) / len(rows)
        decoded = column.picture_bytes or _decoded_size(values) / len(rows)
        self.bytes += int(decoded * len(rows))
        step = max(int(_TASK_BYTES / (stored + _PIXEL_COST * decoded + 1)), 1)
        for at in range(0, len(rows), step):
            own = slice(at, at + step)
            records = self._decoding.records
            work = partial(_fill, records, column, self._count + at, rows[own], values[own])
            self._tasks.append(self._backlog.submit(work, int(stored * len(rows[own])) + 4096))


def _fill(records: Records, column: PictureColumn, at: int, rows: Rows, values: Values) -> None:
    with naming(records, rows):
        column.fill(at, rows, values)


def _decoded_size(values: Values) -> int:
    """Read the headers, since a small file may hold a very large picture."""
    files = values.tolist() if isinstance(values, Spans) else values
    headers = (probe(file) for file in files if isinstance(file, bytes))
    return sum(3 * height * width for _, height, width in filter(None, headers))


def _total_size(content: Spans | Batch) -> int:
    return _size(content) if isinstance(content, Spans) else sum(map(_size, content.values()))


def _size(values: Values) -> int:
    if isinstance(values, Spans):
        return int(values.lengths.sum())
    if isinstance(values, np.ndarray):
        return values.nbytes
    return sum(len(value) for value in values if isinstance(value, bytes))
