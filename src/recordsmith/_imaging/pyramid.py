"""A picture at every resolution, in TensorFlow's float32 arithmetic."""

import numpy as np
from numpy.typing import NDArray

from recordsmith import _native
from recordsmith._imaging.geometry import Fit
from recordsmith._imaging.limits import check_pixels, room_for
from recordsmith._imaging.picture import open_picture, pixels_of, refuse_bands
from recordsmith._imaging.pixels import Pixels

Levels = list[tuple[int, int]]
"""The side of each level, and the offset of its float32 [channels, width, height] array."""

_UNIT = np.float32(1 / 255)
_LUMA = np.array([0.2989, 0.5870, 0.1140], np.float32)
_STRIP_ROWS = 32  # rows turned grey at a time, so that their floats stay in the cache


def write_pyramid(
    data: bytes,
    out: NDArray[np.uint8],
    *,
    levels: Levels,
    channels: int,
    fit: Fit,
    antialias: bool,
    max_pixels: int,
) -> None:
    picture = open_picture(data, max_pixels)
    refuse_bands(picture)
    side = max(picture.height, picture.width)
    if fit == "pad":
        check_pixels(side, side, max_pixels)
    area = side * side if fit == "pad" else picture.height * picture.width
    with room_for(picture, area * 3):
        pixels = _fitted(pixels_of(picture, 3), channels, fit)
        _native.resize_transposed(pixels, levels, out, antialias=antialias)


def _fitted(pixels: Pixels, channels: int, fit: Fit) -> Pixels:
    if channels == 1:
        pixels = _grey(pixels)
    height, width, _ = pixels.shape
    if fit == "crop":
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        return np.ascontiguousarray(pixels[top : top + side, left : left + side])
    if fit == "pad":
        side = max(height, width)
        top, left = (side - height) // 2, (side - width) // 2
        canvas = np.zeros((side, side, channels), np.uint8)
        canvas[top : top + height, left : left + width] = pixels
        return canvas
    return pixels


def _grey(pixels: Pixels) -> Pixels:
    grey = np.empty((*pixels.shape[:2], 1), np.uint8)
    for top in range(0, len(pixels), _STRIP_ROWS):
        red, green, blue = (
            pixels[top : top + _STRIP_ROWS, :, c] * _UNIT * _LUMA[c] for c in range(3)
        )
        grey[top : top + _STRIP_ROWS, :, 0] = (red + green + blue) * np.float32(255.5)
    return grey
