"""Finding the pictures that show the same, whatever their size and compression.

Each picture becomes a tiny thumbnail, and the signs of its coarsest frequencies a code. Sorting by
some of the code's bits, several times over, brings likely pairs together at a cost that grows
with the number of pictures and not of pairs. The thumbnails of those pairs then decide.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from recordsmith._arrays import Ints, Spans
from recordsmith._imaging.exif import Pixels
from recordsmith._imaging.geometry import Geometry
from recordsmith._imaging.limits import MAX_PIXELS, BadPicture
from recordsmith._imaging.picture import open_picture
from recordsmith._imaging.resize import resize_any, resize_ordinary, resize_pixels, room_to_resize

_SIDE, _PATCHES, _FREQUENCIES = 16, 4, 8
_GREYS = _SIDE * _SIDE
_DECODED = (2 * _SIDE, 2 * _SIDE)
_SORTS, _BITS, _NEIGHBOURS = 24, 24, 8
_MOST_OTHER_BITS, _MOST_IN_A_PATCH = 12, 10
_MOST_SHARE_OF_CONTRAST, _MOST_DIFFERENCE, _MOST_AT_A_PLACE = 0.15, 4.5, 24
"""Two thumbnails' root mean square difference is bounded twice. The last two are in grey levels."""
_TINY_SIDE = 48
"""Pictures as small as digits have so little detail that the bounds are halved for them."""
_PAIRS_AT_ONCE = 4096


def thumbnails(pictures: Sequence[bytes | Pixels | None]) -> tuple[Pixels, NDArray[np.bool_]]:
    """Return a row for each picture, and which ones decode.

    A row has the greys, the coarse colours, and 1 if the picture is tiny.
    """
    out = np.zeros((len(pictures), *_DECODED, 3), np.uint8)
    decoded, files = np.zeros(len(pictures), bool), {}
    sides = np.zeros(len(pictures))
    for row, picture in enumerate(pictures):
        if isinstance(picture, np.ndarray):
            window = _shrunk(picture.shape[1], picture.shape[0]).window()
            resize_pixels(np.ascontiguousarray(picture), window, out[row])
            decoded[row], sides[row] = True, min(picture.shape[:2])
        elif picture:
            with suppress(BadPicture):
                files[row] = picture, open_picture(picture, MAX_PIXELS)
    rows, opened = list(files), [each for _, each in files.values()]
    geometries, own = [_shrunk(each.width, each.height) for each in opened], out[rows]
    decoded[rows], sides[rows] = True, [min(each.width, each.height) for each in opened]
    data = Spans.of_strings([each for each, _ in files.values()])
    for at in resize_ordinary(data, opened, geometries, own) if rows else ():
        try:
            with room_to_resize(opened[at], geometries[at]):
                resize_any(opened[at], geometries[at], own[at])
        except BadPicture:
            decoded[rows[at]] = False
    out[rows] = own
    grey = _pooled(out, _SIDE) @ np.array([0.299, 0.587, 0.114], np.float32)
    parts = (
        each.reshape(len(out), -1) for each in (grey, _pooled(out, _PATCHES), sides < _TINY_SIDE)
    )
    return np.rint(np.hstack(list(parts))).astype(np.uint8), decoded


def similar_pairs(small: Pixels) -> Iterator[tuple[Ints, Ints]]:
    """Yield the rows of thumbnails that show the same. Many copies get enough to link them."""
    codes = np.concatenate(
        [_codes(small[at : at + _PAIRS_AT_ONCE]) for at in range(0, len(small) + 1, _PAIRS_AT_ONCE)]
    )
    # A glance at the coarsest greens turns most pairs down, at a twentieth of the cost.
    greens = small[:, _GREYS + 1 : -1 : 3].astype(np.int16)
    found, generator = np.empty(0, np.int64), np.random.RandomState(0)
    for _ in range(_SORTS):
        chosen = sum(1 << int(bit) for bit in generator.permutation(63)[:_BITS])
        order = np.lexsort((codes, codes & chosen))
        own, glances, pairs = codes[order], greens[order], []
        for step in range(1, _NEIGHBOURS + 1):
            other = own[step:] ^ own[:-step]
            near = np.flatnonzero(other & chosen == 0)
            near = near[np.bitwise_count(other[near]) <= _MOST_OTHER_BITS]
            near = near[(abs(glances[near] - glances[near + step]) <= _MOST_IN_A_PATCH).all(axis=1)]
            ends = np.sort([order[near], order[near + step]], axis=0)
            pairs.append(ends[0] * len(small) + ends[1])
        new = np.setdiff1d(np.concatenate(pairs), found, assume_unique=True)
        for some in np.split(new, range(_PAIRS_AT_ONCE, len(new), _PAIRS_AT_ONCE)):
            first, second = np.divmod(some, max(len(small), 1))
            same = _show_the_same(small[first].astype(np.float32), small[second].astype(np.float32))
            pairs.append(some[same])
            yield first[same], second[same]
        found = np.concatenate([found, *pairs[_NEIGHBOURS:]])


def _shrunk(width: int, height: int) -> Geometry:
    return Geometry.fitting((width, height), _DECODED, "squash")


def _pooled(pictures: Pixels, side: int) -> NDArray[np.float32]:
    each = pictures.shape[1] // side
    sums = pictures.reshape(len(pictures), side, each, -1).sum(axis=2, dtype=np.uint16)
    sums = sum(sums.reshape(-1, side, side, each, 3)[..., at, :] for at in range(each))
    return np.asarray(sums / np.float32(each * each), np.float32)


def _codes(small: Pixels) -> Ints:
    """The first frequency is the mean, which says little. The other 63 give a bit each."""
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) / _SIDE)
    strengths = small[:, :_GREYS] @ np.kron(waves, waves)[1:].T
    return np.asarray((strengths > 0) @ (1 << np.arange(63)))


def _show_the_same(one: NDArray[np.float32], other: NDArray[np.float32]) -> NDArray[np.bool_]:
    contrast = np.minimum(one[:, :_GREYS].std(axis=1), other[:, :_GREYS].std(axis=1))
    difference = np.abs(one - other)[:, :-1] * (1 + one[:, -1:] * other[:, -1:])
    typical = np.sqrt((difference[:, :_GREYS] ** 2).mean(axis=1))
    close = typical < np.minimum(_MOST_SHARE_OF_CONTRAST * contrast, _MOST_DIFFERENCE)
    return np.asarray(close & (difference.max(axis=1) <= _MOST_AT_A_PLACE))
