"""The boxes, points and masks of records, whoever wrote them and however faulty they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordsmith import _imaging
from recordsmith._sample import keys
from recordsmith._sample.keys import HEIGHT, WIDTH
from recordsmith._sample.schema import Schema
from recordsmith._tfrecord.decode import KINDS, Kind, ParsedFeature

OBJECT_KINDS: Mapping[str, Kind] = {
    **dict.fromkeys(keys.BOX, "float"),
    keys.OBJECT_LABEL: "int64",
    keys.OBJECT_TEXT: "bytes",
    keys.AREA: "float",
    keys.IS_CROWD: "int64",
    keys.DIFFICULT: "int64",
    keys.TRUNCATED: "int64",
    keys.VIEW: "bytes",
    keys.MASK: "bytes",
    keys.POINT_COUNT: "int64",
}
"""These lists have one value for each object."""
POINT_KINDS: Mapping[str, Kind] = {
    keys.POINT_X: "float",
    keys.POINT_Y: "float",
    keys.POINT_VISIBILITY: "int64",
    keys.POINT_TEXT: "bytes",
}
ANNOTATION_KINDS: Mapping[str, Kind] = {**OBJECT_KINDS, **POINT_KINDS, keys.CLASS_MAP: "bytes"}
EXPECTED_KINDS: Mapping[str, Kind] = {
    **ANNOTATION_KINDS,
    keys.PICTURE: "bytes",
    HEIGHT: "int64",
    WIDTH: "int64",
}


class ObjectClass(NamedTuple):
    """A record may lack an object's label, and its name is empty if nothing gives one."""

    label: int | None
    name: str

    def __str__(self) -> str:
        number = "" if self.label is None else str(self.label)
        return ": ".join(filter(None, dict.fromkeys((number, self.name)))) or "no class"


@dataclass
class Annotations:
    """One record's lists by their standard names. A list that it lacks reads as empty."""

    keys: Mapping[str, str]
    """Each standard name that the records use is stored under this key."""
    lists: dict[str, Any] = field(default_factory=dict)
    wrong_kinds: dict[str, Kind] = field(default_factory=dict)
    """These are stored as another kind than readers expect, and are left out of `lists`."""

    def __getitem__(self, name: str) -> Any:
        return self.lists.get(name, ())

    @property
    def objects(self) -> int:
        return max(
            len(self[name]) for name in (*keys.BOX, keys.OBJECT_LABEL, keys.OBJECT_TEXT, keys.MASK)
        )

    @cached_property
    def boxes(self) -> NDArray[np.float64]:
        """Each row is xmin, ymin, xmax and ymax. Values without all their partners are left out."""
        count = min(len(self[name]) for name in keys.BOX)
        with np.errstate(invalid="ignore"):  # A NaN may be a signalling one.
            return np.array([self[name][:count] for name in keys.BOX], np.float64).T

    @cached_property
    def size(self) -> tuple[int, int] | None:
        """This is the height and width of the stored pixels, or else what the record states."""
        if self[keys.PICTURE] and (header := _imaging.probe(self[keys.PICTURE][0])):
            return header.height, header.width
        if len(self[HEIGHT]) and len(self[WIDTH]):
            return int(self[HEIGHT][0]), int(self[WIDTH][0])
        return None

    def classes(self, names: Sequence[str]) -> list[ObjectClass]:
        """Give each object's class. Its own text goes before the data set's `names`."""
        found = []
        for _, label, text in zip_longest(
            range(self.objects), self[keys.OBJECT_LABEL], self[keys.OBJECT_TEXT]
        ):
            number = None if label is None else int(label)
            name = text.decode(errors="backslashreplace") if text else name_of(number, names)
            found.append(ObjectClass(number, name))
        return found


def annotations_in(
    features: Mapping[str, ParsedFeature], records: int, schema: Schema
) -> list[Annotations]:
    """Give those of each record in a batch, or an empty list for data of another sort."""
    # The schema of a foreign file comes from its first records, which may have no objects.
    stored = {key: key for key in features if key not in schema} | keys.roles(schema)
    arrays = {key for key, feature in schema.items() if feature.dtype}
    stored = {name: key for name, key in stored.items() if key not in arrays}
    if stored.keys().isdisjoint(ANNOTATION_KINDS):
        return []
    found = [Annotations(stored) for _ in range(records)]
    for name, expected in EXPECTED_KINDS.items():
        if name not in stored or not (parsed := features.get(stored[name])) or parsed.sequence:
            continue
        lists = parsed.lists(records)
        for row, code in zip(parsed.rows.tolist(), parsed.kinds.tolist(), strict=True):
            if (kind := KINDS[code]) == expected:
                found[row].lists[name] = lists[row]
            elif kind and (name, kind) != (keys.MASK, "float"):  # NUMERICAL_MASKS are floats.
                found[row].wrong_kinds[name] = kind
    return found


def name_of(label: int | None, names: Sequence[str]) -> str:
    return names[label] if label is not None and 0 <= label < len(names) else ""


def names_for(name: str, schema: Schema, class_names: Sequence[str]) -> Sequence[str]:
    """Return the class names if they are those of this feature, and not of another label."""
    labels = [feature.role or key for key, feature in schema.items() if feature.label]
    return class_names if name in labels or not labels else ()


def grey_values(file: bytes) -> NDArray[np.uint8]:
    """Decode a mask or a class map to the [height, width] values that TensorFlow gives."""
    return _imaging.decode(file, channels=1)[..., 0]


def pixel_counts(values: NDArray[np.uint8]) -> dict[int, int]:
    """Count the pixels of each value. It counts runs, of which a mask has few."""
    flat = values.ravel()
    ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), len(flat) - 1)
    counts = np.bincount(flat[ends], np.diff(ends, prepend=-1))
    return {value: int(counts[value]) for value in np.flatnonzero(counts).tolist()}
