"""What a picture looks like when it is compared with others, whatever a build makes of it.

A colour profile is ignored, since most programs that resize a picture drop or keep it unread.
For the same reason, a picture that a build has converted to sRGB gets its former colours back.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xxhash

from recordsmith._imaging.alpha import MayHaveAlpha, is_transparent
from recordsmith._imaging.bands import as_pixels, bands, by_bands
from recordsmith._imaging.exif import Pixels
from recordsmith._imaging.former_colours import restored, table_in
from recordsmith._imaging.memory import room_for
from recordsmith._imaging.picture import Picture
from recordsmith._imaging.pillow import PillowPicture

if TYPE_CHECKING:
    from PIL.Image import Image

_PNG_BITS, _PNG_COLOUR, _TIFF_BITS = 24, 25, 258
_NEAR_WHITE = 200


class Depth(NamedTuple):
    """What 8 bits do not tell of a picture that has more."""

    window: tuple[float, int] | None
    """Black stands for this value, and white for 2 to this power more. Colour has no window."""
    digest: int
    """A hash of the true values."""


class Appearance(NamedTuple):
    pixels: Pixels
    """They lie as the file stores them, whatever its EXIF tag says."""
    depth: Depth | None = None
    rough: bool = False
    """Its colours have been restored, but for those that sRGB lacks."""


def is_plain(data: bytes, picture: Picture) -> bool:
    """Tell whether it is a JPEG or PNG that looks as it decodes, with no alpha or further bits."""
    if table_in(data):
        return False
    if picture.format == "png":
        return data[_PNG_BITS] <= 8 and not is_transparent(picture)
    return picture.format == "jpeg"


@contextmanager
def appearance(data: bytes, picture: Picture, step: int = 1) -> Iterator[Appearance]:
    """Decode a picture within the budget of memory. Only a JPEG can come `step` times smaller."""
    transparent = picture if is_transparent(picture) else None
    with room_for(picture, 12 * picture.height * picture.width // step**2, step):
        if transparent:
            yield Appearance(_blended(transparent))
        elif picture.format == "png" and data[_PNG_BITS] > 8:
            yield _deep_png(data, picture)
        elif isinstance(picture, PillowPicture):
            yield _by_pillow(data, picture)
        elif table := table_in(data):
            yield Appearance(restored(as_pixels(picture.decoded(step)), table), rough=True)
        else:
            yield Appearance(as_pixels(picture.decoded(step)))


def _blended(picture: MayHaveAlpha) -> Pixels:
    """Put it in front of white, or of black if what is visible is near white."""
    from PIL.Image import new

    front = picture.with_alpha()
    counts = front.convert("L").histogram(front.getchannel("A"))
    light = sum(level * count for level, count in enumerate(counts)) > _NEAR_WHITE * sum(counts)
    canvas = new("RGB", front.size, "black" if light else "white")
    canvas.paste(front, mask=front)
    return as_pixels(canvas)


def _deep_png(data: bytes, picture: Picture) -> Appearance:
    if data[_PNG_COLOUR]:
        return _deep_colour(data, as_pixels(picture.decoded()))
    picture.check()
    return _deep_grey(PillowPicture(data, "png", picture.height * picture.width).as_stored())


def _by_pillow(data: bytes, picture: PillowPicture) -> Appearance:
    image = picture.as_stored()
    if image.mode.startswith(("I", "F")):
        return _deep_grey(image)
    deep = getattr(image, "tag_v2", {}).get(_TIFF_BITS, [8])[0] > 8
    pixels = as_pixels(image if image.mode in ("L", "RGB") else picture.decoded())
    return _deep_colour(data, pixels) if deep else Appearance(pixels)


def _deep_colour(data: bytes, high_bytes: Pixels) -> Appearance:
    return Appearance(high_bytes, Depth(None, xxhash.xxh3_64_intdigest(data)))


def _deep_grey(image: "Image") -> Appearance:
    """Show the values that it uses. Scaling by a power of two is exact, also for floats."""
    digest, low, high = xxhash.xxh3_64(), math.inf, -math.inf
    for band in map(_finite, bands(image)):
        digest.update(band.data)
        low, high = min(low, band.min()), max(high, band.max())
    power = math.frexp(high - low)[1]
    while (black := low - low % 2.0 ** (power - 1)) + 2.0**power <= high and high > low:
        power += 1
    pixels = by_bands(image, 1, lambda band: np.ldexp(_finite(band) - black, 8 - power))
    return Appearance(pixels, Depth((black, power), digest.intdigest()))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.nan_to_num(values.astype("<f8"), posinf=0, neginf=0))
