"""One record by its meaning: pictures with their labels, objects and class map."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordsmith._errors import Error
from recordsmith._imaging.masks import mask_numbers
from recordsmith._imaging.pixels import Pixels
from recordsmith._sample.annotations import require_readable
from recordsmith._sample.codecs import BadValueError, decode_if_array, decode_value
from recordsmith._sample.keys import is_object_list
from recordsmith._sample.objects import BadListError, Lists, Objects, as_list
from recordsmith._sample.pictures import Raster, files_in
from recordsmith._sample.schema import Feature

if TYPE_CHECKING:
    from recordsmith._sample.layout import Layout


class Sample:
    """One record, as a function among a loader's steps gets it. Each part is made on first use.

    The function may replace `image`, `objects` and `class_map`, and assign to `sample[key]` for a
    further picture or map. `sample[key]` also reads any other value. `record` has them as stored.
    """

    def __init__(self, layout: "Layout", record: dict[str, Any], main: str | None = None) -> None:
        self.layout, self.record, self._main = layout, record, main

    def __getitem__(self, key: str) -> Any:
        if key in self.pictures:
            return self.pictures[key].array
        if key not in self.record and self.layout.is_annotation(key):
            raise Error(f"{key!r} is an annotation. Use sample.objects or sample.class_map.")
        return self.record[key]

    def __contains__(self, key: str) -> bool:
        return key in self.pictures or key in self.record

    def __setitem__(self, key: str, pixels: NDArray[Any]) -> None:
        if key not in self.pictures:
            raise Error(f"only pictures and maps can be replaced, and {key!r} is none of them")
        self.pictures[key] = replace(self.pictures[key], value=pixels)

    @cached_property
    def pictures(self) -> dict[str, Raster]:
        """The pictures by key, the main one first, without the class map and the objects' masks."""
        layout, record = self.layout, self.record
        keys = (key for key in layout.pictures if key in record and not layout.is_annotation(key))
        return {key: layout.raster(key, record) for key in keys}

    @property
    def image(self) -> NDArray[Any]:
        """The main picture's pixels."""
        return self._main_picture().array

    @image.setter
    def image(self, pixels: NDArray[Any]) -> None:
        self[self._main_picture().key] = pixels

    @property
    def labels(self) -> list[int] | None:
        """The classes of the whole picture, or None if the record lacks their key."""
        key = self.layout.picture_label
        return labels_in(self.record[key], self.layout.schema[key]) if key in self.record else None

    @property
    def name(self) -> bytes:
        """The stored name of the picture's file, which may be empty or hostile."""
        name = self.record.get(self.layout.name or "")
        return name if isinstance(name, bytes) else b""

    @cached_property
    def objects(self) -> Objects | None:
        """The objects in the main picture's pixels, or None if the record has no lists of them."""
        if not (lists := self._object_lists()):
            return None
        try:
            require_readable(lists, required=())
        except BadListError as error:
            key = self.layout.roles.get(error.name, error.name)
            raise BadValueError(0, key, error.reason) from None
        return Objects.from_lists(lists, self._main_picture().size)

    @cached_property
    def class_map(self) -> Pixels | None:
        """The class of each pixel, as [height, width], or None if the record has no class map."""
        if (key := self.layout.class_map) not in self.record:
            return None
        decoded = decode_if_array(self.record[key], self.layout.schema[key], 0, key)
        return mask_numbers(decoded, self._main_picture().size)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The stored values that are no picture, label, name or annotation."""
        layout = self.layout
        with_role = {*layout.pictures, layout.picture_label, layout.name}
        keys = (key for key in self.record if key not in with_role)
        return {key: self.record[key] for key in keys if not layout.is_annotation(key)}

    def _main_picture(self) -> Raster:
        if (key := self._main or self.layout.picture) not in self.pictures:
            raise Error("the record has no picture")
        return self.pictures[key]

    def _object_lists(self) -> Lists:
        """Give the record's lists by role, also those that a foreign file's schema lacks."""
        lists = {}
        for key, value in self.record.items():
            if is_object_list(role := self.layout.role(key)):
                feature = self.layout.schema.get(key, Feature(None))
                lists[role] = as_list(decode_if_array(value, feature, 0, key))
        return lists


def stored_picture(sample: Sample, key: str | None = None) -> bytes | NDArray[Any]:
    """Give the file or the values, of a video the last frame's. A record with none gives b""."""
    layout = sample.layout
    if (key := key or layout.picture) not in sample.record:
        return b""
    with suppress(BadValueError, Error, IndexError):
        if layout.pictures[key].encoded:
            return [*files_in(sample.record[key])][-1]
        return layout.raster(key, sample.record).frames()[-1]
    return b""


def labels_in(value: Any, feature: Feature) -> list[int]:
    """List the classes in a stored label feature, or none if it holds something else."""
    if feature.encoding and isinstance(value, np.ndarray):
        return [int(value.argmax())]
    if feature.encoding and value is not None:
        with suppress(BadValueError):
            return [int(decode_value(value, feature, 0, "").argmax())]
    if isinstance(value, int):
        return [value]
    return list(value.tolist()) if isinstance(value, np.ndarray) and value.dtype == np.int64 else []
