"""Which source files, as they then were, a split was made from.

Stored as int64 in `.recordsmith/stamps/HASH`, where the hash is of the split's record files. So it
is true whenever it is found, and need not be committed with them.
"""

import numpy as np
import xxhash

from recordsmith._arrays import Ints
from recordsmith._dataset.manifest import PRIVATE, SplitEntry
from recordsmith._storage import StoragePath

FOLDER = f"{PRIVATE}/stamps"


def name_for(split: SplitEntry) -> str:
    return xxhash.xxh3_128_hexdigest("".join(file.hash for file in split.files).encode())


def load(root: StoragePath, split: SplitEntry) -> Ints | None:
    stored = (root / FOLDER / name_for(split)).load()
    return np.frombuffer(stored, np.int64, len(stored) // 8) if stored else None


def save(root: StoragePath, split: SplitEntry, stamps: Ints) -> None:
    path = root / FOLDER / name_for(split)
    if path.load() != (data := stamps.tobytes()):
        path.save(data)
