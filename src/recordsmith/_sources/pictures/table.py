"""The rows of a CSV or TSV file."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from recordsmith._errors import Error, os_errors
from recordsmith._sources.pictures.names import is_picture, raw, shown

SAMPLE_ROWS = 200
_SEPARATORS = ",\t;|"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def separator_of(path: Path) -> str:
    with _opened(path) as file:
        if "\0" in file.read(4096):
            raise Error(f"{shown(path)} is not UTF-8 text. Save it as CSV in UTF-8.")
        best = max(_SEPARATORS, key=lambda each: _score(file, each))
        # Caffe's `path label`. Names hold spaces too, so only where nothing else shows a picture.
        if not any(_score(file, best)) and all(_score(file, " ")):
            return " "
        return best


def read_rows(path: Path, separator: str) -> Iterator[Row]:
    """Yield the rows that are not blank, with their cells stripped."""
    with _opened(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise Error(
                f"{shown(path)}, line {line}: {shown(error)}. Look for a stray quotation mark."
            ) from None


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    with (
        os_errors(f"read {shown(path)}"),
        path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file,
    ):
        yield file


def _score(file: TextIO, separator: str) -> tuple[int, int]:
    """Rate a separator on the first rows. `csv.Sniffer` is misled by a title row."""
    file.seek(0)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        rows.extend(islice(filter(any, reader), SAMPLE_ROWS))
    pictures = sum(any(is_picture(raw(cell.strip())) for cell in row) for row in rows)
    divided = sum(len(row) > 1 for row in rows)
    return pictures, divided if 2 * divided >= len(rows) else 0
