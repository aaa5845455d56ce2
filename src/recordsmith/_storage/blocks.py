"""A file object for the libraries that read an archive or a table in small steps."""

import io
from collections.abc import Callable
from functools import cache
from typing import Any

from recordsmith._storage.pace import Pace

_BLOCK = 4 << 20
_BLOCKS_AHEAD = 4


class BlockReader(io.RawIOBase):
    """In a slow place it reads large blocks, and asks for the next while they are read in order."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, pace: Pace) -> None:
        """`read` takes an offset and a count, which stay within `size`."""
        self._read, self._size, self._pace = read, int(size), pace
        self._position, self._current = 0, -2
        self._blocks: dict[int, Callable[[], bytes]] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise ValueError("negative seek position")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self.read_at(self._position, self._size if size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self.read()

    def read_at(self, offset: int, count: int) -> bytes:
        if (count := min(count, self._size - offset)) <= 0:
            return b""
        if not self._pace.slow:
            return self._pace.timed(lambda at: self._read(at, count), offset, count)
        numbers = range(offset // _BLOCK, (offset + count - 1) // _BLOCK + 1)
        return b"".join(
            self._block(number)[max(start, 0) : start + count]
            for number in numbers
            for start in [offset - number * _BLOCK]
        )

    def close(self) -> None:
        self._blocks = {}
        super().close()

    def _block(self, number: int) -> bytes:
        if number != self._current:
            ahead = _BLOCKS_AHEAD if abs(number - self._current) == 1 else 0
            wanted = range(number, min(number + ahead, (self._size - 1) // _BLOCK) + 1)
            # The one before is kept too, since a header may lie across two.
            kept = {n: block for n, block in self._blocks.items() if n in (number - 1, *wanted)}
            self._blocks = kept | {
                n: cache(self._pace.begin(self._fetch, n, None)) for n in wanted if n not in kept
            }
            self._current = number
        return self._blocks[number]()

    def _fetch(self, number: int) -> bytes:
        return self._read(number * _BLOCK, min(_BLOCK, self._size - number * _BLOCK))
