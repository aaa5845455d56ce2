"""A random order that is cheap to read: blocks in random order, mixed within a large window."""

from collections.abc import Iterator

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._random import key, permute


def shuffled(
    count: int, positions: range, seed: object, block: int, window: int
) -> Iterator[tuple[Ints, Ints]]:
    """What stands at `positions` of a seeded order of `range(count)`, a window at a time.

    Each window is (rows, order): read `rows`, which keep blocks together, and yield `rows[order]`.
    """
    blocks = count // block
    window = max(window // block, 1) * block
    for first in range(positions.start - positions.start % window, positions.stop, window):
        size = min(window, count - first)
        wanted = np.arange(max(first, positions.start), min(first + size, positions.stop)) - first
        order = permute(key(seed, "window"), wanted, size, first)
        numbers = np.arange(first // block, -(-(first + size) // block))
        whole = numbers < blocks  # a last, short block keeps its place
        numbers[whole] = permute(key(seed, "blocks"), numbers[whole], blocks)
        rows = (numbers[:, None] * block + np.arange(block)).reshape(-1)[:size]
        yield (rows, order) if len(order) == size else (rows[order], np.arange(len(order)))
