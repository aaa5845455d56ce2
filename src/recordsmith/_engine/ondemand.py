"""A split whose records are made when they are read."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.records import Maker, View
from recordsmith._dataset.selection import (
    Splits,
    one_after_another,
    parse_split,
    require_fair_share,
)
from recordsmith._engine.plan import Plan, Request, TemporaryFolder
from recordsmith._engine.tasks import CHUNK_BYTES
from recordsmith._errors import Error
from recordsmith._loader.dataset import Dataset
from recordsmith._sample.schema import merge
from recordsmith._storage.system import available_cores, reuse_freed_memory
from recordsmith._text import printable


def open_on_demand(
    plan: Callable[[Request], Plan], options: Mapping[str, Any], split: Splits, decode: bool
) -> Dataset:
    parts, scratch = parse_split(split), TemporaryFolder()
    names = [part.name or "train" for part in parts]
    splits = list(dict.fromkeys(names))
    planned = plan(
        Request(splits=splits, workers=available_cores(), scratch=scratch, notice=_notice)
    )
    made = {name: _MadeRecords(planned, name, scratch) for name in splits}
    views = []
    for name, part in zip(names, parts, strict=True):
        require_fair_share(part, made[name], [options])
        views.append(View(made[name], part.rows(len(made[name]))))
    return Dataset(one_after_another(views), decode)


class _MadeRecords:
    """The `Records` of one planned split."""

    def __init__(self, planned: Plan, name: str, scratch: TemporaryFolder) -> None:
        reuse_freed_memory()
        self._scratch = scratch  # The folder lasts as long as something refers to it.
        split = planned.splits[name]
        if bad := next((each for each in split.skipped if each.bad), None):
            raise Error(f"{printable(bad.path)}: {bad.reason}")
        self.schema, self.class_names = split.schema, planned.class_names
        self.split, self._make, self._slots = name, split.make, split.slots
        self._decoded, self._widens_schema = split.decoded, split.widens_schema
        self.origin, self._groups = split.origin, split.groups
        self._step = split.slots_in(CHUNK_BYTES)

    def __len__(self) -> int:
        return self._slots

    def quick_to_count(self) -> bool:
        return True

    def take(self, rows: Ints) -> Spans:
        chunk = self._make(rows)
        if bad := chunk.skipped or chunk.spoiled:
            raise Error(f"{printable(bad[0].path)}: {bad[0].reason}")
        if chunk.dropped:
            raise Error("a transform that leaves records out needs a build, to number the rest")
        if chunk.schema is not None and self.schema is not None:
            self.schema = merge(self.schema, chunk.schema)
        return chunk.examples().payloads

    def stream(self, first: int, stop: int | None, bulk: bool = False) -> Iterator[Spans]:
        stop = self._slots if stop is None else min(stop, self._slots)
        for start in range(first, stop, self._step):
            yield self.take(np.arange(start, min(start + self._step, stop)))

    def granularity(self) -> tuple[int, int]:
        return 1, self._step

    def maker(self) -> Maker | None:
        return self._decoded or self.take

    def widens_schema(self) -> bool:
        return self._widens_schema

    def describe(self, row: int) -> str:
        return f"record {row} of {self.split}"

    def groups(self) -> Ints | None:
        return self._groups


def _notice(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)
