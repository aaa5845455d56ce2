"""What each key of the records is to an export: a picture, the name, the label or a field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from recordsmith._formats.export import Export
from recordsmith._sample import keys
from recordsmith._sample.pictures import PictureKey
from recordsmith._sample.schema import Schema

FieldKind = Literal["int", "float", "text", "bytes"]
_DERIVED = (keys.FORMAT, keys.HEIGHT, keys.WIDTH, keys.SHA256, keys.CLASS_MAP_FORMAT)
"""The picture files themselves tell these."""
_OUR_COLUMNS = ("file_name", "image", "label", "split")
_ANY_BYTES = ("custom", "repack")
"""These recipes store whatever bytes they are given. The others' further columns are text."""
_SAMPLED, _MOST_CLASSES = 16, 100_000


class Field(NamedTuple):
    column: str
    """This is the key, unless a format needs that name for something else."""
    kind: FieldKind
    is_list: bool
    optional: bool


@dataclass(frozen=True)
class Columns:
    """These hold for all splits, so that each gets the same columns."""

    schema: Schema
    pictures: Mapping[str, PictureKey]
    """The main picture comes first."""
    name: str | None
    label: str | None
    """This is the picture's own label, and never that of its objects."""
    class_names: Sequence[str]
    """All differ, and none is empty."""
    listed_classes: Mapping[int, str]
    """These are the classes' own names, with no filler for the gaps."""
    fields: Mapping[str, Field]

    @property
    def several_labels(self) -> bool:
        return bool(self.label and not (own := self.schema[self.label]).encoding and own.shape)

    def class_name(self, label: int) -> str:
        return self.class_names[label] if 0 <= label < len(self.class_names) else str(label)


def find_columns(export: Export) -> Columns:
    layout = export.layout
    label, name = layout.picture_label, layout.name
    listed = {n: each for n, each in enumerate(layout.class_names) if each}
    told = {label, name, *layout.pictures, *map(layout.roles.get, _DERIVED)}
    told |= {layout.text_of(label)} if listed else set()
    fields = {key: _field(key, export) for key in layout.schema if key not in told}
    return Columns(layout.schema, layout.pictures, name, label, export.class_titles, listed, fields)


def _field(key: str, export: Export) -> Field:
    feature = export.layout.schema[key]
    kind: FieldKind = "bytes" if key in export.survey.binary_keys else "text"
    if feature.kind == "float" or (feature.dtype and np.dtype(feature.dtype).kind == "f"):
        kind = "float"
    elif feature.kind == "int64" or (feature.dtype and np.dtype(feature.dtype).kind in "biu"):
        kind = "int"
    is_list = bool(feature.undecoded.shape if kind in ("text", "bytes") else feature.shape)
    column = key
    while key.lower() in _OUR_COLUMNS and column in export.layout.schema:
        column += "_"
    return Field(column, kind, is_list, feature.optional)
