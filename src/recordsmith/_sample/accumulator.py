"""Working out the one schema that fits many records."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recordsmith._errors import Error
from recordsmith._sample.schema import Feature, Schema
from recordsmith._tfrecord.decode import KINDS, START_OF_STEPS, ParsedFeature


class SchemaAccumulator:
    """Widens a schema until it fits every batch that was added.

    An axis that differs becomes None, and a key that some batch lacks becomes optional.
    """

    def __init__(self) -> None:
        self.schema: Schema = {}
        self.conflicts: dict[str, tuple[Feature, Feature]] = {}
        """Under these keys, two features were seen that no single one describes."""
        self._empty = True

    def add(self, schema: Schema) -> None:
        widened = {}
        for key in sorted({*self.schema, *schema}):
            old, new = self.schema.get(key), schema.get(key)
            if old and new:
                widened[key] = old if old == new else self._unite(key, old, new)
            elif only := old or new:
                widened[key] = only if self._empty else replace(only, optional=True)
        self.schema, self._empty = widened, False

    def add_parsed(self, features: Mapping[str, ParsedFeature], records: int) -> None:
        self.add({key: self._describe(key, parsed, records) for key, parsed in features.items()})

    def _describe(self, key: str, parsed: ParsedFeature, records: int) -> Feature:
        values = parsed.kinds != START_OF_STEPS
        kinds = [KINDS[code] for code in np.unique(parsed.kinds[values]) if code]
        if len(kinds) > 1:
            self.conflicts[key] = Feature(kinds[0]), Feature(kinds[1])
        counts = np.unique(parsed.counts[values]).tolist()
        varies = len(counts) != 1 or not counts[0] or parsed.sequence
        return Feature(
            kinds[0] if len(kinds) == 1 else None,
            (None,) if varies else () if counts == [1] else (counts[0],),
            optional=len(np.unique(parsed.rows)) < records,
            sequence=parsed.sequence,
        )

    def _unite(self, key: str, a: Feature, b: Feature) -> Feature:
        optional = a.optional or b.optional
        a = replace(a, label=a.label or b.label, exact=a.exact or b.exact)
        shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=False))
        if len(a.shape) != len(b.shape):
            shape = (None,)
        if a.encoding or b.encoding:
            alike = (a.encoding, a.dtype, len(a.shape)) == (b.encoding, b.dtype, len(b.shape))
            # Raw bytes give back the length of one axis, and no more.
            solvable = shape.count(None) + (None in shape and 0 in shape) <= 1
            if alike and (solvable or a.encoding in ("image", "mask")):
                return replace(a, shape=shape, optional=optional)
            self.conflicts.setdefault(key, (a, b))
            if all(each.kind == "bytes" and not each.undecoded.shape for each in (a, b)):
                return replace(a, optional=optional)
            return self._unite(key, a.undecoded, b.undecoded)
        if a.kind and b.kind and a.kind != b.kind:
            self.conflicts[key] = a, b
        clash = len({each.kind for each in self.conflicts.get(key, ())}) > 1
        return replace(a, kind=None if clash else a.kind or b.kind, shape=shape, optional=optional)


def merge(*schemas: Schema) -> Schema:
    """Return the schema that fits the records of all these, or raise if there is none."""
    seen = SchemaAccumulator()
    for schema in schemas:
        before = seen.schema
        seen.add(schema)
        for key in seen.conflicts:
            a, b = before[key], schema[key]
            advice = "TensorFlow needs one kind for a key, so convert the value."
            if a.encoding or b.encoding:
                advice = (
                    "Arrays under one key need one type, and may differ in one axis only: "
                    "pad them, flatten them and store the shape under a key of its own or, if they "
                    "are pictures, name the key in pictures=."
                )
            raise Error(
                f"{key!r} is {_named(a)} in one record and {_named(b)} in another. {advice}"
            )
    return seen.schema


def _named(feature: Feature) -> str:
    if feature.encoding:
        return f"a {feature.dtype or 'uint8'} array of shape {feature.shape}"
    return feature.kind or "an empty list"
