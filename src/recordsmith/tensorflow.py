"""Record files as a `tf.data.Dataset` of TensorFlow's own ops."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import tensorflow as tf

from recordsmith._dataset.dataset import Dataset
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.locate import Paths
from recordsmith._dataset.schema import Feature, Schema, has_sequences
from recordsmith._dataset.stored import StoredRecords, open_dataset, parse_split
from recordsmith._errors import Error
from recordsmith._storage import LocalPath, StoragePath
from recordsmith._tfrecord import decode as examples

__all__ = ["load"]

_Tensors = dict[str, Any]

_TYPES = {None: tf.string, "bytes": tf.string, "float": tf.float32, "int64": tf.int64}
_COMPRESSIONS = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_MOST_PARSED_AT_ONCE = 512
_SMALL = 1 << 14
"""Pictures and tensors of up to so many numbers are decoded a batch at a time."""
_plain_python = tf.autograph.experimental.do_not_convert


def load(path: Paths, split: str | None = None, *, decode: bool = True) -> tf.data.Dataset:
    """The records of `recordsmith.open(path, split)`, one at a time and in the stored order.

    A feature that some records lack, or whose length varies, has a first axis of unknown length.
    With `decode=False`, bytes stay bytes. Files without a manifest are read once here, to count
    their records and to find the shapes that fit all of them.
    """
    name, rows = parse_split(split)
    data = open_dataset(path, name)
    records = cast(StoredRecords, data._records)
    if records.files and not records.files[0].listed:
        counts, schema = _survey(data, records)
    else:
        counts, schema = [file.count for file in records.files], records.schema
    wanted = range(sum(counts))[rows or slice(None)]
    dataset = _payloads(records.files, counts, wanted)
    if schema:
        if not decode:
            schema = {key: _as_stored(feature) for key, feature in schema.items()}
        # A block is about a megabyte, so large records are parsed a few at a time.
        block = len(next(records.stream(0, None), ()))
        dataset = _parsed(dataset, schema, min(max(block, 1), _MOST_PARSED_AT_ONCE))
    # This also catches a file that TensorFlow leaves early, as it does at a second zlib stream.
    return dataset.apply(tf.data.experimental.assert_cardinality(len(wanted)))


def _survey(data: Dataset, records: StoredRecords) -> tuple[list[int], Schema | None]:
    """Each file's count, and a schema for all records: a graph cannot adapt to a late surprise."""
    sampled = records.schema
    sequences = has_sequences(sampled or {})
    kinds, lengths = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
    entries, lists = Counter[str](), set[str]()
    counts, total = [], 0
    for file in records.files:
        first = total
        for block in file.blocks():
            rows = range(total, total := total + len(block.payloads))
            with data._naming(rows):
                features = {} if sampled is None else examples.decode(block.payloads, sequences)
            for key, found in features.items():
                kinds[key].update(np.unique(found.kinds).tolist())
                lengths[key].update(np.unique(found.counts).tolist())
                entries[key] += len(found.rows)
                if found.sequence:
                    lists.add(key)
            if clash := [key for key in features if len(_named(kinds[key])) > 1]:
                raise Error(
                    f"{file.path}: {clash[0]!r} is {' and '.join(_named(kinds[clash[0]]))} in "
                    "different records, and TensorFlow needs one kind for a key. "
                    "Read the records with recordsmith.open."
                )
        counts.append(total - first)
    if sampled is None:
        return counts, None
    schema = {}
    for key in sorted(kinds):
        kind = next(iter(_named(kinds[key])), None)
        optional, length = entries[key] < total, max(lengths[key])
        if key in lists or lengths[key] != {length} or not length:
            schema[key] = Feature(kind, (None,), sequence=key in lists)
        elif length == 1 and key in sampled and sampled[key].encoding:
            schema[key] = replace(sampled[key], optional=optional)
        else:
            schema[key] = Feature(kind, (length,) if length > 1 else (), optional=optional)
    return counts, schema


def _named(codes: set[int]) -> list[examples.Kind]:
    return [kind for code, kind in enumerate(examples.KINDS) if kind and code in codes]


def _payloads(files: Sequence[RecordFile], counts: list[int], wanted: range) -> tf.data.Dataset:
    """Opens only the files that hold wanted records."""
    bounds = np.cumsum([0, *counts], dtype=np.int64)
    takes = np.diff(bounds.clip(wanted.start, max(wanted.start, wanted.stop)))
    skips = (wanted.start - bounds[:-1]).clip(0)
    used = np.flatnonzero(takes).tolist()
    names = tf.constant([_address(files[n].path) for n in used], tf.string)
    compressions = tf.constant([_COMPRESSIONS[files[n].compression] for n in used], tf.string)
    parts = tf.data.Dataset.from_tensor_slices((names, compressions, skips[used], takes[used]))
    return parts.flat_map(
        lambda name, compression, skip, take: (
            tf.data.TFRecordDataset(name, compression).skip(skip).take(take)
        )
    )


