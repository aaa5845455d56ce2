"""From what the user names (a folder, files, globs) to splits of record files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from recordsmith._dataset import offsets
from recordsmith._dataset.file import ArrayFile, ManifestListing, RecordFile
from recordsmith._dataset.manifest import MANIFEST, PRIVATE, FileEntry, Manifest
from recordsmith._errors import Error, UsageError
from recordsmith._storage import PathLike, StoragePath, storage_path
from recordsmith._text import counted, some
from recordsmith._tfrecord.sniff import NotRecordsError, sniff

Paths = PathLike | Iterable[PathLike]

_SHARD = re.compile(r"(.*?)(\d+)-of-(\d{1,7})(\D.*|)", re.DOTALL)
_RECORD_NAME = re.compile(r"(\.(tfr|tfrec|tfrecords?|records?)(\.gz|\.z)?|\d-of-\d+(\.gz)?)$", re.I)
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|test|eval|dev|validation|valid|val)(?![a-z])")


@dataclass(frozen=True)
class FileSet:
    """Record files by split. Nothing here has been read yet, and listed files may be missing."""

    shown: str
    splits: Mapping[str, Sequence[RecordFile]]
    manifest: Manifest | None = None
    """If all the files are listed in one. Then the splits are among its own."""
    gaps: Sequence[tuple[str, str]] = ()
    """For each `-of-` series that lacks files, the first one's name and a sentence."""
    ignored: Sequence[str] = ()
    """Files in the folder or glob that hold no records."""

    @property
    def files(self) -> list[RecordFile]:
        return [file for files in self.splits.values() for file in files]

    def choose(self, name: str | None) -> str:
        """Check a split's name, which may be left out if there is only one."""
        names = list(self.splits)
        if name is None and len(names) > 1:
            raise Error(f"{self.shown} has the splits {some(names, 20)}; choose one with split=")
        if name is not None and name not in names:
            raise Error(f"{self.shown} has no split {name!r}; it has {some(names, 20)}")
        return name or names[0]

    def one_or_all(self, name: str | None = None) -> list[str]:
        return (
            [self.choose(name)] if name else sorted(self.splits, key=lambda each: each != "train")
        )

    def require_records(self) -> None:
        if any(isinstance(file, ArrayFile) for file in self.files):
            raise Error(f"{self.shown} holds arrays, not records; read them with np.memmap")


def as_list(given: Paths) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def locate(given: Paths, exclude: StoragePath | None = None) -> FileSet:
    """A folder has splits, by its manifest or by its files' names. Other files are one split."""
    if not (paths := [storage_path(path) for path in as_list(given)]):
        raise UsageError("no path was given")
    shown = some(list(map(str, paths)), 3)
    if len(paths) == 1 and paths[0].name == MANIFEST:
        paths = [paths[0].parent]
    if len(paths) == 1 and (manifest := Manifest.load(paths[0])):
        return FileSet(shown, _listed_splits(paths[0], manifest), manifest)

    found: list[tuple[str, StoragePath, int]] = []
    ignored: list[str] = []
    for path in paths:
        if (size := path.size()) is not None:
            found.append((path.name, path, size))
            continue
        before = len(found)
        for name, member, size in _members(path, exclude):
            if _holds_records(member, size):
                found.append((name, member, size))
            else:
                ignored.append(str(member))
        if len(found) == before:
            raise Error(f"no record files in {path}" + (f", only {some(ignored)}" * bool(ignored)))

    gaps = tuple(_gaps([path for _, path, _ in found], explicit=len(paths) == len(found) == 1))
    if listed := _as_listed(found):
        return FileSet(shown, *listed, gaps, ignored)
    splits = defaultdict(list)
    words = [_SPLIT_WORD.findall(name.lower()) for name, _, _ in found]
    by_name = len(paths) == 1 and bool(paths[0].children())
    for word, (_, path, size) in zip(words, found, strict=True):
        split = (word[-1] if word else "other") if by_name and any(words) else "train"
        splits[split].append(RecordFile(path, size))
    return FileSet(shown, dict(splits), None, gaps, ignored)


