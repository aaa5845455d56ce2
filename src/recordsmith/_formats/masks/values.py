"""Reading every mask once, and deciding for the whole set which class each value stands for."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.annotated.documents import LARGEST_AHEAD
from recordsmith._catalog.context import Context
from recordsmith._errors import Error
from recordsmith._formats.masks.class_files import ColourTable, spell_colour
from recordsmith._imaging import BadPicture, room_for_file
from recordsmith._imaging.masks import GREY, palettes_differ, read_mask
from recordsmith._sample.keys import IGNORE
from recordsmith._storage.files import Files
from recordsmith._text import some
from recordsmith._threads import ordered_map

ValueChanges = Sequence[tuple[str, int]]
"""Pairs of an old value or a range such as `128-255`, and the new value."""
WHITES = (255, 65535)
STRAY = -1
"""The number of a stray colour, whose pixels are ignored and counted."""
_STRAY_SHARE, _STRAY_PATCH = 0.02, 32
"""Colours of no class are stray up to this share of a mask, if none fills more pixels than that."""
_MASKS_A_TASK = 32


class MaskContents(NamedTuple):
    """The distinct values that one mask holds."""

    kind: str
    values: tuple[int, ...]
    colours: tuple[int, ...]
    """The colours in which a viewer shows the values."""
    few_strays: bool
    """Whether the colours that the table lacks are specks, and no regions."""


def _read_contents(
    data: bytes, table: Collection[int], max_pixels: int
) -> tuple[MaskContents, Ints]:
    """Return what a mask holds, and its `Mask.areas`. The classes have the colours of `table`."""
    mask = read_mask(data, max_pixels)
    values = mask.distinct()
    colours, areas = mask.colours(values), mask.areas(values)
    pixels, inside = areas[:, [colour not in table for colour in colours]]
    few = pixels.sum() <= _STRAY_SHARE * mask.values.size and inside.max(initial=0) <= _STRAY_PATCH
    return MaskContents(mask.kind, tuple(values), tuple(colours), bool(few)), areas


def mapped_value(value: int, changes: ValueChanges) -> int:
    return next((new for old, new in changes if _covers(old, value)), value)


def is_mapped(value: int, changes: ValueChanges) -> bool:
    return any(_covers(old, value) for old, _ in changes)


def _covers(old: str, value: int) -> bool:
    first, _, last = old[1:].partition("-")
    return int(old[0] + first) <= value <= int(last or old[0] + first)


class ValueRule:
    """Stored values are kept, but for colours, and for a set of nothing but black and white."""

    def __init__(
        self,
        masks: set[MaskContents],
        table: ColourTable | None,
        changes: ValueChanges,
        problems: Sequence[str],
        *,
        insist: bool,
    ) -> None:
        """With `insist`, the user has given the table, and it holds for every mask.

        `problems` says why other files are no tables.
        """
        self._changes = changes
        palettes = (each for each in masks if each.kind == "palette")
        pairs = {pair for each in palettes for pair in zip(each.values, each.colours, strict=True)}
        self._palettes_differ = palettes_differ(pairs)
        coloured = {c for each in masks if self._is_colours(each) for c in each.colours if c % GREY}
        seen = {colour for each in masks if each.kind != "palette" for colour in each.colours}
        fits = table and len(seen) > 1 and seen <= set(table.colours)
        self._table = table if insist or coloured or fits else None
        self._insist = insist
        if coloured and not table:
            examples = some(list(map(spell_colour, sorted(coloured))))
            raise Error(
                f"the masks are coloured ({examples}), and no table says which class each colour "
                "is. Add --colors FILE, with a line such as '128 64 128 road' for each class, the "
                "background first." + "".join(f"\n  {problem}" for problem in problems[:3])
            )
        kept = {v for each in masks if each.kind != "binary" for v in self.stored(each)}
        kept -= {STRAY} if self._table else set()
        self.binary = not self._table and not changes and kept - {0} in ({255}, {65535})
        classes = {mapped_value(value, changes) for value in kept} - {0, IGNORE}
        self._two_classes = self.binary or len(classes) < 2
        self.values = {0, 1} if self.binary or not kept else kept - {*WHITES}
        """The classes that the masks hold before `--map`."""
        self.names = self._names(table, pairs)
        present = kept | ({0, 1, 255} if any(each.kind == "binary" for each in masks) else set())
        self.unused_changes = [
            old
            for old, new in changes
            if old != str(new) and not any(_covers(old, v) for v in present)
        ]

    @property
    def goes_by_table(self) -> bool:
        return self._table is not None

    def numbers(self, mask: MaskContents) -> dict[int, int]:
        """Map each value of a mask to its class number, or raise."""
        if mask.kind == "binary" and not self._two_classes and not self._table:
            raise BadPicture("it can hold only two classes, and the other masks have more")
        stored = self.stored(mask)
        if self._table and STRAY in stored and not mask.few_strays:
            unknown = spell_colour(mask.colours[stored.index(STRAY)])
            raise BadPicture(f"its colour {unknown} is not in {self._table.title}")
        if mask.kind == "binary" and not self._table and is_mapped(IGNORE, self._changes):
            stored = [value * IGNORE for value in stored]
        return dict(zip(mask.values, map(self._number, stored), strict=True))

    def _number(self, value: int) -> int:
        if self._table and value == STRAY:
            return STRAY
        number = min(value, 1) if self.binary else mapped_value(value, self._changes)
        if not (0 <= number <= IGNORE or number in WHITES):
            raise BadPicture(f"its value {number} does not fit in 8 bits; add --map {number}=N")
        return min(number, IGNORE)

    def _is_colours(self, mask: MaskContents) -> bool:
        return mask.kind == "colour" or (mask.kind == "palette" and self._palettes_differ)

    def stored(self, mask: MaskContents) -> Sequence[int]:
        """Give a mask's values before `--map`. A colour that the table lacks is `STRAY`."""
        table = self._table
        if table and (mask.kind != "palette" or self._insist or self._palettes_differ):
            return [table.colours.index(c) if c in table.colours else STRAY for c in mask.colours]
        return [c // GREY for c in mask.colours] if self._is_colours(mask) else mask.values

    def stated(self, mask: MaskContents) -> Sequence[int]:
        """Give a mask's values as the source's names count them, in which white may be 1."""
        return [min(value, 1) if self.binary else value for value in self.stored(mask)]

    def _names(self, table: ColourTable | None, palette: set[tuple[int, int]]) -> dict[int, str]:
        """Name the values that there are before `--map`, if the table fits them."""
        if not table:
            return {}
        names = dict(enumerate(table.names))
        if not self._table:
            lines = {colour: line for line, colour in enumerate(table.colours)}
            elsewhere = any(lines.get(c, n) != n for n, c in palette if n != IGNORE)
            if elsewhere:  # The table is in another order than the palette.
                names = {n: table.names[lines[c]] for n, c in palette if c in lines}
        return names if names.keys() >= self.values else {}


_Look = tuple[MaskContents, Ints] | str | None


@dataclass
class MaskScan:
    """What the masks of one split hold."""

    rows: list[MaskContents | str | None] = field(default_factory=list)
    """For each picture its mask's contents, or why that is bad, or None if it has none."""
    areas: dict[MaskContents, Ints] = field(default_factory=dict)
    """The sums of `Mask.areas` over the masks with the same contents."""


def scan_masks(
    masks: Files, colours: Collection[int], max_pixels: int, context: Context
) -> MaskScan:
    """Read the masks, unless an earlier trial has. `colours` are those of the table of classes."""

    def look(file: Files) -> _Look:
        if not file.names.lengths[0]:
            return None
        try:
            with room_for_file(int(file.sizes[0])):
                return _read_contents(next(file.read()), colours, max_pixels)
        except BadPicture as error:
            return str(error)

    def look_from(start: int) -> list[_Look]:
        own = masks[start : start + _MASKS_A_TASK].fetching(largest=LARGEST_AHEAD)
        return [look(own[row : row + 1]) for row in range(len(own))]

    key = masks.root, masks.stamps().tobytes(), frozenset(colours)
    if key not in context.listings:
        parts = ordered_map(look_from, range(0, len(masks), _MASKS_A_TASK), context.workers)
        context.listings[key] = _gather(each for part in parts for each in part)
    scan: MaskScan = context.listings[key]
    return scan


@dataclass
class Census:
    """The values that a set's masks hold, before `--map`."""

    masks: Counter[frozenset[int]] = field(default_factory=Counter)
    """How many masks hold just these values."""
    pixels: Counter[int] = field(default_factory=Counter)
    inside: Counter[int] = field(default_factory=Counter)
    """How many of a value's pixels lie within a patch of it."""

    def is_solid(self, value: int) -> bool:
        return 2 * self.inside[value] >= self.pixels[value]


def take_census(scans: Iterable[MaskScan], rule: ValueRule) -> Census:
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


def _gather(looks: Iterable[_Look]) -> MaskScan:
    scan = MaskScan()
    known: dict[MaskContents, MaskContents] = {}
    for look in looks:
        if isinstance(look, tuple):
            contents, areas = look
            scan.rows.append(known.setdefault(contents, contents))
            scan.areas[contents] = np.add(scan.areas.get(contents, 0), areas)
        else:
            scan.rows.append(look)
    return scan
