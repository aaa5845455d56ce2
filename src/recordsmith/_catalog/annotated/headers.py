"""The sizes and EXIF turns of a few pictures, for what must be known before any is stored."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from recordsmith._imaging import MAX_PIXELS, BadPicture
from recordsmith._imaging.geometry import Size
from recordsmith._imaging.picture import open_picture
from recordsmith._storage.files import ABSENT, DiskFile, Files
from recordsmith._storage.pace import pace_of
from recordsmith._storage.system import path_in

_HEAD_BYTES = 1 << 16


class Header(NamedTuple):
    size: Size
    orientation: int


def spread(rows: Sequence[int], most: int) -> list[int]:
    """Take up to so many rows, from all over."""
    return list(rows[:: (len(rows) - 1) // most + 1]) if len(rows) else []


def headers(files: Files, rows: Sequence[int]) -> Iterator[Header | None]:
    """Yield None for a file that is bad, which is reported when its record is made."""
    chosen = files[np.array(rows, np.int64)]
    if (chosen.locations[:, 2] != ABSENT).any():
        return map(_header, chosen.read())
    places = zip(chosen.names.tolist(), chosen.locations.tolist(), strict=True)
    loose = [DiskFile(path_in(files.root, name), size, mtime) for name, (size, mtime, *_) in places]
    return pace_of(files.root).map(_header_of_file, loose, lambda _: _HEAD_BYTES)


def _header_of_file(file: DiskFile) -> Header | None:
    return _header(file.head(_HEAD_BYTES)) or _header(file.head(file.size))


def _header(data: bytes) -> Header | None:
    with suppress(BadPicture):
        picture = open_picture(data, MAX_PIXELS)
        return Header((picture.width, picture.height), picture.orientation)
    return None
