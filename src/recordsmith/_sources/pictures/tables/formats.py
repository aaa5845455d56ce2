"""Opening a list of any format by its name, and the formats that need little code."""

import json
import re
from collections.abc import Iterator
from io import TextIOWrapper
from typing import Any

from recordsmith._catalog.names import shown
from recordsmith._errors import Error, import_extra, os_errors
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.tables.parquet import read_parquet
from recordsmith._sources.pictures.tables.table import Row, Table, TableFile, as_cell
from recordsmith._sources.pictures.tables.text import not_utf8, read_text
from recordsmith._sources.pictures.trees.resolver import PathResolver
from recordsmith._storage.files import damaged
from recordsmith._text import some

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *JSON_LINES, *WORKBOOKS)
_PADDED = re.compile(r"0\d+")


def read_table(file: TableFile, context: Context, resolver: PathResolver) -> Table:
    if file.suffix in JSON_LINES:
        return _read_json_lines(file, context.options.encoding)
    if file.suffix in WORKBOOKS:
        return _read_workbook(file, context)
    if file.suffix == ".parquet":
        return read_parquet(file)
    return read_text(file, context.options, resolver)


def _read_json_lines(file: TableFile, encoding: str | None) -> Table:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        with os_errors(f"read {file.title}"), file.open() as stored:
            try:
                lines = TextIOWrapper(stored, encoding or "utf-8-sig")
                for number, line in enumerate(lines, 1):
                    if line.strip():
                        yield number, json_object(line, f"{file.title}, line {number}")
            except UnicodeError:
                raise not_utf8(file.title) from None

    # A key may first appear anywhere, so the file is read once for its keys alone.
    keys = list({key: None for _, each in objects() for key in each})
    table = Table(title=file.title, header=keys)
    table.rows = (Row(line, table.cells(map(each.get, keys))) for line, each in objects())
    return table


def json_object(text: str | bytes, place: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise Error(f"{place} is not JSON: {shown(getattr(error, 'msg', error))}") from None
    if not isinstance(value, dict):
        raise Error(f'{place} is not a JSON object such as {{"file_name": "a.jpg", "label": 3}}')
    return value


def _read_workbook(file: TableFile, context: Context) -> Table:
    calamine = import_extra("python_calamine", "tables", f"reading {file.title}")
    with os_errors(f"read {file.title}"), file.open() as stored:
        try:
            book = calamine.CalamineWorkbook.from_filelike(stored)
            visible = [
                s.name
                for s in book.sheets_metadata
                if s.visible == calamine.SheetVisibleEnum.Visible
            ]
            sheets = (book.get_sheet_by_name(name) for name in visible)
            filled = [sheet for sheet in sheets if sheet.height]
            values = filled[0].to_python(skip_empty_area=False) if filled else []
        except calamine.CalamineError as error:
            raise damaged(file.title, shown(error)) from None
    if others := [sheet.name for sheet in filled[1:]]:
        context.notice(
            f"{file.title}: the sheet {shown(filled[0].name)} is read, not {some(others)}"
        )
    rows = (Row(number, list(map(as_cell, row))) for number, row in enumerate(values, 1))
    table = Table(title=file.title, rows=(row for row in rows if any(row.cells)), unit="row")
    # Titles are text too, so only a leading zero shows that a column was meant as text.
    for row in values:
        for at, value in enumerate(row):
            if isinstance(value, str) and _PADDED.fullmatch(value):
                table.kinds[at] = "bytes"
    return table
