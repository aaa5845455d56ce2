"""A compact table of a source's files, loose or in archives, and reading them."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
from zlib_ng import zlib_ng as zlib

from recordsmith._arrays import Ints, Spans
from recordsmith._errors import Error
from recordsmith._storage.system import read_range
from recordsmith._text import printable

ABSENT = -1
_ZIP_HEADER = struct.Struct("<4s22xHH")


class FileLocation(NamedTuple):
    size: int
    mtime: int
    """It is in nanoseconds. A member has its archive's, since its own is often false."""
    archive: int = ABSENT
    offset: int = 0
    """This is where a tar member's data, or a zip member's header, starts."""
    deflated: int = ABSENT
    """This is the packed size of a compressed zip member."""
    crc: int = ABSENT
    """Only zip members have one."""


class DiskFile(NamedTuple):
    """A file as it was when it was listed."""

    path: bytes
    size: int
    mtime: int

    @classmethod
    def at(cls, path: Path) -> Self:
        status = path.stat()
        return cls(os.fsencode(path.absolute()), status.st_size, status.st_mtime_ns)

    def head(self, count: int) -> bytes:
        return read_range(self.path, 0, count)[0]

    def paths(self) -> list[bytes]:
        return [self.path]


class Column(Protocol):
    """Files that are the values of a table. A member's offset is its row, and its size a guess."""

    def paths(self) -> list[bytes]:
        """Return the files and folders that `member` needs."""

    def member(self, row: int) -> bytes:
        """Return the bytes in a row, which are none if it has no value."""

    def place(self, row: int) -> str:
        """Say where a row is, for a message."""


Archive = DiskFile | Column


@dataclass(frozen=True)
class Files:
    """A table of files. It holds nothing open, so threads, forks and other machines can read it."""

    root: bytes
    """Loose files lie in this absolute folder, which ends in `/`."""
    archives: Sequence[Archive]
    names: Spans
    locations: Ints
    """Each file has a row, with the columns of `FileLocation`."""

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(self, names=self.names[rows], locations=self.locations[rows])

    @property
    def sizes(self) -> Ints:
        return self.locations[:, 0]

    @property
    def mtimes(self) -> Ints:
        return self.locations[:, 1]

    def stamps(self) -> Ints:
        """Hash each file's name, size and time. A zip member's CRC outlasts its archive's time."""
        size, mtime, _, offset, _, crc = self.locations.T
        numbers = [self.names.hashes(), size, *np.where(crc == ABSENT, [mtime, offset], crc)]
        return Spans.of_rows(np.stack(numbers, axis=1)).hashes()

    def location(self, row: int) -> FileLocation:
        return FileLocation(*self.locations[row].tolist())

    def inputs(self) -> list[Path]:
        """Return the folder and the archives that `read` opens."""
        used = np.unique(self.locations[:, 2]).tolist()
        paths = ([self.root] if each == ABSENT else self.archives[each].paths() for each in used)
        return [Path(os.fsdecode(path)) for each in paths for path in each]

    def place(self, row: int) -> str | None:
        """Say where a file is, if it is a value in a table and so has no path."""
        _, _, number, offset, *_ = self.location(row)
        archive = None if number == ABSENT else self.archives[number]
        return None if archive is None or isinstance(archive, DiskFile) else archive.place(offset)

    def read(self) -> Iterator[bytes]:
        """Yield each file's content in order. Raise if one has changed since it was listed."""
        for name, location in zip(self.names.tolist(), self.locations.tolist(), strict=True):
            size, mtime, archive, offset, deflated, crc = location
            if archive == ABSENT:
                path = name if name.startswith(b"/") else self.root + name
                yield read_unchanged((path, size, mtime), 0, size)
            elif not isinstance(file := self.archives[archive], DiskFile):
                yield file.member(offset)
            elif crc == ABSENT:
                yield read_unchanged(file, offset, size)
            else:
                yield _unzip(file, name, offset, size, deflated, crc)


def damaged(archive: bytes | str | Path, how: str) -> Error:
    name = printable(archive if isinstance(archive, bytes) else str(archive))
    return Error(f"{name} is cut short or damaged: {how}. Download or copy it again.")


def read_unchanged(file: tuple[bytes, int, int], offset: int, count: int) -> bytes:
    path, size, mtime = file
    try:
        data, now = read_range(path, offset, count)
    except FileNotFoundError:
        raise Error(f"{printable(path)} has vanished since it was listed. Run again.") from None
    except OSError as error:
        raise Error(f"cannot read {printable(path)}: {error.strerror}") from error
    if now.st_size != size or now.st_mtime_ns != mtime:
        raise Error(f"{printable(path)} has changed since it was listed. Run again.")
    if len(data) != count:
        raise damaged(path, f"it ends before byte {offset + count:,}")
    return data


def _unzip(
    archive: DiskFile, name: bytes, offset: int, size: int, deflated: int, crc: int
) -> bytes:
    magic, name_length, extra_length = _ZIP_HEADER.unpack(
        read_unchanged(archive, offset, _ZIP_HEADER.size)
    )
    if magic != b"PK\3\4":
        raise damaged(archive.path, f"{printable(name)} has no header")
    start = offset + _ZIP_HEADER.size + name_length + extra_length
    if deflated == ABSENT:
        data = read_unchanged(archive, start, size)
    else:
        try:
            data = zlib.decompressobj(-15).decompress(
                read_unchanged(archive, start, deflated), size + 1
            )
        except zlib.error:
            raise damaged(archive.path, f"{printable(name)} cannot be inflated") from None
    if len(data) != size or zlib.crc32(data) != crc:
        raise damaged(archive.path, f"{printable(name)} fails its checksum")
    return data
