"""Hashing a file in the same pass that reads its records."""

from collections.abc import Callable, Sequence
from typing import cast

from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.filehash import FileHash
from recordsmith._storage import Place
from recordsmith._tfrecord.inflate import Waypoints
from recordsmith._tfrecord.reader import Reader
from recordsmith._tfrecord.spans import Bytes


class HashedFile:
    """Stands in for a file's `Place` before a `Reader`, and hashes the stored bytes that pass."""

    def __init__(self, file: RecordFile, advance: Callable[[int], None] = lambda _: None) -> None:
        """`advance` hears of the bytes that are read for the first time."""
        self._file, self._advance, self.block = file, advance, file.place.block
        self._hash, self._passed = FileHash(), 0

    def reader(self, waypoints: Waypoints | None = None) -> Reader:
        return Reader(cast(Place, self), self._file.size, self._file.compression, waypoints)

    def read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        ((start, _),) = ranges
        data = self._file.place.read(ranges)
        fresh = data[max(self._passed - start, 0) :]
        if self._file.listed:  # a reader skips bytes only after damage, and then no hash is asked
            self._hash.update(fresh)
        self._passed = max(self._passed, start + len(data))
        self._advance(len(fresh))
        return data

    def finish(self) -> str:
        """Reads what the reader has not."""
        for start in range(self._passed, self._file.size, self.block):
            self.read([(start, min(start + self.block, self._file.size))])
        return self._hash.hexdigest()
