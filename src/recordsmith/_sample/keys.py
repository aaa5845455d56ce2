"""The standard keys, which TensorFlow's usual readers share, and their likes in other files."""

import re
from collections.abc import Iterable

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._errors import Error
from recordsmith._sample.schema import Schema
from recordsmith._text import printable

FILENAME, CAPTION = "image/filename", "image/caption"
LABEL, TEXT = "image/class/label", "image/class/text"
FORMAT, HEIGHT, WIDTH = "image/format", "image/height", "image/width"
SHA256 = "image/key/sha256"
PICTURE = "image/encoded"
PICTURE_FACTS = (FORMAT, HEIGHT, WIDTH, SHA256)
"""The picture's file itself tells the values of these keys."""
TARGET = "image/target"
"""The number to predict, by which holdouts are balanced."""
SOURCE_ID = "image/source_id"
BOX = tuple(f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax"))
"""Each edge is a list of fractions of the picture's width or height."""
OBJECT_LABEL, OBJECT_TEXT = "image/object/class/label", "image/object/class/text"
AREA = "image/object/area"
"""Areas are in square pixels."""
IS_CROWD = "image/object/is_crowd"
DIFFICULT, TRUNCATED, VIEW = (f"image/object/{name}" for name in ("difficult", "truncated", "view"))
MASK = "image/object/mask"
POINT_X, POINT_Y, POINT_VISIBILITY, POINT_TEXT = (
    f"image/object/keypoint/{name}" for name in ("x", "y", "visibility", "text")
)
"""The lists of points have equally many values for each object, one object after the other."""
POINT_COUNT = "image/object/keypoint/num"
COUNT = "image/object/count"
"""A loader's batch has the number of each record's objects here."""
CLASS_MAP, CLASS_MAP_FORMAT = (f"image/segmentation/class/{name}" for name in ("encoded", "format"))
IGNORE = 255
"""The value of the pixels in a class map that training passes over."""

_LABEL = re.compile(r"(^|[^a-z])(label|class|target)(e?s|_id)?$|^y$", re.IGNORECASE)
_MOST_LABELS = 8
"""A longer list in one record is taken for a mask or a sequence."""
_NAME = re.compile(r"(^|[^a-z])(file_?name|(image|img|file)_?(name|path|id)|path)$", re.IGNORECASE)


def is_object_list(role: str) -> bool:
    """Tell whether a role lists a value, or some points, for each object."""
    # DensePose has a varying number of values for each object.
    return role.startswith("image/object/") and role != COUNT and "/densepose/" not in role


def roles(schema: Schema) -> dict[str, str]:
    """Map the standard name of each feature to the key that it has in the records."""
    renamed = {feature.role: key for key, feature in schema.items() if feature.role}
    return {key: key for key, feature in schema.items() if not feature.role} | renamed


def label_key(schema: Schema | None) -> str | None:
    """Find the key that the schema marks, or else one of integers with a name like `label`."""
    marked = (key for key, feature in (schema or {}).items() if feature.label)
    named = (
        key
        for key, feature in (schema or {}).items()
        if feature.kind == "int64" and not feature.sequence and _LABEL.search(key)
        if key == OBJECT_LABEL or all((size or 0) <= _MOST_LABELS for size in feature.shape)
    )
    return next(marked, None) or next(named, None)


def text_key(schema: Schema, label: str) -> str | None:
    """Find the key that has the name of each class in the key `label`."""
    texts = {LABEL: TEXT, OBJECT_LABEL: OBJECT_TEXT}
    key = roles(schema).get(texts.get(schema[label].role or label, ""))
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
    own = roles(schema).get(FILENAME)
    keys = [own] if own else list(filter(_NAME.search, schema))
    return next((k for k in keys if schema[k].kind == "bytes" and not schema[k].shape), None)
