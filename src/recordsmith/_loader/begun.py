"""A batch that has been begun: it is parsed, and the workers are decoding its pictures."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._dataset.records import Records, Rows, naming
from recordsmith._imaging import probe
from recordsmith._loader.annotated import FittedAnnotations
from recordsmith._loader.pictures import PictureColumn, StoredPictures, Values
from recordsmith._sample.columns import (
    Batch,
    join_batches,
    masks_with_picture,
    sized_like,
    to_columns,
)
from recordsmith._sample.schema import Schema
from recordsmith._threads import Task, Workers

_QUEUED_BYTES = 32 << 20
"""So many bytes of files may wait for the workers, which keeps them busy during a read."""
_TASK_BYTES = 768 << 10
"""Files of this total size take some milliseconds to decode."""
_PIXEL_COST = 0.05
"""Writing a decoded byte takes about this share of the time of reading a file's byte."""

ColumnMakers = Mapping[str, Callable[[int], PictureColumn]]
"""Each makes its key's column for so many records, in place of the pictures as stored."""


@dataclass(frozen=True)
class ReadyBatch:
    """A batch that was cut from columns which are decoded already."""

    columns: Batch
    bytes: int

    def finished(self) -> Batch:
        return self.columns


class Backlog:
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


class BegunBatch:
    """A batch with room for `capacity` records. The `features` replace the schema's own."""

    def __init__(
        self,
        records: Records,
        capacity: int,
        features: Schema,
        columns: ColumnMakers,
        annotations: FittedAnnotations | None,
        backlog: Backlog,
    ) -> None:
        self._records, self._capacity, self._backlog = records, capacity, backlog
        self._features, self._columns, self._annotations = features, columns, annotations
        self._pieces: list[tuple[int, Batch]] = []
        self._keys: dict[str, PictureColumn | None] = {}
        self._tasks: list[Task[None]] = []
        self._count = 0
        self.bytes = 0
        """The finished batch will take about so much memory."""

    def add(self, rows: Rows, content: Spans | Batch) -> None:
        records, own = self._records, self._columns
        schema = records.schema
        if schema is not None and self._features:
            schema = {**schema, **self._features}
        pictures = {
            key: one for key, one in (schema or {}).items() if one.encoding in ("image", "mask")
        }
        if isinstance(content, Spans):
            self.bytes += int(content.lengths.sum())
            with naming(records, rows):
                content = to_columns(content, schema, decoding=True, kept_encoded=pictures)
        annotations = self._annotations.take(content) if self._annotations else {}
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
        if self._annotations:  # This comes last, so that a bad picture is named first.
            self._annotations.add(rows, annotations)

    def complete(self) -> None:
        """Begin the work that had to wait for the last record."""
        if self._annotations:
            work = self._annotations.complete()
            self.bytes += total_size(self._annotations.columns)
            self._tasks += [self._backlog.submit(fill, size + 4096) for fill, size in work]

    def wait(self) -> None:
        for task in self._tasks:
            task.result()

    def finished(self) -> Batch:
        self.wait()
        others = join_batches(self._pieces)
        batch = {
            key: column.finished(self._count) if column else others[key]
            for key, column in self._keys.items()
        }
        for key, picture in masks_with_picture(self._records.schema or {}).items():
            if key in batch:
                batch[key] = list(map(sized_like, batch[key], batch[picture]))
        return batch | self._annotations.finished() if self._annotations else batch

    def _submit(self, column: PictureColumn, rows: Rows, values: Values) -> None:
        stored = _size(values) / len(rows)
        decoded = column.picture_bytes or _decoded_size(values) / len(rows)
        self.bytes += int(decoded * len(rows))
        step = max(int(_TASK_BYTES / (stored + _PIXEL_COST * decoded + 1)), 1)
        for at in range(0, len(rows), step):
            own = slice(at, at + step)
            work = partial(_fill, self._records, column, self._count + at, rows[own], values[own])
            self._tasks.append(self._backlog.submit(work, int(stored * len(rows[own])) + 4096))


def _fill(records: Records, column: PictureColumn, at: int, rows: Rows, values: Values) -> None:
    with naming(records, rows):
        column.fill(at, rows, values)


def _decoded_size(values: Values) -> int:
    """Read the headers, since a small file may hold a very large picture."""
    total = 0
    for value in values.tolist() if isinstance(values, Spans) else values:
        channels, files = (1, value) if isinstance(value, list) else (3, [value])
        if files and isinstance(files[0], bytes) and (header := probe(files[0])):
            total += len(files) * channels * header.height * header.width
    return total


def total_size(content: Spans | Batch) -> int:
    return _size(content) if isinstance(content, Spans) else sum(map(_size, content.values()))


def _size(values: Values) -> int:
    if isinstance(values, Spans):
        return int(values.lengths.sum())
    if isinstance(values, np.ndarray):
        return values.nbytes
    return sum(len(value) for value in values if isinstance(value, bytes))
