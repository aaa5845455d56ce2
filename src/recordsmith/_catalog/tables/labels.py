"""Reading a row's label or labels from its cells."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from recordsmith._catalog.names import normalize, shown
from recordsmith._catalog.tables.table import ListCell, Row

# What a spreadsheet shows where a formula failed, such as #N/A and #VALUE!, in any language.
ERROR_CELL = re.compile(r"#(N/?[ADVB]|[A-ZÀ-Ý¡¿/0]{3,}[!?])")
NO_SEPARATOR, USUAL_SEPARATOR = "none", b"|"
_YES = re.compile(r"1([.,]0+)?(e\+?0+)?|true|yes", re.IGNORECASE)
_NO = re.compile(r"(0|-1)([.,]0+)?(e\+?0+)?|false|no|", re.IGNORECASE)
_AS_IN_PYTHON = re.compile(r"\[.*\]|\(.*\)|\{.*\}")
_OBJECT = re.compile(r"""\{\s*(\}|["'].*["']\s*:.*\})""", re.DOTALL)
_IGNORE = "__ignore__"
"""LabelMe's flag for a picture that is not to be used."""


class BadLabel(Exception):
    """The message says why the row cannot be used."""


def is_yes(cell: str) -> bool:
    return bool(_YES.fullmatch(cell))


def is_object(cell: str) -> bool:
    """Tell whether a cell holds an object of JSON, or a dict as pandas saves it."""
    return cell[:1] == "{" and bool(_OBJECT.fullmatch(cell))


def is_flag(cell: str) -> bool:
    return bool(_YES.fullmatch(cell) or _NO.fullmatch(cell))


@dataclass(frozen=True)
class LabelReader:
    columns: Sequence[int] = ()
    flags: Sequence[str] = ()
    """If each column says yes or no to one class, these are their names."""
    separator: str | None = None
    names: Sequence[str] = ()
    """The cells are numbers that stand for these, and -1 stands for none."""

    def read(self, row: Row) -> str | tuple[str, ...]:
        """Return the label, which may be empty, or a tuple if a row can have several."""
        cells = [row.cell(column) for column in self.columns]
        if errors := [cell for cell in cells if ERROR_CELL.fullmatch(cell)]:
            raise BadLabel(f"the label is {shown(errors[0])}, a spreadsheet's error")
        if self.flags:
            if odd := [cell for cell in cells if not is_flag(cell)]:
                raise BadLabel(f"expected 0 or 1 for each class, found '{shown(odd[0])}'")
            return tuple(n for n, cell in zip(self.flags, cells, strict=True) if is_yes(cell))
        is_single = len(cells) == 1 and not isinstance(cells[0], ListCell)
        if is_single and not self.separator and not is_object(cells[0]):
            return self._named(cells[0])
        names = (self._named(part) for cell in cells for part in self._parts(cell))
        return tuple(sorted(set(filter(None, names)))) if cells else ""

    def _parts(self, cell: str) -> Sequence[str]:
        parts = [cell] if is_object(cell) else parts_of(cell, self.separator)
        return [
            name for part in parts for name in (_true_keys(part) if is_object(part) else [part])
        ]

    def _named(self, cell: str) -> str:
        if not self.names or not cell:
            return normalize(cell)
        if cell != "-1" and not (cell.isdecimal() and int(cell) < len(self.names)):
            raise BadLabel(f"the label {shown(cell)} is none of the {len(self.names):,} classes")
        return "" if cell == "-1" else self.names[int(cell)]


def _true_keys(cell: str) -> list[str]:
    flags = None
    for parse in json.loads, ast.literal_eval:
        with suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            flags = parse(cell)
            break
    if not isinstance(flags, dict) or not all(isinstance(v, bool | None) for v in flags.values()):
        raise BadLabel(
            f"expected a label, or true or false for each class, found {shown(cell[:80])}"
        )
    if flags.get(_IGNORE):
        raise BadLabel(f"it is flagged {_IGNORE}")
    return [str(key) for key, value in flags.items() if value]


def parts_of(cell: str, separator: str | None) -> Sequence[str]:
    if isinstance(cell, ListCell):
        return cell.items
    if not separator:
        return [cell]
    if _AS_IN_PYTHON.fullmatch(cell):  # pandas saves a list as ['cat', 'dog'].
        return [part.strip().strip("'\"") for part in cell[1:-1].split(separator)]
    return cell.split(separator)
