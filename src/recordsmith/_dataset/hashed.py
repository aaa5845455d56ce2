"""Hashing a file in the same pass that reads its records."""

from collections.abc import Callable, Sequence
from typing import cast

from recordsmith._arrays import Bytes
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.filehash import FileHash
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.inflate import SeekPoints
from recordsmith._tfrecord.reader import Reader


class HashedFile:
    """Reads a file for a `Reader`, and hashes the stored bytes that pass."""

    def __init__(self, file: RecordFile, advance: Callable[[int], None] = lambda _: None) -> None:
        """`advance` is called with the number of bytes that each read adds."""
        self._file, self._advance, self.read_size = file, advance, file.path.read_size
        self._hash, self._passed = FileHash(), 0

    def reader(self, seek_points: SeekPoints | None = None) -> Reader:
        return Reader(cast(StoragePath, self), self._file.size, self._file.compression, seek_points)

    def read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        ((start, _),) = ranges
        data = self._file.path.read(ranges)
        fresh = data[max(self._passed - start, 0) :]
        if self._file.listed:  # a reader skips bytes only after damage, and then no hash is asked
            self._hash.update(fresh)
        self._passed = max(self._passed, start + len(data))
        self._advance(len(fresh))
        return data

    def finish(self) -> str:
        """Read whatever the reader has not, and return the file's hash."""
        for start in range(self._passed, self._file.size, self.read_size):
            self.read([(start, min(start + self.read_size, self._file.size))])
        return self._hash.hexdigest()
