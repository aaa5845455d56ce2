"""Antialiased resizing, from no more decoded pixels than it needs."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from recordsmith import _native
from recordsmith._arrays import Spans
from recordsmith._imaging.exif import turned_upright
from recordsmith._imaging.geometry import MIRRORED, Geometry, Window
from recordsmith._imaging.kernel import as_bytes, decode_ordinary
from recordsmith._imaging.limits import SMALL_PIXELS, room_for
from recordsmith._imaging.picture import Picture
from recordsmith._imaging.pixels import (
    STRIP_PIXELS,
    Pixels,
    Values,
    as_pixels,
    rows_of,
    with_channels,
)

if TYPE_CHECKING:
    from PIL.Image import Image

Gaps = NDArray[np.bool_] | None
"""Which samples of a picture were not measured, if it marks such."""
FULL_SCALE_PIXELS = 1 << 20
"""A JPEG up to this size is decoded no faster at a smaller scale."""
_MARGIN, _SOFT_PIXELS = 1.25, 4_000_000
"""libjpeg's scaling aliases, so our filter must be left so much to reduce. A photograph of more
pixels has too little fine detail to need that."""


def resized(data: bytes, picture: Picture, geometry: Geometry) -> Pixels:
    """Decode one picture to grey or RGB, whichever it is. The caller reserves the memory."""
    if picture.no_data is not None:
        pixels = as_pixels(picture.decoded())
        return resize_values(pixels, geometry, gaps_in(pixels, picture.no_data))
    width, height = geometry.canvas
    out = np.empty((height, width, min(picture.channels, 3)), np.uint8)
    # The kernel reads the file itself, which a blended picture no longer is.
    file = Spans.of_string(data)
    if not picture.storable or resize_ordinary(file, [picture], [geometry], out[None]):
        resize_any(picture, geometry, out)
    return out if geometry.orientation <= MIRRORED else turned_upright(out, geometry.orientation)


def gaps_in(values: Values, no_data: float | None, bands: Sequence[int] | None = None) -> Gaps:
    """Find the samples that hold a file's mark of no data, in these bands, counted from 1."""
    if no_data is None:
        return None
    with np.errstate(over="ignore"):
        gaps = np.isnan(values) if math.isnan(no_data) else values == no_data
    return gaps.take(np.array(bands) - 1, axis=2, mode="clip") if bands else gaps


def resize_values(values: Values, geometry: Geometry, gaps: Gaps = None) -> Values:
    """Resize, pad and turn [height, width, bands] of any of the kernels' types.

    A result that the filter would blend from any of the `gaps` is its nearest neighbour.
    """
    out = _filtered(values, geometry)
    if gaps is not None and gaps.any():
        nearest = geometry.mask(values)
        for band in range(values.shape[2]):
            reached = _filtered(gaps[..., band, None].astype(np.float32), geometry)[..., 0] != 0
            np.copyto(out[..., band], nearest[..., band], where=reached)
    return out


def _filtered(values: Values, geometry: Geometry) -> Values:
    out = np.empty((*geometry.canvas[::-1], values.shape[2]), values.dtype)
    source, type = as_bytes(np.ascontiguousarray(values))
    _native.resize(source, geometry.window(), as_bytes(out)[0], type=type)
    return out if geometry.orientation <= MIRRORED else turned_upright(out, geometry.orientation)


def room_to_resize(picture: Picture, geometry: Geometry) -> AbstractContextManager[None]:
    return room_for(
        picture, 10 * math.prod(geometry.canvas), shrink_for(picture, geometry.reduction)
    )


def resize_ordinary(
    files: Spans, pictures: Sequence[Picture], geometries: Sequence[Geometry], out: Pixels
) -> list[int]:
    """Resize file `i` into `out[i]`, and return the numbers of those left for `resize_any`."""
    suited = [
        picture.width * picture.height <= SMALL_PIXELS
        and shrink_for(picture, geometry.reduction) == 1
        for picture, geometry in zip(pictures, geometries, strict=True)
    ]
    offered = Spans(files.buffer, files.starts, np.where(suited, files.stops, files.starts))
    return decode_ordinary(offered, out, [geometry.window() for geometry in geometries])


def resize_any(picture: Picture, geometry: Geometry, out: Pixels) -> None:
    shrink = shrink_for(picture, geometry.reduction)
    resize_pixels(picture.decoded(shrink), geometry.window(shrink), out)


def resize_pixels(source: "Pixels | Image", window: Window, out: Pixels) -> None:
    channels = source.shape[2] if isinstance(source, np.ndarray) else len(source.mode)
    target = out if channels == out.shape[2] else np.empty((*out.shape[:2], channels), np.uint8)
    if isinstance(source, np.ndarray):
        _native.resize(source, window, target)
    else:
        _resize_by_strips(source, window, target)
    if target is not out:
        out[...] = with_channels(target, out.shape[2])


def _resize_by_strips(image: "Image", window: Window, out: Pixels) -> None:
    """Resize an image of Pillow's without holding a copy of all of it."""
    (left, top, right, bottom), (x, y, width, height), mirrored = window
    step = (bottom - top) / height
    reach = 2 * max(step, 1) + 1  # The filter reads so many rows to either side.
    rows = int(max(4 * STRIP_PIXELS / image.width, 2 * reach) / step)
    out[:y] = out[y + height :] = 0
    for first in range(0, height, rows):
        stop = min(first + rows, height)
        upper, lower = top + first * step, min(top + stop * step, bottom)
        origin = max(int(upper - reach), 0)
        strip = rows_of(image, origin, min(math.ceil(lower + reach), image.height))
        part = (left, upper - origin, right, lower - origin), (x, 0, width, stop - first), mirrored
        _native.resize(np.atleast_3d(strip), part, out[y + first : y + stop])


def shrink_for(picture: Picture, reduction: float) -> int:
    """Tell how many times smaller a picture may be decoded, if so many pixels become one."""
    pixels = picture.width * picture.height
    if picture.format != "jpeg" or pixels <= FULL_SCALE_PIXELS:
        return 1
    margin = _MARGIN if pixels <= _SOFT_PIXELS else 1
    return next((n for n in (8, 4, 2) if n * margin <= reduction), 1)
