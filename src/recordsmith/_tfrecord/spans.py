"""Many byte strings in one buffer: how batches pass to and from the kernels without copies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recordsmith import _native

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

# glibc hands freed memory back to the system once it exceeds twice the largest block freed so far,
# so every batch would fault its pages in anew. Freeing one large, untouched block raises that mark.
np.empty(24 << 20, np.uint8)


@dataclass(frozen=True)
class Spans:
    """String `i` is `buffer[starts[i]:stops[i]]`."""

    buffer: Bytes
    starts: Ints
    stops: Ints

    @classmethod
    def of_rows(cls, array: NDArray[Any]) -> Self:
        """The raw bytes of each `array[i]`."""
        buffer = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        bounds = np.arange(len(array) + 1) * (len(buffer) // max(len(array), 1))
        return cls(buffer, bounds[:-1], bounds[1:])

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

    def tolist(self) -> list[bytes]:
        return _native.to_bytes(self.buffer, self.starts, self.stops)

    def concatenated(self) -> Bytes:
        return _native.gather(self.buffer, self.starts, self.stops)
