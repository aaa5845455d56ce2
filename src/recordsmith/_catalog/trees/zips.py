"""Finding where a zip's members lie, so that they can be read in place."""

import stat
import struct
import zlib

from recordsmith._catalog.names import is_picture, is_utf8, shown
from recordsmith._catalog.trees.builder import ListingBuilder, link_target, member_name
from recordsmith._catalog.trees.limits import MAX_FILE_BYTES, check_expansion
from recordsmith._catalog.trees.zip_contents import Member, extra_field, members
from recordsmith._errors import Error
from recordsmith._storage.files import ABSENT, DiskFile, FileLocation, damaged, unzip
from recordsmith._storage.remote import SourcePath

_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNIX = 3
_STORED, _DEFLATED = 0, 8
_UNICODE_PATH = 0x7075
_LONGEST_LINK = 4096


def scan_zip(
    path: SourcePath, file: DiskFile, whole: FileLocation, builder: ListingBuilder
) -> None:
    links, expanded, encoding = {}, 0, builder.context.options.encoding
    try:
        with path.open("rb") as stored:
            for member in members(stored):
                name = _name(member, encoding, path)
                if not builder.admit(name):
                    continue
                size, _, _, offset, deflated, crc = location = _location(path, whole, member)
                if stat.S_ISLNK(member.attributes >> 16):
                    sound = max(size, deflated) <= _LONGEST_LINK
                    target = unzip(file, name, offset, size, deflated, crc) if sound else b"\0"
                    links[name] = link_target(name, target)
                    continue
                builder.add(name, location)
                if is_picture(name) and size <= MAX_FILE_BYTES:
                    expanded += size
    except (struct.error, ValueError):
        raise damaged(path, "the zip's table of contents is missing or wrong") from None
    check_expansion(path, whole.size, expanded)
    builder.follow(links)


def _name(member: Member, encoding: str | None, path: SourcePath) -> bytes:
    """Return the name in UTF-8 if the zip or the user says how, and otherwise as it is stored.

    Many tools write UTF-8 and do not say so, and a few say so wrongly.
    """
    if not (name := member.name).isascii() and not (member.flags & _UTF8 and is_utf8(name)):
        if wide := _unicode_path(member.extra, name):
            name = wide
        elif encoding:
            try:
                name = name.decode(encoding).encode()
            except UnicodeError:
                raise Error(f"the name {shown(name)} in {shown(path)} is not {encoding}") from None
    # In Shift-JIS and its kin, the second byte of a letter can be that of a backslash.
    if member.system != _UNIX and (is_utf8(name) or b"/" not in name):
        name = name.replace(b"\\", b"/")
    clean = member_name(name)
    return clean + b"/" if clean and name.endswith(b"/") else clean


def _unicode_path(extra: bytes, stored: bytes) -> bytes | None:
    """Return the name in Info-ZIP's Unicode Path field, if it was made for the stored one."""
    field = extra_field(extra, _UNICODE_PATH) or b""
    return field[5:] if field[:5] == struct.pack("<BI", 1, zlib.crc32(stored)) else None


def _location(path: SourcePath, whole: FileLocation, member: Member) -> FileLocation:
    stored = member.method == _STORED
    if member.flags & _ENCRYPTED:
        raise Error(f"{shown(path)} needs a password. Unpack it and give the folder.")
    if not stored and member.method != _DEFLATED:
        raise Error(
            f"{shown(path)} packs {shown(member.name)} by method {member.method}, not by plain "
            "deflate. Unpack it and give the folder."
        )
    length = member.size if stored else member.packed
    if not 0 <= member.offset <= whole.size - length or member.size >= 1 << 62:
        raise damaged(path, f"{shown(member.name)} lies outside it")
    deflated = ABSENT if stored else length
    return FileLocation(
        member.size, whole.mtime, whole.archive, member.offset, deflated, member.crc
    )
