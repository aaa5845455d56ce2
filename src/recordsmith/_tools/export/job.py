"""What every format is given: the splits, and ways to go through them on all cores."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._dataset.records import Joined, Records, View
from recordsmith._dataset.stored import StoredRecords
from recordsmith._engine.plan import SHARD_BYTES, spread
from recordsmith._engine.progress import Progress
from recordsmith._engine.tasks import digest
from recordsmith._storage import LocalPath
from recordsmith._threads import ordered_map
from recordsmith._tools.export.output import Output
from recordsmith._tools.spread import RecordSpread
from recordsmith._version import __version__

Writer = Callable[[Output], None]
"""A format's `prepare` raises any error that needs no writing, and returns this."""
_MOST_IN_A_PART = 512
"""Small records may each become a PNG, so a few hundred are work enough for one thread."""


class Part(NamedTuple):
    """Some neighbouring records of a split."""

    records: Records
    rows: range
    payloads: Spans


class Shard(NamedTuple):
    name: str
    split: str
    rows: range


@dataclass(frozen=True)
class Job:
    splits: Mapping[str, Records]
    """Their names are fit to be those of folders, and none is empty."""
    class_names: Sequence[str]
    workers: int
    progress: Progress
    build_options: Mapping[str, Any]
    """A build from the export needs these, whatever the format."""

    def parts(self, split: str, rows: range | None = None) -> Iterator[Part]:
        records = self.splits[split]
        first, stop = (0, len(records)) if rows is None else (rows.start, rows.stop)
        for block in records.stream(first, stop, bulk=rows is None):
            for at in range(0, len(block), _MOST_IN_A_PART):
                payloads = block[at : at + _MOST_IN_A_PART]
                yield Part(records, range(first, first := first + len(payloads)), payloads)

    def shards(self, name: Callable[[str, int, int], str]) -> list[Shard]:
        """`name` takes a split, a shard's number and the number of the split's shards."""
        shards = []
        for split, records in self.splits.items():
            size = len(records) * RecordSpread(records).record_bytes
            runs = spread(range(len(records)), round(size / SHARD_BYTES))
            shards += [Shard(name(split, n, len(runs)), split, rows) for n, rows in enumerate(runs)]
        return shards

    def write_shards(
        self, output: Output, shards: Sequence[Shard], write: Callable[[Path, Iterator[Part]], None]
    ) -> None:
        """Write the shards that are not there yet, each on one thread."""
        output.claim([shard.name for shard in shards])
        stopping = threading.Event()

        def parts(shard: Shard) -> Iterator[Part]:
            for part in self.parts(shard.split, shard.rows):
                if stopping.is_set():
                    raise KeyboardInterrupt
                yield part
                self.progress.advance(len(part.rows), reused=False)

        def write_one(shard: Shard) -> None:
            if output.has(shard.name):
                return self.progress.advance(len(shard.rows), reused=True)
            with output.draft(shard.name) as path:
                write(path, parts(shard))

        for _ in ordered_map(write_one, shards, self.workers, stopping.set):
            pass


def source_identity(format: str, splits: Mapping[str, Records]) -> str:
    """Two exports with the same identity write the same files."""
    return digest(__version__, format, [(name, _identity(each)) for name, each in splits.items()])


def _identity(records: Records) -> object:
    if isinstance(records, Joined):
        return list(map(_identity, records.parts))
    if isinstance(records, View):
        rows = records.rows
        own = rows if isinstance(rows, range) else Spans.of_rows(np.array([rows])).hashes().tolist()
        return own, _identity(records.whole)
    if not isinstance(records, StoredRecords):
        return os.urandom(16)  # Nothing tells whether a recipe makes the same records again.
    return list(records.class_names), [
        file.listed.entry.hash
        if file.listed
        else (file.path.name, file.size, isinstance(file.path, LocalPath) and _time(file.path))
        for file in records.files
    ]


def _time(path: LocalPath) -> int:
    return os.stat(path.path).st_mtime_ns
