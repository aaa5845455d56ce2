"""Finding a folder's four IDX files, under the names that they come in, or else its CSV files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._formats.digits.csv_files import SUFFIXES, open_csv_files
from recordsmith._formats.digits.idx import read_labels, read_pixels
from recordsmith._formats.digits.source import DigitSource, LazySplit
from recordsmith._text import printable, some

_NAME = re.compile(
    r"(?P<prefix>.*?)[-_.]?(?P<split>train|t10k|test)[-_](?P<kind>images|labels)"
    r"[-_.]idx\d[-_]ubyte(\.gz)?",
    re.IGNORECASE,
)
_DEPTH = 2  # torchvision's MNIST/raw

_Files = dict[tuple[str, str], Path]
"""The key is the split and the kind: images or labels."""


def open_folder(folder: Path, notice: Callable[[str], None]) -> DigitSource:
    tables = [
        path for path in _visible(folder) if path.suffix.lower() in SUFFIXES and path.is_file()
    ]
    if tables and not any(_idx_files(folder, _DEPTH)):
        return open_csv_files(tables, notice)
    home, prefix, files = _only_set(folder)
    if prefix.lower().startswith("emnist"):
        notice("EMNIST stores its pictures transposed; they are used as stored")
    parts = {}
    for split in ("train", "test"):
        images, labels = files.get((split, "images")), files.get((split, "labels"))
        if images and labels:
            values = read_labels(labels)
            parts[split] = LazySplit(values, partial(read_pixels, images, labels, len(values)))
        elif alone := images or labels:
            raise Error(
                f"{printable(str(alone))} has no file of {'labels' if images else 'images'} "
                "beside it. Add that file, or move this one away."
            )
    return DigitSource(prefix or (home.parent if home.name == "raw" else home).name, parts)


def _only_set(folder: Path) -> tuple[Path, str, _Files]:
    """Return the folder, the names' prefix and the files of the only data set in `folder`."""
    sets: defaultdict[tuple[Path, str], _Files] = defaultdict(dict)
    for home, match, path in _idx_files(folder, _DEPTH):
        split = "train" if match["split"].lower() == "train" else "test"
        # Names come sorted, so a file that is there unpacked too is read in that, quicker, form.
        sets[home, match["prefix"]].setdefault((split, match["kind"].lower()), path)
    if not sets:
        raise Error(
            f"{printable(str(folder))} holds no IDX files. Expected names such as "
            "train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz, or train.csv."
        )
    if len(sets) > 1:
        names = [str(home.relative_to(folder) / f"{prefix}*") for home, prefix in sets]
        raise Error(
            f"{printable(str(folder))} holds several data sets: {some(names, 20)}. "
            "Give a folder that holds the files of only one."
        )
    [((home, prefix), files)] = sets.items()
    return home, prefix, files


def _idx_files(folder: Path, depth: int) -> Iterator[tuple[Path, re.Match[str], Path]]:
    """Yield the IDX files in `folder`, or else below it, each with its data set's folder."""
    entries = _visible(folder)
    found = [
        (folder, match, path)
        for entry in entries
        if _NAME.fullmatch(entry.name)
        for path in (_visible(entry) if entry.is_dir() else [entry])
        if (match := _NAME.fullmatch(path.name))
    ]
    yield from found
    if depth and not found:
        for entry in filter(Path.is_dir, entries):
            yield from _idx_files(entry, depth - 1)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
