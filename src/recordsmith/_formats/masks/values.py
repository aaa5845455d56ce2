"""Deciding, for a whole set of masks, which class number each stored value stands for."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from recordsmith._arrays import Ints
from recordsmith._errors import Error
from recordsmith._formats.masks.colours import ColourTable, spelled
from recordsmith._imaging import BadPicture
from recordsmith._imaging.masks import GREY, palettes_differ, read_mask
from recordsmith._text import some

IGNORE = 255
ValueChanges = Sequence[tuple[str, int]]
"""Each pair is an old value or a range such as `128-255`, and the new value."""
WHITES = (255, 65535)
STRAY = -1
"""This is the number of a stray colour, whose pixels are ignored and counted."""
_STRAY_SHARE, _STRAY_PATCH = 0.02, 32
"""Colours of no class are stray up to this share of a mask, if none fills more pixels than that."""


class MaskContents(NamedTuple):
    """The distinct values that one mask holds."""

    kind: str
    values: tuple[int, ...]
    colours: tuple[int, ...]
    """A viewer shows the values in these colours."""
    few_strays: bool
    """The colours that the table lacks are specks, and no regions."""


def read_contents(
    data: bytes, table: Collection[int], max_pixels: int
) -> tuple[MaskContents, Ints]:
    """Return what a mask holds, and its `Mask.areas`. The classes have the colours of `table`."""
    mask = read_mask(data, max_pixels)
    values = mask.distinct()
    colours, areas = mask.colours(values), mask.areas(values)
    pixels, inside = areas[:, [colour not in table for colour in colours]]
    few = pixels.sum() <= _STRAY_SHARE * mask.values.size and inside.max(initial=0) <= _STRAY_PATCH
    return MaskContents(mask.kind, tuple(values), tuple(colours), bool(few)), areas


def changed(value: int, changes: ValueChanges) -> int:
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
        pairs = set(_pairs(each for each in masks if each.kind == "palette"))
        self._palettes_differ = palettes_differ(pairs)
        coloured = {c for each in masks if self._is_colours(each) for c in each.colours if c % GREY}
        seen = {colour for each in masks if each.kind != "palette" for colour in each.colours}
        fits = table and len(seen) > 1 and seen <= set(table.colours)
        self._table = table if insist or coloured or fits else None
        self._insist = insist
        if coloured and not table:
            raise Error(
                f"the masks are coloured ({some(list(map(spelled, sorted(coloured))))}), and no "
                "table says which class each colour is. Add --colors FILE, with a line such as "
                "'128 64 128 road' for each class, the background first."
                + "".join(f"\n  {problem}" for problem in problems[:3])
            )
        kept = {v for each in masks if each.kind != "binary" for v in self.stored(each)}
        kept -= {STRAY} if self._table else set()
        self.binary = not self._table and not changes and kept - {0} in ({255}, {65535})
        self._two_classes = self.binary or len({changed(v, changes) for v in kept} - {0, 255}) < 2
        self.values = {0, 1} if self.binary or not kept else kept - {*WHITES}
        """The masks hold these classes before `--map`."""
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
            unknown = spelled(mask.colours[stored.index(STRAY)])
            raise BadPicture(f"its colour {unknown} is not in {self._table.title}")
        if mask.kind == "binary" and not self._table and is_mapped(IGNORE, self._changes):
            stored = [value * IGNORE for value in stored]
        return dict(zip(mask.values, map(self._number, stored), strict=True))

    def _number(self, value: int) -> int:
        if self._table and value == STRAY:
            return STRAY
        number = min(value, 1) if self.binary else changed(value, self._changes)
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


def _pairs(masks: Iterable[MaskContents]) -> Iterable[tuple[int, int]]:
    return (pair for each in masks for pair in zip(each.values, each.colours, strict=True))
