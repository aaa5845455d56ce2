"""The EXIF orientation: reading the tag, and turning pixels by it."""

import struct

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""[height, width, 1 or 3 channels]."""

_ORIENTATION = 0x0112
_SHORT, _LONG = 3, 4


def orientation_in(exif: bytes) -> int:
    """From 1, upright, to 8. Viewers show a picture with a broken tag as it is, and so do we."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (entries,) = struct.unpack_from(order + "H", exif, directory)
        for at in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, at)
            if tag == _ORIENTATION and kind in (_SHORT, _LONG):
                (value,) = struct.unpack_from(order + "HI"[kind - _SHORT], exif, at + 8)
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def swaps_axes(orientation: int) -> bool:
    return orientation >= 5


def turned_upright(pixels: Pixels, orientation: int) -> Pixels:
    if swaps_axes(orientation):
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::down, ::across])
