"""A loader's columns of boxes, points and masks, which follow the picture and are padded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordsmith._arrays import Spans, aligned
from recordsmith._dataset.records import Records, Rows, naming
from recordsmith._errors import Error, Translating
from recordsmith._imaging import BadPicture
from recordsmith._imaging.geometry import Geometry, Size
from recordsmith._imaging.masks import mask_numbers, size_of
from recordsmith._loader.fitting import Fitting
from recordsmith._loader.order import Sampler
from recordsmith._sample.annotations import require_readable
from recordsmith._sample.codecs import BadValueError, Batch, to_columns
from recordsmith._sample.keys import (
    AREA,
    BOX,
    CLASS_MAP,
    COUNT,
    IGNORE,
    MASK,
    OBJECT_LABEL,
    POINT_TEXT,
    POINT_X,
)
from recordsmith._sample.layout import Layout
from recordsmith._sample.maps import moved_map
from recordsmith._sample.objects import (
    FLOAT_LISTS,
    BadListError,
    Lists,
    Objects,
    as_list,
    count_points,
    is_point_list,
)
from recordsmith._sample.schema import NUMPY_TYPES, Feature, Schema

_NOTHING = np.empty(0, np.int64)
_REQUIRED = (*BOX, OBJECT_LABEL, MASK)
"""Other writers often leave any further list empty, although there are objects."""


def point_names(records: Records, layout: Layout) -> list[bytes]:
    """Name the points of the first object that has any. A point with no name gets `b""`."""
    if POINT_X not in layout.roles:
        return []
    masks = {key for key, feature in layout.schema.items() if feature.encoding == "mask"}
    undecoded = (layout.schema.keys() - layout.object_keys.values()) | masks
    for rows, payloads in Sampler().read(records):
        with naming(records, rows):
            content = to_columns(payloads, layout.schema, decoding=True, kept_encoded=undecoded)
        for lists in _by_record({key: content[key] for key in layout.object_keys.values()}, layout):
            if points := count_points(lists):
                names = lists.get(POINT_TEXT, _NOTHING).ravel()[:points].tolist()
                return [*map(bytes, names), *[b""] * (points - len(names))]
    return []


@dataclass(frozen=True)
class AnnotationFitting:
    """How annotations follow the pictures of a `fitting`."""

    layout: Layout
    fitting: Fitting
    max_objects: int | None
    points: int
    """The number of points of each object, or 0 if that is not known."""
    twins: tuple[int, ...]
    """A flip exchanges point `i` with `twins[i]`. If there are none, it goes by their names."""
    maps: Schema
    """The masks and depth maps under other keys than the standard ones."""


class _MovedAnnotations(NamedTuple):
    """One record's objects once they are moved, and its class map as it is stored."""

    row: int
    objects: Objects
    class_map: NDArray[Any]


