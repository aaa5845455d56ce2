"""Reading TIFF and EXIF tags, and applying the orientation tag."""

import struct
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from recordsmith._imaging.pixels import Pixels

_ORIENTATION = 0x0112
_SHORT = 3


def tiff_tags(tiff: bytes) -> Iterator[tuple[int, int]]:
    """Yield each readable tag of the first directory, with its value read as a number."""
    order = "<" if tiff.startswith(b"II") else ">"
    with suppress(struct.error):
        (directory,) = struct.unpack_from(order + "I", tiff, 4)
        (entries,) = struct.unpack_from(order + "H", tiff, directory)
        for at in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, at)
            yield tag, struct.unpack_from(order + ("H" if kind == _SHORT else "I"), tiff, at + 8)[0]


def orientation_in(exif: bytes) -> int:
    """Return 1 (upright) to 8. A broken tag counts as upright, as it does in viewers."""
    for tag, value in tiff_tags(exif.removeprefix(b"Exif\0\0")):
        if tag == _ORIENTATION:
            return value if 1 <= value <= 8 else 1
    return 1


def swaps_axes(orientation: int) -> bool:
    return orientation >= 5


def mirrors(orientation: int) -> tuple[bool, bool]:
    """Tell whether left and right, and whether top and bottom, change places after any swap."""
    return orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)


def opposite(orientation: int) -> int:
    """Return the orientation that undoes this one."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def turned_upright(pixels: Pixels, orientation: int) -> Pixels:
    if swaps_axes(orientation):
        pixels = pixels.swapaxes(0, 1)
    across, down = (-1 if mirrored else 1 for mirrored in mirrors(orientation))
    return np.ascontiguousarray(pixels[::down, ::across])
