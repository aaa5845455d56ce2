"""The hash of a file in the manifest.

Each 16 MiB block is hashed with XXH3-128, after the digest of the block before. So a build that
resumes inside a huge file reads one block again, not the whole file.
"""

import xxhash

from recordsmith._arrays import Data
from recordsmith._storage import StoragePath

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


def hash_of(path: StoragePath, size: int) -> str:
    running = FileHash()
    for start in range(0, size, path.read_size):
        running.update(path.read([(start, min(start + path.read_size, size))]))
    return running.hexdigest()
