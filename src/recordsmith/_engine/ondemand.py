"""A split whose records are made when they are read."""

import sys
from collections.abc import Callable, Iterator

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.accumulator import merge
from recordsmith._dataset.dataset import Dataset
from recordsmith._dataset.stored import parse_split
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.tasks import CHUNK_BYTES
from recordsmith._engine.temporary import TemporaryFolder
from recordsmith._errors import Error
from recordsmith._text import printable


def open_on_demand(plan: Callable[[Request], Plan], split: str) -> Dataset:
    name, rows = parse_split(split)
    data = Dataset(_MadeRecords(plan, name or "train"))
    return data if rows is None else data[rows]


class _MadeRecords:
    def __init__(self, plan: Callable[[Request], Plan], name: str) -> None:
        self._scratch = TemporaryFolder()
        planned = plan(Request(splits=[name], scratch=self._scratch, notice=_notice))
        split = planned.splits[name]
        if split.skipped:
            raise Error(f"{printable(split.skipped[0].path)}: {split.skipped[0].reason}")
        self.schema, self.class_names = split.schema, planned.class_names
        self.split, self._make, self._slots = name, split.make, split.slots
        self._step = split.slots_in(CHUNK_BYTES)

    def __len__(self) -> int:
        return self._slots

    def take(self, rows: Ints) -> Spans:
        chunk = self._make(rows)
        if chunk.skipped:
            raise Error(f"{printable(chunk.skipped[0].path)}: {chunk.skipped[0].reason}")
        if chunk.schema is not None and self.schema is not None:
            self.schema = merge(self.schema, chunk.schema)
        return chunk.examples().payloads

    def stream(self, first: int, stop: int | None, bulk: bool = False) -> Iterator[Spans]:
        stop = self._slots if stop is None else min(stop, self._slots)
        for start in range(first, stop, self._step):
            yield self.take(np.arange(start, min(start + self._step, stop)))

    def granularity(self) -> tuple[int, int]:
        return 1, self._step

    def describe(self, row: int) -> str:
        return f"record {row} of {self.split}"


def _notice(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)
