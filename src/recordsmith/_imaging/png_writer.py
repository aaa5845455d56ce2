"""Writing a PNG whose bytes are the same on every system.

Pillow deflates with the system's zlib on Linux, but with one of its own elsewhere. So it only
filters the rows here, and zlib-ng deflates them.
"""

import io
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from zlib_ng import zlib_ng

from recordsmith._imaging.png import CHUNK_START

if TYPE_CHECKING:
    from PIL.Image import Image

_SIGNATURE_BYTES = 8
_LEVEL = 3


def png_of(image: "Image") -> bytes:
    with _Deflating() as file:
        image.save(cast(BinaryIO, file), "PNG", compress_level=0)
        return file.result.getvalue()


class _Deflating(io.RawIOBase):
    """It takes an uncompressed PNG piece by piece, so that this is never held whole."""

    def __init__(self) -> None:
        self.result, self._pending = io.BytesIO(), bytearray()
        self._inflater, self._deflater = zlib_ng.decompressobj(), zlib_ng.compressobj(_LEVEL)

    def write(self, data: Any) -> int:
        if not self.result.tell():
            self.result.write(data[:_SIGNATURE_BYTES])
            self._pending += data[_SIGNATURE_BYTES:]
        else:
            self._pending += data
        while len(self._pending) >= CHUNK_START.size:
            length, name = CHUNK_START.unpack_from(self._pending)
            if len(self._pending) < (stop := CHUNK_START.size + length) + 4:
                break
            self._take(name, bytes(self._pending[CHUNK_START.size : stop]))
            del self._pending[: stop + 4]
        return len(data)

    def _take(self, name: bytes, content: bytes) -> None:
        if name == b"IDAT":
            content = self._deflater.compress(self._inflater.decompress(content))
            if self._inflater.eof:
                content += self._deflater.flush()
            if not content:
                return
        self.result.write(CHUNK_START.pack(len(content), name) + content)
        self.result.write(zlib_ng.crc32(content, zlib_ng.crc32(name)).to_bytes(4))
