"""Sparse offsets: where every `stride`-th record of a file starts.

Stored as int64 in `.recordsmith/offsets/HASH`: the stride, then the offsets, each masked by its
position so that a misplaced one points nowhere. Readers check what they find there against the
records, so a missing or damaged file costs only a scan.

The offsets of a compressed file count inflated bytes. Its flushes follow them, as pairs of an
inflated and a stored offset, and then the number of pairs and their hash.
"""

import struct
from dataclasses import dataclass, field

import numpy as np
import xxhash

from recordsmith._arrays import Ints
from recordsmith._dataset.manifest import PRIVATE
from recordsmith._errors import Error
from recordsmith._storage import StoragePath

FOLDER = f"{PRIVATE}/offsets"

_SPACING = 16 << 10
_MOST = 2 << 20
_END = struct.Struct("=QQ")


def stride_for(record_bytes: float, file_bytes: float) -> int:
    """Choose the stride. It is a power of two, so that it divides the blocks of a shuffle."""
    records = max(_SPACING, file_bytes / _MOST) / max(record_bytes, 1)
    return 1 << max(int(records).bit_length() - 1, 0)


@dataclass
class Offsets:
    """Collects the offsets of one file, whose records are added in order."""

    stride: int
    records: int = 0
    flushes: list[tuple[int, int]] = field(default_factory=list)
    """In a compressed file, each chunk ends at this inflated and this stored offset."""
    _parts: list[Ints] = field(default_factory=list)

    def add(self, starts: Ints, base: int = 0) -> None:
        self._parts.append(starts[-self.records % self.stride :: self.stride] + base)
        self.records += len(starts)

    def array(self) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *self._parts])

    def to_bytes(self) -> bytes:
        offsets = _masked(np.append(self.stride, self.array()), 0).tobytes()
        if not self.flushes:
            return offsets
        pairs = np.array(self.flushes, np.int64).tobytes()
        return offsets + pairs + _END.pack(len(self.flushes), xxhash.xxh3_64_intdigest(pairs))

    def restore(self, stored: bytes, records: int) -> bool:
        """Go on from an earlier `to_bytes`, cut to `records`, if it reaches that far."""
        wanted = 1 + -(-records // self.stride)
        if len(stored) < 8 * wanted:
            return False
        self._parts = [_masked(np.frombuffer(stored, np.int64, wanted), 0)[1:]]
        self.records = records
        return True

    def restore_flushes(self, stored: bytes, size: int) -> bool:
        """Take the flushes of an earlier `to_bytes` up to the one at `size`, if it has that."""
        self.flushes = [(a, b) for a, b in flushes_in(stored).tolist() if b <= size]
        return bool(self.flushes) and self.flushes[-1][1] == size


def flushes_in(stored: bytes) -> Ints:
    """Return the pairs at the end of some stored bytes, or none if they are damaged."""
    count, hashed = _END.unpack(stored[-_END.size :].rjust(_END.size))
    pairs = stored[-_END.size - 16 * count : -_END.size]
    sound = len(pairs) == 16 * count and xxhash.xxh3_64_intdigest(pairs) == hashed
    return np.frombuffer(pairs if sound else b"", np.int64).reshape(-1, 2)


def read_offsets(path: StoragePath, first: int, stop: int) -> Ints:
    """Read some entries of a stored array, or fewer if it is short or gone."""
    try:
        data = path.read([(8 * first, 8 * stop)])
    except Error:
        return np.empty(0, np.int64)
    return _masked(data[: len(data) // 8 * 8].view(np.int64), first)


def _masked(entries: Ints, first: int) -> Ints:
    """Apply or remove the mask."""
    return entries ^ np.arange(first, first + len(entries)) * 0x1E37_79B9_7F4A_7C15
