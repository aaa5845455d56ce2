"""Masks and depth maps beside the picture: finding them, and moving them with their values kept."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordsmith._errors import Error
from recordsmith._imaging import MAX_PIXELS, BadPicture, decode, probe
from recordsmith._imaging.geometry import Geometry, Size
from recordsmith._imaging.masks import read_mask, size_of
from recordsmith._imaging.pairs import judge_second_pictures
from recordsmith._imaging.picture import open_picture
from recordsmith._imaging.warp import Move
from recordsmith._sample.codecs import codec_of
from recordsmith._sample.pictures import photo_pixels
from recordsmith._sample.schema import Feature, Schema

_FEW_VALUES = 64
"""A picture with no more different values may well be a mask of classes."""
_LEAST_SIDE = 8
"""A smaller array is taken for a matrix, unless it has the picture's own size."""
_MOST_BYTES_A_PIXEL = 16


def map_values(value: Any, feature: Feature, source: Size) -> tuple[NDArray[Any], int]:
    """Give a map with its rows and columns as the first axes, and the axis that its rows had."""
    values = _values(value, feature, source)
    rows = _axis_of_rows(values.shape, source)
    return np.moveaxis(values, (rows, rows + 1), (0, 1)), rows


def moved_map(
    values: NDArray[Any], source: Size, moves: Sequence[Move], fill: int = 0
) -> NDArray[Any]:
    """Move a map by nearest neighbour. One of another size covers the same view as the picture."""
    if values.shape[1::-1] != source:
        first, *moves = moves or [Geometry.whole(source)]
        if not isinstance(first, Geometry):
            first, moves = Geometry.whole(source), [first, *moves]
        across, down = values.shape[1] / source[0], values.shape[0] / source[1]
        left, top, right, bottom = first.box
        moves = [
            replace(first, box=(left * across, top * down, right * across, bottom * down)),
            *moves,
        ]
    for move in moves:
        values = move.mask(values, fill)
    return values


def find_maps(
    values: Callable[[str], list[Any]], pictures: Sequence[str], candidates: Schema, *, named: bool
) -> tuple[list[str], list[str]]:
    """List the `candidates` that are maps of the `pictures`, and those that may or may not be.

    Keys that the schema does not mark are judged by the `values` of a few records. `named` says
    that the user chose the pictures, in an order which may put a map first.
    """
    possible = [
        key
        for key, feature in candidates.items()
        if not feature.label and not feature.sequence and (feature.shape or feature.kind == "bytes")
    ]
    maps, doubtful = [key for key in possible if candidates[key].exact], []
    if not pictures or not set(possible) - {*maps, pictures[0]}:
        return maps, []
    main, *others = (key for key in pictures if key not in maps)
    if named and others and _look_like_maps(values(main), values(others[0])):
        main = next((k for k in others if not _look_like_maps(values(k), values(main))), main)
    shown = values(main)
    for key in [key for key in possible if key != main and key not in maps]:
        stored = values(key)
        files = list(filter(_is_file, stored))
        if key in pictures:
            follows = _look_like_maps(files or stored, shown) or _would_be_marked(
                key, stored, shown
            )
            in_doubt = False
        elif files:
            follows = _look_like_maps(files, shown)
            # Whoever names the pictures has left out the other photographs on purpose.
            in_doubt = not (named and _any_in_colour(files))
        else:
            sized = zip(stored, map(size_of, shown), strict=True)
            pairs = [(value, size) for value, size in sized if size and _is_filled(value)]
            follows = any(_has_size(*pair) for pair in pairs)
            in_doubt = bool(pairs) and all(_might_cover(*pair) for pair in pairs)
        if follows:
            maps.append(key)
        elif in_doubt:
            doubtful.append(key)
    return maps, doubtful


def _is_file(value: Any) -> bool:
    return isinstance(value, bytes) and probe(value) is not None


def _is_filled(value: Any) -> bool:
    return isinstance(value, bytes | list | np.ndarray) and len(value) > 0


def _has_size(value: Any, source: Size) -> bool:
    """Tell whether an array has the picture's rows and columns."""
    shape = value.shape if isinstance(value, np.ndarray) else ()
    return source[::-1] in pairwise(shape)


