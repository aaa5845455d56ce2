"""Checking a PNG by libpng's rules, and decoding it to the same pixels as TensorFlow.

Pillow checks neither the CRC of the pixel data nor that a file ends, and TensorFlow checks both.
Inflating the rows proves a file whole without the work of making pixels from them.
"""

import struct
import zlib

import numpy as np
from zlib_ng import zlib_ng

from recordsmith._imaging.exif import Pixels, orientation_in
from recordsmith._imaging.limits import BadPicture, ends_early
from recordsmith._text import printable

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
# Pillow's mode and raw mode for each colour type and depth. They keep the high byte of 16 bits.
_MODES = {
    (_GREY, 1): ("1", "1"),
    (_GREY, 2): ("L", "L;2"),
    (_GREY, 4): ("L", "L;4"),
    (_GREY, 8): ("L", "L"),
    (_GREY, 16): ("L", "L;16B"),
    (_RGB, 8): ("RGB", "RGB"),
    (_RGB, 16): ("RGB", "RGB;16B"),
    (_PALETTE, 1): ("P", "P;1"),
    (_PALETTE, 2): ("P", "P;2"),
    (_PALETTE, 4): ("P", "P;4"),
    (_PALETTE, 8): ("P", "P"),
    (_GREY_ALPHA, 8): ("LA", "LA"),
    (_GREY_ALPHA, 16): ("RGBA", "LA;16B"),
    (_RGBA, 8): ("RGBA", "RGBA"),
    (_RGBA, 16): ("RGBA", "RGBA;16B"),
}
# The first column and row of each interlace pass, and its steps across and down.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
_HEADER = struct.Struct(">8xI4sIIBBBBBI")
_CHUNK = struct.Struct(">I4s")
_CRC = struct.Struct(">I")
_FILTERS = bytes(range(5))
_MAX_SURPLUS = 1 << 20  # libpng passes over data beyond the last row; we do up to this much


