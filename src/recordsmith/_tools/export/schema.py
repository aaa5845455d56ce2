"""Finding the one schema that all splits of an export share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from recordsmith._arrays import Spans
from recordsmith._dataset.records import Records, naming
from recordsmith._errors import Error
from recordsmith._formats.export import Export, ExportSchema
from recordsmith._sample import keys
from recordsmith._sample.layout import Layout
from recordsmith._sample.schema import Schema, SchemaAccumulator, has_sequences
from recordsmith._text import is_utf8, some
from recordsmith._tfrecord.decode import ParsedFeature, decode
from recordsmith._tools.spread import RecordSpread
from recordsmith._tools.subject import files_of

_ANY_BYTES = ("custom", "repack")
"""The recipes that store whatever bytes they are given. The others' further columns are text."""
_EXAMPLES = 16
"""So many records of each split tell which keys hold pictures."""
_MOST_CLASSES = 100_000


def shared_schema(class_names: Sequence[str], export: Export) -> ExportSchema:
    """Find the one layout that fits all splits.

    Files with no manifest are read whole, so that no key or class name is missed.
    """
    seen = SchemaAccumulator()
    texts: set[tuple[int, bytes]] = set()
    binary: set[str] = set()
    for split, records in export.splits.items():
        if (schema := records.schema) is None or has_sequences(schema):
            raise Error(
                f"the records of {split} are no plain Examples, so only --format arrayrecord "
                "takes them"
            )
        seen.add(schema)
        of_split, files = Layout(schema), files_of(records)
        label, text = of_split.label or "", of_split.text_of(of_split.label)
        if files and ((text and not class_names) or not files.listed):
            for features, count in _parsed(export, split):
                _add_keys(seen, features, count, schema)
                binary |= _binary_keys(features, binary)
                if label in features and text in features:
                    texts |= keys.class_texts(features[label].ints, features[text].strings)
    if mixed := [key for key, (one, other) in seen.conflicts.items() if one.kind != other.kind]:
        raise Error(f"the records disagree on the type of {some(mixed)}")

    spreads = map(RecordSpread, export.splits.values())
    examples = [payloads for spread in spreads for _, payloads in spread.take(_EXAMPLES)]
    names = class_names if any(class_names) else _names_in_records(texts)
    layout = Layout(seen.schema, names, lambda: examples)
    if not layout.pictures:
        raise Error(
            f"found no pictures under the keys {some(list(layout.schema), 10)}. --format "
            "arrayrecord takes any records."
        )
    for payloads in examples:
        binary |= _binary_keys(decode(payloads), binary)
    for split, records in export.splits.items():
        if _may_hide_binary(records, layout, binary):
            for features, _ in _parsed(export, split):
                binary |= _binary_keys(features, binary)
    return ExportSchema(layout, binary)


def _parsed(export: Export, split: str) -> Iterator[tuple[dict[str, ParsedFeature], int]]:
    for block in export.blocks(split):
        with naming(block.records, block.rows):
            features = decode(block.payloads)
        yield features, len(block.rows)


def _add_keys(
    seen: SchemaAccumulator, features: dict[str, ParsedFeature], count: int, known: Schema
) -> None:
    """Add the keys of some records. A key with a `known` encoding keeps it."""
    parsed = SchemaAccumulator()
    parsed.add_parsed(features, count)
    seen.conflicts |= parsed.conflicts
    encoded = {
        key: replace(known[key], optional=feature.optional)
        for key, feature in parsed.schema.items()
        if key in known and known[key].encoding
    }
    seen.add({**parsed.schema, **encoded})


def _names_in_records(texts: set[tuple[int, bytes]]) -> list[str]:
    try:
        names = keys.one_name_each(texts)
    except Error as error:
        raise Error(
            f"{error}, so an export would take them for one class. Number the classes alike in "
            "all records or, if the labels are right, drop the names with a transform of Repack."
        ) from None
    highest = max(names, default=-1)
    return [names.get(n, "") for n in range(highest + 1)] if highest <= _MOST_CLASSES else []


def _binary_keys(features: dict[str, ParsedFeature], known: set[str]) -> set[str]:
    return {key for key in features.keys() - known if not _are_text(features[key].strings)}


def _are_text(strings: Spans) -> bool:
    return all(b"\0" not in each and is_utf8(each) for each in strings.tolist())


def _may_hide_binary(records: Records, layout: Layout, binary: set[str]) -> bool:
    """Tell whether a key that was text in the examples may hold other bytes elsewhere."""
    found = files_of(records)
    listings = (file.listed for file in found.files) if found and found.listed else ()
    if not any(each and each.manifest.recipe in _ANY_BYTES for each in listings):
        return False
    return any(
        feature.kind == "bytes" and not feature.encoding and key not in binary
        for key, feature in layout.schema.items()
        if not layout.role(key).startswith("image/")
    )
