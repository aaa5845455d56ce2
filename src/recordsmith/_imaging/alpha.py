"""Finding transparent pixels, and blending a picture that has some onto a colour."""

from typing import TYPE_CHECKING, TypeGuard

from recordsmith._imaging.heic import Heic
from recordsmith._imaging.memory import room_for
from recordsmith._imaging.picture import Picture
from recordsmith._imaging.pillow import PillowPicture
from recordsmith._imaging.png import Png

if TYPE_CHECKING:
    from PIL.Image import Image

MayHaveAlpha = Png | PillowPicture | Heic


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


class Blended:
    """A `Picture` that shows another in front of a colour, which is given as `#rrggbb`."""

    storable = False

    def __init__(self, picture: MayHaveAlpha, colour: str) -> None:
        self._picture, self._colour = picture, colour
        self.format, self.lossy = picture.format, picture.lossy
        self.height, self.width = picture.height, picture.width
        is_grey = colour[1:3] == colour[3:5] == colour[5:]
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
        canvas = new("L" if self.channels == 1 else "RGB", front.size, self._colour)
        canvas.paste(front, mask=front)
        return canvas
