"""Decoding every value, to find what is wrong behind a right CRC."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Spans
from recordsmith._sample.annotations import annotations_in
from recordsmith._sample.columns import BadValueError, decode_value
from recordsmith._sample.faults import Fault, faults_in
from recordsmith._sample.keys import CLASS_MAP, FORMAT, MASK, PICTURE, roles
from recordsmith._sample.known import infer_schema
from recordsmith._sample.schema import Feature, Schema, has_sequences
from recordsmith._tfrecord.decode import KINDS, ParsedFeature
from recordsmith._tools.examples import runs_of_examples


def schema_to_check(declared: Schema | None, first: Spans) -> Schema | None:
    """Take the manifest's schema or infer one, and mark every key that holds pictures."""
    schema = declared or infer_schema(first) or infer_schema(first[:1])
    if schema is None:
        return None
    checked = dict(schema)
    # Every reader decodes this key as a picture file, whatever it holds.
    key = roles(schema).get(PICTURE, PICTURE)
    usual = checked.get(key, Feature("bytes"))
    if usual.kind == "bytes" and not usual.encoding and not _says_raw(first, schema):
        checked[key] = Feature("bytes", (None, None, 3), "image", role=usual.role)
    for _, features in runs_of_examples(first, has_sequences(schema)):
        for key, found in (features or {}).items():
            if key in checked and not checked[key].encoding and _mostly_pictures(found):
                checked[key] = replace(checked[key], shape=(None, None, 3), encoding="image")
    return checked


def bad_values(
    payloads: Spans, schema: Schema, class_names: Sequence[str]
) -> list[tuple[int, Fault]]:
    """List the rows that do not decode or have faulty annotations, in order, with each fault."""
    faults = []
    for rows, features in runs_of_examples(payloads, has_sequences(schema)):
        if features is None:
            faults.append((rows[0], Fault("", "it does not parse as an Example")))
            continue
        for key, found in features.items():
            feature = schema.get(key, Feature(None))
            annotation = (feature.role or key) in (MASK, CLASS_MAP) and not feature.dtype
            if feature.encoding and not annotation:  # That is decoded once, below.
                wrong = _undecodable(key, found, feature)
                faults += [(rows[row], Fault("", reason)) for row, reason in wrong]
        for row, record in zip(rows, annotations_in(features, len(rows), schema), strict=False):
            faults += [(row, fault) for fault in faults_in(record, schema, class_names)]
    return sorted(faults)


def _undecodable(key: str, found: ParsedFeature, feature: Feature) -> Iterator[tuple[int, str]]:
    strings = found.kinds == KINDS.index("bytes")
    for row in found.rows[~strings & (found.counts > 0)].tolist():
        yield row, f"{key!r} holds numbers where other records hold bytes"
    rows = np.repeat(found.rows[strings], found.counts[strings]).tolist()
    if feature.encoding == "mask":  # Each value is one grey picture.
        feature = Feature("bytes", (*feature.shape[1:], 1), "image")
    for row, value in zip(rows, found.strings.tolist(), strict=True):
        try:
            shape = decode_value(value, feature, row, key).shape
        except BadValueError as error:
            yield row, f"cannot decode {key!r}: {error.reason}"
            continue
        if None not in feature.shape and shape != feature.shape:
            yield row, f"{key!r} has the shape {shape}, not {feature.shape}"


def _says_raw(payloads: Spans, schema: Schema) -> bool:
    """TensorFlow's Slim takes raw pixels there, if `image/format` says so."""
    _, features = next(runs_of_examples(payloads[:1], has_sequences(schema)))
    parsed = (features or {}).get(FORMAT)
    return parsed is not None and parsed.strings.tolist() in ([b"raw"], [b"RAW"])


def _mostly_pictures(found: ParsedFeature) -> bool:
    values = found.strings[:16].tolist()
    return 2 * sum(bool(_imaging.probe(value)) for value in values) >= max(len(values), 1)
