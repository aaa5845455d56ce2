"""Every call that differs between operating systems."""

import ctypes
import errno
import fcntl
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""Locking fails with one of these where it is not implemented, as on many Lustre mounts."""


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


def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Read from `offset` without moving the file's position, and return the number of bytes."""
    return os.preadv(descriptor, [buffer], offset)


def sync_folder(folder: str) -> None:
    """Make the names in a folder survive a power cut."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Other errors mean that a folder cannot be synced here, as on some network file systems.
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise


def generation(descriptor: int) -> bytes:
    """Return what tells a file from an earlier one with its inode, where the system has that."""
    if sys.platform == "linux":
        with suppress(OSError):
            return fcntl.ioctl(descriptor, 0x80087601, bytes(8))  # FS_IOC_GETVERSION
    return b""


@contextmanager
def locked(descriptor: int) -> Iterator[None]:
    """Hold an open file's lock. Raises `BlockingIOError` if another process has it."""
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    try:
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.


def read_at(descriptor: int, offset: int, count: int) -> bytes:
    """Read `count` bytes, or up to the end, without moving the file's position."""
    data = os.pread(descriptor, count, offset)
    while len(data) < count and (
        more := os.pread(descriptor, count - len(data), offset + len(data))
    ):
        data += more
    return data


def read_range(path: bytes, offset: int, count: int) -> tuple[bytes, os.stat_result]:
    """Read up to `count` bytes of a file, and return them with its status after the read."""
    # Without O_NONBLOCK, a pipe that has taken the file's place would block for ever.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return read_at(descriptor, offset, count), os.fstat(descriptor)
    finally:
        os.close(descriptor)


def call_in_forked_child(function: Callable[[], None]) -> None:
    os.register_at_fork(after_in_child=function)


def return_freed_memory() -> None:
    """Give free memory back to the system. glibc would keep it for the thread that freed it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
