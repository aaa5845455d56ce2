"""What the features of a record mean."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import msgspec
import numpy as np

from recordsmith._tfrecord.decode import Kind

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Feature:
    """How one key is stored, and what a reader makes of it."""

    kind: Kind | None
    """This is the Example's kind of list, or None if no record sets one or they disagree."""
    shape: Shape = ()
    """The decoded value has this shape, with None for an axis that varies."""
    encoding: Literal["image", "raw", "tensor", "mask"] | None = None
    """The one bytes value holds a picture file, little-endian numbers or a TensorProto.

    A `mask` is a list of grey pictures of one size. Its shape is their number, height and width.
    """
    dtype: str | None = None
    """The numbers of a `raw` or `tensor` value have this NumPy type."""
    label: bool = False
    """The value is one or more class numbers or, if `raw`, a one-hot vector."""
    optional: bool = False
    """Some records lack the key."""
    sequence: bool = False
    """It is a feature list of a SequenceExample, with a value for each step."""
    role: str | None = None
    """A key that was renamed had this standard name, by which readers know what it means."""
    exact: bool = False
    """The picture's values are classes or measurements, which are moved but never blended."""
    mirrored: tuple[int, ...] = ()
    """For the points' x: a flip from left to right exchanges point `i` with `mirrored[i]`."""

    def __post_init__(self) -> None:
        if not self.encoding and 0 in self.shape:  # An empty list says nothing about the length.
            object.__setattr__(self, "shape", (None,))

    @property
    def fixed(self) -> bool:
        """Every record has a value of one shape, so that a batch of them is one array."""
        return not (self.optional or self.sequence or None in self.shape)

    @property
    def undecoded(self) -> "Feature":
        if not self.encoding:
            return self
        shape = self.shape[:1] if self.encoding == "mask" else ()
        return Feature("bytes", shape, optional=self.optional, role=self.role)


Schema = Mapping[str, Feature]


def has_sequences(schema: Schema) -> bool:
    """Tell whether the records are SequenceExamples."""
    return any(feature.sequence for feature in schema.values())


def schema_to_json(schema: Schema | None) -> dict[str, Any] | None:
    """Leave out each field that has its default value."""
    if schema is None:
        return None
    defaults = {field.name: field.default for field in fields(Feature)}
    return {
        key: {name: value for name, value in vars(feature).items() if value != defaults[name]}
        for key, feature in sorted(schema.items())
    }


def schema_from_json(data: object) -> Schema | None:
    """Raises `msgspec.ValidationError`, `TypeError` or `ValueError` unless the schema is sound."""
    stored = msgspec.convert(data, dict[str, dict[str, Any]] | None)
    return None if stored is None else {key: _feature_from_json(stored[key]) for key in stored}


def _feature_from_json(data: dict[str, Any]) -> Feature:
    feature = msgspec.convert(data, Feature)
    shape, mirrored = feature.shape, feature.mirrored
    sound = data.keys() <= vars(feature).keys() and all(0 <= (size or 0) < 2**31 for size in shape)
    sound &= sorted(mirrored) == list(range(len(mirrored)))
    if feature.encoding == "image":
        sound &= len(shape) == 3 and shape[2] in (None, 1, 3) and feature.dtype is None
    elif feature.encoding == "mask":
        sound &= len(shape) == 3 and shape[0] is None and feature.dtype is None
    elif feature.encoding or feature.dtype:
        sound &= feature.encoding in ("raw", "tensor")
        sound &= bool(re.fullmatch(r"\w+(\[\w+\])?", feature.dtype or ""))
        sound = sound and np.dtype(feature.dtype).kind in "biufcmM"
    if not sound or (feature.encoding and feature.kind != "bytes"):
        raise ValueError(f"no feature can be {data}")
    return feature