def _address(place: StoragePath) -> bytes:
    if isinstance(place, LocalPath):
        return os.fsencode(place.path)
    scheme = str(place).partition("://")[0]
    if scheme not in tf.io.gfile.get_registered_schemes():
        raise Error(
            f"TensorFlow reads {place} itself, and has no file system for {scheme}://. "
            "Import a plug-in that adds one, or copy the data set to a local folder."
        )
    return str(place).encode()


def _as_stored(feature: Feature) -> Feature:
    return Feature("bytes", optional=feature.optional) if feature.encoding else feature


def _parsed(payloads: tf.data.Dataset, schema: Schema, batch: int) -> tf.data.Dataset:
    """Does in batches all that can be, since a call for each record costs more than its work."""
    in_batches = {
        key: feature
        for key, feature in schema.items()
        if feature.encoding and _fixed(feature)
        if feature.encoding == "raw" or math.prod(filter(None, feature.shape)) <= _SMALL
    }
    singly = {key: one for key, one in schema.items() if one.encoding and key not in in_batches}

    def parse(payloads: tf.Tensor) -> _Tensors:
        columns = _parse(payloads, schema)
        return columns | {key: _column(key, one, columns[key]) for key, one in in_batches.items()}

    def finish(record: _Tensors) -> _Tensors:
        return record | {key: _decoded(key, one, record[key]) for key, one in singly.items()}

    # Deterministic whatever options the caller sets later, so that the order is the stored one.
    parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": True}
    dataset = payloads.batch(batch).map(_plain_python(parse), **parallel).unbatch()
    if singly:
        return dataset.map(_plain_python(finish), **parallel)
    if all(map(_fixed, schema.values())):
        return dataset
    return dataset.map(_plain_python(finish))  # turns the rows of ragged tensors into plain ones


def _fixed(feature: Feature) -> bool:
    return not (feature.optional or feature.sequence or None in feature.shape or 0 in feature.shape)


def _parse(payloads: tf.Tensor, schema: Schema) -> _Tensors:
    context = {key: _spec(_as_stored(one)) for key, one in schema.items() if not one.sequence}
    lists = {key: _spec(feature) for key, feature in schema.items() if feature.sequence}
    if not lists:
        return dict(tf.io.parse_example(payloads, context))
    for key in context:  # a list that shares its name with a context feature has been renamed
        if (renamed := f"{key}/steps") in lists:
            lists[renamed] = lists[renamed]._replace(value_key=key)
    columns, steps, _ = tf.io.parse_sequence_example(payloads, context, lists)
    return {**columns, **steps}


def _spec(feature: Feature) -> Any:
    if _fixed(feature):
        return tf.io.FixedLenFeature(feature.shape, _TYPES[feature.kind])
    return tf.io.RaggedFeature(_TYPES[feature.kind], row_splits_dtype=tf.int64)


def _column(key: str, feature: Feature, values: tf.Tensor) -> tf.Tensor:
    if feature.encoding == "raw":
        return _numbers(key, feature, values)
    spec = tf.TensorSpec(feature.shape, _number_type(key, feature))
    return tf.map_fn(
        _plain_python(lambda value: _decoded(key, feature, value)), values, fn_output_signature=spec
    )


def _decoded(key: str, feature: Feature, value: tf.Tensor) -> tf.Tensor:
    if feature.optional:
        present = partial(_decoded, key, replace(feature, optional=False))
        shape = [0, *(size or 0 for size in feature.shape)]
        dtype = _number_type(key, feature)
        either = tf.cond(
            tf.size(value) > 0, lambda: present(value[0])[None], lambda: tf.zeros(shape, dtype)
        )
        return tf.ensure_shape(either, (None, *feature.shape))
    if feature.encoding == "image":
        array = tf.io.decode_image(value, feature.shape[-1] or 3, expand_animations=False)
    elif feature.encoding == "tensor":
        array = tf.io.parse_tensor(value, _number_type(key, feature))
    else:
        array = _numbers(key, feature, value)
    return tf.ensure_shape(array, feature.shape)


def _numbers(key: str, feature: Feature, values: tf.Tensor) -> tf.Tensor:
    """From the raw bytes of one record, or of a batch."""
    dtype = _number_type(key, feature)
    signed = {tf.uint32: tf.int32, tf.uint64: tf.int64}  # decode_raw lacks these two
    numbers = tf.io.decode_raw(values, signed.get(dtype, dtype))
    if dtype in signed:
        numbers = tf.bitcast(numbers, dtype)
    shape = [-1 if size is None else size for size in feature.shape]
    return tf.reshape(numbers, tf.concat([tf.shape(values), tf.constant(shape, tf.int32)], 0))


def _number_type(key: str, feature: Feature) -> tf.DType:
    dtype = np.dtype("uint8" if feature.encoding == "image" else feature.dtype)
    if dtype.kind in "mM":
        return tf.int64
    if dtype.name in ("float128", "complex256"):
        raise Error(
            f"{key!r} holds {dtype.name} numbers, for which TensorFlow has no type. "
            "Store them with fewer bits, or load their bytes with decode=False."
        )
    return tf.as_dtype(dtype)
