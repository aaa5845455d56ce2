"""Keeping the way back to the source when `Repack`'s function changes an annotated record."""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np

from recordsmith._imaging.masks import size_of
from recordsmith._sample import keys
from recordsmith._sample.layout import Layout
from recordsmith.recipes._records import FRAME_SCHEMA
from recordsmith.recipes._user_records import StoredValue


def with_source_keys(
    layout: Layout, before: Mapping[str, Any], stored: Mapping[str, StoredValue], changed: Set[str]
) -> dict[str, StoredValue]:
    """Complete the function's result. Boxes, a class map or a tile keep the source's keys."""
    marks = keys.BOX[0], keys.CLASS_MAP, keys.SOURCE_FILENAME
    if not stored.keys() & set(map(layout.roles.get, marks)):
        return dict(stored)
    names = [layout.roles.get(role, role) for role in (*keys.SOURCE_FRAME, keys.SOURCE_OWN_ID)]
    kept = {
        name: StoredValue(before[name], replace(layout.schema[name], optional=False))
        for name in names
        if name in before and name not in stored
    }
    return {**stored, **kept, **_moved_frame(layout, before, stored, changed)}


def _moved_frame(
    layout: Layout, before: Mapping[str, Any], stored: Mapping[str, StoredValue], changed: Set[str]
) -> dict[str, StoredValue]:
    """Give the source's frame for a record whose picture has moved, unless the function has.

    Boxes are fractions, so a picture whose boxes stay was only scaled. Any other move is not
    known, and its matrix is NaN.
    """
    picture, class_map = layout.roles.get(keys.PICTURE, ""), layout.class_map
    boxes = [layout.roles[role] for role in keys.BOX if role in layout.roles]
    names = [layout.roles.get(role, role) for role in keys.SOURCE_FRAME]
    if picture not in changed or names[0] in changed:
        return {}
    old, new = size_of(before.get(picture)), size_of(stored[picture].value)
    is_scaled = bool(boxes or class_map) and changed.isdisjoint(boxes or [class_map])
    if not (old and new) or (is_scaled and old == new):
        return {}
    matrix, *size = map(before.get, names, (np.eye(2, 3), *old))
    scale = (old[0] / new[0], old[1] / new[1], 1) if is_scaled else np.nan
    values = (np.reshape(matrix, (2, 3)) * scale).ravel(), *size
    return {
        name: StoredValue(value, replace(feature, role=None if name == role else role))
        for name, value, (role, feature) in zip(names, values, FRAME_SCHEMA.items(), strict=True)
    }
