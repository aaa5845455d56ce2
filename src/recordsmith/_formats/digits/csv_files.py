"""CSV files as Kaggle has them: each row is a label and the pixels of a square picture."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np

from recordsmith._arrays import Bytes, Ints
from recordsmith._catalog.names import raw
from recordsmith._catalog.splits import rank, split_in
from recordsmith._errors import Error, os_errors
from recordsmith._formats.digits.source import MAX_LABEL, Digits, DigitSource, LazySplit
from recordsmith._text import counted, printable, some

SUFFIXES = (".csv", ".tsv")

# The word stands alone, or starts with the capital of a name such as mnistTest.
_SPLIT_WORD = re.compile(
    r"[-_. ]?(?:(?<![A-Za-z])|(?<=[a-z])(?=T))(?i:(train|test|t10k)(?:ing|set|data)?)(?![a-z])"
)

_SEPARATORS = ",;\t|"
_FEWEST_PIXELS = 4
_NEARLY_ALL = 0.99
_CLEAR_CONTRAST = 3
"""Untitled labels must stand out by so many bits more, which one or two rows may fail to do."""
_LABEL_TITLE = re.compile(r"(label|class|target|digit|category|y)(e?s|[ _]?id)?", re.IGNORECASE)
_ROW_NUMBER_TITLE = re.compile(r"|unnamed: \d+|(image|row)?[ _]?(id|index)", re.IGNORECASE)


def open_csv(path: Path) -> DigitSource:
    try:
        return _source({path: _read_pixel_rows(path)})
    except _NoLabelsError as error:
        raise Error(f"{error}. Give a file with labels, such as train.csv.") from None


def open_csv_files(paths: list[Path], notice: Callable[[str], None]) -> DigitSource:
    """Read the CSV files of one folder. A file that holds no labelled digits gets a notice."""
    found: dict[str, dict[Path, Digits]] = defaultdict(dict)
    for path in paths:
        try:
            digits = _read_pixel_rows(path)
        except (_NoLabelsError, _NoPixelsError) as error:
            if isinstance(error, _NoPixelsError) and _named_split(path):
                raise
            notice(f"{error}, so the file is left out")
        else:
            found[_named_split(path) or "train"][path] = digits
    folder, chosen = printable(str(paths[0].parent)), {}
    if not found:
        raise Error(f"{folder} holds no IDX files, and no CSV file with labels and pixels")
    for split, files in found.items():
        path, *rivals = files
        if rivals:
            names = some([each.name for each in (path, *rivals)])
            raise Error(
                f"{folder} holds several files for {split}: {names}. Give one of them as the "
                "source, or move the others away."
            )
        chosen[path] = files[path]
    if len({digits.pixels.shape[1:] for digits in chosen.values()}) > 1:
        names = " and ".join(printable(path.name) for path in chosen)
        raise Error(f"{names} in {folder} hold pictures of different sizes. Give one of them.")
    return _source(chosen)


def _named_split(path: Path) -> str | None:
    words = _SPLIT_WORD.findall(path.stem)
    if not words:
        return split_in(raw(path.stem))
    return "train" if words[-1].lower() == "train" else "test"


def _source(files: Mapping[Path, Digits]) -> DigitSource:
    paths = {_named_split(path) or "train": path for path in files}
    first = paths.get("train") or paths.get("test") or next(iter(paths.values()))
    parts = {split: _held(files[paths[split]]) for split in sorted(paths, key=rank)}
    return DigitSource(_SPLIT_WORD.sub("", first.stem) or first.parent.name, parts)


def _held(digits: Digits) -> LazySplit:
    return LazySplit(digits.labels, lambda count: digits.pixels[:count])


class _NoPixelsError(Error):
    """The file is not a table of pixels."""


class _NoLabelsError(Error):
    """The file holds pixels alone, as a competition's test set does."""


@dataclass(frozen=True)
class _PixelColumns:
    """Where a row has its label and, in order, its pixels."""

    label: int
    pixels: Sequence[int]
    label_has_title: bool


def _read_pixel_rows(path: Path) -> Digits:
    shown = printable(str(path))
    rows = _rows(path, shown)
    first_line, first = next(rows)
    titled = _is_header(first)
    width = len(first)
    while not first[width - 1].strip():  # A separator may end each line.
        width -= 1
    columns = _find_columns(first[:width] if titled else None, width, f"{shown}, line {first_line}")
    pixel_cells, pixel = itemgetter(*columns.pixels), cache(lambda cell: _whole(cell, 255))
    pixels, labels = bytearray(), []
    for line, cells in rows if titled else chain([(first_line, first)], rows):
        if len(cells) < width or "".join(cells[width:]).strip():
            found = counted(len(cells), "cell")
            raise Error(f"{shown}, line {line}: the row has {found}, but the first has {width:,}")
        try:
            labels.append(_whole(cells[columns.label], MAX_LABEL))
            pixels += bytes(map(pixel, pixel_cells(cells)))
        except ValueError:
            raise Error(f"{shown}, line {line}, {_bad_cell(cells, columns)}") from None
    if not labels:
        raise Error(f"{shown} has a header, but no rows")
    side = math.isqrt(len(columns.pixels))
    digits = Digits(np.frombuffer(pixels, np.uint8).reshape(-1, side, side), np.array(labels))
    if not columns.label_has_title:
        _refuse_labels_last(digits, shown)
    return digits


