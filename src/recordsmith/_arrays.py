"""The array types that pass between all parts. Importing this module has no side effects."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from recordsmith import _native

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Data = bytes | bytearray | Bytes

_RECYCLED_BYTES = range(4 << 20, 80 << 20)
"""The C library reuses smaller blocks by itself, and a larger spare would take too much memory."""
_SPARES = 2


@dataclass(frozen=True)
class Spans:
    """Many byte strings in one buffer, where string `i` is `buffer[starts[i]:stops[i]]`."""

    buffer: Bytes
    starts: Ints
    stops: Ints

    @classmethod
    def of_rows(cls, array: NDArray[Any]) -> Self:
        """Take the raw bytes of each `array[i]` as one string."""
        buffer = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        bounds = np.arange(len(array) + 1) * (len(buffer) // max(len(array), 1))
        return cls(buffer, bounds[:-1], bounds[1:])

    @classmethod
    def of_string(cls, string: bytes) -> Self:
        """Take one string, without copying it."""
        bounds = np.array([0, len(string)], np.int64)
        return cls(np.frombuffer(string, np.uint8), bounds[:1], bounds[1:])

    @classmethod
    def of_strings(cls, strings: Sequence[bytes]) -> Self:
        bounds = np.zeros(len(strings) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=bounds[1:])
        buffer = bytearray()
        for at in range(0, len(strings), 4096):  # `bytes.join` needs 80 bytes for each part.
            buffer += b"".join(strings[at : at + 4096])
        return cls(np.frombuffer(buffer, np.uint8), bounds[:-1], bounds[1:])

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        bases = np.cumsum([0] + [len(part.buffer) for part in parts])
        return cls(
            np.concatenate([part.buffer for part in parts]),
            np.concatenate([part.starts + base for part, base in zip(parts, bases, strict=False)]),
            np.concatenate([part.stops + base for part, base in zip(parts, bases, strict=False)]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Ints) -> Self:
        starts, stops = (np.ascontiguousarray(ends[rows]) for ends in (self.starts, self.stops))
        return type(self)(self.buffer, starts, stops)

    @property
    def lengths(self) -> Ints:
        return self.stops - self.starts

    def tolist(self) -> list[bytes]:
        return _native.to_bytes(self.buffer, self.starts, self.stops)

    def hashes(self) -> Ints:
        parts = (self[at : at + 4096].tolist() for at in range(0, len(self), 4096))
        hashes = map(xxhash.xxh3_64_intdigest, chain.from_iterable(parts))
        return np.fromiter(hashes, np.uint64, len(self)).view(np.int64)

    def concatenated(self) -> Bytes:
        return _native.gather(self.buffer, self.starts, self.stops)

    def compact(self) -> Self:
        """Copy the strings into a buffer that holds nothing else."""
        stops = np.cumsum(self.lengths)
        return type(self)(self.concatenated(), stops - self.lengths, stops)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Make an empty array that starts at a multiple of 64 bytes, which JAX needs to share it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + 64, np.uint8)
    start = -buffer.__array_interface__["data"][0] % 64
    return np.ndarray(shape, dtype, buffer, start)


class Recycler:
    """Makes `aligned` arrays, from the memory of an earlier one if nothing refers to that any more.

    Fresh memory costs the system as much as writing to it twice.
    """

    def __init__(self) -> None:
        self._spares: deque[Bytes] = deque(maxlen=_SPARES)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size not in _RECYCLED_BYTES:
            return aligned(shape, dtype)
        try:
            memory = self._spares.pop()
        except IndexError:
            memory = np.empty(0, np.uint8)
        memory = memory if len(memory) == size else aligned((size,), np.uint8)
        # NumPy makes every view refer to `whole`, since what that is made from is no array.
        whole = np.frombuffer(memory.data, dtype)
        weakref.finalize(whole, _give_back, weakref.ref(self._spares), memory).atexit = False
        return whole.reshape(shape)


def _give_back(spares: "weakref.ref[deque[Bytes]]", memory: Bytes) -> None:
    if (alive := spares()) is not None:
        alive.append(memory)
