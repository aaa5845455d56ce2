"""The objects of one record: checking their lists, and moving them with the picture."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordsmith._imaging.geometry import MIRRORED, Floats, Geometry, Size
from recordsmith._sample.keys import (
    AREA,
    BOX,
    MASK,
    OBJECT_LABEL,
    POINT_COUNT,
    POINT_TEXT,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
)
from recordsmith._text import counted

COUNT = "image/object/count"
"""A loader's batch has the number of each record's objects here."""
FLOAT_LISTS = (*BOX, AREA, POINT_X, POINT_Y)

Lists = dict[str, NDArray[Any]]
"""They go by their standard names. Bytes are in arrays of objects."""

_REQUIRED = (*BOX, OBJECT_LABEL, MASK)
"""Other writers often leave any further list empty, although there are objects."""
_SIDE = re.compile(rb"(?i:left|right)|(?<![A-Za-z])[lrLR](?![a-z])")
_OTHER_SIDE = {b"left": b"right", b"right": b"left", b"l": b"r", b"r": b"l"}


class BadListError(Exception):
    """The list of this standard name does not fit the others, or holds impossible values."""

    def __init__(self, name: str, reason: str) -> None:
        self.name, self.reason = name, reason


@dataclass(frozen=True)
class Objects:
    """Each list has a row for each object. Those that the record leaves empty are left out."""

    count: int
    lists: Lists
    cut: NDArray[np.bool_]
    """A crop took a part of these objects' boxes."""


def is_object_list(name: str) -> bool:
    # DensePose has a varying number of values for each object.
    return name.startswith("image/object/") and name != COUNT and "/densepose/" not in name


def is_point_list(name: str) -> bool:
    return name.startswith("image/object/keypoint/") and name != POINT_COUNT


def count_objects(lists: Mapping[str, Any]) -> int:
    """Go by the first list that has values, with the boxes before all others."""
    names = (*_REQUIRED, *(name for name in lists if not is_point_list(name)))
    return next((len(lists[name]) for name in names if len(lists.get(name, ()))), 0)


def checked_objects(lists: Lists, points: int) -> Objects:
    """Require one value in each list for each object, or so many `points` in a list of those."""
    count, rows = count_objects(lists), {}
    pair = (POINT_X, POINT_Y) if any(len(lists.get(n, ())) for n in (POINT_X, POINT_Y)) else ()
    corners = BOX if any(name in lists for name in BOX) else ()
    for name in dict.fromkeys((*lists, *corners, *pair)):
        values = lists.get(name, np.empty(0))
        if not len(values) and not (count and name in (*_REQUIRED, *pair)):
            continue
        shape = (count, points) if is_point_list(name) else (count,)
        if len(values) != count * (points if is_point_list(name) else 1):
            each = f" of {counted(points, 'point')}" if is_point_list(name) else ""
            found = f"{counted(len(values), 'value')} for {counted(count, 'object')}{each}"
            raise BadListError(name, f"it has {found}")
        if name in FLOAT_LISTS and values.dtype == object:
            raise BadListError(name, "expected numbers, found bytes")
        rows[name] = values if name == MASK else values.reshape(shape)
    return Objects(count, rows, np.zeros(count, bool))


def moved(objects: Objects, source: Size, geometry: Geometry, twins: Sequence[int]) -> Objects:
    """Move all but the masks, and drop the objects whose boxes are cropped away.

    A flip exchanges point `i` with `twins[i]`. Without `twins`, it goes by the points' names.
    """
    lists, shown = dict(objects.lists), np.ones(objects.count)
    if POINT_X in lists:
        lists |= _moved_points(lists, source, geometry, twins)
    if BOX[0] in lists:
        corners = _corners(lists) * source
        shown = _share_shown(corners, geometry)
        boxes = geometry.boxes(corners).reshape(-1, 2, 2) / geometry.size
        lists |= zip(BOX, boxes.reshape(-1, 4).T, strict=True)
    if AREA in lists:
        lists[AREA] = lists[AREA] * shown * geometry.scale[0] * geometry.scale[1]
    if not (kept := shown > 0).all():
        lists = {name: values[kept] for name, values in lists.items()}
    return Objects(int(kept.sum()), lists, shown[kept] < 1)


def _corners(lists: Lists) -> Floats:
    """Give each box's upper left and lower right corner, as fractions."""
    boxes = np.array([lists[name] for name in BOX], np.float64).T
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1)
    sound = np.isfinite(corners).all(axis=1) & (corners[:, 0] <= 1) & (corners[:, 1] >= 0)
    if not sound.all():
        number, axis = np.argwhere(~sound)[0]
        box = ", ".join(f"{edge:g}" for edge in boxes[number])
        raise BadListError(
            BOX[axis], f"the box ({box}) is not in the picture; expected fractions from 0 to 1"
        )
    return corners


def _share_shown(corners: Floats, geometry: Geometry) -> Floats:
    """Tell how much of each box the crop leaves. A side of no length is all in it or all out."""
    inside = corners.clip(geometry.box[:2], geometry.box[2:])
    sides, left = corners[:, 1] - corners[:, 0], inside[:, 1] - inside[:, 0]
    unmoved = (inside[:, 0] == corners[:, 0]).astype(np.float64)
    return np.asarray(np.divide(left, sides, out=unmoved, where=sides > 0).prod(axis=1))


def _moved_points(lists: Lists, source: Size, geometry: Geometry, twins: Sequence[int]) -> Lists:
    points = np.stack([lists[POINT_X], lists[POINT_Y]], axis=-1).astype(np.float64) * source
    labelled = lists[POINT_VISIBILITY] != 0 if POINT_VISIBILITY in lists else points.any(axis=-1)
    shown = labelled & geometry.shows(points)
    places = np.where(shown[..., None], geometry.points(points) / geometry.size, 0).clip(0, 1)
    new = {name: own for name, own in lists.items() if is_point_list(name) and name != POINT_TEXT}
    new |= {POINT_X: places[..., 0], POINT_Y: places[..., 1]}
    if POINT_VISIBILITY in lists:
        new[POINT_VISIBILITY] = np.where(shown, lists[POINT_VISIBILITY], 0)
    if twins and len(twins) != shown.shape[1]:
        reason = f"its objects have {counted(shown.shape[1], 'point')}, and its schema {len(twins)}"
        raise BadListError(POINT_X, reason)
    if geometry.orientation == MIRRORED and twins:
        new = {name: own[:, list(twins)] for name, own in new.items()}
    elif geometry.orientation == MIRRORED and POINT_TEXT in lists:
        order = np.array([_mirrored_order(tuple(names)) for names in lists[POINT_TEXT].tolist()])
        new = {name: np.take_along_axis(own, order, axis=1) for name, own in new.items()}
    return new | {POINT_COUNT: shown.sum(axis=1)}


@lru_cache(256)
def _mirrored_order(names: tuple[bytes, ...]) -> list[int]:
    """Give each point the place of its twin on the other side, or else its own."""
    sides = [_SIDE.sub(lambda side: side[0].lower(), bytes(name)) for name in names]
    twins = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0].lower()], bytes(name)) for name in names]
    return [
        sides.index(twin) if sides.count(twin) == sides.count(own) == 1 else place
        for place, (own, twin) in enumerate(zip(sides, twins, strict=True))
    ]
