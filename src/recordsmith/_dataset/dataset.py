"""A data set as users read it."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, overload

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.columns import (
    BadValueError,
    Batch,
    decode_value,
    join_batches,
    to_columns,
    to_records,
)
from recordsmith._dataset.schema import Schema
from recordsmith._dataset.shuffle import shuffled
from recordsmith._errors import Error, NoSuchRecordError, UsageError
from recordsmith._tfrecord.decode import NoExampleError

Rows = range | Ints
Part = tuple[Rows, Spans]
"""Some payloads, with their record numbers."""


class Records(Protocol):
    """Where payloads come from: files, or a recipe."""

    @property
    def schema(self) -> Schema | None: ...

    @property
    def class_names(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def take(self, rows: Ints) -> Spans: ...

    def stream(self, first: int, stop: int | None, bulk: bool = False) -> Iterator[Spans]:
        """In order. With no `stop` it must not need the length, which can cost a scan.

        With `bulk` it may spend memory and a thread on speed.
        """

    def granularity(self) -> tuple[int, int]:
        """How many neighbours are cheap to read together, and how many records to hold at once."""

    def describe(self, row: int) -> str:
        """Where a record is, for a message."""


class Dataset:
    """Records by number, from `recordsmith.open` or a recipe's `open`.

    A record is a dict, with pictures and tensors as arrays. One that is no Example is bytes.
    """

    def __init__(self, records: Records, rows: range | None = None) -> None:
        self._records, self._rows = records, rows

    @property
    def class_names(self) -> list[str]:
        """By label. Empty if they are not known."""
        return list(self._records.class_names)

    def __len__(self) -> int:
        return len(self._records if self._rows is None else self._rows)

    def __repr__(self) -> str:
        return f"<recordsmith.Dataset with keys {sorted(self._records.schema or ())}>"

    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    @overload
    def __getitem__(self, index: int) -> Any: ...
    def __getitem__(self, index: int | slice) -> Any:
        try:
            range(1)[index] if isinstance(index, slice) else operator.index(index)
        except (TypeError, ValueError):
            raise UsageError(f"expected a record's number or a slice, got {index!r}") from None
        if isinstance(index, slice):
            return Dataset(self._records, self._view()[index])
        return self._take([index])[0]

    def __iter__(self) -> Iterator[Any]:
        return self._decoded(self._parts())

    def batches(
        self,
        size: int,
        *,
        decode: bool = True,
        shuffle: bool = False,
        seed: int = 0,
        drop_remainder: bool = False,
    ) -> Iterator[Batch]:
        """Dicts of columns, `size` records each. With `decode=False`, bytes stay bytes."""
        if not isinstance(size, int | np.integer) or size < 1:
            raise UsageError(f"a batch needs a size of 1 or more, got {size!r}")
        if shuffle and not isinstance(seed, int | np.integer):
            raise UsageError(f"a shuffle needs a whole number as its seed, got {seed!r}")
        parts = self._parts(seed=seed if shuffle else None, bulk=True)
        return self._batched(parts, int(size), decode, drop_remainder)

    def payloads(self) -> Iterator[bytes]:
        """Each record as stored, without its frame."""
        for _, payloads in self._parts():
            yield from payloads.tolist()

    def _view(self) -> range:
        return range(len(self._records)) if self._rows is None else self._rows

    def _take(self, indices: Sequence[int]) -> list[Any]:
        view = self._view()
        try:
            rows = np.array([view[operator.index(index)] for index in indices], np.int64)
        except IndexError:
            wrong = next(index for index in indices if not -len(view) <= index < len(view))
            raise NoSuchRecordError(f"no record {wrong:,}: there are {len(view):,}") from None
        return list(self._decoded(iter([(rows, self._records.take(rows))]))) if len(rows) else []

    def _parts(
        self, positions: range | None = None, seed: object = None, bulk: bool = False
    ) -> Iterator[Part]:
        """All records, or those at `positions` of the stored order or of a seed's."""
        records, view = self._records, self._rows
        if seed is not None:
            view = self._view()
            positions = range(len(view)) if positions is None else positions
            for places, order in shuffled(len(view), positions, seed, *records.granularity()):
                if len(order):
                    rows = view.start + view.step * places
                    yield rows[order], records.take(rows)[order]
            return
        if positions is not None:
            view = self._view()[positions.start : positions.stop]
        if view is None or view.step == 1:
            first, stop = (0, None) if view is None else (view.start, view.stop)
            for payloads in records.stream(first, stop, bulk):
                yield range(first, first + len(payloads)), payloads
                first += len(payloads)
        else:
            step = max(records.granularity()[1] // 16 // min(abs(view.step), 64), 1)
            for at in range(0, len(view), step):
                some = view[at : at + step]
                yield some, records.take(np.arange(some.start, some.stop, some.step))

    def _decoded(self, parts: Iterator[Part]) -> Iterator[Any]:
        for rows, payloads in _cut(parts, 256):
            if (schema := self._records.schema) is None:
                yield from payloads.tolist()
                continue
            encoded = [(key, feature) for key, feature in schema.items() if feature.encoding]
            with self._naming(rows):
                for row, record in enumerate(to_records(payloads, schema)):
                    for key, feature in encoded:
                        if key in record:
                            record[key] = decode_value(record[key], feature, row, key)
                    yield record

    def _batched(
        self, parts: Iterator[Part], size: int, decode: bool, drop_remainder: bool
    ) -> Iterator[Batch]:
        pending: list[tuple[int, Batch]] = []
        held = 0
        for rows, payloads in _cut(parts, size):
            with self._naming(rows):
                pending.append((len(rows), to_columns(payloads, self._records.schema, decode)))
            held += len(rows)
            if held == size:
                yield join_batches(pending)
                pending, held = [], 0
        if pending and not drop_remainder:
            yield join_batches(pending)

    @contextmanager
    def _naming(self, rows: Rows) -> Iterator[None]:
        try:
            yield
        except NoExampleError as error:
            where = self._records.describe(int(rows[error.row]))
            raise Error(f"{where} is no Example; payloads() gives it as bytes") from None
        except BadValueError as error:
            where = self._records.describe(int(rows[error.row]))
            raise Error(f"{where}: cannot decode {error.key!r}: {error.reason}") from None


def _cut(parts: Iterator[Part], size: int) -> Iterator[Part]:
    """The same records, cut also after every `size` of them."""
    room = size
    for rows, payloads in parts:
        at = 0
        while at < len(rows):
            stop = min(at + room, len(rows))
            yield rows[at:stop], payloads[at:stop]
            room, at = room - (stop - at) or size, stop
