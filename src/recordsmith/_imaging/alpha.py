"""Finding transparent pixels, and blending a picture that has some onto a colour."""

from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from recordsmith._imaging.heic import Heic
from recordsmith._imaging.limits import room_for
from recordsmith._imaging.picture import Picture
from recordsmith._imaging.pillow import PillowPicture
from recordsmith._imaging.pixels import Photograph, strips
from recordsmith._imaging.png import Png
from recordsmith._imaging.profiles import InSrgb

if TYPE_CHECKING:
    from PIL.Image import Image

MayHaveAlpha = Png | PillowPicture | Heic
_NEAR_WHITE, _FAINT = 200, 184
"""Colours above the first are near white. On white, pixels above the second barely show."""


def parse_background(value: object) -> str:
    """Return auto, none or `#rrggbb`, so that all spellings of a colour give the same data set."""
    if value in ("auto", "none", None):
        return str(value or "auto")
    from PIL.ImageColor import getrgb

    try:
        red, green, blue, *alpha = getrgb(str(value))
        if alpha in ([], [255]):
            return "#" + bytes([red, green, blue]).hex()
    except ValueError:
        pass
    raise ValueError(f"expected an opaque colour such as white, black or '#808080', got {value!r}")


def is_transparent(picture: Picture) -> TypeGuard[MayHaveAlpha]:
    """Tell whether any pixel is less than opaque. A picture without alpha is not decoded."""
    if not (isinstance(picture, MayHaveAlpha) and picture.has_alpha):
        return False
    if isinstance(picture, Png) and picture.has_alpha_in_rows:
        return not picture.rows_are_opaque()
    with room_for(picture, 5 * picture.height * picture.width):
        return picture.with_alpha().getchannel("A").getextrema() != (255, 255)


class Blended(Photograph):
    """A `Picture` that shows another in front of a colour: `#rrggbb` or `auto`."""

    storable = False

    def __init__(self, picture: MayHaveAlpha | InSrgb, colour: str) -> None:
        self._picture, self._colour = picture, colour
        self.format, self.lossy = picture.format, picture.lossy
        self.height, self.width = picture.height, picture.width
        is_grey = colour == "auto" or colour[1:3] == colour[3:5] == colour[5:]
        self.channels = picture.channels if is_grey else 3

    @property
    def orientation(self) -> int:
        return self._picture.orientation

    def memory(self, shrink: int = 1) -> int:
        return self._picture.memory() + 8 * self.height * self.width

    def check(self) -> None:
        self._picture.check()

    def decoded(self, shrink: int = 1) -> "Image":
        from PIL.Image import new

        front = self._picture.with_alpha()
        colour = self._colour
        if colour == "auto":
            colour = "black" if _is_near_white(front) else "white"
        canvas = new("L" if self.channels == 1 else "RGB", front.size, colour)
        canvas.paste(front, mask=front)
        return canvas


def _is_near_white(image: "Image") -> bool:
    """Tell whether what is visible is light on the whole, and has no darker lines to speak of."""
    cover = light = visible = showing = 0
    for strip in strips(image):
        alpha = strip[..., 3].astype(np.int32)
        darkest = np.minimum(np.minimum(strip[..., 0], strip[..., 1]), strip[..., 2])
        cover += int(alpha.sum(dtype=np.int64))
        light += int((alpha * darkest).sum(dtype=np.int64))
        visible += int(np.count_nonzero(alpha))
        showing += int(np.count_nonzero(alpha * (255 - darkest) > 255 * (255 - _FAINT)))
    return light > _NEAR_WHITE * cover and 50 * showing < visible
