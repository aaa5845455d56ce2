"""Finding where a zip's members lie, so that they can be read in place."""

import stat
import struct
import zipfile
import zlib
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._sources.pictures.names import is_picture, is_utf8, shown
from recordsmith._sources.pictures.trees.builder import ListingBuilder, link_target, member_name
from recordsmith._sources.pictures.trees.limits import MAX_FILE_BYTES, check_expansion
from recordsmith._storage.files import ABSENT, FileLocation, damaged

_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNIX = 3
_UNICODE_PATH = 0x7075
_LONGEST_LINK = 4096


def scan_zip(path: Path, whole: FileLocation, builder: ListingBuilder) -> None:
    links, expanded, encoding = {}, 0, builder.context.options.encoding
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = _name(member, encoding, path)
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


def _name(member: zipfile.ZipInfo, encoding: str | None, path: Path) -> bytes:
    """Return the name in UTF-8 if the zip or the user says how, and otherwise as it is stored.

    Many tools write UTF-8 and do not say so.
    """
    name = member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8 else "cp437")
    if not name.isascii() and not member.flag_bits & _UTF8:
        if wide := _unicode_path(member.extra, name):
            name = wide
        elif encoding:
            try:
                name = name.decode(encoding).encode()
            except UnicodeError:
                raise Error(f"the name {shown(name)} in {shown(path)} is not {encoding}") from None
    # In Shift-JIS and its kin, the second byte of a letter can be that of a backslash.
    if member.create_system != _UNIX and (is_utf8(name) or b"/" not in name):
        name = name.replace(b"\\", b"/")
    clean = member_name(name)
    return clean + b"/" if clean and name.endswith(b"/") else clean


def _unicode_path(extra: bytes, stored: bytes) -> bytes | None:
    """Return the name in Info-ZIP's Unicode Path field, if it was made for the stored one."""
    while len(extra) >= 4:
        tag, size = struct.unpack_from("<HH", extra)
        if tag == _UNICODE_PATH and extra[4:9] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return extra[9 : 4 + size]
        extra = extra[4 + size :]
    return None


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
