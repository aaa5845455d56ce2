"""What the features of a record mean."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from recordsmith._errors import Error
from recordsmith._tfrecord.decode import Kind

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Feature:
    """How one key is stored, and what a reader makes of it."""

    kind: Kind | None
    """The Example's list. None if no record sets one, or records disagree."""
    shape: Shape = ()
    """Of the decoded value, with None for an axis that varies. () is a scalar."""
    encoding: Literal["image", "raw", "tensor"] | None = None
    """What the one bytes value holds: a picture file, little-endian numbers, or a TensorProto."""
    dtype: str | None = None
    """NumPy's name for the numbers of a `raw` or `tensor` value."""
    label: bool = False
    """The value is one or more class numbers or, if `raw`, a one-hot vector."""
    optional: bool = False
    """Some records lack the key."""
    sequence: bool = False
    """A feature list of a SequenceExample: one value for each step."""


Schema = Mapping[str, Feature]


def has_sequences(schema: Schema) -> bool:
    """Whether its records are SequenceExamples."""
    return any(feature.sequence for feature in schema.values())


def merge(*schemas: Schema) -> Schema:
    """The schema that fits the records of all."""
    merged: dict[str, Feature] = {}
    for schema in schemas:
        for key, feature in schema.items():
            merged[key] = _merge_feature(key, merged.get(key, feature), feature)
    uses = Counter(key for schema in schemas for key in schema)
    return {
        key: feature if uses[key] == len(schemas) else replace(feature, optional=True)
        for key, feature in sorted(merged.items())
    }


def _merge_feature(key: str, a: Feature, b: Feature) -> Feature:
    if a == b:
        return a
    pairs = list(zip(a.shape, b.shape, strict=False))
    shape = tuple(one if one == other else None for one, other in pairs)
    if len(a.shape) != len(b.shape):
        shape = (None,)
    if a.encoding or b.encoding:
        # Raw bytes give back the length of one axis, and no more.
        alike = (a.dtype, len(a.shape)) == (b.dtype, len(b.shape))
        if not alike or shape.count(None) > 1 or (None in shape and 0 in shape):
            raise Error(
                f"{key!r} is {_describe(a)} in one record and {_describe(b)} in another. "
                "Arrays under one key need one type, and may differ in one axis only: "
                "pad them, or flatten them and store the shape under a key of its own."
            )
    elif a.kind and b.kind and a.kind != b.kind:
        raise Error(
            f"{key!r} is {_describe(a)} in one record and {_describe(b)} in another. "
            "TensorFlow needs one kind for a key, so convert the value."
        )
    return replace(a, kind=a.kind or b.kind, shape=shape, optional=a.optional or b.optional)


def _describe(feature: Feature) -> str:
    if feature.encoding:
        return f"a {feature.dtype} array of shape {feature.shape}"
    return feature.kind or "an empty list"


def schema_to_json(schema: Schema | None) -> dict[str, Any] | None:
    """Leaves out what is at its default."""
    if schema is None:
        return None
    return {
        key: {
            field.name: value
            for field in fields(Feature)
            if (value := getattr(feature, field.name)) != field.default
        }
        for key, feature in sorted(schema.items())
    }


def schema_from_json(data: dict[str, Any] | None) -> Schema | None:
    if data is None:
        return None
    return {
        key: Feature(**{**feature, "shape": tuple(feature.get("shape", ()))})
        for key, feature in data.items()
    }
