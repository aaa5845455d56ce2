"""The objects of one picture, as parallel arrays that move with it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recordsmith._imaging import BadPicture
from recordsmith._imaging.geometry import MIRRORED, Floats, Geometry, Size
from recordsmith._imaging.masks import mask_numbers
from recordsmith._imaging.pixels import Pixels
from recordsmith._sample.keys import (
    AREA,
    BOX,
    MASK,
    OBJECT_LABEL,
    OBJECT_TEXT,
    POINT_COUNT,
    POINT_TEXT,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
)
from recordsmith._text import counted

FLOAT_LISTS = (*BOX, AREA, POINT_X, POINT_Y)

Lists = dict[str, NDArray[Any]]
"""A record's lists by their standard names. Bytes are in arrays of objects."""

_SIDE = re.compile(rb"(?i:left|right)|(?<![A-Za-z])[lrLR](?![a-z])")
_OTHER_SIDE = {b"left": b"right", b"right": b"left", b"l": b"r", b"r": b"l"}


class BadListError(Exception):
    """The list of this standard name does not fit the others, or holds impossible values."""

    def __init__(self, name: str, reason: str) -> None:
        self.name, self.reason = name, reason


class ObjectClass(NamedTuple):
    """An object's label, which a record may lack, and its name, which may be empty."""

    label: int | None
    name: str

    def __str__(self) -> str:
        number = "" if self.label is None else str(self.label)
        return ": ".join(filter(None, dict.fromkeys((number, self.name)))) or "no class"


@dataclass(frozen=True)
class ClassDetails:
    """What a source says of a class of objects besides its name, and no record holds."""

    supercategory: str = ""
    skeleton: tuple[tuple[str, str], ...] = ()
    """The pairs of points, by name, between which lines are drawn."""


@dataclass
class Objects:
    """N objects, with a row for each in every array. Places are in the picture's pixels."""

    source: Size
    """The picture's size before any move, which is also the size of the stored masks."""
    shown: Floats
    """[N]: the share of each box that the moves have left in the picture."""
    boxes: Floats | None
    """[N, 4]: left, top, right and bottom."""
    points: Floats | None
    """[N, K, 2]: x and y."""
    lists: Lists
    """All other lists that have values: [N, K] for those about points, and otherwise [N]."""
    moves: tuple[Geometry, ...] = ()
    """Masks are dear, so they stay as stored until `mask` takes one through these moves."""

    @classmethod
    def from_lists(cls, lists: Mapping[str, NDArray[Any]], size: Size) -> Self:
        """Read a record's object lists, for a picture of this size.

        A list that does not fit the others is left out. `object_faults` names such lists.
        """
        count, each = count_objects(lists), count_points(lists)
        rows = {}
        for name, values in lists.items():
            shape = (count, each) if is_point_list(name) else (count,)
            if 0 < length_of(name, values) == count * (each if len(shape) > 1 else 1):
                rows[name] = values if name == MASK else values.reshape(shape)
        boxes, points = _in_pixels(rows, BOX, size * 2), _in_pixels(rows, (POINT_X, POINT_Y), size)
        return cls(size, np.ones(count), boxes, points, rows)

    def to_lists(self) -> Lists:
        """Give a record's lists, flat and with places as fractions. `mask` gives the masks."""
        lists = {name: own.ravel() for name, own in self.lists.items() if name != MASK}
        if self.boxes is not None:
            lists |= zip(BOX, (self.boxes / (self.size * 2)).T, strict=True)
        if self.points is not None:
            lists[POINT_X], lists[POINT_Y] = (self.points.reshape(-1, 2) / self.size).clip(0, 1).T
        return lists

    def __len__(self) -> int:
        return len(self.shown)

    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> Self:
        """Select objects by a slice, by their rows, or by a flag for each."""
        return replace(
            self,
            shown=self.shown[rows],
            boxes=None if self.boxes is None else self.boxes[rows],
            points=None if self.points is None else self.points[rows],
            lists={name: values[rows] for name, values in self.lists.items()},
        )

    @property
    def size(self) -> Size:
        """The picture's width and height after the moves."""
        return self.moves[-1].size if self.moves else self.source

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """[N, K]: which points are labelled. Without visibilities, those that are not at 0, 0."""
        assert self.points is not None
        if POINT_VISIBILITY in self.lists:
            return np.asarray(self.lists[POINT_VISIBILITY] != 0)
        return np.asarray(self.points.any(axis=-1))

    def classes(self, names: Sequence[str] = ()) -> list[ObjectClass]:
        """Give each object's class. Its own text goes before the data set's `names`."""
        labels, texts = (
            self.lists[name].tolist() if name in self.lists else [None] * len(self)
            for name in (OBJECT_LABEL, OBJECT_TEXT)
        )
        return [
            ObjectClass(n, text.decode(errors="backslashreplace") if text else name_of(n, names))
            for n, text in zip(labels, texts, strict=True)
        ]

    def mask(self, row: int) -> Pixels:
        """Decode and move one object's mask, to [height, width] values of 0 and 1."""
        try:
            values = mask_numbers(self.lists[MASK][row], self.source)
        except BadPicture as error:
            raise BadListError(MASK, str(error)) from None
        for geometry in self.moves:
            values = geometry.mask(values)
        return np.not_equal(values, 0).view(np.uint8)

    def moved(self, geometry: Geometry, twins: Sequence[int] = ()) -> Self:
        """Follow the picture through `geometry`. Every object keeps its row, even if cropped away.

        A flip exchanges point `i` with `twins[i]`. Without `twins`, it goes by the points' names.
        """
        moved = replace(self, lists=dict(self.lists), moves=(*self.moves, geometry))
        shares = 1.0 if self.boxes is None else geometry.shares(self.boxes)
        moved.shown = self.shown * shares
        if self.boxes is not None:
            moved.boxes = geometry.boxes(self.boxes)
        if AREA in self.lists:
            across, down = geometry.scale
            moved.lists[AREA] = np.asarray(self.lists[AREA], np.float64) * shares * across * down
        if self.points is not None:
            shown = self.labelled & geometry.shows(self.points)
            moved.points = np.where(shown[..., None], geometry.points(self.points), 0)
            moved.lists[POINT_COUNT] = shown.sum(axis=1)
            if POINT_VISIBILITY in self.lists:
                moved.lists[POINT_VISIBILITY] = np.where(shown, self.lists[POINT_VISIBILITY], 0)
            if twins and len(twins) != shown.shape[1]:
                points = counted(shown.shape[1], "point")
                raise BadListError(
                    POINT_X, f"its objects have {points}, and its schema {len(twins)}"
                )
            if geometry.orientation == MIRRORED:
                moved._exchange_points(twins)
        return moved

    def visible(self) -> Self:
        """Leave out the objects whose boxes are cropped away."""
        return self if self.shown.all() else self[self.shown > 0]

    def _exchange_points(self, twins: Sequence[int]) -> None:
        assert self.points is not None
        if twins:
            order = np.array([twins])
        elif POINT_TEXT in self.lists and len(self):
            order = np.array([_twins_by_name(tuple(n)) for n in self.lists[POINT_TEXT].tolist()])
        else:
            return
        places = np.arange(len(self))[:, None], order
        self.points = self.points[places]
        for name, values in self.lists.items():
            if is_point_list(name) and name != POINT_TEXT:
                self.lists[name] = values[places]