def _refuse_labels_last(digits: Digits, shown: str) -> None:
    """Raise unless the rows' last cells look more like a corner's pixels than their first do."""
    count, side, _ = digits.pixels.shape
    cells = digits.pixels.reshape(count, -1)
    is_black = np.mean(digits.labels == 0) >= _NEARLY_ALL
    first = 0 if is_black else _contrast(digits.labels, cells[:, [0, side - 1]])
    last = _contrast(cells[:, -1], cells[:, [-2, -1 - side]])
    if last > max(first - _CLEAR_CONTRAST, 0):
        raise Error(
            f"the first cells of the rows of {shown} may be pixels, so its labels may be in "
            "the last. Add a header in which their column is titled label."
        )


def _contrast(corners: Ints | Bytes, neighbours: Bytes) -> int:
    """Add up the bits of each corner's distance from the nearer of its two neighbours.

    A pixel is much like the one beside it, or the one above or below, and a label is not.
    """
    distances = np.abs(corners.astype(np.int64)[:, None] - neighbours).min(axis=1)
    return int(np.frexp(distances)[1].sum())


def _rows(path: Path, shown: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the table's rows with their line numbers, but no empty row, nor a title above it."""
    with (
        os_errors(f"read {shown}"),
        path.open(encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        separator = None
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise _NoPixelsError(f"{shown}, line {number}: this is not text. Save it as UTF-8.")
            try:
                cells = _cells(line, separator or _separator(line))
            except csv.Error as error:
                raise _NoPixelsError(f"{shown}, line {number}: {error}") from None
            if not separator and _starts_table(cells):
                separator = _separator(line)
            if separator and any(map(str.strip, cells)):
                yield number, cells
    if not separator:
        raise _NoPixelsError(f"{shown} holds no rows of pixels")


def _separator(line: str) -> str:
    """Choose a line's commonest separator, or a space if it has no other."""
    commonest = max(_SEPARATORS, key=line.count)
    return commonest if commonest in line.strip() else " "


def _cells(line: str, separator: str) -> list[str]:
    text = line.strip() if separator == " " else line
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


def _starts_table(cells: Sequence[str]) -> bool:
    """Tell a row of pixels or their titles, which have digits in them, from a heading."""
    if len(cells) > 1 and all(map(str.isdecimal, cells)):
        return True  # A row that is too short is an error, and no heading.
    with_digits = sum(bool(re.search(r"\d", cell)) for cell in cells)
    return with_digits >= _FEWEST_PIXELS and 2 * with_digits > sum(map(bool, cells))


def _is_header(cells: Sequence[str]) -> bool:
    """Tell whether a row is mostly words, has a label's title, or counts up as pandas's does."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    words = [cell for cell in filled if not re.fullmatch(r"[-+.,\deE]+", cell)]
    numbers = [cell for cell in filled if cell.isdecimal()]
    counting = any(numbers == [str(start + n) for n in range(len(numbers))] for start in (0, 1))
    return (
        2 * len(words) > len(filled)
        or any(map(_LABEL_TITLE.fullmatch, words))
        or (counting and len(numbers) >= 64)
    )


def _find_columns(titles: Sequence[str] | None, width: int, where: str) -> _PixelColumns:
    numbered, worded = list(range(width)), []
    if titles:
        titles = [title.strip() for title in titles]
        used = [at for at in numbered if not _ROW_NUMBER_TITLE.fullmatch(titles[at])]
        numbers = {at: re.findall(r"\d{1,9}", titles[at]) for at in used}
        numbered = [at for at in used if numbers[at]]
        worded = [at for at in used if not numbers[at]]
        worded = [at for at in worded if _LABEL_TITLE.fullmatch(titles[at])] or worded
        if worded and all(len(numbers[at]) == 1 for at in numbered):
            numbered.sort(key=lambda at: int(numbers[at][0]))  # pixel10 may precede pixel2.
    if not worded and _is_square(len(numbered) - 1):
        return _PixelColumns(numbered[0], numbered[1:], label_has_title=False)
    if not _is_square(len(numbered)):
        raise _NoPixelsError(
            f"{where}: expected a label and a square number of pixels, such as 784, "
            f"but found {counted(width, 'cell')}"
        )
    if not worded:
        raise _NoLabelsError(f"{where}: the rows have {len(numbered):,} pixels, but no label")
    if titles and len(worded) > 1:
        raise Error(
            f"{where}: the label could be any of {some([titles[at] for at in worded])}. "
            "Title one column label, and no other."
        )
    return _PixelColumns(worded[0], numbered, label_has_title=True)


def _is_square(count: int) -> bool:
    return count >= _FEWEST_PIXELS and math.isqrt(count) ** 2 == count


def _whole(cell: str, most: int) -> int:
    """Read a number such as 7, 7.0 or 7e+00. A comma may stand for the point before one zero."""
    number = float(re.sub(r",0$|,00$", "", cell))
    if not (0 <= number <= most and number.is_integer()):
        raise ValueError(cell)
    return int(number)


def _bad_cell(cells: Sequence[str], columns: _PixelColumns) -> str:
    for at in (columns.label, *columns.pixels):
        what, most = ("a label", MAX_LABEL) if at == columns.label else ("a pixel", 255)
        try:
            _whole(cells[at], most)
        except ValueError:
            break
    return f"column {at + 1}: {what} is a whole number from 0 to {most:,}, not {cells[at][:40]!r}"
