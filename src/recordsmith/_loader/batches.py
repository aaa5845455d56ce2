"""Cutting a stream of records into batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TypeVar

from recordsmith._arrays import Spans
from recordsmith._dataset.records import Records, Rows, naming
from recordsmith._loader.sampler import Sampler
from recordsmith._sample.columns import Batch, join_batches, to_columns

Content = TypeVar("Content", Spans, Spans | Batch)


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

    @property
    def count(self) -> int:
        return (self.full or 0) + len(self.last)

    def starting_at(self, batch: int) -> Iterator[int]:
        if self.full is None:
            return repeat(self.size)
        return chain(repeat(self.size, self.full - batch), self.last[max(batch - self.full, 0) :])

    def records_before(self, batch: int) -> int:
        full = batch if self.full is None else min(batch, self.full)
        return full * self.size + sum(self.last[: batch - full])


def plain_batches(
    records: Records, sampler: Sampler, size: int, *, decode: bool, drop_remainder: bool
) -> Iterator[Batch]:
    """Make the batches on the caller's own thread, where there is little to decode."""
    pending: list[tuple[int, Batch]] = []
    for rows, payloads, completes in cut(sampler.read(records, bulk=True), repeat(size)):
        with naming(records, rows):
            pending.append((len(rows), to_columns(payloads, records.schema, decode)))
        if completes:
            yield join_batches(pending)
            pending = []
    if pending and not drop_remainder:
        yield join_batches(pending)


def cut(
    parts: Iterator[tuple[Rows, Content]], sizes: Iterator[int]
) -> Iterator[tuple[Rows, Content, bool]]:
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