class Png:
    format = "png"
    lossy = False
    storable = True

    def __init__(self, data: bytes) -> None:
        if len(data) < _HEADER.size:
            raise ends_early("PNG", data)
        length, name, self.width, self.height, *coding, crc = _HEADER.unpack_from(data)
        self._bits, self._colour, compression, filtering, self._interlaced = coding
        if name == b"CgBI":
            raise BadPicture("Apple's CgBI variant of PNG, which common decoders do not read")
        if (length, name) != (13, b"IHDR"):
            raise _damaged("it does not start with a header chunk")
        if zlib_ng.crc32(data[12:29]) != crc:
            raise _damaged("bad CRC in its IHDR chunk")
        if (self._colour, self._bits) not in _MODES:
            raise _damaged(f"there is no colour type {self._colour} of {self._bits} bits")
        if not self.width or not self.height or compression or filtering or self._interlaced > 1:
            raise _damaged("its header gives an impossible size or method")
        self._data = data
        self.channels = 1 if self._colour in (_GREY, _GREY_ALPHA) else 3

    @property
    def orientation(self) -> int:
        # Searching is far quicker than the walk and its CRCs, which a header check must not pay.
        if b"eXIf" not in self._data:
            return 1
        return orientation_in(b"".join(self._chunks().get(b"eXIf", ())))

    def check(self) -> None:
        self._rows(self._chunks())

    def pixels(self, shrink: int = 1) -> Pixels:
        chunks = self._chunks()
        rows, filtered = self._rows(chunks)
        if self._bits == 8 and not filtered and not self._interlaced:
            samples = np.frombuffer(rows, np.uint8).reshape(self.height, -1)[:, 1:]
        else:
            samples = self._unfiltered(rows)
        samples = samples.reshape(self.height, self.width, -1)
        if self._colour != _PALETTE:
            return samples[..., : self.channels].copy()
        palette = np.frombuffer(bytes(chunks[b"PLTE"][0]).ljust(768, b"\0"), np.uint8)
        return palette.reshape(256, 3)[samples[..., 0]]

    def _chunks(self) -> dict[bytes, list[memoryview]]:
        """Check the chunks after the header, and return their contents by name."""
        data, at, previous = memoryview(self._data), _HEADER.size, b""
        chunks: dict[bytes, list[memoryview]] = {}
        while previous != b"IEND":
            if at + 12 > len(data):
                raise ends_early("PNG", self._data)
            length, name = _CHUNK.unpack_from(data, at)
            stop = at + 8 + length
            if not name.isalpha() or name[2] & 0x20:
                raise _damaged(f"no chunk starts at byte {at:,}")
            if stop + 4 > len(data):
                raise ends_early("PNG", self._data)
            if zlib_ng.crc32(data[at + 4 : stop]) != _CRC.unpack_from(data, stop)[0]:
                raise _damaged(f"bad CRC in its {printable(name)} chunk at byte {at:,}")
            if name == b"IDAT":
                fits = previous == name or name not in chunks
            elif name == b"PLTE":
                early = name not in chunks and b"IDAT" not in chunks
                fits = early and length in range(3, 769, 3)
            else:  # a decoder may pass over a chunk only if its first letter is small
                fits = name == b"IEND" or name[0] & 0x20
            if not fits:
                raise _damaged(f"an unexpected {printable(name)} chunk at byte {at:,}")
            chunks.setdefault(name, []).append(data[at + 8 : stop])
            at, previous = stop + 4, name
        if b"IDAT" not in chunks:
            raise _damaged("it has no pixel data")
        if self._colour == _PALETTE and b"PLTE" not in chunks:
            raise _damaged("it has no palette")
        return chunks

    def _rows(self, chunks: dict[bytes, list[memoryview]]) -> tuple[bytes, bool]:
        """Inflate the rows, each led by its filter's number, and say if any has a filter."""
        passes, size = [], 0
        for left, top, across, down in _ADAM7 if self._interlaced else [(0, 0, 1, 1)]:
            if columns := len(range(left, self.width, across)):
                row = 1 + (columns * _SAMPLES[self._colour] * self._bits + 7) // 8
                start, size = size, size + row * len(range(top, self.height, down))
                passes.append(slice(start, size, row))
        rows = _inflated(b"".join(chunks[b"IDAT"]), size)
        filters = b"".join([rows[starts] for starts in passes])
        if filters.strip(_FILTERS):
            raise _damaged("a row has an unknown filter")
        return rows, bool(filters.strip(b"\0"))

    def _unfiltered(self, rows: bytes) -> Pixels:
        from PIL import Image

        # Pillow's bare decoder, given the rows uncompressed so that they are not inflated twice.
        mode, raw_mode = _MODES[self._colour, self._bits]
        size, stream = (self.width, self.height), zlib_ng.compress(rows, 0)
        image = Image.frombytes(mode, size, stream, "zip", raw_mode, self._interlaced)
        return np.asarray(image.convert("L") if mode == "1" else image)


def _inflated(stream: bytes, size: int) -> bytes:
    window = 256 << (stream[0] >> 4) if stream else 1 << 15
    # zlib-ng is faster, but libpng's zlib must judge a stream that claims a small window.
    inflater = (zlib if window < 1 << 15 else zlib_ng).decompressobj(0)
    try:
        if window < min(size, 1 << 15):
            # zlib holds it to that only between calls, and libpng calls for each row, so take
            # small steps too.
            grown = bytearray()
            for at in range(0, len(stream), 1024):
                piece = stream[at : at + 1024]
                while len(grown) < size + _MAX_SURPLUS and (step := inflater.decompress(piece, 16)):
                    grown += step
                    piece = inflater.unconsumed_tail
            rows = bytes(grown)
        else:
            rows = inflater.decompress(stream, size + _MAX_SURPLUS)
    except (zlib.error, zlib_ng.error) as error:
        raise _damaged(f"its pixel data does not inflate ({error})") from error
    if len(rows) < size or not inflater.eof:
        raise _damaged("its pixel data does not have the length that its header gives")
    return rows[:size]


def _damaged(fault: str) -> BadPicture:
    return BadPicture(f"PNG is damaged: {fault}")
