"""From payloads to the records and batches that users get."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordsmith import _imaging
from recordsmith._arrays import Spans
from recordsmith._dataset.schema import Feature, Schema, has_sequences
from recordsmith._errors import Error
from recordsmith._tfrecord.decode import ParsedFeature, decode
from recordsmith._tfrecord.tensor import tensor_header, tensor_shape

Batch = dict[str, Any]
PAYLOAD = "payload"
"""The one column of a batch of records that are no Examples."""

_UNKNOWN = Feature(None, (None,), optional=True)


class BadValueError(Exception):
    """The value under `key`, at `row` of the batch, is not what the schema says."""

    def __init__(self, row: int, key: str, reason: str) -> None:
        self.row, self.key, self.reason = row, key, reason


def to_columns(payloads: Spans, schema: Schema | None, decoding: bool) -> Batch:
    """One array where the schema fixes the shape and the records keep to it, otherwise a list."""
    if schema is None:
        return {PAYLOAD: payloads.tolist()}
    records = len(payloads)
    features = decode(payloads, has_sequences(schema))
    batch: Batch = {key: [None] * records for key in schema if key not in features}
    for key, found in features.items():
        batch[key] = _column(key, found, schema.get(key, _UNKNOWN), records, decoding)
    return batch


def to_records(payloads: Spans, schema: Schema) -> list[dict[str, Any]]:
    """As stored, with Python numbers for scalars and without the keys that a record lacks."""
    records: list[dict[str, Any]] = [{} for _ in range(len(payloads))]
    for key, column in to_columns(payloads, schema, decoding=False).items():
        scalars = isinstance(column, np.ndarray) and column.ndim == 1
        for record, value in zip(records, column.tolist() if scalars else column, strict=True):
            if value is not None:
                record[key] = value
    return records


def decode_value(value: Any, feature: Feature, row: int, key: str) -> Any:
    """The array that a picture, raw numbers or a tensor holds."""
    if value is None:
        return None
    try:
        if not isinstance(value, bytes):
            raise Error("expected one bytes value")
        if feature.encoding == "image":
            return _imaging.decode(value, channels=feature.shape[-1] or 3)
        shape = [-1 if size is None else size for size in feature.shape]
        if feature.encoding == "tensor":
            if (own := tensor_shape(value)) is None:
                raise Error("expected a float32 TensorProto")
            shape, value = list(own), value[len(tensor_header(own)) :]
        try:
            return np.frombuffer(bytearray(value), feature.dtype).reshape(shape)
        except ValueError:
            raise Error(f"{len(value):,} bytes are no {feature.dtype} {feature.shape}") from None
    except Error as error:
        raise BadValueError(row, key, str(error)) from None


def join_batches(parts: Sequence[tuple[int, Batch]]) -> Batch:
    """From (number of records, batch) pairs."""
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


def _column(key: str, found: ParsedFeature, feature: Feature, records: int, decoding: bool) -> Any:
    shape = () if feature.encoding else feature.shape
    fixed = None not in shape and not feature.optional
    if fixed and found.all_have(feature.kind, math.prod(shape)):  # type: ignore[arg-type]
        if feature.kind != "bytes":
            return (found.floats if feature.kind == "float" else found.ints).reshape(-1, *shape)
        if decoding and (array := _numbers_at_once(found.strings, feature)) is not None:
            return array
        values = found.lists(records) if shape else found.strings.tolist()
    else:
        values = found.lists(records, feature.kind)
        if not shape and not found.sequence:
            values = [_scalar(one) for one in values]
    if not (decoding and feature.encoding):
        return values
    arrays = [decode_value(value, feature, row, key) for row, value in enumerate(values)]
    if fixed and all(array is not None and array.shape == feature.shape for array in arrays):
        return np.stack(arrays)
    return arrays


def _scalar(values: Any) -> Any:
    if values is None or len(values) != 1:
        return values
    return values[0] if isinstance(values, list) else values.item()


def _numbers_at_once(strings: Spans, feature: Feature) -> NDArray[Any] | None:
    shape = [size for size in feature.shape if size is not None]
    if feature.encoding not in ("raw", "tensor") or len(shape) < len(feature.shape):
        return None
    header = tensor_header(shape) if feature.encoding == "tensor" else b""
    size = len(header) + math.prod(shape) * np.dtype(feature.dtype).itemsize
    if (strings.stops - strings.starts != size).any():
        return None
    middle = strings.starts + len(header)
    if header and set(Spans(strings.buffer, strings.starts, middle).tolist()) != {header}:
        return None
    numbers = Spans(strings.buffer, middle, strings.stops).concatenated()
    return numbers.view(np.dtype(feature.dtype)).reshape(len(strings), *shape)
