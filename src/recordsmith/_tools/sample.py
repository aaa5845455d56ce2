"""Records from all over a split, at a cost that hardly grows with its size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.locate import Located
from recordsmith._random import draw, key
from recordsmith._tools.chunks import WINDOW, chunk_after
from recordsmith._tools.splits import open_split

_SCAN_BYTES = 1 << 30
_INFLATING = 16
"""About how many times as long a compressed byte takes to scan."""
_BATCH_BYTES = 16 << 20
_CHUNKS = 64


class Sampler:
    """Foreign and compressed files must be scanned to be read at random.

    Where that would take long, some chunks of our files, or some of the files, stand for all.
    """

    def __init__(self, located: Located, split: str) -> None:
        self.records = self._part = open_split(located, split)
        files = self.records.files
        self.bytes = sum(file.size for file in files)
        affordable = len(files) * _SCAN_BYTES // max(sum(map(_scan_cost, files)), 1)
        costly = affordable < len(files)
        self._hops = costly and bool(located.manifest) and self._has_many_chunks()
        if costly and not self._hops and len(files) > 1:
            chosen = [files[at] for at in _spread(len(files), max(affordable, 1))]
            self._part = open_split(replace(located, splits={split: chosen}), split)
        self.files = len(self._part.files)
        """How many the sample may come from."""
        self.partial = self._hops or self.files < len(files)
        self.estimated = self.partial and not located.manifest
        self._part_bytes = sum(file.size for file in self._part.files)

    @property
    def count(self) -> int:
        """Of the whole split; a guess if `estimated`."""
        if self.estimated:
            return len(self._part) * self.bytes // max(self._part_bytes, 1)
        return len(self.records)

    def take(self, most: int) -> Iterator[tuple[Ints | None, Spans]]:
        """In stored order, with their numbers unless `partial`."""
        if self._hops:
            yield from ((None, payloads) for payloads in self._from_chunks(most))
            return
        rows = _spread(len(self._part), most)
        step = _BATCH_BYTES * len(self._part) // max(self._part_bytes, 1) + 1
        for at in range(0, len(rows), step):
            some = rows[at : at + step]
            yield None if self.partial else some, self._part.take(some)

    def _has_many_chunks(self) -> bool:
        """Whether files are large, and records small, beside what is read to find a chunk."""
        files = len(self.records.files)
        return 4 * WINDOW * files <= self.bytes <= WINDOW // 8 * len(self.records)

    def _from_chunks(self, most: int) -> Iterator[Spans]:
        files, last = self.records.files, None
        bases = np.cumsum([0] + [file.size for file in files])
        places = _spread(self.bytes, min(most, _CHUNKS))
        for turn, at in enumerate(places.tolist()):
            owner = int(np.searchsorted(bases, at, "right")) - 1
            offset = max(min(at - int(bases[owner]), files[owner].size - WINDOW), 0)
            if (found := chunk_after(files[owner], offset)) and (owner, found[0]) != last:
                last, payloads = (owner, found[0]), found[1]
                yield payloads[_spread(len(payloads), (most + turn) // len(places), turn)]


def _spread(count: int, most: int, seed: int = 0) -> Ints:
    """One from each equal stretch of `range(count)`: even steps could follow a period in it."""
    bounds = np.arange(min(most, count) + 1) * count // max(min(most, count), 1)
    return bounds[:-1] + draw(key("sample", seed), bounds[:-1], np.diff(bounds))


def _scan_cost(file: RecordFile) -> int:
    if file.compression != "none":
        return _INFLATING * file.size
    return 0 if file.listed else file.size
