"""The columns of an export that has a row for each record: the folder, Parquet and WebDataset."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from recordsmith._catalog.context import NO_LABELS
from recordsmith._catalog.names import text
from recordsmith._formats.export import Export
from recordsmith._formats.export.notes import ExportNote, FieldKind, NotedColumn
from recordsmith._sample import keys
from recordsmith._sample.codecs import decode_value
from recordsmith._sample.layout import Layout
from recordsmith._sample.sample import Sample
from recordsmith._sample.schema import Feature
from recordsmith._text import printable

_TAKEN = re.compile(r"image|label|split|(.*_)?file_names?|.*:(int|float|text)", re.IGNORECASE)
"""Titles that mean something else to a format, to Hugging Face or to `--keep-columns`."""


class FieldColumn(NamedTuple):
    """The column of a key that is no picture, label or name."""

    key: str
    title: str
    kind: FieldKind
    is_list: bool
    feature: Feature

    def value(self, sample: Sample) -> Any:
        """Give Python's numbers, text or bytes, or None if the record lacks the key."""
        return self._one_or_all(self._values(sample))

    def json_value(self, sample: Sample) -> Any:
        """Give bytes as Base64, and floats at their shortest."""
        values = self._values(sample)
        if values and self.kind == "bytes":
            values = [base64.b64encode(each).decode() for each in values]
        elif values and self.kind == "float":
            values = list(map(_shortest, values))
        return self._one_or_all(values)

    def _values(self, sample: Sample) -> list[Any] | None:
        if (stored := sample.record.get(self.key)) is None:
            return None
        if self.feature.dtype and self.kind in ("int", "float"):
            stored = decode_value(stored, self.feature, 0, self.key)
        values = stored.ravel().tolist() if isinstance(stored, np.ndarray) else stored
        values = values if isinstance(values, list) else [values]
        if self.kind in ("text", "int"):
            return list(map(text if self.kind == "text" else int, values))
        return values

    def _one_or_all(self, values: list[Any] | None) -> Any:
        return values if self.is_list else next(iter(values or ()), None)


def _shortest(number: float) -> float:
    """Give 0.1 for the 32-bit float that is nearest to it, and leave a 64-bit one as it is."""
    short = float(str(np.float32(number)))
    return short if np.float32(short) == number else number


def field_columns(export: Export) -> list[FieldColumn]:
    """Leave out the keys that the picture files and the class names tell."""
    layout = export.layout
    told = {layout.picture_label, layout.name, *layout.pictures}
    told |= set(map(layout.roles.get, (*keys.PICTURE_FACTS, keys.CLASS_MAP_FORMAT)))
    if any(layout.class_names):
        told.add(layout.text_of(layout.picture_label))
    columns = []
    for key, feature in layout.schema.items():
        if key not in told:
            kind = _kind(feature, binary=key in export.survey.binary_keys)
            shape = feature.undecoded.shape if kind in ("text", "bytes") else feature.shape
            columns.append(FieldColumn(key, column_title(key, layout), kind, bool(shape), feature))
    return columns


def _kind(feature: Feature, *, binary: bool) -> FieldKind:
    numbers = np.dtype(feature.dtype).kind if feature.dtype else None
    if feature.kind == "float" or numbers == "f":
        return "float"
    if feature.kind == "int64" or numbers in ("b", "i", "u"):
        return "int"
    return "bytes" if binary else "text"


def column_title(key: str, layout: Layout) -> str:
    """Call a column after its key, with a final "_" or several if that title is taken."""
    title = printable(key)
    while _TAKEN.fullmatch(title) or (title != key and title in layout.schema):
        title += "_"
    return title


def further_pictures(layout: Layout) -> list[str]:
    """List the keys of pictures beside the main one. A video's frames count among those."""
    return [key for key, how in layout.pictures.items() if how.several or key != layout.picture]


def has_label_lists(layout: Layout) -> bool:
    label = layout.schema.get(layout.picture_label or "")
    return bool(label and label.shape and not label.encoding)


def note_of_columns(
    export: Export, columns: Sequence[FieldColumn], picture_titles: Mapping[str, str]
) -> ExportNote:
    """Note what the columns hold. `picture_titles` has those of the further pictures."""
    layout = export.layout

    def first_key(key: str) -> str:
        return export.original_keys.get(key, layout.role(key))

    kept = [
        column
        for column in columns
        if not column.is_list and first_key(column.key) not in (keys.LABEL, keys.TEXT)
    ]
    second = _second_of_pair(layout)
    return replace(
        export.note,
        # A column with a type fills its empty cells, so one that some records lack gets none.
        keep_columns=tuple(
            f"{each.title}:{'text' if each.kind == 'bytes' else each.kind}"
            if not each.feature.optional
            else each.title
            for each in kept
        ),
        columns={each.title: NotedColumn(first_key(each.key), each.kind) for each in kept},
        picture_column=second and first_key(second),
        picture_title=second and picture_titles[second],
        # A field that looks like a column of splits must not divide the exported splits again.
        split_column="none" if columns else None,
        label_column="label" if layout.picture_label else NO_LABELS,
        class_names=tuple(export.class_titles) if layout.picture_label else None,
        gaps=tuple(label for label, name in enumerate(layout.class_names) if not name),
    )


def with_file_names(note: ExportNote, layout: Layout) -> ExportNote:
    """Note that the records' own file names are in a column."""
    kept = (*note.keep_columns, f"{keys.FILENAME}:text")
    return replace(note, keep_columns=kept) if layout.name else note


def _second_of_pair(layout: Layout) -> str | None:
    """Give the key of a pair's second picture, if that is all that there is beside the first."""
    others = further_pictures(layout)
    if len(others) != 1 or layout.pictures[others[0]].several or layout.is_annotation(others[0]):
        return None
    return others[0]
