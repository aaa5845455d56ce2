"""Carrying a picture's annotation over to the pixels that are stored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import numpy as np

from recordsmith._catalog.annotated.project import Object
from recordsmith._catalog.annotated.turns import View
from recordsmith._imaging import BadPicture
from recordsmith._imaging.exif import opposite
from recordsmith._imaging.geometry import UPRIGHT, Geometry, Size, turned_size
from recordsmith._imaging.masks import encode_mask
from recordsmith._imaging.outlines import Region, fill
from recordsmith._imaging.pixels import Pixels

DrawnOn = Literal["auto", "upright", "stored"]
_ASSUMED_UPRIGHT = "Pictures with an EXIF turn taken to be annotated upright (see --drawn-on)"


@dataclass(frozen=True)
class Placing:
    """The view of a picture that was annotated, which need not be its pixels as they lie."""

    view: Size
    steps: tuple[Geometry, ...]
    """The moves that lead from the view to the record's picture."""
    repairs: Counter[str] = field(default_factory=Counter)

    def mask(self, values: Pixels, padding: int = 0) -> Pixels:
        for step in self.steps:
            values = step.mask(values, padding)
        return values

    def encoded(self, region: Region) -> bytes:
        return encode_mask(self.mask(region.pixels())) if self.steps else region.encoded()

    def area(self, region: Region) -> int:
        return int(np.count_nonzero(self.mask(region.pixels()))) if self.steps else region.area

    def filled(self, found: Object, fractions: bool) -> Region | None:
        """Return an object's region in the view, or None if it has no outline."""
        try:
            outline = msgspec.json.decode(found.outline) if found.outline else None
            region, short = fill(outline, self.view, fractions)
        except (BadPicture, RecursionError, ValueError) as error:
            raise BadPicture(f"an object {found.name!r:.60}: {error}") from None
        if short:
            self.repairs["Polygons of under three points left out"] += short
        return region

    def required(self, found: Object, fractions: bool) -> Region:
        if (region := self.filled(found, fractions)) is None:
            raise BadPicture(f"an object {found.name!r:.60} has no polygon or RLE for its mask")
        return region


def placing(
    stated: tuple[float, float] | None,
    source: Size,
    orientation: int,
    geometry: Geometry | None,
    *,
    drawn_on: DrawnOn,
    usual: View,
    size_misleads: bool,
    may_scale: bool,
) -> Placing | None:
    """Work out the view from its `stated` size. Return None if that is not the picture's.

    The file has pixels of the `source` size and an EXIF `orientation`, and was stored through
    `geometry`. Where the size cannot tell, the view is the source's `usual` one.
    """
    repairs: Counter[str] = Counter()
    size = (round(stated[0]), round(stated[1])) if stated else None
    if size and min(size) <= 0:
        size = None
        repairs["Pictures measured because their size is not stated"] += 1
    upright = turned_size(source, orientation)
    if drawn_on == "auto" and orientation != UPRIGHT:
        if size and upright != source and size[0] != size[1] and not size_misleads:
            drawn_on = "stored" if (size[0] > size[1]) == (source[0] > source[1]) else "upright"
        elif usual == "stored" and not size_misleads:
            drawn_on = "stored"
        elif usual == "both" and not size_misleads:
            raise BadPicture(
                "it has an EXIF turn, and its size does not tell on which view it was annotated; "
                "the source's other turned photographs show both views"
            )
        else:
            repairs[_ASSUMED_UPRIGHT] += 1
    view, turn = (source, UPRIGHT) if drawn_on == "stored" else (upright, opposite(orientation))
    if orientation != UPRIGHT and drawn_on == "stored":
        repairs["Pictures with an EXIF turn that were annotated on their stored pixels"] += 1
    if size and size not in (source, upright):
        if not may_scale:
            return None
        view = size
        repairs["Pictures whose annotations were scaled from another size"] += 1
    return Placing(view, tuple(_steps(view, source, turn, geometry)), repairs)


def _steps(view: Size, source: Size, turn: int, geometry: Geometry | None) -> Iterator[Geometry]:
    if (view, turn) != (source, UPRIGHT):
        yield Geometry.fitting(view, source, "squash", turn)
    if geometry and geometry != Geometry.whole(source):
        yield geometry
