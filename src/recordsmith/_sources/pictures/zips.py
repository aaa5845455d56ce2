"""Finding where a zip's members lie, so that they can be read in place."""

import stat
import zipfile
import zlib
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._sources.pictures.limits import MAX_FILE_BYTES, check_expansion
from recordsmith._sources.pictures.names import is_picture, shown
from recordsmith._sources.pictures.survey import ListingBuilder, link_target, member_name
from recordsmith._storage.files import ABSENT, FileLocation, damaged

_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNIX = 3
_LONGEST_LINK = 4096


def scan_zip(path: Path, whole: FileLocation, builder: ListingBuilder) -> None:
    links, expanded = {}, 0
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = _name(member)
                if not builder.admit(name):
                    continue
                location = _location(path, whole, member)
                if stat.S_ISLNK(member.external_attr >> 16):
                    with archive.open(member) as link:
                        links[name] = link_target(name, link.read(_LONGEST_LINK))
                    continue
                builder.add(name, location)
                if is_picture(name) and location.size <= MAX_FILE_BYTES:
                    expanded += location.size
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
        raise damaged(path, "the zip's table of contents is missing or wrong") from None
    check_expansion(path, whole.size, expanded)
    builder.follow(links)


def _name(member: zipfile.ZipInfo) -> bytes:
    """Return the name's stored bytes, since many tools write UTF-8 and do not say so."""
    name = member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8 else "cp437")
    if member.create_system != _UNIX:
        name = name.replace(b"\\", b"/")
    clean = member_name(name)
    return clean + b"/" if clean and name.endswith(b"/") else clean


def _location(path: Path, whole: FileLocation, member: zipfile.ZipInfo) -> FileLocation:
    stored = member.compress_type == zipfile.ZIP_STORED
    if member.flag_bits & _ENCRYPTED:
        raise Error(f"{shown(path)} needs a password. Unpack it and give the folder.")
    if not stored and member.compress_type != zipfile.ZIP_DEFLATED:
        raise Error(
            f"{shown(path)} packs {shown(member.filename)} by method {member.compress_type}, not "
            "by plain deflate. Unpack it and give the folder."
        )
    length = member.file_size if stored else member.compress_size
    if not 0 <= member.header_offset <= whole.size - length or member.file_size >= 1 << 62:
        raise damaged(path, f"{shown(member.filename)} lies outside it")
    deflated = ABSENT if stored else length
    return FileLocation(
        member.file_size, whole.mtime, whole.archive, member.header_offset, deflated, member.CRC
    )
