"""Turning payloads into the records and batches that users get."""

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._errors import Error
from recordsmith._sample.codecs import codec_of
from recordsmith._sample.schema import Feature, Schema, has_sequences
from recordsmith._tfrecord.decode import ParsedFeature, decode

Batch = dict[str, Any]
PAYLOAD = "payload"
"""A batch of records that are not Examples has this one column."""

_UNKNOWN = Feature(None, (None,), optional=True)


class BadValueError(Exception):
    """The value under `key`, at `row` of the batch, is not what the schema says."""

    def __init__(self, row: int, key: str, reason: str) -> None:
        self.row, self.key, self.reason = row, key, reason


def to_columns(
    payloads: Spans, schema: Schema | None, decoding: bool, kept_encoded: Container[str] = ()
) -> Batch:
    """Make each column an array if the schema fixes its shape, and otherwise a list.

    A column that is `kept_encoded` is `Spans` if every record has one picture there.
    """
    if schema is None:
        return {PAYLOAD: payloads.tolist()}
    records = len(payloads)
    features = decode(payloads, has_sequences(schema))
    batch: Batch = {key: [None] * records for key in schema if key not in features}
    for key, parsed in features.items():
        feature = schema.get(key, _UNKNOWN)
        if key in kept_encoded and feature.encoding != "mask" and parsed.all_have("bytes", 1):
            batch[key] = parsed.strings
        else:
            batch[key] = _column(
                key, parsed, feature, records, decoding and key not in kept_encoded
            )
    return batch


def to_records(payloads: Spans, schema: Schema) -> list[dict[str, Any]]:
    """Give undecoded records, with Python numbers for scalars and without absent keys."""
    records: list[dict[str, Any]] = [{} for _ in range(len(payloads))]
    for key, column in to_columns(payloads, schema, decoding=False).items():
        scalars = isinstance(column, np.ndarray) and column.ndim == 1
        for record, value in zip(records, column.tolist() if scalars else column, strict=True):
            if value is not None:
                record[key] = value
    return records


def decode_value(value: Any, feature: Feature, row: int, key: str) -> Any:
    """Decode the picture, masks, raw numbers or tensor under `key` in a batch's record `row`."""
    if value is None:
        return None
    try:
        if feature.encoding == "mask":
            if not isinstance(value, list):
                raise Error("expected a list of bytes")
        elif not isinstance(value, bytes):
            raise Error("expected one bytes value")
        return codec_of(feature).decode(value)
    except Error as error:
        raise BadValueError(row, key, str(error)) from None


def sized_like(masks: Any, picture: Any) -> Any:
    """Give a record's decoded masks the height and width of its picture, if there are no masks."""
    if masks is None or picture is None or len(masks):
        return masks
    return masks.reshape(0, *picture.shape[:2])


def join_batches(parts: Sequence[tuple[int, Batch]]) -> Batch:
    """Join batches, each of which comes with its number of records."""
    if len(parts) == 1:
        return parts[0][1]
    joined: Batch = {}
    for key in dict.fromkeys(key for _, batch in parts for key in batch):
        columns: list[Any] = [
            batch[key] if key in batch else [None] * count for count, batch in parts
        ]
        if all(isinstance(column, np.ndarray) for column in columns):
            joined[key] = np.concatenate(columns)
        else:
            joined[key] = []
            for column in columns:
                joined[key].extend(column)
    return joined


def _column(key: str, parsed: ParsedFeature, feature: Feature, records: int, decoding: bool) -> Any:
    shape, decoding = feature.undecoded.shape, decoding and bool(feature.encoding)
    if feature.undecoded.fixed and parsed.all_have(feature.kind, math.prod(shape)):  # type: ignore[arg-type]
        if feature.kind != "bytes":
            return (parsed.floats if feature.kind == "float" else parsed.ints).reshape(-1, *shape)
        if decoding and (array := codec_of(feature).decode_batch(parsed.strings)) is not None:
            return array
        values = parsed.lists(records) if shape else parsed.strings.tolist()
    else:
        values = parsed.lists(records, feature.kind)
        if not shape and not parsed.sequence:
            values = [_scalar(one) for one in values]
    if not decoding:
        return values
    arrays = [decode_value(value, feature, row, key) for row, value in enumerate(values)]
    if feature.fixed and all(
        array is not None and array.shape == feature.shape for array in arrays
    ):
        return np.stack(arrays)
    return arrays


def _scalar(values: Any) -> Any:
    if values is None or len(values) != 1:
        return values
    return values[0] if isinstance(values, list) else values.item()
