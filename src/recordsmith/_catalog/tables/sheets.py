"""Workbooks, and which of their sheets list pictures."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from recordsmith._catalog.names import is_picture, raw, shown
from recordsmith._catalog.splits import split_in
from recordsmith._catalog.tables.table import SAMPLE_ROWS, Row, Table, TableFile, as_cell
from recordsmith._catalog.trees.resolver import PathResolver
from recordsmith._errors import import_extra, os_errors
from recordsmith._storage.files import damaged

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
Sheet = Sequence[Sequence[Any]]
_PADDED = re.compile(r"0\d+")


def read_sheets(file: TableFile) -> dict[str, Sheet]:
    """Return the visible sheets that have cells, by their names."""
    calamine = import_extra("python_calamine", "tables", f"reading {file.title}")
    with os_errors(f"read {file.title}"), file.open() as stored:
        try:
            book = calamine.CalamineWorkbook.from_filelike(stored)
            sheets = (
                book.get_sheet_by_name(each.name)
                for each in book.sheets_metadata
                if each.visible == calamine.SheetVisibleEnum.Visible
            )
            return {s.name: s.to_python(skip_empty_area=False) for s in sheets if s.height}
        except calamine.CalamineError as error:
            raise damaged(file.title, shown(error)) from None


def sheet_table(title: str, sheet: Sheet) -> Table:
    rows = (Row(number, list(map(as_cell, row))) for number, row in enumerate(sheet, 1))
    table = Table(title=title, rows=(row for row in rows if any(row.cells)), unit="row")
    # Titles are text too, so only a leading zero shows that a column was meant as text.
    for row in sheet:
        for at, value in enumerate(row):
            if isinstance(value, str) and _PADDED.fullmatch(value):
                table.kinds[at] = "bytes"
    return table


def sheets_of_pictures(sheets: Mapping[str, Sheet], resolver: PathResolver) -> list[str]:
    """Name the sheets that list pictures, or else the first one."""
    if len(sheets) < 2:
        return list(sheets)
    cells = {
        name: {as_cell(value) for row in sheet[:SAMPLE_ROWS] for value in row} - {""}
        for name, sheet in sheets.items()
    }
    resolver.finds_any(cell for own in cells.values() for cell in sorted(own))
    found = {
        name: [cell for cell in own if is_picture(raw(cell)) or resolver.exists(cell)]
        for name, own in cells.items()
    }
    # The numbers in a sheet of classes or of totals may lead to files by chance.
    sure = [name for name, own in found.items() if not all(map(str.isdecimal, own))]
    if sure or not any(found.values()):
        return sure or list(sheets)[:1]
    titles = sheets[max(found, key=lambda name: len(found[name]))][0]
    return [n for n in sheets if found[n] and (sheets[n][0] == titles or split_in(raw(n)))]
