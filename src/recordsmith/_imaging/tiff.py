"""Finding the damage in a compressed TIFF that Pillow decodes without raising."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from zlib_ng import zlib_ng

from recordsmith._imaging.jpeg import Jpeg
from recordsmith._imaging.libtiff import first_complaint
from recordsmith._imaging.limits import BadPicture, check_pixels
from recordsmith._imaging.quiet import libtiff_errors
from recordsmith._text import printable

_WIDTH, _HEIGHT, _COMPRESSION, _FILL_ORDER, _SAMPLES, _JPEG_TABLES = 256, 257, 259, 266, 277, 347
_STRIPS, _TILES = (273, 279), (324, 325)  # the tags of their offsets and their lengths
_JPEG, _DEFLATE = 7, (8, 32946)
# Of damage to the fax codings, PackBits and JPEG, libtiff mostly only warns.
_ONLY_WARNED_OF = (2, 3, 4, 32771, 32773, _JPEG)
# These parts of libtiff read pixel data. Its LZW decoder gives Pillow's name for the file instead.
_DECODERS = re.compile(r"Decode|TIFFFill|Lib|\.tif$")
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def refuse_reported_damage() -> None:
    """Raise if libtiff has reported an error in pixel data. A bad tag alone does no harm."""
    for module, message in libtiff_errors() or ():
        if _DECODERS.search(module):
            raise _damaged(message)


def check_tiff(data: bytes, tags: Mapping[int, Any], max_pixels: int) -> None:
    """Raise `BadPicture` if a strip or tile of a file that Pillow has just decoded is damaged."""
    refuse_reported_damage()
    compression, pixels = tags.get(_COMPRESSION), tags[_WIDTH] * tags[_HEIGHT]
    if compression == _JPEG and tags.get(_SAMPLES) != 2:  # `Jpeg` refuses grey with alpha.
        _check_jpegs(_strips(data, tags), tags.get(_JPEG_TABLES, b""), pixels, max_pixels)
    elif compression in _DEFLATE:
        strips = _strips(data, tags)
        if tags.get(_FILL_ORDER) == 2:
            strips = (strip.translate(_REVERSED_BITS) for strip in strips)
        _check_deflate(strips, pixels)
    elif compression in _ONLY_WARNED_OF and (complaint := first_complaint(data)):
        raise _damaged(complaint)


def _strips(data: bytes, tags: Mapping[int, Any]) -> Iterator[bytes]:
    offsets, lengths = (tags.get(tag, ()) for tag in (_TILES if _TILES[0] in tags else _STRIPS))
    for index, offset in enumerate(offsets):
        # libtiff reads on to the end of a file that gives no length.
        length = lengths[index] if index < len(lengths) else 0
        yield data[offset : offset + (length or len(data))]


def _check_jpegs(strips: Iterator[bytes], tables: bytes, pixels: int, max_pixels: int) -> None:
    start = tables.rpartition(b"\xff\xd9")[0] or tables or b"\xff\xd8"
    for index, strip in enumerate(strips):
        try:
            jpeg = Jpeg(start + strip[2:])
            check_pixels(jpeg.height, jpeg.width, max_pixels)
            jpeg.check()
        except BadPicture as error:
            raise _damaged(f"in strip or tile {index}, {error}") from error
        pixels -= jpeg.height * jpeg.width
    if pixels > 0:
        raise _damaged("its JPEG data is smaller than the picture")


def _check_deflate(strips: Iterator[bytes], pixels: int) -> None:
    """libtiff stops once it has a strip's pixels, and may never reach the checksum."""
    # No real file inflates to more, even with 16-bit samples and tiles that jut out.
    allowance = 64 * pixels + (256 << 20)
    for index, strip in enumerate(strips):
        inflater = zlib_ng.decompressobj()
        try:
            for at in range(0, len(strip), 1 << 14):
                allowance -= len(inflater.decompress(strip[at : at + (1 << 14)]))
                if inflater.eof or allowance < 0:
                    break
        except zlib_ng.error as error:
            raise _damaged(f"strip or tile {index} does not inflate ({error})") from error
        if not inflater.eof:
            raise _damaged(f"strip or tile {index} does not end where it should")


def _damaged(fault: str) -> BadPicture:
    return BadPicture(f"TIFF is damaged: {printable(fault)}")
