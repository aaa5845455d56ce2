"""The splits of CUB-200 and its kin, whose `train_test_split.txt` goes by the pictures' numbers."""

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.names import base, parent
from recordsmith._catalog.splits import UNLISTED
from recordsmith._catalog.trees.folder import Folder
from recordsmith._catalog.trees.listing import Listing

SPLIT_FLAGS = b"train_test_split.txt"
_SPLITS = {b"1": "train", b"0": "test"}


def splits_by_flags(listing: Listing, top: Folder) -> dict[str, Ints] | None:
    """Give each split's rows of `top`, if there are flags and an `images.txt` that fits them."""
    tables = [name for name in listing.others.names.tolist() if base(name) == SPLIT_FLAGS]
    if len(tables) != 1:
        return None
    flags, paths = _by_id(listing, tables[0]), _by_id(listing, parent(tables[0]) + b"images.txt")
    if flags.keys() != paths.keys() or set(flags.values()) != _SPLITS.keys():
        return None
    listed = {_in_class(path): _SPLITS[flags[key]] for key, path in paths.items()}
    splits = np.array([listed.get(_in_class(name), UNLISTED) for name in top.files.names.tolist()])
    rows = {split: np.flatnonzero(splits == split) for split in (*_SPLITS.values(), UNLISTED)}
    found = {split: own for split, own in rows.items() if len(own)}
    return None if list(found) == [UNLISTED] else found


def _by_id(listing: Listing, name: bytes) -> dict[bytes, bytes]:
    lines = next(file.read()).splitlines() if (file := listing.find(name)) else []
    return {cells[0]: cells[1].strip() for line in lines if len(cells := line.split(None, 1)) > 1}


def _in_class(path: bytes) -> tuple[bytes, ...]:
    """The paths start from `images/`, wherever the source does."""
    return tuple(path.split(b"/")[-2:])
