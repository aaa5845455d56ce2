"""Finding the files in and beside a source that may hold its splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import JUST_PICTURES, base, parent, raw, stem, suffix
from recordsmith._catalog.split_files.contents import (
    BINARIES,
    TEXTS,
    has_digit,
    is_named_as_splits,
    lies_among_splits,
    tokens_in,
)
from recordsmith._catalog.split_files.pictures import PictureNames
from recordsmith._catalog.splits import split_in
from recordsmith._catalog.tables.files import is_list
from recordsmith._catalog.trees.listing import Listing, archive_at, list_unselected, list_whole
from recordsmith._catalog.trees.resolver import open_tree
from recordsmith._catalog.trees.selection import Selection
from recordsmith._errors import Error
from recordsmith._storage.files import FileLocation, Files
from recordsmith._storage.remote import SourcePath, source_path, without_dots
from recordsmith._storage.whole import MAX_SIDECAR_BYTES

_DOCUMENTS = (".json", ".xml", ".yaml", ".yml")
_PART_OF_A_SET = re.compile(JUST_PICTURES.pattern + rb"|jpe?g|png|tiff?", re.IGNORECASE)
"""A folder of such a name holds only the pictures of the data set above it."""
_FOLDER_OF_LISTS = re.compile(
    rb"(?:meta|lists|labels|annotations|splits?|partitions|ImageSets(?:/Main|/Segmentation)?)/",
    re.IGNORECASE,
)
_MOST_ALIKE = 40
"""More files of one suffix in a folder, or more folders with files, are one for each picture."""


def list_of_one_split(context: Context) -> bytes | None:
    """Return the name of the source or its annotations, if that is a file such as `train.csv`."""
    for typed in context.options.source, context.options.annotations:
        if isinstance(typed, str | PathLike):
            path = source_path(typed)
            if split_in(raw(path.name)) and _is_document(path):
                return raw(path.name)
    return None


def _is_document(path: SourcePath) -> bool:
    return is_list(path) or (path.suffix.lower() in _DOCUMENTS and not path.is_dir())


def listing_of(path: SourcePath, context: Context) -> Listing | None:
    """Return all files of a source that is a folder or an archive."""
    if _is_document(path) or not (path.exists() or archive_at(path)):
        return None
    return list_unselected(path, context)


def files_near(
    path: SourcePath, listing: Listing | None, pictures: Files, context: Context
) -> tuple[dict[bytes, Files], set[bytes]]:
    """Find the files of `TEXTS` and `BINARIES` near a source, and say which of them are distant.

    Those in the source, or beside a list or an `images/`, are its own. A distant one lies beside
    another kind of source, or in a `meta/` beside any, and may be another data set's. It is opened
    only if its name suggests splits, and counts only if it lists the source's pictures.
    """
    path = without_dots(path.absolute()) if path.name in ("", "..") else path
    own_names = (raw(path.name), listing.wrapper[:-1]) if listing else ()
    is_part = _is_document(path) or any(map(_PART_OF_A_SET.fullmatch, own_names))
    excludes = Selection((), context.options.exclude).excludes

    def is_close(name: bytes) -> bool:
        return is_part and not parent(name)

    def is_wanted(name: bytes) -> bool:
        # Stanford Cars flags its test pictures in `cars_annos.mat`.
        may_divide = is_named_as_splits(name) or name.endswith(b"annos.mat")
        return is_close(name) or may_divide or split_in(base(name)) == "train"

    files: dict[bytes, Files] = {}
    # Above a bucket's folder there may be no right to look, and ids recur beside a `train/`.
    if is_part or (listing and isinstance(path, Path) and not split_in(raw(path.name))):
        files = _files_in(path.parent, is_wanted, context)
        files.pop(raw(path.name), None)
    if listing is None and is_part and path.parent.name.lower() == "annotations":
        files |= _files_in(path.parent.parent, lambda name: not parent(name), context)
    if distant := {name for name in files if not is_close(name)}:
        top = base(pictures.root[:-1]) + b"/" if path.is_dir() else b""
        known = PictureNames(Spans.of_strings([top + name for name in pictures.names.tolist()]))
        for name in sorted(distant):
            file = files.pop(name)
            with suppress(Error, OSError):
                content = file.content(0) if file.sizes[0] <= MAX_SIDECAR_BYTES else b""
                if known.are_subject_of(tokens_in(name, content)):
                    files[name] = file
    inside = _of_known_kinds(listing.others) if listing else {}
    files = {name: file for name, file in (files | inside).items() if not excludes(name)}
    return files, distant - inside.keys()


def _files_in(
    folder: SourcePath, is_wanted: Callable[[bytes], bool], context: Context
) -> dict[bytes, Files]:
    """Find files that lie directly in a folder or its `meta/`. It may be too large to walk."""
    if folder.is_dir() and (tree := open_tree(folder, context)):
        names = tree.names(b"")
        for name in names:  # The list grows, so a folder of lists within another is entered too.
            if _FOLDER_OF_LISTS.fullmatch(aside := name + b"/"):
                names += (aside + inner for inner in tree.names(aside))
        found = ((name, tree.find(name)) for name in filter(is_wanted, _without_sidecars(names)))
        return {
            name: Files(tree.root, (), Spans.of_string(name), np.array([location], np.int64))
            for name, location in found
            if isinstance(location, FileLocation)
        }
    if not (inside := archive_at(folder)) or is_list(inside[0]):
        return {}
    archive, typed = list_whole(inside[0], context), (inside[1] + b"/").lstrip(b"/")
    return {
        name: file
        for whole, file in _of_known_kinds(archive.others).items()
        for top in (typed, archive.wrapper + typed)
        if whole.startswith(top) and is_wanted(name := whole.removeprefix(top))
        if not parent(name) or _FOLDER_OF_LISTS.fullmatch(parent(name))
    }


def _of_known_kinds(files: Files) -> dict[bytes, Files]:
    names = files.names.tolist()
    kept = set(_without_sidecars(names))
    return {name: files[row : row + 1] for row, name in enumerate(names) if name in kept}


def _without_sidecars(names: Iterable[bytes]) -> Iterator[bytes]:
    """Pick the `TEXTS` and `BINARIES`, but not the many that each describe a picture."""
    alike = defaultdict(list)
    for name in names:
        if (ending := suffix(name)) in TEXTS + BINARIES:
            alike[parent(name), ending].append(name)
    siblings = Counter((parent(folder[:-1]), ending) for folder, ending in alike)
    for (folder, ending), own in alike.items():
        is_aside = not folder or lies_among_splits(folder)
        if not is_aside and siblings[parent(folder[:-1]), ending] > _MOST_ALIKE:
            continue
        if len(own) > _MOST_ALIKE and not lies_among_splits(folder):
            own = [name for name in own if not has_digit(base(name))]
            own = [name for name in own if is_named_as_splits(name) or stem(name) == b"train"]
        yield from (name for name in own if not base(name).startswith(b"."))
