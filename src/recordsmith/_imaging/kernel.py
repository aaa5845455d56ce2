"""Our own decoder, which takes only flawless baseline JPEGs and plain PNGs.

It gives the same pixels as libjpeg and libpng, and they are the judges of all that it leaves.
"""

from collections.abc import Sequence

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Spans
from recordsmith._imaging.geometry import Window
from recordsmith._imaging.pixels import Pixels


def decode_ordinary(files: Spans, out: Pixels, windows: Sequence[Window] = ()) -> list[int]:
    """Decode file `i` into `out[i]`, and return the numbers of the files that were left.

    Without windows, a picture whose size is not that of `out` is left too.
    """
    return _native.decode_pictures(files.buffer, files.starts, files.stops, out, windows)


def pixels_if_ordinary(data: bytes, height: int, width: int, channels: int) -> Pixels | None:
    pixels = np.empty((height, width, channels), np.uint8)
    return None if decode_ordinary(Spans.of_string(data), pixels[None]) else pixels
