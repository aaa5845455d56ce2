"""What a file's name says about it. Names are bytes, relative to the source, with `/`."""

import re
import unicodedata

from recordsmith._imaging import PICTURE_SUFFIXES
from recordsmith._text import printable

SYNSET = re.compile(rb"n\d{8}")
SPLITS = (b"train", b"val", b"valid", b"validation", b"test")

_PICTURES = frozenset(each.encode() for each in PICTURE_SUFFIXES)
_LITTER_FILES = frozenset([b".ds_store", b"thumbs.db", b"desktop.ini"])
_LITTER_FOLDERS = frozenset(
    [b"__macosx", b"__pycache__", b"@eadir", b"$recycle.bin", b"lost+found"]
)


def base(name: bytes) -> bytes:
    return name[name.rfind(b"/") + 1 :]


def parent(name: bytes) -> bytes:
    """With its final `/`, or empty at the top."""
    return name[: name.rfind(b"/") + 1]


def suffix(name: bytes) -> bytes:
    """In lower case, with its dot. A hidden file's first dot starts no suffix."""
    dot = name.rfind(b".")
    return name[dot:].lower() if dot > name.rfind(b"/") + 1 else b""


def is_picture(name: bytes) -> bool:
    return suffix(name) in _PICTURES and not name.startswith(b".", name.rfind(b"/") + 1)


def is_table(name: bytes) -> bool:
    return suffix(name) in (b".csv", b".tsv")


def is_litter_file(base_name: bytes) -> bool:
    """Left by a system or a tool, and not worth a mention."""
    return base_name.startswith(b"._") or base_name.lower() in _LITTER_FILES


def is_litter_folder(base_name: bytes) -> bool:
    return base_name.startswith(b".") or base_name.lower() in _LITTER_FOLDERS


def text(name: bytes) -> str:
    """Valid Unicode, with any byte that is not UTF-8 spelled as an escape."""
    return name.decode(errors="backslashreplace")


def tidy(name: str) -> str:
    """One spelling for all that look alike: plain single spaces, and accents as they are typed."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def shown(path: object) -> str:
    """A path of any type, for a message."""
    return printable(path if isinstance(path, bytes) else str(path))
