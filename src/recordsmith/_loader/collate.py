"""Putting one batch together, while several threads decode into its columns of pictures."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from recordsmith import _imaging, _native
from recordsmith._arrays import Spans, aligned
from recordsmith._dataset.records import Records, Rows, naming
from recordsmith._imaging import MAX_PIXELS, BadPicture, decode_ordinary, probe
from recordsmith._imaging.picture import open_picture
from recordsmith._imaging.pixels import Pixels
from recordsmith._imaging.resize import resize_any, resize_ordinary, resize_pixels, room_to_resize
from recordsmith._loader.annotated import FittedAnnotations
from recordsmith._loader.fitting import Fitting
from recordsmith._sample.codecs import (
    BadValueError,
    Batch,
    decode_value,
    join_batches,
    sized_like,
    to_columns,
)
from recordsmith._sample.layout import Layout
from recordsmith._sample.pictures import photo_pixels
from recordsmith._sample.schema import Feature, Schema
from recordsmith._threads import Task, Workers

_QUEUED_BYTES = 32 << 20
"""The most bytes of files that wait for the workers, to keep them busy during a read."""
_TASK_BYTES = 768 << 10
"""Files of this total size take some milliseconds to decode."""
_TASK_OVERHEAD = 4096
"""A waiting task counts as so many bytes more, which bounds the number of tiny ones."""
_PIXEL_COST = 0.05
"""Writing a decoded byte takes about this share of the time of reading a file's byte."""
_SCRATCH_BYTES = 1 << 20
"""Pixels wait for their conversion in a buffer of this size, which stays in the cache."""

PictureValues = Spans | list[Any] | np.ndarray
"""A column's files, its pixels, or whatever irregular records have under its key."""


class PendingColumn(Protocol):
    """A batch's pictures under one key. Several threads fill different rows at once."""

    picture_bytes: int
    """The rough size of a decoded picture, or 0 if that is not known."""

    def fill(self, at: int, rows: Rows, values: PictureValues) -> None:
        """Decode the values of records `rows`, which stand in the batch from `at` on."""

    def finished(self, count: int) -> Any:
        """Give the column, which may have fewer records than it was made for."""


ColumnMakers = Mapping[str, Callable[[int], PendingColumn]]
"""For each key, what makes its column for so many records, in place of `UnchangedPictures`."""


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


class PendingBatch:
    """A batch of up to `capacity` records, whose pictures the workers are decoding.

    The `features` replace the schema's own.
    """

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
        self._keys: dict[str, PendingColumn | None] = {}
        self._tasks: list[Task[None]] = []
        self._count = 0
        self.bytes = 0
        """The finished batch will take about so much memory."""

    def add(self, rows: Rows, content: Spans | Batch) -> None:
        """Parse some more records, and hand their pictures to the workers."""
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
                make = own.get(key) or partial(UnchangedPictures, key, pictures[key])
                column = self._keys[key] = make(self._capacity)
            self._submit(column, rows, content.pop(key))
        self._pieces.append((len(rows), content))
        self._count += len(rows)
        if self._annotations:  # Last, so that a bad picture is named first.
            self._annotations.add(rows, annotations)

    def complete(self) -> None:
        """Begin the work that had to wait for the last record."""
        if self._annotations:
            work = self._annotations.complete()
            self.bytes += total_size(self._annotations.columns)
            self._tasks += [
                self._backlog.submit(fill, size + _TASK_OVERHEAD) for fill, size in work
            ]

    def wait(self) -> None:
        """Wait for the workers, and raise the error of the earliest record that has one."""
        for task in self._tasks:
            task.result()

    def finished(self) -> Batch:
        self.wait()
        others = join_batches(self._pieces)
        batch = {
            key: column.finished(self._count) if column else others[key]
            for key, column in self._keys.items()
        }
        for key, picture in Layout(self._records.schema or {}).masks_sized_by.items():
            if key in batch:
                batch[key] = list(map(sized_like, batch[key], batch[picture]))
        return batch | self._annotations.finished() if self._annotations else batch

    def _submit(self, column: PendingColumn, rows: Rows, values: PictureValues) -> None:
        stored = _size(values) / len(rows)
        decoded = column.picture_bytes or _decoded_size(values) / len(rows)
        self.bytes += int(decoded * len(rows))
        step = max(int(_TASK_BYTES / (stored + _PIXEL_COST * decoded + 1)), 1)
        for at in range(0, len(rows), step):
            own = slice(at, at + step)
            work = partial(_fill, self._records, column, self._count + at, rows[own], values[own])
            self._tasks.append(
                self._backlog.submit(work, int(stored * len(rows[own])) + _TASK_OVERHEAD)
            )


