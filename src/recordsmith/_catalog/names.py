"""What a file's name says about it. Names are bytes, relative to the source, with `/`."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from recordsmith._imaging import PICTURE_SUFFIXES
from recordsmith._text import printable

SYNSET = re.compile(rb"n\d{8}")
JUST_PICTURES = re.compile(rb"(?:jpe?g)?images?|imgs?", re.IGNORECASE)
MASK_FOLDER = re.compile(
    rb"mask(?!ed)|segmentation|ground.?truth|trimap|^gt|_gt$|^segs?$|label(?!l?ed)|annot",
    re.IGNORECASE,
)
PICTURE_FOLDER = re.compile(rb"image|img|^(photos?|frames?|rgb|originals?)$", re.IGNORECASE)
ROBOFLOW_ENDING = re.compile(rb"\.rf\.\w{20,}\.\w+$")
"""Roboflow's augmented copies of one photograph have names that differ only in this."""

_PICTURES = frozenset(each.encode() for each in PICTURE_SUFFIXES)
_JUNK_FILES = frozenset([b".ds_store", b"thumbs.db", b"desktop.ini"])
_JUNK_FOLDERS = frozenset([b"__macosx", b"__pycache__", b"@eadir", b"$recycle.bin", b"lost+found"])


def base(name: bytes) -> bytes:
    return name[name.rfind(b"/") + 1 :]


def parent(name: bytes) -> bytes:
    """Return the folder with its final `/`, or nothing at the top."""
    return name[: name.rfind(b"/") + 1]


def top_folder(name: bytes) -> bytes:
    return name[: name.find(b"/") + 1]


def shared_start(sequences: Sequence[Any]) -> int:
    """Count the items, such as bytes, that all these start with."""
    ends = zip(min(sequences, default=()), max(sequences, default=()), strict=False)
    return sum(takewhile(bool, (first == last for first, last in ends)))


def common_folder(names: Sequence[bytes]) -> bytes:
    return parent(names[0][: shared_start(names)]) if names else b""


def subfolders(folders: Iterable[bytes], folder: bytes) -> list[bytes]:
    """Return the base names of the `folders` that lie directly in `folder`."""
    return sorted(base(each[:-1]) for each in folders if each and parent(each[:-1]) == folder)


def suffix(name: bytes) -> bytes:
    """Return the suffix in lower case, with its dot. A leading dot starts no suffix."""
    dot = name.rfind(b".")
    return name[dot:].lower() if dot > name.rfind(b"/") + 1 else b""


def stem(name: bytes) -> bytes:
    """Return the base name without its suffix."""
    return base(name[: len(name) - len(suffix(name))])


def is_picture(name: bytes) -> bool:
    own = name.rpartition(b"/")[2]
    return own[own.rfind(b".") :].lower() in _PICTURES and own[:1] != b"."


def is_table(name: bytes) -> bool:
    return suffix(name) in (b".csv", b".tsv")


def is_junk_file(base_name: bytes) -> bool:
    """Tell whether a system or a tool left this file, which is then ignored in silence."""
    return base_name.startswith(b"._") or base_name.lower() in _JUNK_FILES


def is_junk_folder(base_name: bytes) -> bool:
    return base_name.startswith(b".") or base_name.lower() in _JUNK_FOLDERS


def text(name: bytes) -> str:
    """Decode a name, with an escape for any byte that is not UTF-8."""
    return name.decode(errors="backslashreplace")


def raw(name: str) -> bytes:
    """Return the bytes that a list or a tar holds, since a path need not be UTF-8."""
    return name.encode(errors="surrogateescape")


def normalize(name: str) -> str:
    """Give names that look alike one spelling, with single spaces and composed accents."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def shown(path: object) -> str:
    return printable(path if isinstance(path, bytes) else str(path))


def captured(pattern: str, paths: Iterable[bytes]) -> list[bytes]:
    """Return what the one group of a pattern finds in each path, which may be nothing."""
    search = re.compile(pattern).search
    matches = (search(path.decode(errors="surrogateescape")) for path in paths)
    return [raw((match and match[1]) or "") for match in matches]
