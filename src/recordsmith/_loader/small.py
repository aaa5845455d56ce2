"""Decoding small records many batches at a time, since one is too little work for a thread."""

import math

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Spans, aligned
from recordsmith._sample.columns import BadValueError, Batch, to_columns
from recordsmith._sample.schema import Schema
from recordsmith._tfrecord.decode import NoExampleError

_RUN_BYTES = 4 << 20


def run_length(schema: Schema | None, batch_size: int) -> int:
    """Return how many records to decode together, or 0 unless several batches are small."""
    if not schema or not all(feature.fixed for feature in schema.values()):
        return 0
    record_bytes = sum(
        math.prod(size or 0 for size in feature.shape) * np.dtype(feature.dtype or "u1").itemsize
        for feature in schema.values()
    )
    batches = _RUN_BYTES // (batch_size * (record_bytes + 100))
    return batches * batch_size if batches > 1 else 0


def decoded_if_regular(schema: Schema, payloads: Spans) -> Spans | Batch:
    """Decode the records if all is as the schema says. Otherwise each batch must do so alone."""
    pictures = {key for key, feature in schema.items() if feature.encoding == "image"}
    try:
        batch = to_columns(payloads, schema, decoding=True, kept_encoded=pictures)
    except (BadValueError, NoExampleError):
        return payloads
    if batch.keys() != schema.keys():
        return payloads
    for key, column in batch.items():
        feature = schema[key]
        if isinstance(column, Spans):
            batch[key] = aligned((len(column), *(size or 0 for size in feature.shape)), np.uint8)
            if not batch[key].size or _imaging.decode_ordinary(column, batch[key]):
                return payloads
        elif isinstance(column, list) and (feature.encoding or feature.kind != "bytes"):
            return payloads
    return batch
