"""JPEG: the header, the proof that all of it decodes, and TensorFlow's pixels.

libjpeg warns both of harmless quirks and of lost picture data, and TensorFlow goes on after
either. simplejpeg stops at the first warning. So a file that it refuses is tried again without the
harmless quirks, where they cannot hide a loss.
"""

import re
import struct
from collections.abc import Iterator

import numpy as np
import simplejpeg

from recordsmith._imaging.exif import Pixels, orientation_in
from recordsmith._imaging.limits import BadPicture, ends_early

_SOI, _EOI, _SOS, _APP0, _APP1, _APP2, _APP14 = 0xD8, 0xD9, 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA), 0xC3
_UNSUPPORTED = {
    0xCB: "lossless JPEG with arithmetic coding",
    0xF7: "JPEG-LS",
    **dict.fromkeys((0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF), "hierarchical JPEG"),
}
_FRAMES = frozenset((*_SEQUENTIAL, *_PROGRESSIVE, _LOSSLESS, *_UNSUPPORTED))
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}

# Any marker but those that may stand within the coded data.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes")
_LEFT_TO_PILLOW = re.compile(r"determine subsampling|Unknown Adobe color transform")
_ZEROED = bytes(128)


class Jpeg:
    format = "jpeg"

    def __init__(self, data: bytes) -> None:
        """Reads the header."""
        self._data, self._exif, self._adobe, self._frame = data, b"", False, 0
        for marker, start, stop in _segments(data):
            if marker == _SOS:
                self._scan = stop
                break
            if marker in _FRAMES and not self._frame:
                self._read_frame(marker, data[start:stop])
            elif marker == _APP1 and not self._exif and data.startswith(b"Exif\0\0", start):
                self._exif = data[start:stop]
            elif marker == _APP14 and stop - start >= 12 and data.startswith(b"Adobe", start):
                self._adobe = True
        if marker != _SOS or not self._frame:
            raise BadPicture("JPEG holds no picture: it lacks a frame header or a scan")
        self.lossy = self._frame != _LOSSLESS
        self.storable = self.lossy and self.channels != 4

    @property
    def orientation(self) -> int:
        return orientation_in(self._exif) if self._exif else 1

    def check(self) -> None:
        # Grey at one-eighth scale makes few pixels but still reads every coefficient.
        self._decode("GRAY", 8)

    def pixels(self, shrink: int = 1) -> Pixels:
        if self.channels != 4:
            return self._decode("GRAY" if self.channels == 1 else "RGB", shrink)
        inks = self._decode("CMYK", shrink).astype(np.uint16)
        if not self._adobe:
            inks = 255 - inks
        return (inks[..., :3] * inks[..., 3:] // 255).astype(np.uint8)

    def luma(self) -> Pixels:
        """Of a `storable` file: its own grey plane, which is not quite the grey of its colours."""
        return self._decode("GRAY", 1)

    def _read_frame(self, marker: int, frame: bytes) -> None:
        if marker in _UNSUPPORTED:
            raise BadPicture(f"{_UNSUPPORTED[marker]}, which common decoders do not read")
        if len(frame) < 6:
            raise BadPicture("JPEG is damaged: its frame header is too short")
        bits, self.height, self.width, self.channels = struct.unpack_from(">BHHB", frame)
        if bits != 8:
            raise BadPicture(f"{bits}-bit JPEG; common decoders read only 8 bits")
        if not self.height or not self.width:
            raise BadPicture(f"JPEG whose header gives its size as {self.width}×{self.height}")
        if self.channels not in _MODES:
            raise BadPicture(f"JPEG with {self.channels} components; expected 1, 3 or 4")
        self._frame = marker

    def _decode(self, colours: str, shrink: int) -> Pixels:
        if not self.lossy:
            return self._by_pillow(self._without_quirks(), colours, shrink)
        try:
            return self._by_simplejpeg(self._data, colours, shrink)
        except ValueError:
            plain = self._without_quirks()
        try:
            return self._by_simplejpeg(plain, colours, shrink)
        except ValueError as error:
            complaint = str(error)
        if _LEFT_TO_PILLOW.search(complaint):
            return self._by_pillow(plain, colours, shrink)
        if not (spare := _SPARE_BYTES.search(complaint)):
            raise BadPicture(f"JPEG is damaged: {complaint.removeprefix('Corrupt JPEG data: ')}")
        # Bytes are left over after a scan. Some cameras pad so. But zeros are valid codes, and
        # where they have replaced the data they fill the picture early, with the same result.
        end = max(stop for _, _, stop in _segments(self._data))
        if (at := self._data.find(_ZEROED, self._scan, end - int(spare[1]))) >= 0:
            raise BadPicture(f"JPEG is damaged: overwritten with zeros from byte {at:,}")
        # Once it has warned, simplejpeg cannot be trusted to report an error. Pillow can.
        self._by_pillow(plain, colours, shrink)
        return self._by_simplejpeg(plain, colours, shrink, strict=False)

    def _by_simplejpeg(self, data: bytes, colours: str, shrink: int, strict: bool = True) -> Pixels:
        height, width = -(-self.height // shrink), -(-self.width // shrink)
        least = {"min_height": height, "min_width": width} if shrink > 1 else {}
        pixels: Pixels = simplejpeg.decode_jpeg(data, colours, True, strict=strict, **least)
        return pixels

    def _by_pillow(self, data: bytes, colours: str, shrink: int) -> Pixels:
        from PIL import Image

        # Its bare decoder, which none of Pillow's global settings can make lenient.
        mode = "L" if colours == "GRAY" else colours
        try:
            image = Image.frombytes(mode, (self.width, self.height), data, "jpeg", mode, "")
        except ValueError as error:
            raise BadPicture("JPEG is damaged, or coded in a way that libjpeg refuses") from error
        return np.atleast_3d(np.array(image.reduce(shrink)))

    def _without_quirks(self) -> bytes:
        """The same picture with no stray bytes between segments, and no fields that only warn."""
        data, plain, in_scan, last = self._data, bytearray(b"\xff\xd8"), False, 2
        for marker, start, stop in _segments(data):
            segment = bytearray(data[start - (2 if marker == _EOI else 4) : stop])
            if in_scan:
                plain += data[last : stop - len(segment)]
            if marker == _APP0 and segment.startswith(b"JFIF\0", 4) and len(segment) > 9:
                segment[9] = 1  # the major version
            elif marker == _SOS and self._frame in _SEQUENTIAL and len(segment) > 7:
                segment[-3:] = 0, 63, 0  # the range of coefficients; some phones write zeros
            if marker != _APP2:  # a colour profile
                plain += segment
            in_scan, last = marker == _SOS, stop
        return bytes(plain)


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker up to the one that ends the picture, with the bounds of its content."""
    at, size = 2, len(data)
    while found := _MARKER.search(data, at):
        start = found.end()
        marker = data[start - 1]
        if marker == _EOI:
            yield marker, start, start
            return
        if marker == _SOI:
            raise BadPicture(f"JPEG is damaged: another one starts within it at byte {start - 2:,}")
        if start + 2 > size:
            break
        at = start + (data[start] << 8 | data[start + 1])
        if at > size:
            break
        yield marker, start + 2, max(at, start + 2)
    raise ends_early("JPEG", data)