def _might_cover(value: Any, source: Size) -> bool:
    """Tell whether a value has the picture's proportions, fits its pixels, or lists pictures."""
    if isinstance(value, list):
        return all(map(_is_file, value))
    if isinstance(value, np.ndarray) and value.ndim > 1:
        height, width = value.shape[_axis_of_rows(value.shape, source) :][:2]
        # Each side may have been rounded.
        alike = abs(width * source[1] - height * source[0]) <= sum(source)
        return bool(alike and min(height, width) >= _LEAST_SIDE)
    length = len(value) if isinstance(value, bytes | np.ndarray) else 0
    per_pixel, rest = divmod(length, source[0] * source[1])
    return not rest and 0 < per_pixel <= _MOST_BYTES_A_PIXEL and min(source) > _LEAST_SIDE


def _look_like_maps(values: Sequence[Any], pictures: Collection[Any]) -> bool:
    """Judge some records' values under a key that no schema marks, beside their pictures.

    Where in doubt the answer is yes: a photograph survives nearest neighbours, and a map does not
    survive a filter.
    """
    in_colour = _any_in_colour(pictures)
    for value in values:
        if _is_file(value) and _is_lossy(value):
            return False
        if (pixels := _pixels(value)) is None:
            continue
        few = len(np.unique(pixels @ 256 ** np.arange(pixels.shape[2]))) <= _FEW_VALUES
        if not few and (_has_colour(pixels) or not in_colour):
            return False
    return True


def _would_be_marked(key: str, values: Sequence[Any], pictures: Sequence[Any]) -> bool:
    """Tell whether a build would take these second pictures for maps, as by a key like `depth`."""
    pairs = (pair for pair in zip(pictures, values, strict=True) if all(map(_is_file, pair)))
    return judge_second_pictures(pairs, key, MAX_PIXELS, insist=False) is not None


def _any_in_colour(pictures: Collection[Any]) -> bool:
    return any(_has_colour(pixels) for pixels in map(_pixels, pictures) if pixels is not None)


def _pixels(value: Any) -> NDArray[np.uint8] | None:
    """Give 8-bit pixels, or None for all that cannot be a photograph."""
    with suppress(BadPicture):  # A damaged file raises again in its turn.
        if _is_file(value):
            return decode(value) if _is_lossy(value) or not _is_deep(value) else None
        pixels = photo_pixels(value)
        return pixels if value.dtype == np.uint8 or pixels.shape[2] == 3 else None
    return None


def _has_colour(pixels: NDArray[np.uint8]) -> bool:
    return bool((pixels != pixels[..., :1]).any())


def _is_lossy(file: bytes) -> bool:
    try:
        return open_picture(file, MAX_PIXELS).lossy
    except BadPicture:
        return False


def _is_deep(file: bytes) -> bool:
    mask = read_mask(file, MAX_PIXELS)
    return mask.kind == "grey" and mask.values.dtype != np.uint8


def _values(value: Any, feature: Feature, source: Size) -> NDArray[Any]:
    """Give what reading the record gives, but with all its bits, and with rows and columns."""
    if isinstance(value, list):
        layers = [_values(each, feature, source) for each in value]
        if len({layer.shape for layer in layers}) > 1:
            raise BadPicture("its pictures differ in size")
        return np.stack(layers) if layers else np.zeros((0, *source[::-1], 1), np.uint8)
    if isinstance(value, bytes) and feature.is_deep_file:
        try:
            return codec_of(feature).decode(value)
        except Error as error:
            raise BadPicture(str(error)) from None
    if isinstance(value, bytes) and (feature.encoding == "image" or _is_file(value)):
        if not feature.exact and not _is_lossy(value):
            numbers, kind, *_ = read_mask(value, MAX_PIXELS)
            if kind != "colour" and (numbers.dtype != np.uint8 or not feature.encoding):
                return numbers[..., None]
        return decode(value, (feature.encoding and feature.shape[-1]) or 3)
    values = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
    if not isinstance(values, np.ndarray) or not values.size:
        raise BadPicture("the record has none" if value is None else "expected a map of numbers")
    if values.ndim > 1:
        return values
    if len(values) % (source[0] * source[1]):
        raise BadPicture(f"its {len(values):,} values do not fit {source[0]}×{source[1]} pixels")
    values = values.reshape(source[1], source[0], -1)
    return values[..., 0] if values.shape[2] == 1 else values


def _axis_of_rows(shape: tuple[int, ...], source: Size) -> int:
    """Find the two axes that have the picture's size, or else the longest two."""
    pairs = list(pairwise(shape))
    return pairs.index(source[::-1] if source[::-1] in pairs else max(pairs, key=min))
