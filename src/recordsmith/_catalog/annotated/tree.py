"""The files of an annotated source: its pictures, and the files that may describe them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.annotated.finder import PictureFinder
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Changes
from recordsmith._catalog.names import parent, shown, suffix
from recordsmith._catalog.trees.listing import Listing, list_project
from recordsmith._catalog.trees.lookup import within_archive
from recordsmith._catalog.trees.selection import Selection, literal
from recordsmith._errors import os_errors
from recordsmith._storage.files import DiskFile, FileLocation, Files
from recordsmith._storage.remote import (
    SourcePath,
    name_within,
    source_path,
    started_from,
    without_dots,
)
from recordsmith._storage.system import path_text

_DOCUMENTS = (".json", ".xml", ".csv", ".tsv", ".txt", ".yaml", ".yml", ".xlsx")


@dataclass(frozen=True)
class Tree:
    context: Context
    whole: Listing
    listing: Listing
    """This is what `--include` and `--exclude` leave."""
    chosen: Files
    """Annotations are taken from these files. Any other may still name classes or splits."""
    is_named: bool = False
    """The user has said where the annotations are."""
    reads_predictions: bool = False

    @classmethod
    def open(cls, source: SourcePath, annotations: str | None, context: Context) -> Self:
        pictures, given = source, None if annotations is None else source_path(annotations)
        if root := context.options.root:
            pictures, given = source_path(root), given or source
        elif source.suffix.lower() in _DOCUMENTS and not source.is_dir():
            pictures, given = source.parent, given or source
            if pictures.absolute().name.lower() == "annotations":  # This is COCO's and VOC's way.
                pictures = without_dots(pictures / "..")
        whole, listing = list_project(pictures, context)
        tree = cls(context, whole, listing, listing.others)
        if given is None:
            return tree
        return replace(tree, chosen=tree.files_at(given)[1], is_named=True)

    @cached_property
    def finder(self) -> PictureFinder:
        faulty = [fault.name for fault in self.whole.faults if suffix(fault.name)]
        names, folders = [*self.whole.pictures.names.tolist(), *faulty], self.whole.folders
        filled = {*map(parent, names + self.whole.others.names.tolist())}
        empty = folders - filled - {parent(folder[:-1]) for folder in folders}
        return PictureFinder(names, self.admits, empty)

    def admits(self, picture: bytes) -> bool:
        return not self._selection or self._selection.admits(picture)

    def excludes(self, name: bytes) -> bool:
        return self._selection.excludes(name)

    def excluding(self, names: Iterable[bytes]) -> Changes:
        """Return the change that leaves out just these files."""
        globs = (literal(name) if parent(name) else f"./{literal(name)}" for name in names)
        return self.context.excluding(*sorted(globs))

    def naming(self, name: bytes) -> Changes:
        """Return the change that reads only this file or folder of annotations."""
        path = self.listing.path_of(name) if not self.context.split else path_text(name or b".")
        return {"annotations": path}

    @property
    def is_partly_chosen(self) -> bool:
        """The user has named only some of the source's annotations."""
        return len(self.chosen) < len(self.listing.others)

    @property
    def encoding(self) -> str | None:
        return self.context.options.encoding

    def documents(self, *suffixes: bytes) -> dict[bytes, Files]:
        """Map the name of each chosen file with one of these suffixes to its table of one row."""
        return dict(_rows(self.chosen, suffixes))

    def side_files(self, *suffixes: bytes) -> dict[bytes, Files]:
        return dict(_rows(self.listing.others, suffixes)) | self.documents(*suffixes)

    def files_at(self, path: SourcePath) -> tuple[Files, Files]:
        """Return the pictures and the other files at a path, in the source or outside it."""
        top, wrapper = without_dots(self.listing.path.absolute()), self.listing.wrapper
        for place in without_dots(path.absolute()), started_from(top, path):
            if (name := name_within(place, top)) is not None:
                inside = b"/" + (name + b"/").removeprefix(wrapper) if name else b"/"
                found = _under(self.whole.pictures, inside), _under(self.listing.others, inside)
                if any(map(len, found)):
                    return found
            if path.exists():
                break
        if path.suffix.lower() in _DOCUMENTS and not path.is_dir():
            return self.listing.pictures[:0], self._one_file(path)
        options = replace(self.context.options, include=(), exclude=())
        whole, _ = list_project(path, replace(self.context, options=options))
        kept = [not self.excludes(name) for name in whole.others.names.tolist()]
        return whole.pictures, whole.others[np.flatnonzero(kept)]

    def _one_file(self, path: SourcePath) -> Files:
        if not path.exists() and (inside := within_archive(path, self.context)):
            return inside[0].require(inside[1])
        with os_errors(f"read {shown(path)}"):
            file = DiskFile.at(path)
        name, location = os.fsencode(path.name), FileLocation(file.size, file.mtime)
        folder = file.path.removesuffix(name)
        return Files(folder, (), Spans.of_string(name), np.array([location], np.int64))

    @cached_property
    def _selection(self) -> Selection:
        return Selection(self.context.options.include, self.context.options.exclude)


def _rows(files: Files, suffixes: tuple[bytes, ...]) -> Iterator[tuple[bytes, Files]]:
    for row, name in enumerate(files.names.tolist()):
        if suffix(name) in suffixes:
            yield name, files[row : row + 1]


def _under(files: Files, path: bytes) -> Files:
    """`path` starts and ends with `/`, and may be that of one file."""
    inside = [b"/%s/" % name for name in files.names.tolist()]
    return files[np.flatnonzero([name.startswith(path) for name in inside])]
