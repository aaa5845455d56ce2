"""Deciding for a whole set of masks which class each value or colour stands for."""

from collections.abc import Sequence
from itertools import pairwise

from recordsmith._catalog.doubts import Changes, Doubt
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._formats.masks.colour_tables import ColourTable, Disagreement, spell_colour
from recordsmith._formats.masks.scan import MaskContents
from recordsmith._imaging import BadPicture
from recordsmith._imaging.masks import GREY, palettes_differ
from recordsmith._sample.keys import IGNORE
from recordsmith._text import some

ValueChanges = Sequence[tuple[str, int]]
"""Pairs of an old value or a range such as `128-255`, and the new value."""
WHITES = (255, 65535)
STRAY = -1
"""The number of a stray colour, whose pixels are ignored and counted."""
_NOT_BLACK = "1-255"
"""With no table, a colour counts as a level of grey, rounded up."""
IDS_A_CLASS = 1000
"""Cityscapes and KITTI number an instance from its class times this."""


class MayBeIds(Doubt):
    """The masks' values or colours may each be an object."""

    is_sure = False


def mapped_value(value: int, changes: ValueChanges) -> int:
    return next((new for old, new in changes if _covers(old, value)), value)


def is_mapped(value: int, changes: ValueChanges) -> bool:
    return any(_covers(old, value) for old, _ in changes)


def map_option(changes: ValueChanges) -> Changes:
    return {"map": tuple(changes)}


def _covers(old: str, value: int) -> bool:
    first, _, last = old[1:].partition("-")
    return int(old[0] + first) <= value <= int(last or old[0] + first)