class UnchangedPictures:
    """Pictures or masks as they are: one array if all have the schema's shape, or else a list."""

    def __init__(self, key: str, feature: Feature, count: int) -> None:
        self._key, self._feature = key, feature
        shape = [size or 0 for size in feature.shape]
        self._array = aligned((count, *shape), np.uint8) if feature.fixed else None
        self._others: dict[int, Any] = {}
        self.picture_bytes = 0 if self._array is None else self._array[0].nbytes

    def fill(self, at: int, rows: Rows, values: PictureValues) -> None:
        out = None if self._array is None else self._array[at : at + len(rows)]
        if out is not None and isinstance(values, np.ndarray):
            out[...] = values
            return
        left = list(range(len(rows)))
        if isinstance(values, Spans):
            if out is not None and out.size:
                left = _imaging.decode_ordinary(values, out)
            values = values[np.array(left)].tolist() if left else []
        for row, value in zip(left, values, strict=True):
            pixels = decode_value(value, self._feature, row, self._key)
            if out is not None and pixels is not None and pixels.shape == self._feature.shape:
                out[row] = pixels
            else:
                self._others[at + row] = pixels

    def finished(self, count: int) -> Any:
        if self._array is None:
            return [self._others.get(row) for row in range(count)]
        if self._others:
            return [self._others.get(row, own) for row, own in enumerate(self._array[:count])]
        return self._array[:count]


class FittedPictures:
    """Pictures as a `Fitting` makes them. Columns of one `stream` are cropped and flipped alike."""

    def __init__(self, fitting: Fitting, stream: int, count: int) -> None:
        self._fitting, self._stream = fitting, stream
        width, height = fitting.size
        self._shape = shape = height, width, fitting.channels
        if fitting.channels_first:
            shape = fitting.channels, height, width
        self._array = aligned((count, *shape), np.float32 if fitting.means else np.uint8)
        self.picture_bytes = self._array[0].nbytes

    def fill(self, at: int, rows: Rows, values: PictureValues) -> None:
        fitting, out = self._fitting, self._array[at : at + len(rows)]
        if not fitting.means and not fitting.channels_first:
            return self._decode(rows, values, out)
        step = max(_SCRATCH_BYTES // math.prod(self._shape), 1)
        scratch = np.empty((min(step, len(rows)), *self._shape), np.uint8)
        for first in range(0, len(rows), step):
            own = slice(first, first + step)
            pixels = scratch[: len(out[own])]
            try:
                self._decode(rows[own], values[own], pixels)
            except BadValueError as error:
                error.row += first
                raise
            if fitting.means:
                planar = fitting.channels_first
                _native.to_floats(pixels, fitting.means, fitting.scales, planar, out[own])
            else:
                _native.to_planes(pixels, out[own])

    def finished(self, count: int) -> Any:
        return self._array[:count]

    def _decode(self, rows: Rows, values: PictureValues, out: Pixels) -> None:
        fitting = self._fitting
        if not fitting.random:
            if isinstance(values, Spans) and not decode_ordinary(values, out):
                return  # All had the right size already.
            pixels = values if isinstance(values, np.ndarray) else None
            if pixels is not None and (pixels.shape, pixels.dtype) == (out.shape, out.dtype):
                out[...] = pixels
                return
        numbers = fitting.numbers(self._stream, rows)
        left = self._decode_ordinary(values, numbers, out) if isinstance(values, Spans) else None
        for row in range(len(rows)) if left is None else left:
            value = values[row : row + 1].tolist()[0] if isinstance(values, Spans) else values[row]
            try:
                self._decode_any(value, numbers[row], out[row])
            except BadPicture as error:
                raise BadValueError(row, fitting.key, str(error)) from None

    def _decode_ordinary(self, files: Spans, numbers: list[list[float]], out: Pixels) -> list[int]:
        """Decode with one call to the kernel, and return the rows that are left."""
        pictures, geometries = [], []
        for data, own in zip(files.tolist(), numbers, strict=True):
            try:
                picture = open_picture(data, MAX_PIXELS)
                geometries.append(self._fitting.geometry((picture.width, picture.height), own))
            except BadPicture:  # The error is raised again in its turn.
                break
            pictures.append(picture)
        good = len(pictures)
        left = resize_ordinary(files[:good], pictures, geometries, out[:good])
        return [*left, *range(good, len(files))]

    def _decode_any(self, value: Any, numbers: list[float], out: Pixels) -> None:
        if isinstance(value, bytes):
            picture = open_picture(value, MAX_PIXELS)
            geometry = self._fitting.geometry((picture.width, picture.height), numbers)
            with room_to_resize(picture, geometry):
                resize_any(picture, geometry, out)
        else:
            pixels = photo_pixels(value)
            geometry = self._fitting.geometry((pixels.shape[1], pixels.shape[0]), numbers)
            resize_pixels(pixels, geometry.window(), out)


def _fill(
    records: Records, column: PendingColumn, at: int, rows: Rows, values: PictureValues
) -> None:
    with naming(records, rows):
        column.fill(at, rows, values)


def _decoded_size(values: PictureValues) -> int:
    """Add up the pictures' sizes from their headers, since a small file may hold a huge one."""
    total = 0
    for value in values.tolist() if isinstance(values, Spans) else values:
        channels, files = (1, value) if isinstance(value, list) else (3, [value])
        if files and isinstance(files[0], bytes) and (header := probe(files[0])):
            total += len(files) * channels * header.height * header.width
    return total


def total_size(content: Spans | Batch) -> int:
    """Count the bytes of some payloads or columns."""
    return _size(content) if isinstance(content, Spans) else sum(map(_size, content.values()))


def _size(values: PictureValues) -> int:
    if isinstance(values, Spans):
        return int(values.lengths.sum())
    if isinstance(values, np.ndarray):
        return values.nbytes
    return sum(len(value) for value in values if isinstance(value, bytes))
