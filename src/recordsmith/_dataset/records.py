"""The interface to a split's payloads, whether files hold them or a recipe makes them."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.schema import Schema

Rows = range | Ints
Part = tuple[Rows, Spans]
"""Some payloads, with their record numbers."""


class Records(Protocol):
    @property
    def split(self) -> str: ...

    @property
    def schema(self) -> Schema | None: ...

    @property
    def class_names(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def take(self, rows: Ints) -> Spans: ...

    def stream(self, first: int, stop: int | None, bulk: bool = False) -> Iterator[Spans]:
        """Yield payloads in order. With `bulk`, it may spend memory and a thread on speed.

        Without a `stop`, it must not ask for the length, which can cost a scan.
        """

    def granularity(self) -> tuple[int, int]:
        """Return how many neighbours are cheap to read together, and how many to hold at once."""

    def describe(self, row: int) -> str:
        """Say where a record is, for a message."""


class View:
    """A slice of other `Records`."""

    def __init__(self, records: Records, part: slice) -> None:
        self.whole: Records = records.whole if isinstance(records, View) else records
        self.rows: range = (records.rows if isinstance(records, View) else range(len(records)))[
            part
        ]
        self.split, self.class_names = records.split, records.class_names

    @property
    def schema(self) -> Schema | None:
        return self.whole.schema

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> Spans:
        return self.whole.take(self.rows.start + self.rows.step * rows)

    def stream(self, first: int, stop: int | None, bulk: bool = False) -> Iterator[Spans]:
        rows = self.rows[first:stop]
        if rows.step == 1:
            return self.whole.stream(rows.start, rows.stop, bulk)
        count = max(self.granularity()[1] // 16 // min(abs(rows.step), 64), 1)
        parts = (rows[at : at + count] for at in range(0, len(rows), count))
        return (self.whole.take(np.arange(part.start, part.stop, part.step)) for part in parts)

    def granularity(self) -> tuple[int, int]:
        return self.whole.granularity()

    def describe(self, row: int) -> str:
        return self.whole.describe(self.rows[row])
