"""The hash of a file in the manifest, taken as the file is written or read.

Each 16 MiB block is hashed with XXH3-128, after the digest of the block before. So a build that
resumes inside a huge file reads one block again, not the whole file.
"""

from collections.abc import Callable, Sequence
from typing import cast

import xxhash

from recordsmith._arrays import Bytes, Data
from recordsmith._dataset.file import RecordFile
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.reader import Reader

BLOCK = 16 << 20


class FileHash:
    def __init__(self, chain: str = "") -> None:
        """Start at a block's first byte, given `chain` as it was there."""
        self.chain = chain
        self._block, self._filled = xxhash.xxh3_128(bytes.fromhex(chain)), 0

    def update(self, data: Data) -> None:
        view = memoryview(data)  # type: ignore[arg-type]
        while view:
            if self._filled == BLOCK:
                self.chain = self._block.hexdigest()
                self._block, self._filled = xxhash.xxh3_128(self._block.digest()), 0
            part, view = view[: BLOCK - self._filled], view[BLOCK - self._filled :]
            self._block.update(part)
            self._filled += len(part)

    def hexdigest(self) -> str:
        return self._block.hexdigest()


class HashedFile:
    """Reads a file for a `Reader`, and hashes the stored bytes that pass."""

    def __init__(self, file: RecordFile, advance: Callable[[int], None] = lambda _: None) -> None:
        """`advance` is called with the number of bytes that each read adds."""
        self._file, self._advance, self.read_size = file, advance, file.path.read_size
        self._hash, self._passed = FileHash(), 0

    def reader(self, seeking: bool = False) -> Reader:
        return self._file.reader(seeking, cast(StoragePath, self))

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
