"""How a picture is cropped, scaled, padded and turned, as worked out from sizes alone."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from recordsmith._imaging.exif import mirrors, swaps_axes, turned_upright
from recordsmith._imaging.pixels import Pixels

Fit = Literal["crop", "pad", "squash"]
Floats = NDArray[np.float64]
Size = tuple[int, int]
"""A width and a height."""
Box = tuple[float, float, float, float]
"""The left, top, right and bottom edge, where pixel `i` reaches from `i` to `i + 1`."""
Window = tuple[Box, tuple[int, int, int, int], bool]
"""The kernels take a box, its left, top, width and height in the output, and whether to mirror."""

UPRIGHT, MIRRORED = 1, 2
"""Two of EXIF's eight orientations."""

LONGEST_SIDE = 65_500
"""JPEG's own limit."""


@dataclass(frozen=True)
class Geometry:
    """The `box` of a picture is scaled to `inner`, put on a black `canvas`, and turned."""

    box: Box
    inner: Size
    canvas: Size
    orientation: int = UPRIGHT
    corner: tuple[int, int] | None = None
    """The picture's place on the canvas before the turn, unless it is in the centre."""

    @classmethod
    def whole(cls, source: Size, orientation: int = UPRIGHT) -> Self:
        """Only turn a picture."""
        return cls((0, 0, *source), source, source, orientation)

    @classmethod
    def fitting(cls, source: Size, size: Size, fit: Fit, orientation: int = UPRIGHT) -> Self:
        """Make a picture fit `size`, which is its size once it has been turned."""
        width, height = canvas = turned_size(size, orientation)
        part_width, part_height = map(float, source)
        inner = canvas
        wider = source[0] * height > width * source[1]
        if fit == "crop" and wider:
            part_width = source[1] * width / height
        elif fit == "crop":
            part_height = source[0] * height / width
        elif fit == "pad" and wider:
            inner = width, _scaled(source[1], width, source[0])
        elif fit == "pad":
            inner = _scaled(source[0], height, source[1]), height
        left, top = (source[0] - part_width) / 2, (source[1] - part_height) / 2
        return cls((left, top, source[0] - left, source[1] - top), inner, canvas, orientation)

    @property
    def size(self) -> Size:
        """The size of the result."""
        return turned_size(self.canvas, self.orientation)

    @property
    def scale(self) -> tuple[float, float]:
        """The factors for lengths across and down the source."""
        left, top, right, bottom = self.box
        return self.inner[0] / (right - left), self.inner[1] / (bottom - top)

    @property
    def turns(self) -> bool:
        """Whether the box around a moved shape may be smaller than its moved box."""
        return False

    @property
    def mirrored(self) -> bool:
        """Whether a left hand becomes a right one."""
        return self.orientation in (2, 4, 5, 7)

    @property
    def reduction(self) -> float:
        """The number of pixels that become one, along the axis that shrinks least."""
        left, top, right, bottom = self.box
        return min((right - left) / self.inner[0], (bottom - top) / self.inner[1])

    def crops(self, source: Size) -> bool:
        """Tell whether part of a picture of this size is lost."""
        return self.box != (0, 0, *source)

    def window(self, shrink: int = 1) -> Window:
        """Give the kernels all but a turn, for a picture decoded `shrink` times smaller."""
        left, top, right, bottom = self.box
        (width, height), mirrored = self.inner, self.orientation == MIRRORED
        x, y = self._margins
        x = self.canvas[0] - width - x if mirrored else x
        box = left / shrink, top / shrink, right / shrink, bottom / shrink
        return box, (x, y, width, height), mirrored

    def points(self, points: Floats) -> Floats:
        """Find points of the source in the result. The last axis holds x and y."""
        placed: Floats = (points - self.box[:2]) * self.scale + self._margins
        if self.orientation == UPRIGHT:
            return placed
        placed = placed[..., ::-1] if swaps_axes(self.orientation) else placed
        return np.where(mirrors(self.orientation), self.size - placed, placed)

    def boxes(self, boxes: Floats) -> Floats:
        """Find boxes, each a row like `Box`, in the result. What is cropped away is cut off."""
        corners = self.points(boxes.reshape(-1, 2, 2).clip(self.box[:2], self.box[2:]))
        return np.sort(corners, axis=1).clip(0, self.size).reshape(-1, 4)

    def shares(self, boxes: Floats) -> Floats:
        """Tell how much of each box the crop leaves."""
        return shares_within(boxes, self.box)

    def shows(self, points: Floats) -> NDArray[np.bool_]:
        """Tell which points of the source are not cropped away."""
        return np.asarray(((self.box[:2] <= points) & (points <= self.box[2:])).all(axis=-1))

    def mask(self, values: Pixels, fill: int = 0) -> Pixels:
        """Move an array of the source's height and width by nearest neighbour. `fill` pads it."""
        if self.box != (0, 0, *self.inner) or values.shape[1::-1] != self.inner:
            for axis, start, stop in (0, *self.box[1::2]), (1, *self.box[::2]):
                length = self.inner[1 - axis]
                centres = start + (np.arange(length) + 0.5) * (stop - start) / length
                values = values.take(centres.astype(np.intp), axis, mode="clip")
        if self.inner != self.canvas:
            (x, y), (width, height) = self._margins, self.inner
            canvas = np.full((*self.canvas[::-1], *values.shape[2:]), fill, values.dtype)
            canvas[y : y + height, x : x + width] = values
            values = canvas
        return turned_upright(values, self.orientation)

    @property
    def _margins(self) -> tuple[int, int]:
        """The canvas to the left of and above the picture, in pixels before the turn."""
        (width, height), (across, down) = self.canvas, self.inner
        return self.corner or ((width - across) // 2, (height - down) // 2)


def shares_within(boxes: Floats, frame: Box) -> Floats:
    """Tell how much of each box lies in a frame. A side of no length is all in or all out."""
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1)
    inside = corners.clip(frame[:2], frame[2:])
    sides, left = corners[:, 1] - corners[:, 0], inside[:, 1] - inside[:, 0]
    unmoved = (inside[:, 0] == corners[:, 0]).astype(np.float64)
    return np.asarray(np.divide(left, sides, out=unmoved, where=sides > 0).prod(axis=1))


def turned_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if swaps_axes(orientation) else size


def parse_size(value: object) -> int | Size:
    typed = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if re.fullmatch(r"\d+([xX×]\d+)?", typed):
        sides = [int(side) for side in re.findall(r"\d+", typed)]
        if all(1 <= side <= LONGEST_SIDE for side in sides):
            return sides[0] if len(sides) == 1 else (sides[0], sides[1])
    raise ValueError(f"expected N or WxH, each from 1 to {LONGEST_SIDE:,}, got {value!r}")


def shorter_side_to(side: int, width: int, height: int) -> Size:
    """Return the size with the shorter side reduced to at most `side`."""
    shorter = min(width, height)
    if shorter <= side:
        return width, height
    return _scaled(width, side, shorter), _scaled(height, side, shorter)


def _scaled(length: int, numerator: int, denominator: int) -> int:
    return max(1, (2 * length * numerator + denominator) // (2 * denominator))
