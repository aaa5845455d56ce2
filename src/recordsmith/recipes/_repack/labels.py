"""Reading the labels of all of a split's records, to choose among them and to deal them out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.names import ROBOFLOW_ENDING
from recordsmith._dataset import keys
from recordsmith._dataset.schema import Schema
from recordsmith._errors import Error
from recordsmith._tfrecord.decode import NoExampleError, decode
from recordsmith._tfrecord.flat import Flat
from recordsmith._threads import ordered_map
from recordsmith.recipes._partition import Labelled
from recordsmith.recipes._repack.uniting import SourceSplit

_BATCH_BYTES = 4 << 20


def label_keys(schema: Schema) -> list[str]:
    """Return the keys whose integers are class numbers."""
    marked: list[str | None] = [key for key, feature in schema.items() if feature.label]
    return [
        key for key in marked or [keys.label_key(schema)] if key and schema[key].kind == "int64"
    ]


def columns_of(payloads: Spans, wanted: list[str] | None = None) -> dict[str, Flat]:
    try:
        features = decode(payloads)
    except NoExampleError:
        raise Error("a record is no Example, so it cannot be edited") from None
    chosen = features.keys() if wanted is None else features.keys() & wanted
    return {key: Flat.of(key, features[key], len(payloads)) for key in chosen}


@dataclass(frozen=True)
class Labels:
    """The record `rows[i]` has the label `values[i]`. The rows are in rising order."""

    rows: Ints
    values: Ints
    texts: set[tuple[int, bytes]]
    """The records themselves give the classes these names."""
    names: Ints | None
    """Each record's file name has this hash, which the copies of one picture share."""

    @classmethod
    def read(
        cls, source: SourceSplit, schema: Schema, workers: int, *, with_names: bool
    ) -> "Labels":
        own, name = label_keys(schema), keys.name_key(schema) if with_names else None
        text = keys.text_key(schema, own[0]) if own else None
        step = _BATCH_BYTES // max(source.record_bytes, 1) + 1

        def part(start: int) -> Labels:
            numbers = np.arange(start, min(start + step, source.count))
            columns = columns_of(source.take(numbers), [*own, text or "", name or ""])
            flats = [columns[key] for key in own if key in columns]
            rows = _joined(flat.rows for flat in flats)
            values = _joined(flat.values for flat in flats)
            order = np.argsort(rows, kind="stable")
            texts = _texts(flats[0], columns[text]) if flats and text in columns else set()
            hashes = _name_hashes(columns.get(name), numbers) if name else None
            return cls(start + rows[order], values[order], texts, hashes)

        starts = range(0, source.count if own or name else 0, step)
        parts = list(ordered_map(part, starts, workers))
        return cls(
            _joined(each.rows for each in parts),
            _joined(each.values for each in parts),
            {pair for each in parts for pair in each.texts},
            _joined(each.names for each in parts) if name else None,
        )

    def labelled(self, values: Ints, records: Ints) -> Labelled:
        """Describe some records by other `values`, of which a negative one is no label."""
        kept = np.isin(self.rows, records) & (values >= 0)
        rows, values = self.rows[kept], values[kept]
        if np.array_equal(rows, records):
            return Labelled(len(records), values)
        if not len(rows):
            return Labelled(len(records), None)
        codes: dict[tuple[int, ...], int] = {}
        lists = np.split(values, np.searchsorted(rows, records[1:]))
        sets = [codes.setdefault(tuple(sorted(set(each.tolist()))), len(codes)) for each in lists]
        return Labelled(len(records), np.array(sets), list(codes))

    def groups(self, records: Ints) -> Ints | None:
        """Number the pictures, if some are in several of these records."""
        if self.names is None:
            return None
        distinct, groups = np.unique(self.names[records], return_inverse=True)
        return groups if 1 < len(distinct) < len(records) else None


def _joined(arrays: Iterable[Any]) -> Ints:
    """Join arrays of integers, of which there may be none. Any None among them is left out."""
    return np.concatenate([np.empty(0, np.int64), *(each for each in arrays if each is not None)])


def _texts(labels: Flat, texts: Flat) -> set[tuple[int, bytes]]:
    alike = np.array_equal(labels.counts.clip(0), texts.counts.clip(0))
    if alike and isinstance(labels.values, np.ndarray) and isinstance(texts.values, Spans):
        return keys.class_texts(labels.values, texts.values)
    return set()


def _name_hashes(names: Flat | None, numbers: Ints) -> Ints:
    """A record with no name gets its own number."""
    hashes = numbers.copy()
    if names and isinstance(names.values, Spans):
        originals = [ROBOFLOW_ENDING.sub(b"", name) for name in names.values.tolist()]
        named = names.values.lengths > 0
        hashes[names.rows[named]] = Spans.of_strings(originals).hashes()[named]
    return hashes