def _listed_splits(folder: StoragePath, manifest: Manifest) -> dict[str, list[RecordFile]]:
    sizes = cache(lambda parent: parent.children())
    return {
        name: [
            _listed(folder, manifest, entry, sizes(path.parent).get(path.name))
            for entry in split.files
            for path in [folder / entry.name]
        ]
        for name, split in manifest.splits.items()
    }


def _listed(
    folder: StoragePath, manifest: Manifest, entry: FileEntry, size: int | None
) -> RecordFile:
    listing = ManifestListing(entry, manifest.compression, folder / offsets.FOLDER / entry.hash)
    return (RecordFile if manifest.tfrecord else ArrayFile)(folder / entry.name, size, listing)


def _members(
    path: StoragePath, exclude: StoragePath | None
) -> Iterator[tuple[str, StoragePath, int]]:
    """The files under a folder, or those that a glob matches, each once, with a relative name."""
    if not (matches := [path] if path.children() else path.glob()):
        raise Error(f"no such file or folder: {path}")
    walked = {exclude.resolved()} if exclude else set()
    seen, real = set(), cache(lambda folder: folder.resolved())
    for match in matches:
        size = match.size()
        for found in _walk(match, "", walked) if size is None else [(match.name, match, size)]:
            if (where := (real(found[1].parent), found[1].name)) not in seen:
                seen.add(where)
                yield found


def _walk(
    folder: StoragePath, prefix: str, walked: set[StoragePath]
) -> Iterator[tuple[str, StoragePath, int]]:
    if folder.resolved() in walked:
        return
    walked.add(folder.resolved())
    children = folder.children()
    if PRIVATE in children and MANIFEST not in children:
        raise Error(
            f"{folder} is unfinished: it has no {MANIFEST}. "
            "Run the same build command again to finish it."
        )
    for name in sorted(children, key=os.fsencode):
        if name.startswith("."):
            continue
        if (size := children[name]) is not None:
            yield prefix + name, folder / name, size
        else:
            yield from _walk(folder / name, f"{prefix}{name}/", walked)


def _holds_records(path: StoragePath, size: int) -> bool:
    """A file named like a record file is never passed over, so that damage cannot hide it."""
    if _RECORD_NAME.search(path.name):
        return True
    try:
        return size > 0 and sniff(path, size)[1]
    except NotRecordsError:
        return False


def _as_listed(
    found: list[tuple[str, StoragePath, int]],
) -> tuple[dict[str, list[RecordFile]], Manifest] | None:
    """The files with their manifest, if they all belong to one split of a data set of ours."""
    first = found[0][1]
    for folder in (first.parent, first.parent.parent):
        try:
            manifest = Manifest.load(folder)
        except Error:  # the user named the files, not this
            continue
        for name, split in manifest.splits.items() if manifest else ():
            entries = {folder / entry.name: entry for entry in split.files}
            if manifest and all(path in entries for _, path, _ in found):
                files = [_listed(folder, manifest, entries[p], n) for _, p, n in found]
                return {name: files}, manifest
    return None


def _gaps(paths: list[StoragePath], explicit: bool) -> Iterator[tuple[str, str]]:
    series: dict[tuple[StoragePath, str, str, str], dict[int, int]] = defaultdict(dict)
    for path in () if explicit else paths:
        if match := _SHARD.fullmatch(path.name):
            series[path.parent, match[1], match[3], match[4]][int(match[2])] = len(match[2])
    for (folder, start, total, end), present in series.items():
        first = int(int(total) in present and 0 not in present)  # some writers count from 1
        digits, there = min(present.values()), folder.children()
        left_out = (n for n in range(first, first + int(total)) if n not in present)
        names = (f"{start}{n:0{digits}}-of-{total}{end}" for n in left_out)
        if absent := [name for name in names if name not in there]:
            others = f", as are {counted(len(absent) - 1, 'more shard')}" * (len(absent) > 1)
            yield absent[0], f"the shard is missing{others}"
