"""Counter-based randomness: any draw can be made alone, and no NumPy release can change it."""

import numpy as np
import xxhash

from recordsmith import _native
from recordsmith._arrays import Ints


def key(*parts: object) -> int:
    """Name one stream of draws, as in `key(seed, split, "shift")`."""
    return xxhash.xxh3_64_intdigest("\0".join(map(str, parts)).encode(errors="surrogateescape"))


def draw(stream: int, counters: Ints, below: int | Ints) -> Ints:
    """Draw, for each counter, an independent uniform number under `below`."""
    return _native.draw(stream, _ints(counters), _ints(below))


def permute(stream: int, places: Ints, size: int | Ints, tweaks: int | Ints = 0) -> Ints:
    """Look up `places` in a random order of `range(size)`. Each tweak gives another order."""
    return _native.permute(stream, _ints(places), _ints(size), _ints(tweaks))


def _ints(values: int | Ints) -> Ints:
    return np.ascontiguousarray(values, np.int64)
