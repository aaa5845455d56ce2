"""One key's values in all records."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from recordsmith._dataset.records import Records, naming, underlying
from recordsmith._dataset.stored import StoredRecords
from recordsmith._errors import UsageError
from recordsmith._sample.codecs import PAYLOAD, to_column
from recordsmith._sample.schema import Feature


def read_column(records: Records, key: str, decode: bool = True) -> Any:
    """Give an array if the schema fixes the shape, and otherwise a list, as a batch would.

    Pictures and masks stay bytes. So do raw numbers and tensors, unless `decode` is true.
    """
    known = isinstance(key, str) and key in _keys(records)
    if not known and not (isinstance(key, str) and _may_have_other_keys(records)):
        raise _no_such_key(records, key)
    column = _joined(_pieces(records, key, decode))
    if not known and all(value is None for value in column):
        raise _no_such_key(records, key)
    return column if len(column) else _empty((records.schema or {}).get(key), decode)


def _keys(records: Records) -> list[str]:
    return [PAYLOAD] if records.schema is None else sorted(records.schema)


def _may_have_other_keys(records: Records) -> bool:
    """Tell whether the schema was made from only some of the records."""
    whole = underlying(records)
    inferred = isinstance(whole, StoredRecords) and not whole.declared
    return records.schema is not None and (inferred or records.widens_schema())


def _no_such_key(records: Records, key: object) -> UsageError:
    return UsageError(f"the records have no key {key!r}. Their keys are {_keys(records)}.")


def _pieces(records: Records, key: str, decode: bool) -> Iterator[Any]:
    first = 0
    for payloads in records.stream(0, None, bulk=True):
        rows = range(first, first := first + len(payloads))
        if (schema := records.schema) is None:
            yield payloads.tolist()
        elif rows:
            numbers = key in schema and schema[key].is_array
            with naming(records, rows):
                yield to_column(payloads, schema, key, decode and numbers)


def _joined(pieces: Iterator[Any]) -> Any:
    """Join arrays in a buffer that grows in place, since `np.concatenate` holds all twice."""
    first: Any = next(pieces, [])
    if not isinstance(first, np.ndarray):
        return list(chain(first, chain.from_iterable(pieces)))
    buffer, count, rest = bytearray(first.tobytes()), len(first), None
    for piece in pieces:
        form = (piece.dtype, piece.shape[1:]) if isinstance(piece, np.ndarray) else None
        if form != (first.dtype, first.shape[1:]):
            rest = chain(piece, chain.from_iterable(pieces))
            break
        buffer += piece.tobytes()
        count += len(piece)
    array = np.ndarray((count, *first.shape[1:]), first.dtype, buffer)
    return array if rest is None else [*array, *rest]


def _empty(feature: Feature | None, decode: bool) -> Any:
    """Give the column of no records."""
    if not feature or not feature.fixed:
        return []
    numbers = {"float": "float32", "int64": "int64"}.get(feature.kind or "")
    dtype = numbers or (decode and feature.is_array and feature.dtype)
    return np.empty((0, *(size or 0 for size in feature.shape)), dtype) if dtype else []
