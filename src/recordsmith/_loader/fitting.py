"""A loader's column of pictures: all of one size, cropped, flipped and normalised."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Spans, aligned
from recordsmith._dataset.records import Rows
from recordsmith._imaging import MAX_PIXELS, BadPicture, Fit, decode_ordinary
from recordsmith._imaging.geometry import MIRRORED, RANDOM_NUMBERS, UPRIGHT, Geometry, Size
from recordsmith._imaging.picture import open_picture
from recordsmith._imaging.pixels import Pixels
from recordsmith._imaging.resize import resize_any, resize_ordinary, resize_pixels, room_to_resize
from recordsmith._loader.pictures import Values
from recordsmith._random import draw
from recordsmith._sample.columns import BadValueError

_DRAWS = 1 + RANDOM_NUMBERS
_SCRATCH_BYTES = 1 << 20
"""Pixels wait for their conversion in a buffer of this size, which stays in the cache."""


@dataclass(frozen=True)
class Fitting:
    """What is done to the pictures under one key."""

    key: str
    size: Size
    channels: int
    resizes: bool
    """Otherwise every picture must have the size already."""
    fit: Fit | Literal["random"]
    flip: bool
    channels_first: bool
    means: tuple[float, ...]
    scales: tuple[float, ...]
    """If there are any, three of each, a sample becomes `(sample - mean) * scale`."""

    @property
    def random(self) -> bool:
        return self.flip or self.fit == "random"

    def numbers(self, stream: int, rows: Rows) -> list[list[float]]:
        """Draw each record's random numbers, which follow from `stream` and its number alone."""
        if not self.random:
            return [[]] * len(rows)
        counters = np.asarray(rows)[:, None] * _DRAWS + np.arange(_DRAWS)
        drawn = draw(stream, counters.reshape(-1), 1 << 32) / (1 << 32)
        return drawn.reshape(-1, _DRAWS).tolist()

    def geometry(self, source: Size, numbers: list[float]) -> Geometry:
        if not self.resizes and source != self.size:
            own, first = ("×".join(map(str, each)) for each in (source, self.size))
            raise BadPicture(
                f"its {own} pixels do not fit in one array with the first record's {first}. "
                "Give the loader a size=, such as 224."
            )
        orientation = MIRRORED if self.flip and numbers[-1] < 0.5 else UPRIGHT
        if self.fit == "random":
            return Geometry.random(source, self.size, numbers, orientation)
        return Geometry.fitting(source, self.size, self.fit, orientation)


class FittedPictures:
    """Columns with the same `stream` crop and flip a record's pictures alike."""

    def __init__(self, fitting: Fitting, stream: int, count: int) -> None:
        self._fitting, self._stream = fitting, stream
        width, height = fitting.size
        self._shape = shape = height, width, fitting.channels
        if fitting.channels_first:
            shape = fitting.channels, height, width
        self._array = aligned((count, *shape), np.float32 if fitting.means else np.uint8)
        self.picture_bytes = self._array[0].nbytes

    def fill(self, at: int, rows: Rows, values: Values) -> None:
        fitting, out = self._fitting, self._array[at : at + len(rows)]
        if not fitting.means and not fitting.channels_first:
            return self._decode(rows, values, out)
        step = max(_SCRATCH_BYTES // math.prod(self._shape), 1)
        scratch = np.empty((min(step, len(rows)), *self._shape), np.uint8)
        for first in range(0, len(rows), step):
            own = slice(first, first + step)
            pixels = scratch[: len(out[own])]
            try:
                self._decode(rows[own], values[own], pixels)
            except BadValueError as error:
                error.row += first
                raise
            if fitting.means:
                planar = fitting.channels_first
                _native.to_floats(pixels, fitting.means, fitting.scales, planar, out[own])
            else:
                _native.to_planes(pixels, out[own])

    def finished(self, count: int) -> Any:
        return self._array[:count]

    def _decode(self, rows: Rows, values: Values, out: Pixels) -> None:
        fitting = self._fitting
        if not fitting.random:
            if isinstance(values, Spans) and not decode_ordinary(values, out):
                return  # All had the right size already.
            if isinstance(values, np.ndarray) and _has_layout_of(out, values):
                out[...] = values
                return
        numbers = fitting.numbers(self._stream, rows)
        left = self._decode_ordinary(values, numbers, out) if isinstance(values, Spans) else None
        for row in range(len(rows)) if left is None else left:
            value = values[row : row + 1].tolist()[0] if isinstance(values, Spans) else values[row]
            try:
                self._decode_any(value, numbers[row], out[row])
            except BadPicture as error:
                raise BadValueError(row, fitting.key, str(error)) from None

    def _decode_ordinary(self, files: Spans, numbers: list[list[float]], out: Pixels) -> list[int]:
        """Decode with one call to the kernel, and return the rows that are left."""
        pictures, geometries = [], []
        for data, own in zip(files.tolist(), numbers, strict=True):
            try:
                picture = open_picture(data, MAX_PIXELS)
                geometries.append(self._fitting.geometry((picture.width, picture.height), own))
            except BadPicture:  # It is raised again in its turn.
                break
            pictures.append(picture)
        good = len(pictures)
        left = resize_ordinary(files[:good], pictures, geometries, out[:good])
        return [*left, *range(good, len(files))]

    def _decode_any(self, value: Any, numbers: list[float], out: Pixels) -> None:
        if isinstance(value, bytes):
            picture = open_picture(value, MAX_PIXELS)
            geometry = self._fitting.geometry((picture.width, picture.height), numbers)
            with room_to_resize(picture, geometry):
                resize_any(picture, geometry, out)
        else:
            pixels = _eight_bit_pixels(value)
            geometry = self._fitting.geometry((pixels.shape[1], pixels.shape[0]), numbers)
            resize_pixels(pixels, geometry.window(), out)


def _has_layout_of(out: Pixels, values: np.ndarray) -> bool:
    return values.shape == out.shape and values.dtype == out.dtype


def _eight_bit_pixels(value: Any) -> Pixels:
    """Check an array that a record holds as raw numbers. Floats must lie from 0 to 1."""
    if not isinstance(value, np.ndarray) or value.ndim < 2:
        raise BadPicture("the record has none" if value is None else "expected one bytes value")
    pixels = np.atleast_3d(value)
    if pixels.shape[2:] not in ((1,), (3,)) or not pixels.size:
        raise BadPicture(f"an array of shape {value.shape} is no picture")
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind != "f" or not 0 <= pixels.min() <= pixels.max() <= 1:
        raise BadPicture(f"expected uint8, or floats from 0 to 1, but it has other {value.dtype}")
    return np.asarray(np.rint(pixels * 255), np.uint8)
