"""Reading the labels of all of a split's records, to choose among them and to deal them out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._errors import Error
from recordsmith._sample import keys
from recordsmith._sample.schema import Schema
from recordsmith._tfrecord.decode import NoExampleError, decode
from recordsmith._tfrecord.encode import Flat
from recordsmith._threads import ordered_map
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

    @classmethod
    def read(cls, source: SourceSplit, schema: Schema, workers: int) -> "Labels":
        own = label_keys(schema)
        text = keys.text_key(schema, own[0]) if own else None
        step = _BATCH_BYTES // max(source.record_bytes, 1) + 1

        def part(start: int) -> Labels:
            numbers = np.arange(start, min(start + step, source.count))
            columns = columns_of(source.take(numbers), [*own, text or ""])
            flats = [columns[key] for key in own if key in columns]
            rows = _joined(flat.rows for flat in flats)
            values = _joined(flat.values for flat in flats)
            order = np.argsort(rows, kind="stable")
            texts = _texts(flats[0], columns[text]) if flats and text in columns else set()
            return cls(start + rows[order], values[order], texts)

        parts = list(ordered_map(part, range(0, source.count if own else 0, step), workers))
        return cls(
            _joined(each.rows for each in parts),
            _joined(each.values for each in parts),
            {pair for each in parts for pair in each.texts},
        )


def _joined(arrays: Iterable[Any]) -> Ints:
    """Join arrays of integers, of which there may be none. Any None among them is left out."""
    return np.concatenate([np.empty(0, np.int64), *(each for each in arrays if each is not None)])


def _texts(labels: Flat, texts: Flat) -> set[tuple[int, bytes]]:
    alike = np.array_equal(labels.counts.clip(0), texts.counts.clip(0))
    if alike and isinstance(labels.values, np.ndarray) and isinstance(texts.values, Spans):
        return keys.class_texts(labels.values, texts.values)
    return set()
