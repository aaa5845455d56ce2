"""The records of a split, be they Examples, other payloads or the rows of an index array."""

from collections.abc import Iterator, Sequence

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.locate import Located
from recordsmith._dataset.stored import StoredRecords, choose_split
from recordsmith._errors import Error


class IndexRows:
    """A `multimnist-index` file, with the bytes of each row as a payload."""

    schema = None

    def __init__(self, files: Sequence[RecordFile]) -> None:
        self.files = files
        (self._file,) = files
        if mismatch := self._file.mismatch():
            raise Error(f"{self._file.path}: {mismatch}")
        self._row_bytes = self._file.size // len(self)

    def __len__(self) -> int:
        return self._file.count

    def take(self, rows: Ints) -> Spans:
        size = self._row_bytes
        data = self._file.path.read([(row * size, (row + 1) * size) for row in rows.tolist()])
        return Spans.of_rows(data.reshape(len(rows), size))

    def stream(self, first: int, stop: int | None) -> Iterator[Spans]:
        stop = len(self) if stop is None else min(stop, len(self))
        step = self._file.path.block // self._row_bytes + 1
        for start in range(first, stop, step):
            yield self.take(np.arange(start, min(start + step, stop)))

    def describe(self, row: int) -> str:
        return f"{self._file.path}: row {row}"

    @staticmethod
    def columns(payload: bytes) -> dict[str, Ints]:
        partner, h, w = np.frombuffer(payload, np.int64).reshape(-1, 3).T
        return {"partner": partner, "h": h, "w": w}


SplitRecords = StoredRecords | IndexRows


def open_split(located: Located, name: str) -> SplitRecords:
    if located.manifest and not located.manifest.tfrecord:
        return IndexRows(located.splits[name])
    return StoredRecords(located, name)


def chosen_splits(located: Located, split: str | None) -> list[str]:
    """The one that is named, or all with `train` first."""
    if split is not None:
        return [choose_split(located, split)]
    return sorted(located.splits, key=lambda name: name != "train")
