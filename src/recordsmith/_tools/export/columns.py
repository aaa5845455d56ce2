"""What each key of the records is to an export: a picture, the name, the label or a field."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.names import is_utf8
from recordsmith._dataset.records import Records, naming
from recordsmith._errors import Error
from recordsmith._formats.export import Export
from recordsmith._sample import keys
from recordsmith._sample.accumulator import SchemaAccumulator
from recordsmith._sample.pictures import PictureKey, picture_keys
from recordsmith._sample.schema import Schema, has_sequences
from recordsmith._text import some
from recordsmith._tfrecord.decode import ParsedFeature, decode
from recordsmith._tools.examples import stored_records
from recordsmith._tools.spread import RecordSpread
from recordsmith._tools.subject import files_of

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
    survey = _Survey(export)
    schema, standard = survey.schema, keys.roles(survey.schema)
    if not (pictures := picture_keys(survey.sample, schema)):
        raise Error(
            f"found no pictures under the keys {some(list(schema), 10)}. --format arrayrecord "
            "takes any records."
        )
    label, name = keys.label_key(schema), keys.name_key(schema)
    label = None if label == standard.get(keys.OBJECT_LABEL) else label
    listed = {n: each for n, each in enumerate(export.class_names) if each} or _own_names(
        survey, export
    )
    told = {label, name, *pictures, *map(standard.get, _DERIVED)}
    told |= {keys.text_key(schema, label)} if label and listed else set()
    fields = {key: _field(key, survey) for key in schema if key not in told}
    return Columns(schema, pictures, name, label, list(_distinct(listed)), listed, fields)


def _own_names(survey: "_Survey", export: Export) -> dict[int, str]:
    try:
        names = keys.one_name_each(survey.texts)
    except Error as error:
        export.notice(f"{error}, so the classes go by their numbers")
        return {}
    return names if max(names, default=0) <= _MOST_CLASSES else {}


def _distinct(listed: Mapping[int, str]) -> Iterator[str]:
    names = [listed.get(number) or str(number) for number in range(max(listed, default=-1) + 1)]
    uses = Counter(names)
    return (name if uses[name] == 1 else f"{name} ({n})" for n, name in enumerate(names))


def _field(key: str, survey: "_Survey") -> Field:
    feature = survey.schema[key]
    kind: FieldKind = "bytes" if key in survey.binary else "text"
    if feature.kind == "float" or (feature.dtype and np.dtype(feature.dtype).kind == "f"):
        kind = "float"
    elif feature.kind == "int64" or (feature.dtype and np.dtype(feature.dtype).kind in "biu"):
        kind = "int"
    is_list = bool(feature.undecoded.shape if kind in ("text", "bytes") else feature.shape)
    column = key
    while key.lower() in _OUR_COLUMNS and column in survey.schema:
        column += "_"
    return Field(column, kind, is_list, feature.optional)


class _Survey:
    """Files with no manifest are read whole, so that no key or class name is missed."""

    def __init__(self, export: Export) -> None:
        self._seen = SchemaAccumulator()
        self.texts: set[tuple[int, bytes]] = set()
        self.binary: set[str] = set()
        for split, records in export.splits.items():
            if records.schema is None or has_sequences(records.schema):
                raise Error(
                    f"the records of {split} are no plain Examples, so only --format arrayrecord "
                    "takes them"
                )
            found = files_of(records)
            schema = records.schema
            self._seen.add(schema)
            label = keys.label_key(schema)
            unnamed = label and keys.text_key(schema, label) and not export.class_names
            for part in export.parts(split) if found and (unnamed or not found.listed) else ():
                with naming(records, part.rows):
                    self._add(decode(part.payloads), len(part.rows), schema)
        if mixed := [
            key for key, pair in self._seen.conflicts.items() if pair[0].kind != pair[1].kind
        ]:
            raise Error(f"the records disagree on the type of {some(mixed)}")
        self.schema = self._seen.schema
        batches = [
            part for each in export.splits.values() for _, part in RecordSpread(each).take(_SAMPLED)
        ]
        found_records = [each for part in batches for each in stored_records(part, self.schema)]
        self.sample = [each for each in found_records if isinstance(each, dict)]
        for payloads in batches:
            self._note_binary(decode(payloads))
        for split, records in export.splits.items():
            if self._may_hide_binary(records):
                for part in export.parts(split):
                    with naming(records, part.rows):
                        self._note_binary(decode(part.payloads))

    def _may_hide_binary(self, records: Records) -> bool:
        """Tell whether a key that was text in the sample may hold other bytes elsewhere."""
        found = files_of(records)
        listings = (file.listed for file in found.files) if found and found.listed else ()
        if not any(each and each.manifest.recipe in _ANY_BYTES for each in listings):
            return False
        return any(
            feature.kind == "bytes" and not feature.encoding and key not in self.binary
            for key, feature in self.schema.items()
            if not (feature.role or key).startswith("image/")
        )

    def _add(self, features: dict[str, ParsedFeature], count: int, known: Schema) -> None:
        own = SchemaAccumulator()
        own.add_parsed(features, count)
        self._seen.conflicts |= own.conflicts
        self._seen.add(
            {
                key: replace(known[key], optional=one.optional)
                if key in known and known[key].encoding
                else one
                for key, one in own.schema.items()
            }
        )
        self._note_binary(features)
        label = keys.label_key(known)
        if label in features and (names := keys.text_key(known, label)) in features:
            self.texts |= keys.class_texts(features[label].ints, features[names].strings)

    def _note_binary(self, features: dict[str, ParsedFeature]) -> None:
        for key in features.keys() - self.binary:
            if not _are_text(features[key].strings):
                self.binary.add(key)


def _are_text(strings: Spans) -> bool:
    return all(b"\0" not in each and is_utf8(each) for each in strings.tolist())
