"""One record by its meaning: pictures with their labels, objects and class map."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordsmith._errors import Error
from recordsmith._sample.columns import BadValueError, decode_value
from recordsmith._sample.pictures import Raster
from recordsmith._sample.schema import Feature

if TYPE_CHECKING:
    from recordsmith._sample.layout import Layout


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
        if (key := self.layout.picture) not in self.pictures:
            raise Error("the record has no picture")
        return self.pictures[key].array

    @image.setter
    def image(self, pixels: NDArray[Any]) -> None:
        if not (key := self.layout.picture):
            raise Error("the records have no picture to replace")
        self.pictures[key] = Raster(pixels, self.layout.schema[key], key)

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
    def class_map(self) -> Raster | None:
        """The picture that has each pixel's class."""
        key = self.layout.class_map
        return self.layout.raster(key, self.record) if key in self.record else None

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The stored values that are no picture, label, name or annotation."""
        return {key: value for key, value in self.record.items() if self._is_field(key)}

    def stored(self) -> dict[str, Any]:
        """Give the record to store. What describes a replaced picture or label follows it."""
        layout, schema = self.layout, self.layout.schema
        record = {
            key: own for key, own in self.record.items() if key in layout.object_keys.values()
        }
        record |= self.fields | {key: each.stored() for key, each in self.pictures.items()}
        main = record.get(layout.picture or "")
        if isinstance(main, bytes) and main is not self.record.get(layout.picture or ""):
            record |= layout.picture_facts(main)
        if layout.class_map and self.class_map:
            record[layout.class_map] = self.class_map.stored()
        if layout.name and (self.name or layout.name in self.record):
            record[layout.name] = self.name
        if (key := layout.picture_label) and self.labels is not None:
            unchanged = key in self.record and self.labels == labels_in(
                self.record[key], schema[key]
            )
            record |= {key: self.record[key]} if unchanged else self._label_values(key, self.labels)
        return record

    def _is_field(self, key: str) -> bool:
        layout = self.layout
        told = key in layout.pictures or key in (layout.picture_label, layout.name)
        return not told and key != layout.class_map and key not in layout.object_keys.values()

    def _label_values(self, key: str, labels: list[int]) -> dict[str, Any]:
        """Give new labels as their key stores them, and the names of their classes."""
        feature, names = self.layout.schema[key], self.layout.class_names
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
