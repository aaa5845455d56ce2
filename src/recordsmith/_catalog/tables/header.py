"""Which row of a list is its header."""

import re
from collections.abc import Sequence

from recordsmith._catalog.context import Context
from recordsmith._catalog.names import is_picture, raw
from recordsmith._catalog.tables.table import Row, Table
from recordsmith._catalog.trees.resolver import PathResolver

PATH = re.compile(r"(image|img|picture|photo|file)(file)?(s|names?|paths?|id)?|paths?|id(code)?")
LABEL = re.compile(r"(label|class|category|target)(s|es|name|id)?")
LIKE_A_LABEL = re.compile(r"label|class|categor|target|diagnos|species|breed|finding|tags?$|^dx$")
ROW_NUMBER = re.compile(r"|index|unnamed\d+|indexlevel\d+")
_DIGITS = re.compile(r"[\da-f]{8,}|\d+")
_ID = re.compile(r"(?i:(?<![a-z])(id|u?uid|no|nr|num|number|key|hash|url))$|[a-z](Id|U?ID)$")


def plain(title: str) -> str:
    """Spell a title without case, spaces or signs."""
    return "".join(filter(str.isalnum, title)).casefold()


def is_id_title(title: str) -> bool:
    return bool(_ID.search(title))


def columns_called(titles: Sequence[str], name: str) -> list[int]:
    """Find the columns that a title, however it is spelled, or a number from 1 may mean."""
    found = [at for at, title in enumerate(titles) if title == name] or [
        at for at, title in enumerate(titles) if plain(title) == plain(name)
    ]
    numbered = name.isdecimal() and 1 <= int(name) <= len(titles)
    return found or ([int(name) - 1] if numbered else [])


def find_header(
    table: Table, sample: Sequence[Row], context: Context, resolver: PathResolver
) -> tuple[Row | None, Sequence[Row]]:
    """Return the header, if there is one, and the rows that follow it."""
    options = context.options
    given = (options.path_column, options.picture_column, options.label_column)
    asked = {plain(name) for name in given if isinstance(name, str) and not name.isdecimal()}

    def is_title(cell: str) -> bool:
        title = plain(cell)
        return title in asked or bool(PATH.fullmatch(title) or LABEL.fullmatch(title))

    def names_picture(cell: str) -> bool:
        # A stray `image.png` must not turn the header `image` into an id.
        return is_picture(raw(cell)) or (not is_title(cell) and resolver.exists(cell))

    listed = (at for at, row in enumerate(sample) if any(map(names_picture, row.cells)))
    first = next(listed, len(sample))
    if titled := [at for at, row in enumerate(sample[:first]) if any(map(is_title, row.cells))]:
        # On a tie the earliest, or a missing file with the label "photo" could pass for it.
        at = max(titled, key=lambda at: (_filled(sample[at]), sum(map(is_title, sample[at].cells))))
        if first == len(sample) or _filled(sample[at]) >= min(2, _filled(sample[first])):
            return _aligned(table, sample[at], sample[at + 1 :], context), sample[at + 1 :]
    if first < len(sample):
        first = _first_alike(
            sample, first, list(map(names_picture, sample[first].cells)).index(True)
        )
    if first in (0, len(sample)):
        return None, sample
    context.remark(f"The pictures of {table.title} start on {table.unit} {sample[first].line}")
    if _filled(sample[first - 1]) < min(2, _filled(sample[first])):
        return None, sample[first:]
    return _aligned(table, sample[first - 1], sample[first:], context), sample[first:]


def _first_alike(sample: Sequence[Row], row: int, column: int) -> int:
    """Step up over rows whose ids differ only in their digits. Their files are just missing."""
    form = _DIGITS.sub("0", sample[row].cell(column))
    while row and len(sample[row - 1].cells) == len(sample[row].cells):
        if _DIGITS.sub("0", sample[row - 1].cell(column)) != form:
            break
        row -= 1
    return row


def _aligned(table: Table, header: Row, rows: Sequence[Row], context: Context) -> Row:
    """R's tables and some data sets give the first column no title, not even an empty one."""
    longer = all(len(row.cells) == len(header.cells) + 1 for row in rows)
    if not (longer and any(row.cells[-1] for row in rows)):
        return header
    if PATH.fullmatch(plain(header.cells[0])) and not all(row.cells[0].isdecimal() for row in rows):
        return header
    context.remark(f"The header of {table.title} is one cell short: the first column has no title")
    return Row(header.line, ["", *header.cells])


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))
