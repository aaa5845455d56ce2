"""Finding the pictures of a source that are copies of each other."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from recordsmith._arrays import Ints
from recordsmith._catalog.originals import Verdicts, find_originals
from recordsmith._imaging.limits import room_for_file
from recordsmith._imaging.sketches import SKETCH, Sketches, sketches_of
from recordsmith._storage import StoragePath
from recordsmith._storage.files import Files
from recordsmith._threads import ordered_map
from recordsmith._version import __version__

_TASK_BYTES, _TASK_FILES = 4 << 20, 256
_ROWS_AT_ONCE = 1 << 16

_HEADER = struct.Struct("<QQQQ")
"""The digest, and the numbers of files, of pairs that are the same, and of those that are not."""


@dataclass(frozen=True)
class Likeness:
    """What a search has found out about each picture of one table."""

    originals: Ints
    """Copies have the same number here, in whichever table of the search they are.

    A picture of one flat colour, or one that cannot be decoded, is nobody's copy and has 0.
    """
    checked: NDArray[np.bool_]
    """The file is so sound that a build need not check it again."""
    sketches: Sketches

    def __getitem__(self, rows: Ints | slice) -> "Likeness":
        return Likeness(*(column[rows] for column in vars(self).values()))


class CopySearch:
    """A search for copies, which remembers in a build's folder what it has seen of each file."""

    def __init__(
        self,
        memory: StoragePath | None,
        *,
        workers: int,
        max_pixels: int,
        progress: Callable[[int], None],
    ) -> None:
        self._memory, self._workers, self._progress = memory, workers, progress
        self._max_pixels = max_pixels
        self._unsaved: _Findings | None = None

    def run(self, tables: Sequence[Files]) -> list[Likeness]:
        """Compare the pictures of all these tables."""
        bounds = np.cumsum([0, *map(len, tables)])
        stamps = _told_apart(np.concatenate([files.stamps() for files in tables]))
        sketches, checked = np.zeros(len(stamps), SKETCH), np.zeros(len(stamps), bool)
        verdicts, digest = self._recall(stamps, sketches)
        # A file that could not be decoded is tried again, since a decoder may have been installed.
        tasks = _tasks(tables, bounds, np.flatnonzero(sketches["colours"] == 0))
        for rows, own, sound in ordered_map(self._sketch, tasks, self._workers):
            sketches[rows], checked[rows] = own, sound
            self._progress(len(rows))
        read = partial(self._read, tables, bounds)
        originals, verdicts = find_originals(sketches, read, self._workers, verdicts)
        findings = _Findings(self._max_pixels, stamps, sketches, verdicts)
        self._unsaved = findings if self._memory and findings.digest() != digest else None
        whole = Likeness(originals, checked, sketches)
        return [whole[start:stop] for start, stop in pairwise(bounds.tolist())]

    def save(self) -> None:
        """Keep what the last run saw, so that the next build reads only files that have changed."""
        if self._memory and self._unsaved:
            self._unsaved.save(self._memory)
        self._unsaved = None

    def _recall(self, stamps: Ints, sketches: Sketches) -> tuple[Verdicts, int]:
        """Fill in the sketches of unchanged files. Return the earlier verdicts and digest."""
        earlier = _Findings(self._max_pixels)
        if self._memory:
            earlier = _Findings.load(self._memory, self._max_pixels)
        _, rows, theirs = np.intersect1d(stamps, earlier.stamps, True, return_indices=True)
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(at, at + _ROWS_AT_ONCE)
            sketches[rows[part]] = earlier.sketches[theirs[part]]
        return earlier.verdicts, earlier.digest()

    def _sketch(self, task: tuple[Ints, Files]) -> tuple[Ints, Sketches, NDArray[np.bool_]]:
        rows, files = task
        with room_for_file(int(files.sizes.sum())):
            return rows, *sketches_of(files.read_available(), self._max_pixels)

    def _read(self, tables: Sequence[Files], bounds: Ints, rows: Ints) -> list[bytes]:
        tasks = _tasks(tables, bounds, rows)
        parts = ordered_map(lambda task: list(task[1].read()), tasks, self._workers)
        return [content for part in parts for content in part]


def _tasks(tables: Sequence[Files], bounds: Ints, rows: Ints) -> Iterator[tuple[Ints, Files]]:
    """Cut rows, which count through all the tables, into runs. Slow storage starts to read."""
    for files, (start, stop) in zip(tables, pairwise(bounds.tolist()), strict=True):
        if len(own := rows[slice(*np.searchsorted(rows, [start, stop]))]):
            sizes = np.maximum(files.sizes[own - start], _TASK_BYTES // _TASK_FILES)
            for run in np.split(own, np.flatnonzero(np.diff(sizes.cumsum() // _TASK_BYTES)) + 1):
                yield run, files[run - start].fetching()


def _told_apart(stamps: Ints) -> Ints:
    """Make equal stamps differ, as those of two columns of one table or of two folders can be."""
    order = np.argsort(stamps, kind="stable")
    _, firsts, counts = np.unique(stamps[order], return_index=True, return_counts=True)
    stamps[order] += np.arange(len(stamps)) + np.repeat((counts << 32) - firsts, counts)
    return stamps


@dataclass(frozen=True)
class _Findings:
    """What a search has seen, as a file that spares the next search the reading."""

    max_pixels: int
    """Under another limit, other pictures can be decoded."""
    stamps: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    sketches: Sketches = field(default_factory=lambda: np.empty(0, SKETCH))
    verdicts: Verdicts = field(default_factory=Verdicts)

    @classmethod
    def load(cls, path: StoragePath, max_pixels: int) -> Self:
        """Return no findings if the file is absent, damaged, or of another version."""
        data = path.load() or b""
        if len(data) < _HEADER.size:
            return cls(max_pixels)
        digest, files, same, different = _HEADER.unpack_from(data)
        numbers = files + same + different
        if len(data) != _HEADER.size + 8 * numbers + SKETCH.itemsize * files:
            return cls(max_pixels)
        columns = np.frombuffer(data, np.int64, numbers, _HEADER.size)
        stamps, *verdicts = np.split(columns, [files, files + same])
        sketches = np.frombuffer(data, SKETCH, files, _HEADER.size + 8 * numbers)
        # Copied, so that they do not keep the whole file in memory.
        found = cls(max_pixels, stamps, sketches, Verdicts(*map(np.copy, verdicts)))
        return found if found.digest() == digest else cls(max_pixels)

    def save(self, path: StoragePath) -> None:
        counts = len(self.stamps), len(self.verdicts.same), len(self.verdicts.different)
        path.save(b"".join([_HEADER.pack(self.digest(), *counts), *self._columns()]))

    def digest(self) -> int:
        about = f"{__version__} {self.max_pixels} {len(self.stamps)} {len(self.verdicts.same)}"
        digest = xxhash.xxh3_64(about.encode())
        for column in self._columns():
            digest.update(column)
        return digest.intdigest()

    def _columns(self) -> Iterator[memoryview]:
        for column in self.stamps, self.verdicts.same, self.verdicts.different, self.sketches:
            yield column.view(np.uint8).data
