"""Which keys hold the picture's name and its classes, in our records and in others'."""

import re
from collections.abc import Iterable

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset import annotations
from recordsmith._dataset.schema import Schema
from recordsmith._errors import Error
from recordsmith._text import printable

FILENAME, CAPTION = "image/filename", "image/caption"
LABEL, TEXT = "image/class/label", "image/class/text"
FORMAT, HEIGHT, WIDTH = "image/format", "image/height", "image/width"
SHA256 = "image/key/sha256"

_LABEL = re.compile(r"(^|[^a-z])(label|class|target)(e?s|_id)?$|^y$", re.IGNORECASE)
_MOST_LABELS = 8
"""A longer list in one record is taken for a mask or a sequence."""
_NAME = re.compile(r"(^|[^a-z])(file_?name|(image|img|file)_?(name|path|id)|path)$", re.IGNORECASE)


def label_key(schema: Schema | None) -> str | None:
    """Find the key that the schema marks, or else one of integers with a name like `label`."""
    marked = (key for key, feature in (schema or {}).items() if feature.label)
    named = (
        key
        for key, feature in (schema or {}).items()
        if feature.kind == "int64" and not feature.sequence and _LABEL.search(key)
        if key == annotations.LABEL or all((size or 0) <= _MOST_LABELS for size in feature.shape)
    )
    return next(marked, None) or next(named, None)


def text_key(schema: Schema, label: str) -> str | None:
    """Find the key that has the name of each class in the key `label`."""
    texts = {LABEL: TEXT, annotations.LABEL: annotations.TEXT}
    key = annotations.roles(schema).get(texts.get(schema[label].role or label, ""))
    return key if key and schema[key].kind == "bytes" else None


def class_name_key(schema: Schema) -> str | None:
    """Find a key that holds a class by its name."""
    texts = (key for key, one in schema.items() if one.kind == "bytes" and not one.encoding)
    return next((key for key in texts if key == TEXT or _LABEL.search(key)), None)


def class_texts(labels: Ints, texts: Spans) -> set[tuple[int, bytes]]:
    """Return each pair of a label and a name in some records, if they have as many of each."""
    if len(labels) != len(texts):
        return set()
    places = np.unique(labels * 0x1E37_79B9_7F4A_7C15 ^ texts.hashes(), return_index=True)[1]
    pairs = zip(labels[places].tolist(), texts[places].tolist(), strict=True)
    return {(label, name) for label, name in pairs if label >= 0 and name}


def one_name_each(pairs: Iterable[tuple[int, bytes]]) -> dict[int, str]:
    """Name each class, or raise if records disagree, as files that were numbered apart do."""
    names: dict[int, str] = {}
    for label, stored in sorted(pairs):
        name = stored.decode(errors="backslashreplace")
        if (first := names.setdefault(label, name)) != name:
            raise Error(
                f"the label {label} is {printable(first)} in some records and {printable(name)} in "
                "others"
            )
    return names


def name_key(schema: Schema) -> str | None:
    """Find the key of the picture's file name."""
    own = annotations.roles(schema).get(FILENAME)
    keys = [own] if own else list(filter(_NAME.search, schema))
    return next((k for k in keys if schema[k].kind == "bytes" and not schema[k].shape), None)
