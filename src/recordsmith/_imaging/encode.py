"""Encoding pixels as JPEG or PNG."""

import io
from importlib import import_module
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import simplejpeg
from zlib_ng import zlib_ng

from recordsmith._imaging.pixels import Pixels, as_image
from recordsmith._imaging.png import CHUNK_START

if TYPE_CHECKING:
    pass

_SIGNATURE_BYTES = 8
_PNG_LEVEL = 3


def codecs() -> dict[str, str]:
    """Return the versions of the libraries that decide a converted picture's bytes."""
    return {
        "pillow": import_module("PIL").__version__,
        "simplejpeg": simplejpeg.__version__,
        "zlib-ng": zlib_ng.ZLIBNG_RUNTIME_VERSION,
    }


def encode_jpeg(pixels: Pixels, quality: int) -> bytes:
    if pixels.shape[2] == 1:
        return bytes(simplejpeg.encode_jpeg(pixels, quality, "GRAY", "Gray"))
    # At a high quality, halving the colour's resolution would be the largest loss by far.
    return bytes(simplejpeg.encode_jpeg(pixels, quality, "RGB", "444" if quality >= 90 else "420"))


def encode_jpeg_as_tensorflow(pixels: Pixels) -> bytes:
    """Give the same bytes as `tf.io.encode_jpeg(format="rgb", quality=100)`."""
    image = as_image(pixels)
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    rgb.save(file := io.BytesIO(), "JPEG", quality=100, subsampling=2, dpi=(300, 300))
    return file.getvalue()


def encode_png(pixels: Pixels) -> bytes:
    """Write a PNG whose bytes are the same on every system.

    Pillow deflates with the system's zlib on Linux, but with one of its own elsewhere. So it only
    filters the rows here, and zlib-ng deflates them.
    """
    with _Deflating() as file:
        as_image(pixels).save(cast(BinaryIO, file), "PNG", compress_level=0)
        return file.result.getvalue()


class _Deflating(io.RawIOBase):
    """A file that deflates an uncompressed PNG piece by piece, and so never holds it whole."""

    def __init__(self) -> None:
        self.result, self._pending = io.BytesIO(), bytearray()
        self._inflater, self._deflater = zlib_ng.decompressobj(), zlib_ng.compressobj(_PNG_LEVEL)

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
