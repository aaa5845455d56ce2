"""Records from all over a split, at a cost that does not grow with its size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.locate import Located
from recordsmith._random import draw, key
from recordsmith._tfrecord.spans import Ints, Spans
from recordsmith._tools.splits import open_split

_SCAN_BYTES = 1 << 30
_INFLATING = 16
"""About how many times as long a compressed byte takes to scan."""
_BATCH_BYTES = 16 << 20


class Sampler:
    """Foreign and compressed files must be scanned to be read at random.

    Where that would take long, some of the files stand for all.
    """

    def __init__(self, located: Located, split: str) -> None:
        self.records = self._part = open_split(located, split)
        files = self.records.files
        self.bytes = sum(file.size for file in files)
        affordable = len(files) * _SCAN_BYTES // max(sum(map(_scan_cost, files)), 1)
        if max(affordable, 1) < len(files):
            chosen = [files[at] for at in spread(len(files), max(affordable, 1))]
            self._part = open_split(replace(located, splits={split: chosen}), split)
        self.files = len(self._part.files)
        """How many the sample comes from."""
        self.partial = self.files < len(files)
        self.estimated = self.partial and not located.manifest
        self._part_bytes = sum(file.size for file in self._part.files)

    @property
    def count(self) -> int:
        """Of the whole split; a guess if `estimated`."""
        if self.estimated:
            return len(self._part) * self.bytes // max(self._part_bytes, 1)
        return len(self.records)

    def take(self, most: int) -> Iterator[tuple[Ints, Spans]]:
        """In stored order, with their numbers, which are the split's own unless `partial`."""
        rows = spread(len(self._part), most)
        step = _BATCH_BYTES * len(self._part) // max(self._part_bytes, 1) + 1
        for at in range(0, len(rows), step):
            yield rows[at : at + step], self._part.take(rows[at : at + step])


def spread(count: int, most: int) -> Ints:
    """One from each equal stretch of `range(count)`: even steps could follow a period in it."""
    bounds = np.arange(min(most, count) + 1) * count // max(min(most, count), 1)
    return bounds[:-1] + draw(key("sample"), bounds[:-1], np.diff(bounds))


def _scan_cost(file: RecordFile) -> int:
    if file.compression != "none":
        return _INFLATING * file.size
    return 0 if file.listed else file.size
