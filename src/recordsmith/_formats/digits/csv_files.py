"""Which CSV files of pixels make up which split."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._formats.digits.pixel_rows import NoLabelsError, NoPixelsError, read_pixel_rows
from recordsmith._formats.digits.source import Digits, DigitSource, LazySplit
from recordsmith._text import printable, some

SUFFIXES = (".csv", ".tsv")

# The word stands alone, or starts with the capital of a name such as mnistTest.
_SPLIT_WORD = re.compile(
    r"[-_. ]?(?:(?<![A-Za-z])|(?<=[a-z])(?=T))(?i:(train|test|t10k)(?:ing|set|data)?)(?![a-z])"
)


def open_csv(path: Path) -> DigitSource:
    try:
        return _source({path: read_pixel_rows(path)})
    except NoLabelsError as error:
        raise Error(f"{error}. Give a file with labels, such as train.csv.") from None


def open_csv_files(paths: list[Path], notice: Callable[[str], None]) -> DigitSource:
    """Read the CSV files of one folder. Each that holds no labelled digits gets a notice."""
    found: dict[str, dict[Path, Digits]] = defaultdict(dict)
    for path in paths:
        try:
            digits = read_pixel_rows(path)
        except (NoLabelsError, NoPixelsError) as error:
            if isinstance(error, NoPixelsError) and _named_split(path):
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
        return None
    return "train" if words[-1].lower() == "train" else "test"


def _source(files: Mapping[Path, Digits]) -> DigitSource:
    paths = {_named_split(path) or "train": path for path in files}
    paths = dict(sorted(paths.items(), reverse=True))  # This puts train first.
    first = next(iter(paths.values()))
    parts = {split: _held(files[path]) for split, path in paths.items()}
    return DigitSource(_SPLIT_WORD.sub("", first.stem) or first.parent.name, parts)


def _held(digits: Digits) -> LazySplit:
    return LazySplit(digits.labels, lambda count: digits.pixels[:count])
