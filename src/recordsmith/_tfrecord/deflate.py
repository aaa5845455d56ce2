"""Writing one gzip or zlib stream from chunks that were compressed apart.

Joined streams would be simpler, but TensorFlow silently stops after the first of two zlib streams.
"""

import struct
from dataclasses import dataclass
from typing import Literal

from zlib_ng import zlib_ng as zlib

from recordsmith._arrays import Data
from recordsmith._errors import UsageError

Compression = Literal["none", "gzip", "zlib"]

_LEVEL = 6
"""zlib-ng then matches zlib's default size at twice its speed. Level 5 can be 6% larger."""
_HEADERS: dict[Compression, bytes] = {
    "none": b"",
    "gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\xff",
    "zlib": b"\x78\x9c",
}
_LAST_BLOCK = b"\x03\x00"


def checked_compression(name: str | None) -> Compression:
    """Accept our names, and TensorFlow's: "GZIP", "ZLIB" and ""."""
    for known in _HEADERS:
        if str(name or "none").lower() == known:
            return known
    raise UsageError(f"compression: expected none, gzip or zlib, got {name!r}")


def compression_type(compression: Compression) -> str:
    """Return what `tf.data.TFRecordDataset` must be told, since it does not look for itself."""
    return "" if compression == "none" else compression.upper()


def compress(data: Data, compression: Compression) -> Data:
    """Compress one chunk so that it can follow any other."""
    if compression == "none" or not len(data):
        return data
    deflater = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS)
    deflated: bytes = deflater.compress(data) + deflater.flush(zlib.Z_FULL_FLUSH)
    return deflated


@dataclass
class Envelope:
    """A stream's header and trailer. The trailer sums up the plain bytes given to `add`."""

    compression: Compression
    length: int = 0
    checksum: int | None = None

    def header(self) -> bytes:
        return _HEADERS[self.compression]

    def add(self, data: Data) -> None:
        self.length += len(data)
        if self.compression != "none":
            update = zlib.crc32 if self.compression == "gzip" else zlib.adler32
            before = update(b"") if self.checksum is None else self.checksum
            self.checksum = update(data, before)

    def trailer(self) -> bytes:
        self.add(b"")
        if self.compression == "gzip":
            return _LAST_BLOCK + struct.pack("<II", self.checksum, self.length % 2**32)
        return _LAST_BLOCK + struct.pack(">I", self.checksum) if self.compression == "zlib" else b""