class ValueRule:
    """Gives the masks' values their classes.

    Colours go by a table, and a set of nothing but black and white is 0 and 1. Other values stay.
    """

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
        self._changes, self._insist = changes, insist
        self._table: ColourTable | None = None
        indexed = (mask for mask in masks if mask.kind == "palette")
        palette = {pair for mask in indexed for pair in zip(mask.values, mask.colours, strict=True)}
        self._palettes_differ = palettes_differ(palette)
        tints = {c for mask in masks if self._is_colours(mask) for c in mask.colours if c % GREY}
        if tints and not table and _NOT_BLACK not in dict(changes):
            raise _no_table(tints, problems)
        if table and (tints or self._hold_its_colours(masks, table)):
            self._table = table
            _refuse_merged_shades(masks)
        stored = {value for mask in masks if mask.kind != "binary" for value in self.stored(mask)}
        stored -= {STRAY} if self._table else set()
        self.binary = not self._table and not changes and stored - {0} in ({255}, {65535})
        classes = {mapped_value(value, changes) for value in stored} - {0, IGNORE}
        self._two_classes = self.binary or len(classes) < 2
        self.values = {0, 1} if self.binary or not stored else stored - {*WHITES}
        """The classes that the masks hold before `--map`."""
        self.ignores = not self.binary and not stored.isdisjoint(WHITES)
        """Whether the masks mark pixels to ignore."""
        shown_in_table = {index for index, colour in palette if table and colour in table.numbers}
        self.colours_tell = bool(self._table) or self.values <= shown_in_table
        """Whether the masks' own colours show which class of the table each value is."""
        self.names = self._names(table, palette) if table else {}
        shared = self._shared_colours(masks).values()
        present = stored.union(*shared, *({0, 1, 255} for mask in masks if mask.kind == "binary"))
        self.unused_changes = [
            old
            for old, new in changes
            if old != str(new) and not any(_covers(old, value) for value in present)
        ]

    def _hold_its_colours(self, masks: set[MaskContents], table: ColourTable) -> bool:
        """Tell whether grey masks, or those of one palette, hold a table's colours and not ids."""
        seen = {colour for mask in masks if mask.kind != "palette" for colour in mask.colours}
        if not (self._insist or (len(seen) > 1 and seen <= table.numbers.keys())):
            return False
        pairs = {p for mask in masks for p in zip(self.stored(mask), mask.colours, strict=True)}
        if all(len(table.numbers.get(colour, ())) == 1 for _, colour in pairs):
            return True

        def is_id(value: int, colour: int) -> bool:
            if colour in table.numbers:
                return value in table.numbers[colour]
            return value in WHITES or (colour == value * GREY and value in table.id_names)

        has_objects = any(0 < value < IGNORE for value, _ in pairs)
        return not (has_objects and all(is_id(*pair) for pair in pairs))

    def _shared_colours(self, masks: set[MaskContents]) -> dict[int, list[int]]:
        """Find the colours that must tell a class and belong to several, with their numbers."""
        numbers = self._table.numbers if self._table else {}
        used = {colour for mask in masks if self._by_table(mask) for colour in mask.colours}
        return {colour: numbers[colour] for colour in used if len(numbers.get(colour, ())) > 1}

    def doubt_shared_colours(self, masks: set[MaskContents], given: ValueChanges) -> None:
        """Raise if a mask has the colour of several classes, unless the `given` map merges them."""
        unclear = {
            colour: numbers
            for colour, numbers in sorted(self._shared_colours(masks).items())
            if len({mapped_value(number, self._changes) for number in numbers}) > 1
        }
        if not (unclear and self._table):
            return
        colour, numbers = next(iter(unclear.items()))
        names = some([shown(self._table.names[number]) for number in numbers])
        merges = [
            (str(number), mapped_value(first, given))
            for first, *others in unclear.values()
            for number in others
        ]
        raise Doubt(
            f"the masks hold the colour {spell_colour(colour)}, which {self._table.title} gives to "
            f"several classes: {names}. Leave it to just one of them there, "
            "or use masks that hold the classes' ids",
            "To store the classes of one colour as one class",
            map_option([*merges, *given]),
            guess=True,
        )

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

    def _by_table(self, mask: MaskContents) -> bool:
        """Tell whether a table, if one is in use, numbers this mask. One palette's indices stay."""
        return mask.kind != "palette" or self._insist or self._palettes_differ

    def stored(self, mask: MaskContents) -> Sequence[int]:
        """Give a mask's values before `--map`. A colour that the table lacks is `STRAY`."""
        if self._table and self._by_table(mask):
            return [self._table.numbers.get(colour, [STRAY])[0] for colour in mask.colours]
        return [-(-c // GREY) for c in mask.colours] if self._is_colours(mask) else mask.values

    def stated(self, mask: MaskContents) -> Sequence[int]:
        """Give a mask's values as the source's names count them, in which white may be 1."""
        return [min(value, 1) if self.binary else value for value in self.stored(mask)]

    def _names(self, table: ColourTable, palette: set[tuple[int, int]]) -> dict[int, str]:
        """Name the values that there are before `--map`, if the table fits them."""
        listed = {index: table.numbers[c] for index, c in palette if c in table.numbers}
        if self._table:
            names = table.names
        elif any(index not in (*numbers, IGNORE) for index, numbers in listed.items()):
            # The table is in another order than the palette, so only the colours can tell.
            names = {index: table.names[n] for index, (n, *others) in listed.items() if not others}
        elif disputed := (self.values - listed.keys()) & table.disputed.keys():
            value = min(disputed)
            raise Disagreement(table.title, table.disputed[value], f"the class {value}")
        else:
            names = {**table.id_names, **{n: table.names[n] for n in listed if n in listed[n]}}
        return names if names.keys() >= self.values else {}


def _refuse_merged_shades(masks: set[MaskContents]) -> None:
    """Raise if several colours of 16 bits, in any masks, would be one class of a table."""
    shades = sorted({pair for mask in masks for pair in mask.shades})
    for (colour, one), (following, other) in pairwise(shades):
        if colour == following:
            first, second = (" ".join(map(str, shade)) for shade in (one, other))
            raise Error(
                f"the masks have the colours {first} and {second} of 16 bits, which in 8 are both "
                f"{spell_colour(colour)}. Save the masks with 8 bits, or as grey class numbers."
            )


def _no_table(colours: set[int], problems: Sequence[str]) -> Doubt:
    examples = some(list(map(spell_colour, sorted(colours))))
    return MayBeIds(
        f"the masks are coloured ({examples}), and no table says which class each colour "
        "is. Add --colors FILE, with a line such as '128 64 128 road' for each class, the "
        "background first" + "".join(f"\n  {problem}" for problem in problems[:3]),
        "If the colours are objects on black and need no --colors, to merge them into one class",
        map_option([(_NOT_BLACK, 1)]),
        guess=True,
    )
