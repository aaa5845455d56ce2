"""Whether a source's turned photographs were annotated upright, or as their pixels lie.

The size that an annotation states tells for a quarter turn of an oblong picture. Those pictures
decide for the others: the square ones, and those that are mirrored or upside down.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._imaging import MAX_PIXELS, BadPicture
from recordsmith._imaging.exif import swaps_axes
from recordsmith._imaging.geometry import UPRIGHT, Size
from recordsmith._imaging.picture import format_of, open_picture
from recordsmith._storage.bucket import ArchivedError
from recordsmith._storage.files import ABSENT, DiskFile, Files, read_unchanged
from recordsmith._storage.pace import pace_of
from recordsmith._storage.system import path_in

UsualView = Literal["upright", "stored", "both"]
_VIEWS: Sequence[UsualView] = ("stored", "both")
_SAMPLE = 32
_NEARLY_ALL = 0.9
_HEAD_BYTES, _MEMBER_HEAD_BYTES = 1 << 16, 1 << 14


class _Stated(msgspec.Struct, gc=False):
    size: tuple[float, float] | None = None
    size_misleads: bool = False


def usual_view(pictures: Pictures) -> UsualView:
    return next((view for view in _VIEWS if pictures.rules.endswith(_rule(view))), "upright")


def with_usual_view(source: Catalog, *, each_split: bool) -> Catalog:
    """Note the view in the rules of the splits. With `each_split`, each has a source of its own."""
    splits = dict(source.splits)
    for names in [[name] for name in splits] if each_split else [list(splits)]:
        votes = _votes({name: splits[name] for name in names})
        if votes["stored"] > (1 - _NEARLY_ALL) * votes.total():
            view: UsualView = "stored" if votes["stored"] >= _NEARLY_ALL * votes.total() else "both"
            splits |= {n: replace(splits[n], rules=splits[n].rules + _rule(view)) for n in names}
    return replace(source, splits=splits)


def partners_are_upright(source: Catalog) -> bool:
    """Tell whether the shapes of second pictures show them upright beside turned photographs."""
    votes = _votes({name: one for name, one in source.splits.items() if one.partners is not None})
    return votes["upright"] > _NEARLY_ALL * votes.total()


def has_stored_view(source: Catalog) -> bool:
    """Tell whether any turned photograph was annotated as its pixels lie. This reads headers."""
    splits = source.splits.values()
    return any(usual_view(each) != "upright" for each in splits) or any(
        "stored" in _views(each, _oblong_and_square(each)[0]) for each in splits
    )


def _rule(view: UsualView) -> str:
    return f" drawn on {view}"


def _votes(splits: Mapping[str, Pictures]) -> Counter[UsualView]:
    """Count the views in a sample. If it has none and a square picture is turned, look further."""
    rows = {name: _oblong_and_square(pictures) for name, pictures in splits.items()}

    def asked(most: int | None) -> Iterator[UsualView]:
        for name, (oblong, _) in rows.items():
            yield from _views(splits[name], spread(oblong, most) if most else oblong)

    def has_turned_square() -> bool:
        found = (
            h for name, (_, square) in rows.items() for h in headers(splits[name].files, square)
        )
        return any(each and each.orientation != UPRIGHT for each in found)

    votes = Counter(asked(_SAMPLE))
    oblongs, squares = (sum(map(len, kind)) for kind in zip(*rows.values(), strict=True))
    if not votes and oblongs > _SAMPLE and (oblongs < squares or has_turned_square()):
        return Counter(islice(asked(None), _SAMPLE))
    return votes


def _oblong_and_square(pictures: Pictures) -> tuple[Sequence[int], Sequence[int]]:
    """Sort the rows by the size that is stated. A mask states its own only when it is read."""
    if pictures.partners is not None:
        return range(len(pictures)), ()
    oblong: list[int] = []
    square: list[int] = []
    for row, size in enumerate(_stated_sizes(pictures, range(len(pictures)))):
        if size and min(size) > 0:
            (square if size[0] == size[1] else oblong).append(row)
    return oblong, square


def _stated_sizes(pictures: Pictures, rows: Sequence[int]) -> Iterable[tuple[float, float] | None]:
    if pictures.partners is not None:
        return (header and header.size for header in headers(pictures.partners, rows))
    assert pictures.annotations is not None
    stated = map(msgspec.json.Decoder(_Stated).decode, map(pictures.annotations.__getitem__, rows))
    return (None if each.size_misleads else each.size for each in stated)


def _views(pictures: Pictures, rows: Sequence[int]) -> Iterator[UsualView]:
    for row, header in zip(rows, headers(pictures.files, rows), strict=True):
        if header and swaps_axes(header.orientation) and header.size[0] != header.size[1]:
            (size,) = _stated_sizes(pictures, [row])
            if size and size[0] != size[1]:
                is_alike = (size[0] > size[1]) == (header.size[0] > header.size[1])
                yield "stored" if is_alike else "upright"


class SizeAndTurn(NamedTuple):
    size: Size
    orientation: int


def spread(rows: Sequence[int], most: int) -> list[int]:
    """Take up to so many rows, from all over."""
    return list(rows[:: (len(rows) - 1) // most + 1]) if len(rows) else []


def headers(files: Files, rows: Sequence[int]) -> Iterator[SizeAndTurn | None]:
    """Read these rows' headers. A bad file gives None, and is reported when its record is made."""
    chosen = files[np.array(rows, np.int64)]
    if (chosen.locations[:, 2] != ABSENT).any():
        return map(_header, chosen.heads(_MEMBER_HEAD_BYTES, _is_jpeg_header))
    places = zip(chosen.names.tolist(), chosen.locations.tolist(), strict=True)
    loose = [DiskFile(path_in(files.root, name), size, mtime) for name, (size, mtime, *_) in places]
    return pace_of(files.root).map(_header_of_file, loose, lambda _: _HEAD_BYTES)


def _header_of_file(file: DiskFile) -> SizeAndTurn | None:
    try:
        head = file.head(_HEAD_BYTES)
    except ArchivedError:
        return None
    is_long_png = len(head) < file.size and format_of(head) == "png"
    if is_long_png and b"eXIf" in read_unchanged(file, file.size - _HEAD_BYTES, _HEAD_BYTES):
        return _header(file.head(file.size))  # Its EXIF follows the pixels.
    return _header(head) or _header(file.head(file.size))


def _is_jpeg_header(head: bytes) -> bool:
    return format_of(head) == "jpeg" and _header(head) is not None


def _header(data: bytes) -> SizeAndTurn | None:
    with suppress(BadPicture):
        picture = open_picture(data, MAX_PIXELS)
        return SizeAndTurn((picture.width, picture.height), picture.orientation)
    return None
