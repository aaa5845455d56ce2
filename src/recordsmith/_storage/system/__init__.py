"""Every call that differs between operating systems. `posix` and `windows` offer the same names."""

import errno
import os
import sys
from functools import cache

import numpy as np

if sys.platform == "win32":
    from recordsmith._storage.system import windows as _own
else:
    from recordsmith._storage.system import posix as _own

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""Locking fails with one of these where it is not implemented, as on many Lustre mounts."""
_WITHOUT_WAITING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)
"""Flags that keep a pipe, which has taken a file's place, from blocking for ever."""

call_in_forked_child = _own.call_in_forked_child
generation = _own.generation
is_absent = _own.is_absent
is_file_name = _own.is_file_name
is_link = _own.is_link
path_in = _own.path_in
locked = _own.locked
native = _own.native
open_shared = _own.open_shared
path_text = _own.path_text
portable = _own.portable
read_into = _own.read_into
real_path = _own.real_path
replace = _own.replace
return_freed_memory = _own.return_freed_memory
sync_file = _own.sync_file


def available_cores() -> int:
    """Count the cores that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@cache
def reuse_freed_memory() -> None:
    """Prepare for work that allocates and frees many buffers of a few megabytes.

    glibc returns free memory to the system once there is twice as much as the largest block freed
    so far, so each buffer would fault its pages in anew. Freeing one large block raises that mark.
    """
    np.empty(24 << 20, np.uint8)


def sync_folder(folder: str) -> None:
    """Make the names in a folder survive a power cut."""
    try:
        descriptor = _own.open_folder(folder)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Other errors mean that a folder cannot be synced here, as on some network file systems.
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise


def read_at(descriptor: int, offset: int, count: int) -> bytes:
    """Read `count` bytes, or up to the end. Threads may share the descriptor."""
    data = _own.read_some(descriptor, count, offset)
    while len(data) < count and (
        more := _own.read_some(descriptor, count - len(data), offset + len(data))
    ):
        data += more
    return data


def read_range(path: bytes, offset: int, count: int) -> tuple[bytes, os.stat_result]:
    """Read up to `count` bytes of a file, and return them with its status after the read."""
    descriptor = open_shared(path, _WITHOUT_WAITING)
    try:
        return read_at(descriptor, offset, count), os.fstat(descriptor)
    finally:
        os.close(descriptor)


def ignores_case(path: bytes) -> bool | None:
    """Tell whether the disk finds this file or folder under other capitals too.

    The answer is None if the name has no letter to try that with.
    """
    folder, name = os.path.split(native(path))
    if (other := name.swapcase()) == name:
        return None
    found = os.path.lexists(os.path.join(folder, other))
    return found and not {name, other}.issubset(os.listdir(folder))
