"""Opening a list of any format by its name, and the formats that need little code."""

import json
from collections.abc import Iterator
from io import TextIOWrapper
from typing import Any

from recordsmith._catalog.context import Context
from recordsmith._catalog.names import shown
from recordsmith._catalog.tables.parquet import read_parquet
from recordsmith._catalog.tables.sheets import WORKBOOKS, read_sheets, sheet_table
from recordsmith._catalog.tables.table import Row, Table, TableFile
from recordsmith._catalog.tables.text import not_utf8, read_text
from recordsmith._catalog.trees.resolver import PathResolver
from recordsmith._errors import Error, os_errors

JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *JSON_LINES, *WORKBOOKS)


def read_table(file: TableFile, context: Context, resolver: PathResolver) -> Table:
    """Of a workbook, only the first sheet is read."""
    if file.suffix in JSON_LINES:
        return _read_json_lines(file, context.options.encoding)
    if file.suffix in WORKBOOKS:
        return sheet_table(file.title, next(iter(read_sheets(file).values()), []))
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
