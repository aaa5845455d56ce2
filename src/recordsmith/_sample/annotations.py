"""The annotations of records as they are stored, whoever wrote them and however faulty they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordsmith import _imaging
from recordsmith._imaging.geometry import Size
from recordsmith._sample import keys
from recordsmith._sample.objects import FLOAT_LISTS, Lists, Objects
from recordsmith._tfrecord.decode import KINDS, Kind, ParsedFeature

if TYPE_CHECKING:
    from recordsmith._sample.layout import Layout

ANNOTATION_KINDS: Mapping[str, Kind] = {
    **dict.fromkeys(FLOAT_LISTS, "float"),
    **dict.fromkeys((keys.OBJECT_LABEL, keys.IS_CROWD, keys.DIFFICULT, keys.TRUNCATED), "int64"),
    **dict.fromkeys((keys.POINT_VISIBILITY, keys.POINT_COUNT), "int64"),
    **dict.fromkeys((keys.OBJECT_TEXT, keys.VIEW, keys.MASK, keys.POINT_TEXT), "bytes"),
    keys.CLASS_MAP: "bytes",
}
EXPECTED_KINDS: Mapping[str, Kind] = {
    **ANNOTATION_KINDS,
    keys.PICTURE: "bytes",
    keys.HEIGHT: "int64",
    keys.WIDTH: "int64",
}
_EMPTY = np.empty(0)


@dataclass
class Annotations:
    """One record's lists by their standard names. A list that it lacks reads as empty."""

    layout: "Layout"
    keys: Mapping[str, str]
    """The key of each standard name that the records use, even if their schema lacks it."""
    lists: Lists = field(default_factory=dict)
    wrong_kinds: dict[str, Kind] = field(default_factory=dict)
    """The lists that are stored as another kind than readers expect, and are not in `lists`."""

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.lists.get(name, _EMPTY)

    @cached_property
    def object_lists(self) -> Lists:
        return {name: own for name, own in self.lists.items() if keys.is_object_list(name)}

    @cached_property
    def objects(self) -> Objects:
        """The objects, in fractions if the picture's size is not known."""
        return Objects.from_lists(self.object_lists, self.size or (1, 1))

    @cached_property
    def size(self) -> Size | None:
        """The size of the stored pixels, or else what the record states."""
        header = _imaging.probe(self[keys.PICTURE][0]) if len(self[keys.PICTURE]) else None
        return (header.width, header.height) if header else self.stated_size

    @property
    def stated_size(self) -> Size | None:
        width, height = self[keys.WIDTH], self[keys.HEIGHT]
        return (int(width[0]), int(height[0])) if len(width) and len(height) else None


def annotations_in(
    features: Mapping[str, ParsedFeature], records: int, layout: "Layout"
) -> list[Annotations]:
    """Give the annotations of each record in a batch, or an empty list for data of another sort."""
    # The schema of a foreign file comes from its first records, which may have no objects.
    stored = {key: key for key in features if key not in layout.schema} | layout.roles
    arrays = {key for key, feature in layout.schema.items() if feature.dtype}
    stored = {name: key for name, key in stored.items() if key not in arrays}
    if stored.keys().isdisjoint(ANNOTATION_KINDS):
        return []
    found = [Annotations(layout, stored) for _ in range(records)]
    for name, expected in EXPECTED_KINDS.items():
        if name not in stored or not (parsed := features.get(stored[name])) or parsed.sequence:
            continue
        lists, dtype = parsed.lists(records), object if expected == "bytes" else None
        for row, code in zip(parsed.rows.tolist(), parsed.kinds.tolist(), strict=True):
            if (kind := KINDS[code]) == expected:
                found[row].lists[name] = np.asarray(lists[row], dtype)
            elif kind and (name, kind) != (keys.MASK, "float"):  # NUMERICAL_MASKS are floats.
                found[row].wrong_kinds[name] = kind
    return found


def class_names_of(role: str, layout: "Layout") -> Sequence[str]:
    """Return the class names if they are those of this role, and not of another label."""
    labels = [layout.role(key) for key, feature in layout.schema.items() if feature.label]
    return layout.class_names if role in labels or not labels else ()