def as_list(value: Any) -> NDArray[Any]:
    """Make an array of a record's value, which is bare if it is alone, and None if absent."""
    if value is None:
        return np.empty(0, np.int64)
    if isinstance(value, bytes | list):
        return np.array([value] if isinstance(value, bytes) else value, object)
    return np.atleast_1d(value)


def is_point_list(name: str) -> bool:
    return name.startswith("image/object/keypoint/") and name != POINT_COUNT


def length_of(name: str, values: NDArray[Any]) -> int:
    """Count a list's values. A mask is one, whether it is a file or an array."""
    return len(values) if name == MASK else values.size


def count_objects(lists: Mapping[str, Any]) -> int:
    """Go by the first list that has values, with the boxes before all others."""
    for name in *BOX, OBJECT_LABEL, MASK, *lists:
        if len(lists.get(name, ())) and not is_point_list(name):
            return len(lists[name])
    return 0


def count_points(lists: Mapping[str, NDArray[Any]]) -> int:
    """Tell how many points each of a record's objects has."""
    count = count_objects(lists) if POINT_X in lists else 0
    return lists[POINT_X].size // count if count else 0


def name_of(label: int | None, names: Sequence[str]) -> str:
    return names[label] if label is not None and 0 <= label < len(names) else ""


def _in_pixels(rows: Lists, names: Sequence[str], sizes: tuple[int, ...]) -> Floats | None:
    """Take lists of fractions out of `rows`, and join them along a last axis if all are there."""
    fractions = [rows.pop(name) for name in names if name in rows]
    if len(fractions) < len(names):
        return None
    pixels = np.empty((*fractions[0].shape, len(names)))
    with np.errstate(invalid="ignore"):  # A NaN may be a signalling one.
        pixels.T[...] = [each.T for each in fractions]
        return pixels * sizes


@lru_cache(256)
def _twins_by_name(names: tuple[bytes, ...]) -> list[int]:
    """Give each point the place of its twin on the other side, or else its own."""
    sides = [_SIDE.sub(lambda side: side[0].lower(), bytes(name)) for name in names]
    twins = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0].lower()], bytes(name)) for name in names]
    return [
        sides.index(twin) if sides.count(twin) == sides.count(own) == 1 else place
        for place, (own, twin) in enumerate(zip(sides, twins, strict=True))
    ]
