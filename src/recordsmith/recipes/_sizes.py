"""Guessing how large pictures will be once they are stored, without reading them.

The guess sets the number of shards and the estimate of a dry run.
"""

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.names import suffix
from recordsmith._storage.files import Files

# These are rough figures for photographs.
_JPEG_BYTES_A_PIXEL, _PNG_BYTES_A_PIXEL = 0.4, 1.7
_LOSSLESS = (b".png", b".bmp", b".gif", b".tif", b".tiff")


def stored_sizes(
    files: Files, resize: int | tuple[int, int] | str | None, image_format: str | None
) -> Ints:
    if not resize and not image_format:
        return files.sizes
    lossless = np.array([suffix(name) in _LOSSLESS for name in files.names.tolist()])
    density = np.where(lossless, _PNG_BYTES_A_PIXEL, _JPEG_BYTES_A_PIXEL)
    pixels = files.sizes / density
    if isinstance(resize, tuple):
        pixels[:] = resize[0] * resize[1]
    elif isinstance(resize, int):
        pixels = np.minimum(pixels, resize**2 * 4 / 3)
    if image_format:
        density[:] = _PNG_BYTES_A_PIXEL if image_format == "png" else _JPEG_BYTES_A_PIXEL
    return np.asarray(pixels * density, np.int64)
