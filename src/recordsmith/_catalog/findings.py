"""What a search for copies has seen, as a file that spares the next search the reading."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import xxhash

from recordsmith._arrays import Ints
from recordsmith._catalog.originals import Verdicts
from recordsmith._imaging.sketches import SKETCH, Sketches
from recordsmith._storage import StoragePath
from recordsmith._version import __version__

_HEADER = struct.Struct("<QQQQ")
"""The digest, and the numbers of files, of pairs that are the same, and of those that are not."""


@dataclass(frozen=True)
class Findings:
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
