"""Lists in text files, with commas, semicolons, tabs, bars or spaces between their cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple, TextIO

from recordsmith._catalog.context import SourceOptions
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import is_picture, raw, shown
from recordsmith._catalog.splits import is_split_word
from recordsmith._catalog.tables import SAMPLE_ROWS, Row, Table, TableFile
from recordsmith._catalog.tables.cells import is_number
from recordsmith._catalog.trees.resolver import PathResolver
from recordsmith._errors import Error, os_errors

SEPARATORS = ",\t;|"


class _Score(NamedTuple):
    pictures: int
    """How many rows have a cell that is a picture's name."""
    divided: int
    """How many rows have several cells, or 0 unless half of them do."""


def read_text(file: TableFile, options: SourceOptions, resolver: PathResolver) -> Table:
    with _opened(file, options.encoding) as text:
        if "\0" in text.read(4096):
            raise not_utf8(file.title, "utf-16")
        separator = _separator(text, resolver)

    def rows() -> Iterator[Row]:
        found = _rows(file, options.encoding, separator)
        return dropwhile(is_comment, found) if separator == " " else found

    def is_comment(row: Row) -> bool:
        return row.cells[0].startswith("#") and not any(map(resolver.exists, row.cells))

    found = _spaced(rows, options, resolver) if separator == " " else rows()
    return Table(title=file.title, rows=found, decimal_comma=separator == ";")


def not_utf8(place: str, likely: str = "cp1252") -> Doubt:
    purpose = f"If it is {likely}, as Excel on Windows saves it"
    return Doubt(f"{place} is not UTF-8 text", purpose, {"encoding": likely})


@contextmanager
def _opened(file: TableFile, encoding: str | None) -> Iterator[TextIO]:
    with os_errors(f"read {file.title}"):
        try:
            # A path need not be UTF-8, so only the cells that must be text are checked, later.
            with io.TextIOWrapper(
                file.open(), encoding or "utf-8-sig", "surrogateescape", ""
            ) as text:
                yield text
        except UnicodeError as error:
            raise Error(f"{file.title} is not {encoding} text: {shown(error)}") from None


def _rows(file: TableFile, encoding: str | None, separator: str) -> Iterator[Row]:
    """Yield the rows that are not blank, without the space around their cells."""
    with _opened(file, encoding) as text:
        reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(line, list(filter(None, cells)) if separator == " " else cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise Error(
                f"{file.title}, line {line}: {shown(error)}. Look for a stray quotation mark."
            ) from None


def _lines(text: TextIO) -> Iterator[str]:
    text.seek(0)
    yield text.readline().removeprefix("\ufeff")
    yield from iter(text.readline, "")


def _separator(text: TextIO, resolver: PathResolver) -> str:
    scores = {each: _score(text, each) for each in SEPARATORS + " "}
    best = max(SEPARATORS, key=scores.__getitem__)
    # Names hold spaces too, so spaces separate only where nothing else explains the rows.
    score, of_spaces = scores[best], scores[" "]
    if not score.pictures and of_spaces.pictures and of_spaces.divided:
        return " " if not score.divided or _cells_are_no_ids(text, best, resolver) else best
    if not of_spaces.divided or (score.divided and not _cells_are_no_ids(text, best, resolver)):
        return best
    lines = [line.strip() for line in islice(_lines(text), SAMPLE_ROWS)]
    ends = [(line.split()[0], line.split()[-1]) for line in lines if line]
    for searching in resolver.searching, True:
        resolver.searching = searching
        whole = sum(resolver.each_exists(lines))
        parted = sum(any(map(resolver.exists, pair)) for pair in ends if pair[0] != pair[1])
        if whole or parted:
            return best if whole >= parted else " "
    numbered = all(_is_no_word(word) for _, word in ends[1:])
    return " " if numbered and not score.divided else best


def _is_no_word(cell: str) -> bool:
    """Tell a number, a date such as 1.2.2020 or the lone dot of a missing value from a word."""
    return is_number(raw(cell)) or bool(re.fullmatch(r"[-+]?[\d.]+", cell))


def _cells_are_no_ids(text: TextIO, separator: str, resolver: PathResolver) -> bool:
    rows = _sample(text, separator)
    if resolver.finds_any(cell.strip() for row in rows for cell in row):
        return False
    return resolver.finds_any(row[0].split()[0] for row in rows if row[0].strip())


def _sample(text: TextIO, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
        rows.extend(islice(filter(any, reader), SAMPLE_ROWS))
    return rows


def _score(text: TextIO, separator: str) -> _Score:
    """Say how well a separator explains the first rows. `csv.Sniffer` is thrown by a title row."""
    rows = _sample(text, separator)
    pictures = sum(any(is_picture(raw(cell.strip())) for cell in row) for row in rows)
    divided = sum(len(row) > 1 for row in rows)
    return _Score(pictures, divided if 2 * divided >= len(rows) else 0)


def _spaced(
    rows: Callable[[], Iterator[Row]], options: SourceOptions, resolver: PathResolver
) -> Iterator[Row]:
    """Put together the paths and labels that hold spaces themselves."""

    def longer_path(row: Row) -> list[str]:
        end = next((at for at, cell in enumerate(row.cells) if is_picture(raw(cell))), 0)
        return row.cells[: end + 1] if end else []

    def with_whole_paths() -> Iterator[Row]:
        for row in resolver.looking_ahead(rows(), lambda row: [(" ".join(longer_path(row)), None)]):
            if (words := longer_path(row)) and resolver.exists(path := " ".join(words)):
                row = Row(row.line, [path, *row.cells[len(words) :]])
            yield row

    def lacks_path(row: Row) -> bool:
        return not (is_picture(raw(row.cells[0])) or resolver.exists(row.cells[0]))

    sample = list(islice(with_whole_paths(), SAMPLE_ROWS))
    above = list(takewhile(lacks_path, sample))
    listed = sample[len(above) :]
    if not listed or any(len(row.cells) > 2 for row in above):  # A header says what is a column.
        return with_whole_paths()
    end = (
        -1
        if all(len(row.cells) > 2 and is_split_word(raw(row.cells[-1])) for row in listed)
        else None
    )
    widths = Counter(len(row.cells) for row in islice(with_whole_paths(), len(above), None))
    numbers = all(_is_no_word(cell) for row in listed for cell in row.cells[1:end])
    chosen = options.label_column or options.keep_columns or options.group_column
    chosen = chosen or options.picture_column or options.target_column or options.split_column
    usual, uses = widths.most_common(1)[0]
    if (numbers or chosen) and usual > 2 and uses >= 0.9 * widths.total():
        return with_whole_paths()
    return (
        Row(line, [cells[0], " ".join(cells[1:end]), *(cells[end:] if end else ())])
        for line, cells, *_ in with_whole_paths()
    )
