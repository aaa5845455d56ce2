"""Reading labels: a row's from its cells, and then what only the whole column shows."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from recordsmith._catalog.catalog import Label
from recordsmith._catalog.context import NO_LABELS, Context, SourceOptions
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import normalize, shown, text
from recordsmith._catalog.splits import is_held_out
from recordsmith._catalog.tables import BadCell, ListCell, Row, Table
from recordsmith._catalog.tables.cells import (
    as_kind,
    has_fraction,
    is_error,
    is_flag,
    is_no_value,
    is_yes,
    looks_numeric,
    plain_numbers,
)
from recordsmith._catalog.tables.titles import hints_at_labels, is_id_title, is_label_title, plain
from recordsmith._text import whole_number

NO_SEPARATOR = "none"
_FEW = 20
_HIDDEN = {b"-1", b"-1.0"}
_RARE = 0.02
_USUAL_SEPARATOR = b"|"
_AS_IN_PYTHON = re.compile(r"\[.*\]|\(.*\)|\{.*\}")
_OBJECT = re.compile(r"""\{\s*(\}|["'].*["']\s*:.*\})""", re.DOTALL)
_IGNORE = "__ignore__"
"""LabelMe's flag for a picture that is not to be used."""


def is_object(cell: str) -> bool:
    """Tell whether a cell holds an object of JSON, or a dict as pandas saves it."""
    return cell[:1] == "{" and bool(_OBJECT.fullmatch(cell))


@dataclass(frozen=True)
class LabelReader:
    """Reads a row's labels from its cells in some columns."""

    columns: Sequence[int] = ()
    flags: Sequence[str] = ()
    """The classes' names, if each column says yes or no to one."""
    separator: str | None = None
    names: Sequence[str] = ()
    """The classes' names, if the cells are their numbers. Then -1 stands for none."""

    def read(self, row: Row) -> str | tuple[str, ...]:
        """Return the label, which may be empty, or a tuple if a row can have several."""
        cells = [row.cell(column) for column in self.columns]
        if errors := list(filter(is_error, cells)):
            raise BadCell(f"the label is {shown(errors[0])}, a spreadsheet's error")
        if self.flags:
            if odd := [cell for cell in cells if not is_flag(cell)]:
                raise BadCell(f"expected 0 or 1 for each class, found '{shown(odd[0])}'")
            return tuple(n for n, cell in zip(self.flags, cells, strict=True) if is_yes(cell))
        is_single = len(cells) == 1 and not isinstance(cells[0], ListCell)
        if is_single and not self.separator and not is_object(cells[0]):
            return self._named(cells[0])
        names = (self._named(part) for cell in cells for part in self._parts(cell))
        return tuple(sorted(set(filter(None, names)))) if cells else ""

    def _parts(self, cell: str) -> Sequence[str]:
        if isinstance(cell, ListCell):
            parts = cell.items
        elif is_object(cell) or not self.separator:
            parts = [cell]
        elif _AS_IN_PYTHON.fullmatch(cell):  # pandas saves a list as ['cat', 'dog'].
            parts = [part.strip().strip("'\"") for part in cell[1:-1].split(self.separator)]
        else:
            parts = cell.split(self.separator)
        return [
            name for part in parts for name in (_true_keys(part) if is_object(part) else [part])
        ]

    def _named(self, cell: str) -> str:
        if not self.names or not cell:
            return normalize(cell)
        if (number := whole_number(cell)) is not None and number < len(self.names):
            return self.names[number]
        if cell != "-1":
            raise BadCell(f"the label {shown(cell)} is none of the {len(self.names):,} classes")
        return ""


def _true_keys(cell: str) -> list[str]:
    flags = None
    for parse in json.loads, ast.literal_eval:
        with suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            flags = parse(cell)
            break
    if not isinstance(flags, dict) or not all(isinstance(v, bool | None) for v in flags.values()):
        raise BadCell(
            f"expected a label, or true or false for each class, found {shown(cell[:80])}"
        )
    if flags.get(_IGNORE):
        raise BadCell(f"it is flagged {_IGNORE}")
    return [str(key) for key, value in flags.items() if value]


class LabelMeanings(NamedTuple):
    labels: dict[Label, Label]
    """The labels of the cells that mean something other than their text."""
    slips: dict[Label, str]
    """The cells that are no labels, with the reasons."""


def label_meanings(
    cells: Sequence[Label], column: str, table: Table, context: Context
) -> LabelMeanings:
    """Raise if the cells are no labels at all, or can be read in two ways."""
    options, given = context.options, context.options.class_names
    uses = Counter(cell for cell in cells if cell and isinstance(cell, bytes))
    # An export lists its classes, whatever their names look like.
    listed = set() if isinstance(given, str | None) else {str(name).encode() for name in given}
    joined = not options.label_separator and any(
        _USUAL_SEPARATOR in n for n in uses.keys() - listed
    )
    strays = set() if joined else _strays_among_numbers(uses, names_given=bool(given)) - listed
    slips: dict[Label, str] = {
        s: f"the label is {shown(s)}, which is no class's number" for s in strays
    }
    alone = {cell[0] for cell in set(cells) if isinstance(cell, tuple) and len(cell) == 1}
    for gap in () if given else _gaps_among_words(alone.union(uses)) - strays:
        reason = f"the label is {shown(gap)}; if that is a class, list all with --class-names"
        slips[gap] = slips[(gap,)] = reason
    names = [name for name in uses if name not in slips]
    labels: dict[Label, Label] = dict.fromkeys(slips, b"")
    if joined:
        context.remark(f"Cells of {table.title} with a | have several labels")
        return LabelMeanings(labels | {cell: _split_at_bars(cell) for cell in (b"", *names)}, slips)
    numbers = plain_numbers(names, decimal_comma=table.decimal_comma)
    if None not in map(whole_number, numbers):
        labels |= dict(zip(names, numbers, strict=True))
    else:
        numbers = names
    if given or not names:
        return LabelMeanings(labels, slips)
    if not (context.split and is_held_out(context.split)):  # It may have one picture a class.
        counts = Counter[bytes]()
        for name, number in zip(names, numbers, strict=True):
            counts[number.removesuffix(b".0")] += uses[name]
        _refuse_measures_and_ids(counts, column, table.title, options)
    if not options.label_separator:
        _refuse_joined_labels(numbers, table.title)
    return LabelMeanings(labels, slips)


def _split_at_bars(cell: bytes) -> tuple[bytes, ...]:
    parts = {normalize(text(part)).encode() for part in cell.split(_USUAL_SEPARATOR)}
    return tuple(sorted(parts - {b""}))


def _strays_among_numbers(uses: Mapping[bytes, int], *, names_given: bool) -> set[bytes]:
    """Find the labels, such as NA, that are only slips in a column of numbers.

    `uses` counts each label's rows. Where the user lists the classes, one may well be a word.
    """
    words = {label for label in uses if not looks_numeric(label)}
    missing = {label for label in words if is_no_value(label.decode())}
    counted = uses.keys() - words - _HIDDEN
    if len(counted) > 2 and None not in map(whole_number, counted):
        missing |= uses.keys() & _HIDDEN  # Beside only 0 and 1, that is a third class.
    if names_given:
        missing = {label for label in missing if label.lower() != b"none"}
    rows, others = sum(uses.values()), sum(uses[label] for label in words - missing)
    if not others:
        return missing
    # In a short list, or one with few rows for each class, a word is as likely a class.
    is_rare = others <= max(1, _RARE * rows) and rows > max(_FEW / 2, 1.5 * len(uses))
    # Many rare classes, such as the letters beside digits, are no slips either.
    is_slip = is_rare and not names_given and 2 * len(words) <= len(uses) + 1
    return words | missing if is_slip else missing & _HIDDEN


def _gaps_among_words(labels: Collection[bytes]) -> set[bytes]:
    """Find the labels that only say that a word is missing. `None` is a class, as in no finding."""
    marks = {name for name in labels if is_no_value(name.decode()) and name.lower() != b"none"}
    # Among codes such as EU, or single signs, NA and ? are two more.
    forms = {(len(name), len(name) > 1 and name.isupper()) for name in labels if name not in marks}
    codes = {name for name in marks if len(name) < 3 and name != b"na"}
    return marks - {name for name in codes if (len(name), name.isupper()) in forms}


def _refuse_measures_and_ids(
    uses: Mapping[bytes, int], column: str, table: str, options: SourceOptions
) -> None:
    """Raise if a column's labels, whose rows `uses` counts, are measurements or ids."""
    rows, kinds, named = sum(uses.values()), len(uses), bool(options.label_column)
    numbers = all(map(looks_numeric, uses))
    place = f"the column {shown(column)} of {table}"
    target = {"target_column": column, **({"label_column": NO_LABELS} if named else {})}
    decimals = numbers and any(map(has_fraction, uses))
    mostly_own = kinds > max(rows / 2, 3)
    surely = decimals and (mostly_own or kinds > max(_FEW, rows / 10))
    if kinds == rows > 3 and not decimals and is_id_title(column) and not is_label_title(column):
        raise _ids(place, "--class-names")
    if named and not surely:
        return
    expected = column.isdecimal() or hints_at_labels(column)
    if not decimals and kinds > max(_FEW if expected or numbers else _FEW / 2, 0.9 * rows):
        doubt = _ids(place, "--label-column")
        raise doubt.otherwise("If they are numbers to predict", *([target] if numbers else []))
    are_grades = kinds <= _FEW and is_label_title(column) and plain(column) != "target"
    if surely or (decimals and not are_grades) or _are_amounts(uses, column):
        raise Doubt(
            f"{place} seems to hold measurements, not classes: {kinds:,} different numbers in "
            f"{rows:,} rows, such as {shown(max(uses, key=len))}",
            "To store them as the number to predict",
            target,
        ).otherwise("If they are classes", *([] if surely else [{"label_column": column}]))


def _ids(place: str, way_out: str) -> Doubt:
    problem = (
        f"{place} seems to hold ids, not classes, since hardly two pictures share a value. If each "
        f"is a class, say so with {way_out}"
    )
    return Doubt(problem, "To build without labels", {"label_column": NO_LABELS})


def _are_amounts(uses: Mapping[bytes, int], title: str) -> bool:
    """The numbers of classes start at 0 or 1 and have few gaps. Ages and prices do not."""
    numbers = [int(cell) for cell in uses if cell and as_kind(cell, "int64") == cell]
    few = min(_FEW / 2, max(_FEW / 4, 0.75 * sum(uses.values())))
    if len(uses) <= few or len(numbers) < len(uses):
        return False
    if min(numbers) in (-1, 0, 1) and max(numbers) < 1.2 * len(numbers):
        return False
    if title.isdecimal() or is_id_title(title) or is_label_title(title):
        return len(uses) > max(_FEW, sum(uses.values()) / 2) and plain(title) == "target"
    return True


def _refuse_joined_labels(names: Collection[bytes], table: str) -> None:
    """Raise if some of these labels seem to be several, with a sign between them."""
    for separator in (b";", b",", b"+", b"/", b"&", b" "):
        if any(separator in name for name in names) and _joins(separator, names):
            example = min(name for name in names if separator in name)
            raise Doubt(
                f"it is unclear whether a label such as '{shown(example)}' in {table} is one class",
                "If a picture has several labels",
                {"label_separator": separator.decode()},
            ).otherwise("If each cell is one class", {"label_separator": NO_SEPARATOR})


def _joins(separator: bytes, names: Collection[bytes]) -> bool:
    """Joined labels also occur alone, or in many combinations. The words of a name do not."""
    every = {tuple(sorted(p.strip(b" []()'\"") for p in name.split(separator))) for name in names}
    joined = [parts for parts in every if len(parts) > 1]
    uses = Counter(part for parts in every for part in parts)

    def hold_for_most(truths: Sequence[bool]) -> bool:
        return 2 * sum(truths) > len(truths)

    if hold_for_most([all((part,) in every for part in parts) for parts in joined]):
        return True
    if separator == b"," and any(name[:2] in (b"['", b'["') for name in names):
        return bool(joined)
    is_tight = not any(b", " in name for name in names)
    if separator == b";" or (separator == b"," and is_tight):
        return hold_for_most([any(uses[part] > 1 for part in parts) for parts in joined])
    if len(uses) >= len(joined) or all(len(parts) == 2 for parts in joined):
        return False
    return hold_for_most([not every.isdisjoint(combinations(p, len(p) - 1)) for p in joined])
