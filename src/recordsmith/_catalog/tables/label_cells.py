"""What the cells of a column of labels mean, which only the whole column shows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from recordsmith._catalog.catalog import Label
from recordsmith._catalog.classes import WHOLE_NUMBER
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import normalize, shown, text
from recordsmith._catalog.splits import is_held_out
from recordsmith._catalog.tables.labels import USUAL_SEPARATOR
from recordsmith._catalog.tables.numbers import plain_numbers
from recordsmith._catalog.tables.suspects import (
    gaps_among_words,
    refuse_false_classes,
    refuse_joined_labels,
    strays_among_numbers,
)
from recordsmith._catalog.tables.table import Table


class LabelMeanings(NamedTuple):
    labels: dict[Label, Label]
    """These cells stand for other labels than their text."""
    slips: dict[Label, str]
    """These cells are no labels, for those reasons."""


def label_meanings(
    cells: Sequence[Label], column: str, table: Table, context: Context
) -> LabelMeanings:
    """Raise if the cells are no labels at all, or can be read in two ways."""
    options, given = context.options, context.options.class_names
    uses = Counter(cell for cell in cells if cell and isinstance(cell, bytes))
    # An export lists its classes, whatever their names look like.
    listed = set() if isinstance(given, str | None) else {str(name).encode() for name in given}
    joined = not options.label_separator and any(USUAL_SEPARATOR in n for n in uses.keys() - listed)
    strays = set() if joined else strays_among_numbers(uses, names_given=bool(given)) - listed
    slips: dict[Label, str] = {
        s: f"the label is {shown(s)}, which is no class's number" for s in strays
    }
    alone = {cell[0] for cell in set(cells) if isinstance(cell, tuple) and len(cell) == 1}
    for gap in () if given else gaps_among_words(alone.union(uses)) - strays:
        reason = f"the label is {shown(gap)}; if that is a class, list all with --class-names"
        slips[gap] = slips[(gap,)] = reason
    names = [name for name in uses if name not in slips]
    labels: dict[Label, Label] = dict.fromkeys(slips, b"")
    if joined:
        context.remark(f"Cells of {table.title} with a | have several labels")
        return LabelMeanings(labels | {cell: _parts(cell) for cell in (b"", *names)}, slips)
    numbers = plain_numbers(names, table.decimal_comma)
    if all(map(WHOLE_NUMBER.fullmatch, numbers)):
        labels |= dict(zip(names, numbers, strict=True))
    else:
        numbers = names
    if given or not names:
        return LabelMeanings(labels, slips)
    if not (context.split and is_held_out(context.split)):  # It may have one picture a class.
        counts = Counter[bytes]()
        for name, number in zip(names, numbers, strict=True):
            counts[number.removesuffix(b".0")] += uses[name]
        refuse_false_classes(counts, column, table.title, options)
    if not options.label_separator:
        refuse_joined_labels(numbers, table.title)
    return LabelMeanings(labels, slips)


def _parts(cell: bytes) -> tuple[bytes, ...]:
    parts = {normalize(text(part)).encode() for part in cell.split(USUAL_SEPARATOR)}
    return tuple(sorted(parts - {b""}))