class FittedAnnotations:
    """The annotations of one batch.

    Boxes and points are moved as records are added. They decide which objects are left, and so
    the size of the arrays, into which the workers then decode the masks.
    """

    def __init__(self, plan: AnnotationFitting, stream: int, records: Records) -> None:
        self._plan, self._stream, self._records = plan, stream, records
        self._points, self._count = plan.points, 0
        self._keys: dict[str, str] = {}
        """Keys by standard name. Another writer's file may have some that its schema lacks."""
        self._added: dict[int, _MovedAnnotations] = {}
        """The annotated records, by their place in the batch."""
        self.columns: Batch = {}
        self._maps: dict[str, dict[int, NDArray[Any]]] = {key: {} for key in plan.maps}
        self._map_work: list[tuple[Callable[[], None], int]] = []

    def take(self, content: Batch) -> Batch:
        """Remove any annotations from `content`, and give them with the pictures, for `add`."""
        layout, picture = self._plan.layout, self._plan.fitting.key
        columns = {key: content.pop(key) for key in list(content) if layout.is_annotation(key)}
        columns |= {key: content.pop(key) for key in self._maps}
        return {**columns, picture: content[picture]} if columns else {}

    def add(self, rows: Rows, columns: Batch) -> None:
        layout, fitting = self._plan.layout, self._plan.fitting
        first, self._count = self._count, self._count + len(rows)
        if not columns:
            return
        pictures = _listed(columns.pop(fitting.key))
        maps = {key: _listed(columns.pop(key)) for key in self._maps}
        self._keys |= {layout.role(key): key for key in columns}
        numbers = fitting.numbers(self._stream, rows)
        for at, lists in enumerate(_by_record(columns, layout) if columns else [{}] * len(rows)):
            annotated = any(map(len, lists.values()))
            if not (annotated or maps) or not (source := size_of(pictures[at])):
                continue  # What is wrong with a picture is for its own column to say.
            try:
                geometry = fitting.geometry(source, numbers[at])
            except BadPicture:
                continue
            row = int(rows[at])
            if annotated:
                self._added[first + at] = self._moved(row, lists, source, geometry)
            for key, values in maps.items():
                move = partial(self._move_map, key, values[at], first + at, row, source, geometry)
                self._map_work.append((move, source[0] * source[1] // 8))

    def complete(self) -> list[tuple[Callable[[], None], int]]:
        """Make the columns. Return the work that fills in the masks, with its files' sizes."""
        if self._keys.keys() - {CLASS_MAP}:
            self._pad_objects()
        if key := self._keys.get(CLASS_MAP):
            width, height = self._plan.fitting.size
            planar = self._plan.fitting.channels_first
            shape = (1, height, width) if planar else (height, width, 1)
            self.columns[key] = aligned((self._count, *shape), np.uint8)
            self.columns[key].fill(IGNORE)
        work, self._map_work = self._map_work, []
        for at, record in self._added.items():
            if masks := [*record.objects.lists.get(MASK, ()), *record.class_map[:1]]:
                size = sum(len(mask) for mask in masks if isinstance(mask, bytes))
                work.append((partial(self._fill, at, record), size))
        return work

    def finished(self) -> Batch:
        """Give the columns, once the work is done. Maps of unequal shape or type make a list."""
        columns = dict(self.columns)
        for key, moved in self._maps.items():
            arrays = columns[key] = [moved[at] for at in range(self._count)]
            if len({(array.shape, array.dtype) for array in arrays}) == 1:
                out = aligned((self._count, *arrays[0].shape), arrays[0].dtype)
                columns[key] = np.stack(arrays, out=out)
        return columns

    def _move_map(
        self, key: str, value: Any, at: int, row: int, source: Size, geometry: Geometry
    ) -> None:
        feature, planar = self._plan.maps[key], self._plan.fitting.channels_first
        with self._blaming(row, key):
            self._maps[key][at] = moved_map(value, feature, source, geometry, planar)

    def _moved(self, row: int, lists: Lists, source: Size, geometry: Geometry) -> _MovedAnnotations:
        class_map = lists.pop(CLASS_MAP, _NOTHING)
        self._points = self._points or count_points(lists)
        with self._blaming(row):
            require_readable(lists, [name for name in _REQUIRED if name in lists], self._points)
            stored = Objects.from_lists(lists, source)
            # The count before the crop is tested, so that no later epoch fails by chance.
            if (most := self._plan.max_objects) and len(stored) > most:
                raise Error(
                    f"{self._records.describe(row)} has {len(stored):,} objects, and max_objects "
                    f"is {most:,}. Raise it, or leave it out to pad each batch as far as it needs."
                )
            return _MovedAnnotations(
                row, stored.moved(geometry, self._plan.twins).visible(), class_map
            )

    def _pad_objects(self) -> None:
        # A recipe's schema may have widened since the layout was made.
        schema, counts = self._records.schema or {}, np.zeros(self._count, np.int64)
        counts[list(self._added)] = [len(record.objects) for record in self._added.values()]
        room = self._count, self._plan.max_objects or max(int(counts.max()), 1)
        lists = {at: record.objects.to_lists() for at, record in self._added.items()}
        for name, key in self._keys.items():
            if name == MASK:  # Pages of zeros take no memory until they are written.
                self.columns[key] = np.zeros((*room, *self._plan.fitting.size[::-1]), np.uint8)
            elif name != CLASS_MAP:
                found = [(at, own[name]) for at, own in lists.items() if name in own]
                dtype = _type_of(name, schema.get(key), found[0][1] if found else _NOTHING)
                shape = (*room, self._points) if is_point_list(name) else room
                column = self.columns[key] = np.full(shape, b"" if dtype.hasobject else 0, dtype)
                for at, values in found:
                    if values.dtype.hasobject != dtype.hasobject:
                        with self._blaming(self._added[at].row):
                            raise BadListError(name, "it is of another kind in other records")
                    column[at, : counts[at]] = values.reshape(counts[at], *shape[2:])
        self.columns[COUNT] = counts

    def _fill(self, at: int, record: _MovedAnnotations) -> None:
        own = record.objects
        with self._blaming(record.row, CLASS_MAP):
            for row in range(len(own) if MASK in own.lists else 0):
                mask = self.columns[self._keys[MASK]][at, row] = own.mask(row)
                if AREA in own.lists and own.shown[row] < 1:
                    self.columns[self._keys[AREA]][at, row] = np.count_nonzero(mask)
            if len(stored := record.class_map):
                values = mask_numbers(stored[0] if stored.shape == (1,) else stored, own.source)
                out = self.columns[self._keys[CLASS_MAP]][at]
                out[...] = own.moves[0].mask(values, IGNORE).reshape(out.shape)

    def _blaming(self, row: int, picture: str = "") -> Translating:
        """Name the record and the key in an error. A bad picture is one under `picture`."""

        def translate(error: Exception) -> None:
            if isinstance(error, BadPicture):
                error = BadListError(picture, str(error))
            if isinstance(error, BadListError):
                key = self._keys.get(error.name, error.name)
                with naming(self._records, range(row, row + 1)):
                    raise BadValueError(0, key, error.reason) from None

        return Translating(translate)


def _by_record(columns: Batch, layout: Layout) -> Iterator[Lists]:
    names = list(map(layout.role, columns))
    for values in zip(*map(_listed, columns.values()), strict=True):
        yield dict(zip(names, map(as_list, values), strict=True))


def _listed(column: Any) -> Any:
    return column.tolist() if isinstance(column, Spans) else column


def _type_of(name: str, feature: Feature | None, example: NDArray[Any]) -> np.dtype[Any]:
    if name in FLOAT_LISTS:
        return np.dtype(np.float32)
    if feature and feature.kind:
        return np.dtype(feature.dtype or NUMPY_TYPES[feature.kind])
    return example.dtype
