"""Stored values as people read them: shortened to fit on a line, and labels as class names."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from recordsmith import _imaging
from recordsmith._sample.columns import BadValueError, decode_value
from recordsmith._sample.schema import Feature
from recordsmith._text import byte_size, counted

_MOST_VALUES = 8
_MOST_BYTES = 48


def shortened(value: Any, feature: Feature | None = None) -> str:
    if isinstance(value, bytes):
        return _bytes(value, feature)
    if isinstance(value, list | np.ndarray):
        shown = ", ".join(shortened(each) for each in value[:_MOST_VALUES])
        if len(value) > _MOST_VALUES:
            return f"[{shown}, ...] ({counted(len(value), 'value')})"
        return f"[{shown}]"
    return str(np.float32(value) if isinstance(value, float) else value)


def array_text(feature: Feature) -> str:
    sides = ("?" if size is None else str(size) for size in feature.shape)
    return f"{feature.dtype} {'×'.join(sides)}".strip()


def _bytes(value: bytes, feature: Feature | None) -> str:
    if feature and feature.dtype:
        return f"<{array_text(feature)}, {byte_size(len(value))}>"
    if picture := _imaging.probe(value):
        size = f"{picture.width}×{picture.height}"
        return f"<{picture.format.upper()} {size}, {byte_size(len(value))}>"
    shown = repr(value[:_MOST_BYTES].decode(errors="backslashreplace"))
    return shown if len(value) <= _MOST_BYTES else f"{shown}... ({counted(len(value), 'byte')})"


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
