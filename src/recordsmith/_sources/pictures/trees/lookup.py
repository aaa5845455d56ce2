"""Looking files up by name, in a folder on disk or in a listed archive."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.names import base, is_junk_folder, is_picture, parent
from recordsmith._sources.pictures.trees.listing import Listing, list_whole
from recordsmith._sources.pictures.trees.walk import is_output
from recordsmith._storage.files import Archive, FileLocation
from recordsmith._storage.folders import find_file, list_names, names_below


class Tree(Protocol):
    """The files under one folder, named from that folder."""

    root: bytes
    """This is the folder's absolute path, which ends in `/`."""
    archives: Sequence[Archive]

    def find(self, name: bytes) -> FileLocation | str:
        """Return a file's location, or the reason why there is no such file."""

    def names(self, folder: bytes) -> list[bytes]:
        """Return the base names in a folder, which is empty or ends in `/`."""

    def pictures(self) -> Iterable[bytes]: ...


class DiskTree:
    """Nothing is listed until it is asked for, since the folder may hold far more than a source."""

    archives: Sequence[Archive] = ()

    def __init__(self, folder: Path) -> None:
        self.root = os.path.join(os.fsencode(folder.absolute()), b"")

    def find(self, name: bytes) -> FileLocation | str:
        return find_file(os.path.join(self.root, name))

    def names(self, folder: bytes) -> list[bytes]:
        return list_names(os.path.join(self.root, folder))

    def pictures(self) -> Iterable[bytes]:
        return self._pictures

    @cached_property
    def _pictures(self) -> list[bytes]:
        def skip(folder: bytes) -> bool:
            return is_junk_folder(base(folder)) or is_output(folder + b"/")

        return list(filter(is_picture, names_below(self.root, skip)))


class ListedTree:
    def __init__(self, listing: Listing, folder: bytes) -> None:
        self.listing, self.folder = listing, folder
        self.root, self.archives = listing.pictures.root + folder, listing.pictures.archives

    def find(self, name: bytes) -> FileLocation | str:
        found = self.listing.find(posixpath.normpath(self.folder + name))
        return found.location(0) if found else "no such file"

    def names(self, folder: bytes) -> list[bytes]:
        whole = self.folder + folder
        pictures = (name[len(whole) :] for name in self.listing.under(whole).names.tolist())
        return list({name.partition(b"/")[0] for name in pictures})

    def pictures(self) -> Iterable[bytes]:
        names = self.listing.under(self.folder).names.tolist()
        return (name[len(self.folder) :] for name in names)


def within_archive(path: Path, context: Context) -> tuple[Listing, bytes] | None:
    """Split a path such as `photos.zip/train.csv` into the archive and the name within it."""
    if not (archive := next(filter(os.path.isfile, (path, *path.parents)), None)):
        return None
    listing = list_whole(archive, context)
    name = b"" if archive == path else os.fsencode(path.relative_to(archive).as_posix())
    # People leave out the folder that wraps everything, as the archive's records do.
    known = not name or listing.find(name) or name + b"/" in listing.folders
    return listing, name if known else listing.wrapper + name


def open_tree(path: Path, context: Context) -> Tree | None:
    """Open a folder, an archive or a folder within an archive, if there is one."""
    if path.is_dir():
        # Advice may try many lists, and none of them should walk the folder again.
        known: dict[object, Tree] = context.listings if context.trial else {}
        return known.setdefault(path.absolute(), DiskTree(path))
    if not (inside := within_archive(path, context)):
        return None
    listing, name = inside
    folder = name + b"/" if name else listing.wrapper
    return ListedTree(listing, folder) if not folder or folder in listing.folders else None


def folder_of(listing: Listing, name: bytes) -> ListedTree:
    return ListedTree(listing, parent(name))
