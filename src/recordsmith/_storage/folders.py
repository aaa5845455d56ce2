"""Listing the folders of a source and looking up its files. Paths are absolute, and bytes."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from recordsmith._errors import os_errors
from recordsmith._storage.files import FileLocation
from recordsmith._text import printable


class Subfolder(NamedTuple):
    target: bytes | None
    """If the folder is a symbolic link, this is its `real_folder`."""


def list_folder(
    folder: bytes, skip: Callable[[bytes], bool]
) -> Iterator[tuple[bytes, FileLocation | Subfolder | str]]:
    """Yield each name with its file, its folder, or the reason why it is neither."""
    with os_errors(f"list {printable(folder)}"), os.scandir(folder) as entries:
        for entry in entries:
            if skip(name := entry.name):
                continue
            try:
                status = entry.stat()
            except OSError as error:
                if not entry.is_symlink():
                    raise
                broken = f"a broken link to {printable(os.readlink(entry.path))}: {error.strerror}"
                yield name, "a loop of links" if error.errno == errno.ELOOP else broken
                continue
            if stat.S_ISREG(status.st_mode):
                yield name, FileLocation(status.st_size, status.st_mtime_ns)
            elif stat.S_ISDIR(status.st_mode):
                yield name, Subfolder(real_folder(entry.path) if entry.is_symlink() else None)
            else:
                yield name, "a pipe, socket or device, not a file"


def list_names(folder: bytes) -> list[bytes]:
    """Return only the names, which is quicker. A folder that cannot be listed has none."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def names_below(root: bytes, skip: Callable[[bytes], bool]) -> Iterator[bytes]:
    """Yield the name of each file at any depth, but not in the folders whose path is to `skip`."""
    seen = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        if (real := real_folder(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(each for each in inner if not skip(os.path.join(folder, each)))
        relative = os.path.join(folder, b"")[len(root) :]
        yield from (relative + name for name in names)


def find_file(path: bytes) -> FileLocation | str:
    """Return the file's location, or the reason why there is no such file."""
    try:
        status = os.stat(path)
    except OSError as error:
        absent = error.errno in (errno.ENOENT, errno.ENOTDIR)
        return "no such file" if absent else str(error.strerror)
    is_file = stat.S_ISREG(status.st_mode)
    return FileLocation(status.st_size, status.st_mtime_ns) if is_file else "not a file"


def exists(path: bytes) -> bool:
    return os.path.exists(path)


def real_folder(path: bytes) -> bytes:
    """Return the path with all links followed and a final `/`."""
    return os.path.join(os.path.realpath(path), b"")
