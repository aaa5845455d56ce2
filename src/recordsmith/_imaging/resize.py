"""Antialiased resizing, from no more decoded pixels than it needs."""

from typing import Literal

import numpy as np

from recordsmith._imaging.bands import as_pixels
from recordsmith._imaging.exif import Pixels
from recordsmith._imaging.picture import Picture

Fit = Literal["crop", "pad", "squash"]


def shorter_side_to(side: int, width: int, height: int) -> tuple[int, int]:
    """Return the width and height with the shorter side reduced to at most `side`."""
    shorter = min(width, height)
    if shorter <= side:
        return width, height
    return _scaled(width, side, shorter), _scaled(height, side, shorter)


class Resizing:
    """The plan for resizing one picture, made from its header."""

    def __init__(self, picture: Picture, width: int, height: int, fit: Fit) -> None:
        part_width, part_height = float(picture.width), float(picture.height)
        inner_width, inner_height = width, height
        wider = picture.width * height > width * picture.height
        if fit == "crop" and wider:
            part_width = picture.height * width / height
        elif fit == "crop":
            part_height = picture.width * height / width
        elif fit == "pad" and wider:
            inner_height = _scaled(picture.height, width, picture.width)
        elif fit == "pad":
            inner_width = _scaled(picture.width, height, picture.height)

        room = min(part_width / inner_width, part_height / inner_height)
        is_jpeg = picture.format == "jpeg"
        self.shrink = shrink = next((n for n in (8, 4, 2) if n <= room), 1) if is_jpeg else 1
        left, top = (picture.width - part_width) / 2, (picture.height - part_height) / 2
        right, bottom = picture.width - left, picture.height - top
        self._box = left / shrink, top / shrink, right / shrink, bottom / shrink
        self._picture = picture
        self._inner, self._outer = (inner_width, inner_height), (width, height)
        # Pillow resizes across and then down, at four bytes a pixel. A JPEG is first copied for it.
        columns = inner_width + (picture.width // shrink if is_jpeg else 0)
        self.memory = 4 * columns * picture.height // shrink + 10 * width * height

    def pixels(self) -> Pixels:
        from PIL.Image import Resampling

        image = self._picture.image(self.shrink).resize(self._inner, Resampling.BICUBIC, self._box)
        return padded(as_pixels(image), *self._outer)


def padded(pixels: Pixels, width: int, height: int) -> Pixels:
    """Centre the pixels on a black canvas."""
    rows, columns, channels = pixels.shape
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas = np.zeros((height, width, channels), np.uint8)
    canvas[top : top + rows, left : left + columns] = pixels
    return canvas


def _scaled(length: int, numerator: int, denominator: int) -> int:
    return max(1, (2 * length * numerator + denominator) // (2 * denominator))
