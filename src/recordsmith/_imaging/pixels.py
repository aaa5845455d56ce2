"""Arrays of pixels, converted a strip of rows at a time so that no copy on the way is large."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from recordsmith._imaging.kind import Kind

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]
"""The shape is [height, width, channels], with 1 or 3 channels."""
Values = NDArray[Any]
"""A picture's true numbers: [height, width, bands], in native byte order. They may be read-only."""
Spare = Literal["padding", "cut-out", "soft alpha"]
"""All 0 or all opaque; mostly opaque where it shows; or smooth and called alpha."""
STRIP_PIXELS = 1 << 19
# libpng's weights of red, green and blue, in units of 2**-15.
_LUMA = np.array([9797, 19234, 3737], np.uint32)


class Photograph:
    """What a `Picture` of 8-bit grey or RGB says of its values. Deeper ones override it."""

    dtype = "uint8"
    bits = 8
    no_data: float | None = None
    channels: int
    _bands = 0
    """The number of bands, if it is not that of the colours."""

    @property
    def bands(self) -> int:
        return self._bands or min(self.channels, 3)

    @property
    def deep(self) -> bool:
        return Kind(self.dtype, self.bands).deep

    @property
    def spare_sample(self) -> Spare | None:
        return None

    def decoded(self, shrink: int = 1) -> "Pixels | Image":
        raise NotImplementedError

    def values(self) -> Values:
        return as_pixels(self.decoded())


def strips(source: "np.ndarray | Image") -> Iterator[np.ndarray]:
    """Yield the strips from the top down, each as an array."""
    height, width = _size(source)
    rows = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, rows):
        bottom = min(top + rows, height)
        yield source[top:bottom] if isinstance(source, np.ndarray) else rows_of(source, top, bottom)


def rows_of(image: "Image", top: int, bottom: int) -> np.ndarray:
    if bottom - top == image.height:
        return np.asarray(image)
    from PIL.Image import new

    # `crop` would apply Pillow's own limit on pixels.
    strip = new(image.mode, (image.width, bottom - top), None)
    strip.paste(image, (0, -top))
    return np.asarray(strip)


def by_strips(
    source: "np.ndarray | Image", channels: int, convert: Callable[[np.ndarray], np.ndarray]
) -> Pixels:
    """Gather what `convert` makes of each strip. Its values must lie within 0 to 255."""
    pixels, top = np.empty((*_size(source), channels), np.uint8), 0
    for strip in strips(source):
        pixels[top : top + len(strip)] = np.atleast_3d(convert(strip))
        top += len(strip)
    return pixels


def as_pixels(image: "Pixels | Image") -> Pixels:
    """Copy an image of mode L or RGB. `np.array` would hold three copies of a large one."""
    if isinstance(image, np.ndarray):
        return image
    width, height = image.size
    if width * height > STRIP_PIXELS:
        return by_strips(image, len(image.mode), np.asarray)
    return np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(height, width, -1)


def as_image(pixels: Pixels) -> "Image":
    from PIL.Image import fromarray

    return fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    if pixels.shape[2] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=2)
    return by_strips(pixels, 1, lambda strip: strip @ _LUMA >> 15)


def finite(values: np.ndarray) -> np.ndarray:
    """Give the values as float64, with 0 for NaN and the infinities."""
    return np.asarray(np.nan_to_num(values.astype("<f8"), posinf=0, neginf=0))


def _size(source: "np.ndarray | Image") -> tuple[int, int]:
    return source.shape[:2] if isinstance(source, np.ndarray) else (source.height, source.width)
