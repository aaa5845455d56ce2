"""Finding where a tar's members lie, so that they can be read in place."""

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import xxhash
from zlib_ng import gzip_ng, zlib_ng

from recordsmith._errors import os_errors
from recordsmith._sources.pictures.limits import check_expansion
from recordsmith._sources.pictures.names import raw, shown
from recordsmith._sources.pictures.survey import Fault, ListingBuilder, link_target, member_name
from recordsmith._storage.files import FileLocation, damaged

# The two empty blocks that end a tar, and padding to its record size. More zeros than this are
# what an unfinished download leaves in a file whose space was reserved.
_LONGEST_END = 2 * tarfile.BLOCKSIZE + (64 << 10)


def scan_tar(tar: FileLocation, title: str, folder: bytes, builder: ListingBuilder) -> None:
    """Add the members of the tar that lies at `tar`, as if unpacked into `folder`."""
    links = {}
    with open(builder.archives[tar.archive].path, "rb") as file:
        for member in _members(file, tar.offset, tar.offset + tar.size, title):
            name = folder + member_name(raw(member.name))
            if not builder.admit(name + b"/" if member.isdir() and name != folder else name):
                continue
            if member.issym():
                links[name] = link_target(name, raw(member.linkname))
            elif member.islnk():
                links[name] = folder + member_name(raw(member.linkname))
            elif member.isreg() and not member.issparse():
                location = FileLocation(member.size, tar.mtime, tar.archive, member.offset_data)
                builder.add(name, location)
            else:
                builder.faults.append(Fault(name, "a sparse file, pipe or device in the archive"))
    if links:
        builder.follow(links)


def inflate(path: Path, scratch: Path) -> Path:
    """Copy a tar.gz out as a plain tar, since a gzip stream cannot be read at random."""
    plain = scratch.absolute() / f"{xxhash.xxh3_64_hexdigest(os.fsencode(path.absolute()))}.tar"
    with (
        os_errors(f"inflate {shown(path)} into {shown(scratch)}"),
        path.open("rb") as file,
        gzip_ng.open(file) as stream,
        plain.open("wb") as copy,
    ):
        try:
            while block := stream.read(1 << 20):
                copy.write(block)
                check_expansion(path, file.tell(), copy.tell())
        except (EOFError, gzip_ng.BadGzipFile, zlib_ng.error) as error:
            raise damaged(path, str(error)) from None
    return plain


def _members(file: BinaryIO, start: int, stop: int, title: str) -> Iterator[tarfile.TarInfo]:
    file.seek(start)
    end = start
    try:
        with tarfile.TarFile(fileobj=file, encoding="utf-8") as archive:
            while member := archive.next():
                end = archive.offset
                if member.size < 0 or end > stop:
                    raise damaged(title, f"it ends inside {shown(member.name)}")
                yield member
                archive.members.clear()  # type: ignore[attr-defined]
    except (tarfile.TarError, MemoryError, OverflowError, RecursionError, ValueError):
        raise damaged(title, f"no valid tar header at byte {end - start:,}") from None
    # tarfile takes a cut or a bad header for the end, without a word.
    file.seek(end)
    if any(file.read(min(stop - end, _LONGEST_END))):
        raise damaged(title, f"no valid tar header at byte {end - start:,}")
    if stop - end > _LONGEST_END:
        raise damaged(title, f"zeros in place of a tar header at byte {end - start:,}")
    if stop - end < tarfile.BLOCKSIZE:
        raise damaged(title, "the mark that ends a tar is missing")
