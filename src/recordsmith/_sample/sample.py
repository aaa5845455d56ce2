"""One record by its meaning: pictures with their labels, objects and class map."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordsmith._errors import Error
from recordsmith._sample.annotations import require_readable
from recordsmith._sample.codecs import BadValueError, decode_value
from recordsmith._sample.keys import is_object_list
from recordsmith._sample.objects import BadListError, Lists, Objects, as_list
from recordsmith._sample.pictures import Raster
from recordsmith._sample.schema import NUMPY_TYPES, Feature

if TYPE_CHECKING:
    from recordsmith._sample.layout import Layout

_GREY = Feature("bytes", (None, None, 1), "image")
"""How a class map is read if no schema describes it."""


class Sample:
    """A record seen through its `Layout`. Each part is made on first use, and may be replaced.

    `record` has the stored values by key, undecoded, and never changes.
    """

    def __init__(self, layout: "Layout", record: dict[str, Any]) -> None:
        self.layout, self.record = layout, record

    @cached_property
    def pictures(self) -> dict[str, Raster]:
        """The pictures by key, the main one first, without the class map and the objects' masks."""
        layout, record = self.layout, self.record
        own = (key for key in layout.pictures if key in record and not layout.is_annotation(key))
        return {key: layout.raster(key, record) for key in own}

    @property
    def image(self) -> NDArray[Any]:
        """The main picture's pixels."""
        return self._main_picture().array

    @image.setter
    def image(self, pixels: NDArray[Any]) -> None:
        main = self._main_picture()
        self.pictures[main.key] = main.with_pixels(pixels)

    @cached_property
    def labels(self) -> list[int] | None:
        """The classes of the whole picture, or None if the record lacks their key."""
        key = self.layout.picture_label
        return labels_in(self.record[key], self.layout.schema[key]) if key in self.record else None

    @cached_property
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
    def class_map(self) -> Raster | None:
        """The picture that has each pixel's class."""
        key = self.layout.class_map
        if key not in self.record:
            return None
        picture = self.layout.raster(key, self.record)
        is_unmarked_file = picture.feature.kind == "bytes" and not picture.feature.encoding
        return replace(picture, feature=_GREY) if is_unmarked_file else picture

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The stored values that are no picture, label, name or annotation."""
        return {key: value for key, value in self.record.items() if self._is_field(key)}

    def stored(self) -> dict[str, Any]:
        """Give the record to store. What describes a replaced picture or label follows it."""
        layout, old = self.layout, self.record
        record = self.fields | self._stored_objects() | self._stored_labels()
        record |= {key: picture.stored() for key, picture in self.pictures.items()}
        main = record.get(layout.picture or "")
        if isinstance(main, bytes) and main is not old.get(layout.picture or ""):
            record |= layout.picture_facts(main)
        if layout.class_map and self.class_map:
            record[layout.class_map] = self.class_map.stored()
        if layout.name and (self.name or layout.name in old):
            record[layout.name] = self.name
        # Only as an array does an empty list of bytes keep its kind.
        empty = [key for key, value in record.items() if isinstance(value, list) and not value]
        return record | {key: np.empty(0, object) for key in empty if self._feature(key).kind}

    def _feature(self, key: str) -> Feature:
        return self.layout.schema.get(key, Feature(None))

    def _is_field(self, key: str) -> bool:
        layout = self.layout
        has_role = key in layout.pictures or key in (layout.picture_label, layout.name)
        return not has_role and not layout.is_annotation(key)

    def _main_picture(self) -> Raster:
        if (key := self.layout.picture) not in self.pictures:
            raise Error("the record has no picture")
        return self.pictures[key]

    def _object_keys(self) -> dict[str, str]:
        """Give this record's key of each role, of which a foreign file's schema may lack some."""
        return {role: key for key in self.record if is_object_list(role := self.layout.role(key))}

    def _object_lists(self) -> Lists:
        lists = {}
        for role, key in self._object_keys().items():
            value, feature = self.record[key], self._feature(key)
            lists[role] = as_list(decode_value(value, feature, 0, key) if feature.dtype else value)
        return lists

    def _stored_objects(self) -> dict[str, Any]:
        own = self._object_keys()
        if "objects" not in vars(self):  # Nobody has asked for them, so they are as stored.
            return {key: self.record[key] for key in own.values()}
        if self.objects is None:
            return {}
        lists = {role: values[:0] for role, values in self._object_lists().items()}
        stored: dict[str, Any] = {}
        for role, values in (lists | self.objects.to_lists()).items():
            feature = self._feature(key := self.layout.roles.get(role, role))
            if feature.dtype:
                stored[key] = values.astype(feature.dtype).tobytes()
            elif values.size:
                stored[key] = values.ravel()
            else:
                stored[key] = np.empty(0, NUMPY_TYPES[feature.kind or "float"])
        return stored

    def _stored_labels(self) -> dict[str, Any]:
        """Give the labels as their key stores them and, if they are new, their classes' names."""
        key, labels, names = self.layout.picture_label, self.labels, self.layout.class_names
        if not key or labels is None:
            return {}
        feature = self._feature(key)
        if key in self.record and labels == labels_in(self.record[key], feature):
            return {key: self.record[key]}
        if names and (wrong := [label for label in labels if not -1 <= label < len(names)]):
            raise Error(
                f"{key!r} is {wrong[0]}, but the classes are numbered up to {len(names) - 1}"
            )
        values: dict[str, Any] = {key: np.array(labels, np.int64)}
        if feature.encoding:
            one_hot = np.isin(np.arange(feature.shape[0] or len(names)), labels)
            values[key] = one_hot.astype(feature.dtype).tobytes()
        if text := self.layout.text_of(key):
            texts = [names[label] if names and label >= 0 else "" for label in labels]
            values[text] = np.array(texts, object)
        return values


def labels_in(value: Any, feature: Feature) -> list[int]:
    """List the classes in a stored label feature, or none if it holds something else."""
    if feature.encoding and value is not None:
        with suppress(BadValueError):
            return [int(decode_value(value, feature, 0, "").argmax())]
    if isinstance(value, np.ndarray) and value.dtype == np.int64:
        return list(value.tolist())
    return [value] if isinstance(value, int) else []
