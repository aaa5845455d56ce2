"""The second picture of a pair: how it follows the first, and whether it keeps its values."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from recordsmith._errors import BadPicture
from recordsmith._imaging.geometry import UPRIGHT, Geometry, Size, turned_size
from recordsmith._imaging.limits import room_for
from recordsmith._imaging.masks import Mask, palettes_differ, stored_values
from recordsmith._imaging.picture import Picture, open_picture
from recordsmith._imaging.pixels import Pixels, as_pixels

Exact = Literal["indices", "colours"]
"""What counts in a picture that keeps its values, if it has a palette."""
_SAMPLE = 16
_FEW_VALUES = 32
_ROWS_LOOKED_AT = 128
_EDGE, _FLAT = 16, 2
"""Neighbouring pixels differ by at least the first at an edge, and at most the second beside it."""
_TITLE = re.compile(r"mask(?!ed)|depth|disparit|matte|trimap|segm", re.IGNORECASE)


def same_aspect(one: Size, other: Size) -> bool:
    """Tell whether one size is the other scaled, and then rounded to whole pixels."""
    return abs(one[0] * other[1] - one[1] * other[0]) < max(*one, *other)


def inherited_orientation(
    size: Size, first_size: Size, first_orientation: int, *, usually_upright: bool
) -> int:
    """Orient a picture that has no tag. If its shape allows both views, it has its set's usual."""
    if usually_upright and same_aspect(size, turned_size(first_size, first_orientation)):
        return UPRIGHT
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
    canvas = np.zeros((*first.size[::-1], pixels.shape[2]), pixels.dtype)
    canvas[top:bottom, left:right] = pixels
    return canvas


class _Finding(NamedTuple):
    """What one second picture shows."""

    is_map: bool
    palette: frozenset[tuple[int, int]]
    """The indices that the picture uses, with their colours."""


def judge_second_pictures(
    pairs: Iterable[tuple[bytes, bytes]], title: str, max_pixels: int, *, insist: bool
) -> Exact | None:
    """Judge a set by its first pairs that are not blank. `title` is that of the second's column.

    Return None for photographs, unless the user does `insist`.
    """
    samples = (_sample(*pair, bool(_TITLE.search(title)), max_pixels) for pair in pairs)
    findings = list(islice(filter(None, samples), _SAMPLE))
    if not insist and 2 * sum(each.is_map for each in findings) <= len(findings):
        return None
    differ = palettes_differ({pair for each in findings for pair in each.palette})
    return "colours" if differ else "indices"


def exact_pixels(data: bytes, picture: Picture, exact: Exact, max_pixels: int) -> Pixels:
    """Decode a picture to grey or RGB with the values that it stores, or raise."""
    if picture.lossy or picture.format == "npy":
        return picture.values().astype(np.uint8)
    return _as_pixels(stored_values(data, picture, max_pixels), exact)


def _as_pixels(mask: Mask, exact: Exact) -> Pixels:
    values = mask.values
    if mask.kind == "colour":
        return np.dstack([(values >> shift).astype(np.uint8) for shift in (16, 8, 0)])
    if mask.kind == "palette" and exact == "colours":
        return np.frombuffer(mask.palette, np.uint8).reshape(-1, 3).take(values, axis=0)
    if values.min() < 0 or values.max() > 255:
        raise BadPicture(
            f"its values, from {values.min():,} to {values.max():,}, do not fit in 8 bits"
        )
    return values.astype(np.uint8)[..., None] * np.uint8(255 if mask.kind == "binary" else 1)


def _sample(first: bytes, second: bytes, titled: bool, max_pixels: int) -> _Finding | None:
    """Return None for a pair that tells nothing, because it is bad or its second is blank."""
    with suppress(BadPicture):
        picture = open_picture(second, max_pixels)
        if picture.lossy and not titled:
            return _Finding(False, frozenset())
        # Two deep pictures are from one instrument. A deep grey beside a photograph is measured.
        measured = picture.bands == 1 and picture.deep
        measured = measured and (titled or not open_picture(first, max_pixels).deep)
        with room_for(picture, 16 * picture.height * picture.width):
            if picture.deep:
                return _deep_finding(picture.values(), measured or titled)
            return _photo_finding(second, picture, titled, max_pixels)
    return None


def _deep_finding(values: np.ndarray, is_map: bool) -> _Finding | None:
    if (values == values[0, 0]).all():
        return None
    rows = values[:: -(-len(values) // _ROWS_LOOKED_AT)]
    return _Finding(is_map or len(np.unique(rows)) <= _FEW_VALUES, frozenset())


def _photo_finding(data: bytes, picture: Picture, titled: bool, max_pixels: int) -> _Finding | None:
    palette: frozenset[tuple[int, int]] = frozenset()
    is_plain = picture.lossy or picture.format == "npy"
    mask = None if is_plain else stored_values(data, picture, max_pixels)
    pixels = _as_pixels(mask, "colours") if mask else as_pixels(picture.decoded())
    if mask and mask.kind == "palette":
        palette = frozenset(zip(used := mask.distinct(), mask.colours(used), strict=True))
    if (pixels == pixels[0, 0]).all():
        return None
    is_grey = bool((pixels == pixels[..., :1]).all())
    is_map = (titled and is_grey) or (not picture.lossy and _has_hard_edges(pixels))
    return _Finding(is_map, palette)


def _has_hard_edges(pixels: Pixels) -> bool:
    """Tell a map from a photograph, whose lens spreads each edge and so gives many values."""
    rows = pixels[:: -(-len(pixels) // _ROWS_LOOKED_AT)].astype(np.int32)
    if len(np.unique(rows @ 256 ** np.arange(rows.shape[2]))) <= _FEW_VALUES:
        return True
    steps = np.abs(np.diff(rows, axis=1)).max(axis=2)
    edges = steps[:, 1:-1] >= _EDGE
    hard = edges & (steps[:, :-2] <= _FLAT) & (steps[:, 2:] <= _FLAT)
    return 2 * int(hard.sum()) > max(int(edges.sum()), len(rows) // 4)
