"""How the second picture of a pair follows the first, whatever its own size and orientation."""

import numpy as np

from recordsmith._imaging.geometry import UPRIGHT, Geometry, Size, turned_size
from recordsmith._imaging.pixels import Pixels


def same_aspect(one: Size, other: Size) -> bool:
    """Tell whether one size is the other scaled, and then rounded to whole pixels."""
    return abs(one[0] * other[1] - one[1] * other[0]) < max(*one, *other)


def inherited_orientation(size: Size, first_size: Size, first_orientation: int) -> int:
    """Orient a picture that has no tag. It lies as the first does, unless its shape denies that."""
    return first_orientation if same_aspect(size, first_size) else UPRIGHT


def following(first: Geometry, first_size: Size, size: Size, orientation: int) -> Geometry:
    """Take the same part of the scene as a centred crop does, at the same size, with no padding."""

    def as_own(sides: Size) -> Size:
        return turned_size(turned_size(sides, first.orientation), orientation)

    (width, height), inner = as_own(first_size), as_own(first.inner)
    across, down = as_own((0, 1))
    left, top = first.box[across] * (size[0] / width), first.box[down] * (size[1] / height)
    return Geometry((left, top, size[0] - left, size[1] - top), inner, inner, orientation)


def padded_like(first: Geometry, pixels: Pixels) -> Pixels:
    """Pad upright pixels. An odd margin's side depends on the turn, so the first one's decides."""
    if first.inner == first.canvas:
        return pixels
    left, top, right, bottom = first.boxes(np.array(first.box, float))[0].round().astype(int)
    canvas = np.zeros((*first.size[::-1], pixels.shape[2]), np.uint8)
    canvas[top:bottom, left:right] = pixels
    return canvas
