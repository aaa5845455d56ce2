"""Looking files up by name, in a folder, a bucket or a listed archive."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import Protocol

from recordsmith._catalog.context import Context
from recordsmith._catalog.names import base, is_junk_folder, is_picture, parent
from recordsmith._catalog.trees.builder import is_output
from recordsmith._catalog.trees.listing import Listing, archive_at, list_whole
from recordsmith._storage.files import Archive, FileLocation
from recordsmith._storage.folders import (
    MISSING,
    FolderEntry,
    find_file,
    folder_path,
    list_bucket,
    list_names,
    names_below,
)
from recordsmith._storage.pace import Pace, pace_of
from recordsmith._storage.remote import SourcePath
from recordsmith._storage.system import ignores_case, path_in
from recordsmith._text import is_utf8

_CONTROL = re.compile(rb"[\0-\x1f\x7f]")


class FileTree(Protocol):
    """The files under one folder, named from that folder."""

    root: bytes
    """The folder's absolute path, which ends in `/`."""
    archives: Sequence[Archive]
    pace: Pace

    def find(self, name: bytes) -> FileLocation | str:
        """Return a file's location, or the reason why there is no such file."""

    def names(self, folder: bytes) -> list[bytes]:
        """Return the base names in a folder, which is empty or ends in `/`."""

    def pictures(self) -> Iterable[bytes]: ...


class DiskTree:
    """A folder on a disk, listed only on demand, since it may hold far more than a source."""

    archives: Sequence[Archive] = ()

    def __init__(self, folder: SourcePath) -> None:
        self.root = folder_path(folder)
        self.pace = pace_of(self.root)
        self._ignores_case: bool | None = None
        self._names_in = cache(lambda folder: set(self.names(folder)))

    def find(self, name: bytes) -> FileLocation | str:
        found = self.pace.timed(find_file, path := path_in(self.root, name))
        if self._ignores_case is False or isinstance(found, str):
            return found
        if self._ignores_case is None:
            self._ignores_case = ignores_case(path)
        return found if self._ignores_case is False or self._is_spelled(name) else MISSING

    def _is_spelled(self, name: bytes) -> bool:
        """Windows and macOS find a.jpg under A.jpg, which may have been another picture."""
        folder, own = parent(name), base(name)
        if own in (b"", b".", b"..") or (own.endswith(b":") and not folder):
            return True
        # Nothing lists the shares of a server.
        is_share = folder.startswith(b"//") and folder.count(b"/") < 4
        return is_share or (own in self._names_in(folder) and self._is_spelled(folder[:-1]))

    def names(self, folder: bytes) -> list[bytes]:
        return list_names(path_in(self.root, folder))

    def pictures(self) -> Iterable[bytes]:
        return self._pictures

    @cached_property
    def _pictures(self) -> list[bytes]:
        def choose(folder: bytes, names: Collection[bytes]) -> Iterable[bytes]:
            return (
                () if folder and (is_junk_folder(base(folder[:-1])) or is_output(names)) else names
            )

        return list(filter(is_picture, names_below(self.root, choose)))


class BucketTree(DiskTree):
    """A folder in a bucket. Seeking one file lists its folder, since a request lists a thousand."""

    def __init__(self, folder: SourcePath) -> None:
        super().__init__(folder)
        self._folder = folder
        self._listings: dict[bytes, Mapping[bytes, FolderEntry]] = {}
        self._locks: dict[bytes, Lock] = {}

    def find(self, name: bytes) -> FileLocation | str:
        found = self._listing(parent(name)).get(base(name), MISSING)
        return found if isinstance(found, FileLocation | str) else "not a file"

    def names(self, folder: bytes) -> list[bytes]:
        return list(self._listing(folder))

    def _listing(self, folder: bytes) -> Mapping[bytes, FolderEntry]:
        if folder.startswith(b"/") or not is_utf8(folder) or _CONTROL.search(folder):
            return {}  # No key is like this, but a list's other cells are tried as paths too.
        with self._locks.setdefault(folder, Lock()):
            if folder not in self._listings:
                self._listings[folder] = list_bucket(bytes(self._folder / os.fsdecode(folder)))
        return self._listings[folder]


def folder_tree(folder: SourcePath) -> DiskTree:
    return DiskTree(folder) if isinstance(folder, Path) else BucketTree(folder)


class ListedTree:
    """A folder within a `Listing`, such as that of an archive."""

    pace = Pace()

    def __init__(self, listing: Listing, folder: bytes) -> None:
        self.listing, self.folder = listing, folder
        self.root, self.archives = listing.pictures.root + folder, listing.pictures.archives

    def find(self, name: bytes) -> FileLocation | str:
        found = self.listing.find(posixpath.normpath(self.folder + name))
        return found.location(0) if found else MISSING

    def names(self, folder: bytes) -> list[bytes]:
        whole = self.folder + folder
        pictures = (name[len(whole) :] for name in self.listing.under(whole).names.tolist())
        return list({name.partition(b"/")[0] for name in pictures})

    def pictures(self) -> Iterable[bytes]:
        names = self.listing.under(self.folder).names.tolist()
        return (name[len(self.folder) :] for name in names)


def within_archive(path: SourcePath, context: Context) -> tuple[Listing, bytes] | None:
    """Split a path such as `photos.zip/train.csv` into the archive and the name within it."""
    if not (inside := archive_at(path)):
        return None
    listing, name = list_whole(inside[0], context), inside[1]
    # People leave out the folder that wraps everything, as the archive's records do.
    known = not name or listing.find(name) or name + b"/" in listing.folders
    return listing, name if known else listing.wrapper + name


def open_tree(path: SourcePath, context: Context) -> FileTree | None:
    """Open a folder, an archive or a folder within an archive, if there is one."""
    if path.is_dir():
        # Many lists may be read or tried, and none of them should walk the folder again.
        tree: FileTree = context.listings.setdefault(path.absolute(), folder_tree(path))
        return tree
    if not (inside := within_archive(path, context)):
        return None
    listing, name = inside
    folder = name + b"/" if name else listing.wrapper
    return ListedTree(listing, folder) if not folder or folder in listing.folders else None
