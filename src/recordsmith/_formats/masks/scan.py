"""Reading every mask once, before a build, to see which values the set holds."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.annotated.documents import LARGEST_AHEAD
from recordsmith._catalog.context import Context
from recordsmith._formats.masks.doubts import Census
from recordsmith._formats.masks.values import MaskContents, ValueRule, read_contents
from recordsmith._imaging import BadPicture, room_for_file
from recordsmith._storage.files import Files
from recordsmith._threads import ordered_map

_MASKS_A_TASK = 32
_Look = tuple[MaskContents, Ints] | str | None


@dataclass
class Scan:
    rows: list[MaskContents | str | None] = field(default_factory=list)
    """Each picture's mask holds this, or is bad for this reason, or does not exist."""
    areas: dict[MaskContents, Ints] = field(default_factory=dict)
    """These are the sums of `Mask.areas` over the masks with the same contents."""


def scanned(masks: Files, colours: Collection[int], max_pixels: int, context: Context) -> Scan:
    """Read the masks, unless an earlier trial has. A table of classes has these `colours`."""

    def look(file: Files) -> _Look:
        if not file.names.lengths[0]:
            return None
        try:
            with room_for_file(int(file.sizes[0])):
                return read_contents(next(file.read()), colours, max_pixels)
        except BadPicture as error:
            return str(error)

    def look_from(start: int) -> list[_Look]:
        own = masks[start : start + _MASKS_A_TASK].fetching(largest=LARGEST_AHEAD)
        return [look(own[row : row + 1]) for row in range(len(own))]

    key = masks.root, masks.stamps().tobytes(), frozenset(colours)
    if key not in context.listings:
        parts = ordered_map(look_from, range(0, len(masks), _MASKS_A_TASK), context.workers)
        context.listings[key] = _gathered(each for part in parts for each in part)
    scan: Scan = context.listings[key]
    return scan


def census_of(scans: Iterable[Scan], rule: ValueRule) -> Census:
    """Count the values of the masks that can hold more than black and white."""
    census = Census()
    for scan in scans:
        stored = {mask: rule.stored(mask) for mask in scan.areas if mask.kind != "binary"}
        sets = {mask: frozenset(values) for mask, values in stored.items()}
        census.masks.update(sets[mask] for mask in scan.rows if mask in sets)
        for mask, values in stored.items():
            for value, (pixels, inside) in zip(values, scan.areas[mask].T.tolist(), strict=True):
                census.pixels[value] += pixels
                census.inside[value] += inside
    return census


def _gathered(looks: Iterable[_Look]) -> Scan:
    scan = Scan()
    known: dict[MaskContents, MaskContents] = {}
    for look in looks:
        if isinstance(look, tuple):
            contents, areas = look
            scan.rows.append(known.setdefault(contents, contents))
            scan.areas[contents] = np.add(scan.areas.get(contents, 0), areas)
        else:
            scan.rows.append(look)
    return scan
