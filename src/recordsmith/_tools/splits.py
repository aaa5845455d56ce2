"""The splits that a tool looks at, be they of records or of an index array."""

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.file import ArrayFile
from recordsmith._dataset.locate import FileSet
from recordsmith._dataset.stored import StoredRecords, choose_split


def chosen_splits(found: FileSet, split: str | None) -> list[str]:
    """Return the split that is named, or else all with `train` first."""
    if split is not None:
        return [choose_split(found, split)]
    return sorted(found.splits, key=lambda name: name != "train")


def is_index(records: StoredRecords) -> bool:
    return any(isinstance(file, ArrayFile) for file in records.files[:1])


def index_columns(row: bytes) -> dict[str, Ints]:
    """Take one row of a `multimnist-index` file apart."""
    partner, h, w = np.frombuffer(row, np.int64).reshape(-1, 3).T
    return {"partner": partner, "h": h, "w": w}
