"""A zip's table of contents, entry by entry. `zipfile` would hold them all, at 700 bytes each.

The layouts are those of PKWARE's APPNOTE, sections 4.3.12 to 4.3.16 and 4.5.3.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_END, _END_64, _LOCATOR = struct.Struct("<4s8xII2x"), struct.Struct("<4s36xQQ"), 20
_ENTRY = struct.Struct("<4sxB2xHH4xIIIHHH4xII")
_LONGEST_COMMENT = 0xFFFF
_WIDE_NUMBERS, _TOO_WIDE = 0x0001, 0xFFFFFFFF


class Member(NamedTuple):
    name: bytes
    extra: bytes
    system: int
    flags: int
    method: int
    crc: int
    attributes: int
    size: int
    packed: int
    offset: int


def members(file: BinaryIO) -> Iterator[Member]:
    """Raises `ValueError` or `struct.error` if the table is missing or wrong."""
    start, stop, shift = _bounds(file)
    file.seek(start)
    while start < stop:
        magic, system, flags, method, crc, packed, size, *lengths, attributes, offset = (
            _ENTRY.unpack(file.read(_ENTRY.size))
        )
        text = file.read(sum(lengths))
        if magic != b"PK\1\2" or (start := start + _ENTRY.size + sum(lengths)) > stop:
            raise ValueError
        name, extra = text[: lengths[0]], text[lengths[0] : lengths[0] + lengths[1]]
        if _TOO_WIDE in (size, packed, offset):
            wide = io.BytesIO(extra_field(extra, _WIDE_NUMBERS) or b"")
            size, packed, offset = (
                struct.unpack("<Q", wide.read(8))[0] if each == _TOO_WIDE else each
                for each in (size, packed, offset)
            )
        offset += shift
        yield Member(name, extra, system, flags, method, crc, attributes, size, packed, offset)


def extra_field(extra: bytes, wanted: int) -> bytes | None:
    at = 0
    while at + 4 <= len(extra):
        tag, size = struct.unpack_from("<HH", extra, at)
        if tag == wanted:
            return extra[at + 4 : at + 4 + size]
        at += 4 + size
    return None


def _bounds(file: BinaryIO) -> tuple[int, int, int]:
    """Return where the table starts and stops, and how many bytes were put before the zip."""
    size = file.seek(0, io.SEEK_END)
    first = file.seek(max(size - _LONGEST_COMMENT - _END.size - _LOCATOR - _END_64.size, 0))
    tail = file.read()
    at = tail.rindex(b"PK\5\6", 0, len(tail) - _END.size + 4)
    _, length, offset = _END.unpack_from(tail, at)
    if at >= _LOCATOR + _END_64.size and tail.startswith(b"PK\6\7", at - _LOCATOR):
        magic, *numbers = _END_64.unpack_from(tail, wide := at - _LOCATOR - _END_64.size)
        if magic == b"PK\6\6":
            at, (length, offset) = wide, numbers
    if (start := first + at - length) < 0:
        raise ValueError
    return start, first + at, start - offset
