"""The synsets of ImageNet's validation pictures, from any of the three files that hold them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from recordsmith._catalog.context import Context
from recordsmith._catalog.names import base, parent, shown, text
from recordsmith._catalog.trees.listing import Listing, list_files
from recordsmith._errors import Error, import_extra, os_errors
from recordsmith._storage.files import DiskFile, Files
from recordsmith._storage.remote import SourcePath, without_dots
from recordsmith._text import counted

WHERE_LABELS_ARE = (
    "synset_labels.txt, Kaggle's LOC_val_solution.csv, or the devkit (ILSVRC2012_devkit_t12, as a "
    "folder or .tar.gz)"
)
_TRUTH, _META = "ILSVRC2012_validation_ground_truth.txt", "meta.mat"
_TABLES = ("synset_labels.txt", "LOC_val_solution.csv", _TRUTH)
_DEVKIT = "ILSVRC2012_devkit_t12"
_NUMBERED = re.compile(rb"ILSVRC2012_val_(\d+)\.\w+", re.IGNORECASE)
# Kaggle's table, the largest, has 3 MB.
_MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class LabelFile:
    """The content of a file of labels, and of the `meta.mat` beside it if there is one."""

    title: str
    table: bytes
    meta: bytes | None

    def synsets(self, names: Sequence[bytes], context: Context) -> list[bytes]:
        """Return the synset of each base name. The names are in path order."""
        try:
            lines = self.table.decode("utf-8-sig").rstrip().splitlines()
        except UnicodeDecodeError:
            raise Error(f"{self.title} is not UTF-8 text. Give {WHERE_LABELS_ARE}.") from None
        for at, start in enumerate(lines[:10]):
            if "predictionstring" in start.lower():
                return self._by_id(lines[at:], names)
        words = [line.strip() for line in lines]
        for line, word in enumerate(words, 1):
            if not re.fullmatch(r"[\w.-]+", word):
                raise Error(
                    f"{self.title}, line {line}: expected one synset, found '{shown(word[:60])}'. "
                    f"Give {WHERE_LABELS_ARE}."
                )
        if words and words[0].isdecimal():
            words = self._through_meta(words)
        return [words[line - 1].encode() for line in self._lines(names, len(words), context)]

    def _by_id(self, lines: Sequence[str], names: Sequence[bytes]) -> list[bytes]:
        """Read Kaggle's table, in which each label follows its picture's id."""
        try:
            table = csv.reader(lines[1:], delimiter=max(",;\t", key=lines[0].count))
            pairs = [pair for row in table for pair in pairwise(row) if pair[1].strip()]
        except csv.Error as error:
            raise Error(f"{self.title} is damaged: {shown(error)}") from None
        synsets = {left.strip().encode(): right.split()[0].encode() for left, right in pairs}
        ids = [name.rpartition(b".")[0] for name in names]
        if missing := [each for each in ids if each not in synsets]:
            raise self._uncovered(missing)
        return [synsets[each] for each in ids]

    def _through_meta(self, ids: Sequence[str]) -> list[str]:
        if self.meta is None:
            raise Error(
                f"{self.title} holds the devkit's class ids, which are not in the order of the "
                f"synsets. Put the devkit's {_META} beside it."
            )
        matlab = import_extra("scipy.io", "devkit", f"reading the devkit's {_META}")
        try:
            entries = matlab.loadmat(io.BytesIO(self.meta), squeeze_me=True)["synsets"]
            synsets = {str(int(each["ILSVRC2012_ID"])): str(each["WNID"]) for each in entries}
        except Exception as error:  # SciPy raises many kinds on a damaged file.
            raise Error(
                f"the {_META} beside {self.title} is damaged, or not that of the 2012 devkit: "
                f"{shown(error)}"
            ) from None
        for line, each in enumerate(ids, 1):
            if each not in synsets:
                raise Error(f"{self.title}, line {line}: {_META} has no class {shown(each)}")
        return [synsets[each] for each in ids]

    def _lines(self, names: Sequence[bytes], count: int, context: Context) -> Sequence[int]:
        """Find each picture's line by the number in its name, so that a gap shifts no label."""
        matches = [_NUMBERED.fullmatch(name) for name in names]
        if any(matches):
            lines = [int(match[1]) if match else 0 for match in matches]
            pairs = zip(names, lines, strict=True)
            if missing := [name for name, line in pairs if not 1 <= line <= count]:
                raise self._uncovered(missing)
            return lines
        if len(names) != count:
            raise Error(
                f"{self.title} has {counted(count, 'line')} for {counted(len(names), 'picture')}, "
                "whose names are not like ILSVRC2012_val_00000001.JPEG, so the two cannot be "
                "matched. Put the pictures into synset folders."
            )
        context.remark(f"The lines of {self.title} are matched to the pictures in path order")
        return range(1, count + 1)

    def _uncovered(self, names: Sequence[bytes]) -> Error:
        return Error(
            f"{self.title} has no label for {counted(len(names), 'picture')}, such as "
            f"{shown(names[0])}. Get the whole file, or move those pictures away."
        )


def load_labels(path: SourcePath, context: Context) -> LabelFile:
    if path.is_dir() or path.name.lower().endswith((".tar", ".gz", ".tgz", ".zip")):
        if labels := _labels_in(list_files(path, context)):
            return labels
        raise Error(f"{shown(path)} holds no validation labels. Give {WHERE_LABELS_ARE}.")
    table = path.with_name(_TRUTH) if path.name == _META else path
    meta = path.with_name(_META)
    return LabelFile(shown(table), _content(table), _content(meta) if meta.is_file() else None)


def find_labels(listing: Listing, beside: bool, context: Context) -> LabelFile | None:
    """Look for labels in the source and, if it is part of a download, in the folders above."""
    if labels := _labels_in(listing):
        return labels
    for folder in _search_folders(listing.path, beside):
        for name in (*_TABLES, _DEVKIT, _DEVKIT + ".tar.gz"):
            if found := sorted(each.name for each in folder.glob("*" + name)):
                return load_labels(folder / found[-1], context)
    return None


def _search_folders(source: SourcePath, beside: bool) -> Iterator[SourcePath]:
    path = without_dots(source.absolute())
    if path.is_dir():
        yield path
    if beside or not path.is_dir():
        yield (path := path.parent)
    while path.name in ("CLS-LOC", "Data", "ILSVRC"):
        yield (path := path.parent)


def _labels_in(listing: Listing) -> LabelFile | None:
    rows = {name: row for row, name in enumerate(listing.others.names.tolist())}
    for ending in _TABLES:
        if found := [name for name in rows if base(name).endswith(ending.encode())]:
            name = min(found, key=len)
            title = shown(listing.path / text(name))
            meta = rows.get(parent(name) + _META.encode())
            return LabelFile(
                title,
                _member(listing.others, rows[name], title),
                None if meta is None else _member(listing.others, meta, _META),
            )
    return None


def _member(files: Files, row: int, title: str) -> bytes:
    _check_size(files.sizes[row], title)
    return next(files[row : row + 1].read())


def _content(path: SourcePath) -> bytes:
    with os_errors(f"read {shown(path)}"):
        _check_size(DiskFile.at(path).size, shown(path))
        return path.read_bytes()


def _check_size(size: int, title: str) -> None:
    if size > _MAX_BYTES:
        raise Error(f"{title} is far too large to hold labels. Give {WHERE_LABELS_ARE}.")
