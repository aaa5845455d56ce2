"""Hashing a file in the same pass that reads its records."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from recordsmith._arrays import Bytes
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.filehash import FileHash
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.reader import Reader


class HashedFile:
    """Reads a file for a `Reader`, and hashes the stored bytes that pass."""

    def __init__(
        self, file: RecordFile, advance: Callable[[int], None] = lambda _: None, read_size: int = 0
    ) -> None:
        """`advance` is called with the number of bytes that each read adds.

        The reader's blocks end as they would on a storage with that `read_size`.
        """
        self._file, self._advance = file, advance
        self.read_size = read_size or file.path.read_size
        self._hash, self._passed = FileHash(), 0
        self._held, self._held_from = np.empty(0, np.uint8), 0

    def reader(self, seeking: bool = False) -> Reader:
        return self._file.reader(seeking, cast(StoragePath, self))

    def read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        ((start, stop),) = ranges
        data = self._read(start, stop)
        fresh = data[max(self._passed - start, 0) :]
        if self._file.listed:  # A reader skips bytes only after damage, when no hash is needed.
            self._hash.update(fresh)
        self._passed = max(self._passed, start + len(data))
        self._advance(len(fresh))
        return data

    def _read(self, start: int, stop: int) -> Bytes:
        path, size = self._file.path, self._file.size
        if path.read_size <= self.read_size:
            return path.read([(start, stop)])
        if start < self._held_from or stop > self._held_from + len(self._held):
            ahead = max(stop, min(start + path.read_size, size))
            self._held, self._held_from = path.read([(start, ahead)]), start
        return self._held[start - self._held_from : stop - self._held_from]

    def finish(self) -> str:
        """Read whatever the reader has not, and return the file's hash."""
        for start in range(self._passed, self._file.size, self.read_size):
            self.read([(start, min(start + self.read_size, self._file.size))])
        return self._hash.hexdigest()
