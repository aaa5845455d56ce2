"""Which feature holds the classes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from recordsmith._dataset.columns import BadValueError, decode_value
from recordsmith._dataset.schema import Feature, Schema

_LABEL = re.compile(r"(^|[^a-z])(label|class|target)(e?s|_id)?$|^y$", re.IGNORECASE)
_MOST_LABELS = 8
"""A longer list in one record is taken for a mask or a sequence."""


def label_key(schema: Schema | None) -> str | None:
    """Find the key that the schema marks, or else one of integers with a name like `label`."""
    marked = (key for key, feature in (schema or {}).items() if feature.label)
    named = (
        key
        for key, feature in (schema or {}).items()
        if feature.kind == "int64" and not feature.sequence and _LABEL.search(key)
        if all((size or 0) <= _MOST_LABELS for size in feature.shape)
    )
    return next(marked, None) or next(named, None)


def labels_in(value: Any, feature: Feature) -> list[int]:
    """List the classes in a stored label feature, or none if it holds something else."""
    if feature.encoding and value is not None:
        with suppress(BadValueError):
            return [int(decode_value(value, feature, 0, "").argmax())]
    if isinstance(value, np.ndarray) and value.dtype == np.int64:
        return list(value.tolist())
    return [value] if isinstance(value, int) else []


def class_name(label: int, names: Sequence[str]) -> str:
    """Give text such as "3: roses", or "3" if the class has no other name."""
    named = 0 <= label < len(names) and names[label] != str(label)
    return f"{label}: {names[label]}" if named else str(label)
