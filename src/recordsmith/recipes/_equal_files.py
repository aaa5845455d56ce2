"""Files with the same bytes, which leak if a holdout or a fold parts them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import xxhash

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.groups import with_groups_joined
from recordsmith._catalog.names import shown
from recordsmith._imaging import room_for_file
from recordsmith._sources.pictures.context import Notice
from recordsmith._storage.files import DiskFile, Files
from recordsmith._threads import ordered_map

_FILES_A_TASK = 256
_MOST_PROBED_FILES, _MOST_PROBED_BYTES = 1000, 32 << 20
"""A build that was not asked to group copies reads no more than this to look for some."""


def with_copies_grouped(source: Catalog, workers: int) -> Catalog:
    """Make one group of equal files in `train`. One whose size no other has is not read."""
    if (train := source.splits.get("train")) is None:
        return source
    files = train.files
    _, kinds, counts = np.unique(files.sizes, return_inverse=True, return_counts=True)
    rows = np.flatnonzero((counts[kinds] > 1) | _has_guessed_size(files).any())
    tasks = (files[rows[at : at + _FILES_A_TASK]] for at in range(0, len(rows), _FILES_A_TASK))
    contents = chain.from_iterable(ordered_map(lambda own: list(_hashes(own)), tasks, workers))
    train = with_groups_joined(train, zip(rows.tolist(), contents, strict=True))
    return replace(source, splits={**source.splits, "train": train})


def mention_parted_copies(train: Pictures, parts: Ints, names: list[str], notice: Notice) -> None:
    """Look at some of the files that have one size but are in different parts."""
    rows = _suspects(train.files, parts)
    fits = np.cumsum(train.files.sizes[rows]) <= _MOST_PROBED_BYTES
    rows = rows[fits][:_MOST_PROBED_FILES]
    first_rows: dict[int, int] = {}
    for row, content in zip(rows.tolist(), _hashes(train.files[rows]), strict=True):
        if parts[first := first_rows.setdefault(content, row)] != parts[row]:
            one, other = map(shown, train.files.names[np.array([first, row])].tolist())
            notice(
                f"{one} in {names[parts[first]]} and {other} in {names[parts[row]]} are the same "
                "picture, and there may be more. --group-copies keeps equal files in one split"
            )
            return


def _suspects(files: Files, parts: Ints) -> Ints:
    """Return the rows whose size is in several parts, size by size, and rare sizes first."""
    _, kinds, counts = np.unique(files.sizes, return_inverse=True, return_counts=True)
    some_part = np.zeros_like(counts)
    some_part[kinds] = parts
    parted = np.isin(kinds, kinds[parts != some_part[kinds]])
    rows = np.flatnonzero(parted & (files.sizes > 0) & ~_has_guessed_size(files))
    return rows[np.lexsort((kinds[rows], counts[kinds[rows]]))]


def _has_guessed_size(files: Files) -> np.ndarray:
    tables = [at for at, each in enumerate(files.archives) if not isinstance(each, DiskFile)]
    return np.isin(files.locations[:, 2], tables)


def _hashes(files: Files) -> Iterator[int]:
    contents = files.read()
    for size in files.sizes.tolist():
        with room_for_file(size):
            content = xxhash.xxh3_128_intdigest(next(contents))
        yield content
