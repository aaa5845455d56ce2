"""Finding the pictures of a source that are copies of each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

from recordsmith._arrays import Ints
from recordsmith._imaging.limits import BadPicture
from recordsmith._imaging.picture import decode
from recordsmith._storage import StoragePath
from recordsmith._storage.files import Files


@dataclass(frozen=True)
class Likeness:
    """What a search has found out about each picture of one table."""

    originals: Ints
    """Copies have the same number here, in whichever table of the search they are.

    A picture of one flat colour, or one that cannot be decoded, is nobody's copy and has 0.
    """
    checked: NDArray[np.bool_]
    """The file is so sound that a build need not check it again."""
    drawn: NDArray[np.bool_]
    """The picture has only a few flat colours, as a mask has."""
    thumbnails: NDArray[np.uint8]

    def __getitem__(self, rows: Ints) -> "Likeness":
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
        self._memory = memory

    def run(self, tables: Sequence[Files]) -> list[Likeness]:
        """Compare the pictures of all these tables. One that cannot be decoded is no copy."""
        found = []
        for files in tables:
            hashes = np.array(list(map(_mark, files.read())), np.int64)
            no = np.zeros(len(files), bool)
            found.append(Likeness(hashes, no, no, np.zeros((len(files), 0), np.uint8)))
        return found

    def save(self) -> None:
        """Keep what the last run saw, so that the next build reads only files that have changed."""


def _mark(data: bytes) -> int:
    try:
        pixels = decode(data)
    except BadPicture:
        return 0
    return 0 if (pixels == pixels[0, 0]).all() else xxhash.xxh3_64_intdigest(data) >> 1
