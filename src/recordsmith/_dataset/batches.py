"""Cutting a stream of records into batches, on the caller's own thread."""

from collections.abc import Iterator
from itertools import repeat
from typing import TypeVar

from recordsmith._arrays import Spans
from recordsmith._dataset.columns import Batch, join_batches, to_columns
from recordsmith._dataset.records import Records, Rows, naming
from recordsmith._dataset.sampler import Sampler

Content = TypeVar("Content", Spans, Spans | Batch)


def plain_batches(
    records: Records, sampler: Sampler, size: int, *, decode: bool, drop_remainder: bool
) -> Iterator[Batch]:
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
