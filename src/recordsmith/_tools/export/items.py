"""Records as picture files and plain values."""

import base64
from typing import Any, NamedTuple

import numpy as np

from recordsmith._catalog.names import text
from recordsmith._dataset.records import naming
from recordsmith._errors import Error
from recordsmith._formats.export import RecordBlock
from recordsmith._imaging.encode import encode_png
from recordsmith._sample.columns import BadValueError, decode_value, to_records
from recordsmith._sample.pictures import frames_in
from recordsmith._sample.sample import labels_in
from recordsmith._tools.export.columns import Columns, Field


class Item(NamedTuple):
    number: int
    name: str
    """This is the stored file name, which may be empty or hostile."""
    picture: bytes
    others: dict[str, list[bytes]]
    """These are the further pictures and masks by key, and all frames of a video."""
    labels: list[int] | None
    record: dict[str, Any]
    """The fields' arrays are decoded here."""


def items_of(part: RecordBlock, columns: Columns) -> list[Item]:
    schema, items = columns.schema, []
    main, arrays = next(iter(columns.pictures)), [k for k in columns.fields if schema[k].dtype]
    with naming(part.records, part.rows):
        for row, record in enumerate(to_records(part.payloads, schema)):
            files = {key: _files(key, record, columns, row) for key in columns.pictures}
            if not files[main]:
                raise BadValueError(row, main, "the record has no picture there")
            picture = files[main][0] if columns.pictures[main].several else files.pop(main)[0]
            labels = None
            if columns.label in record:
                labels = labels_in(record[columns.label], schema[columns.label])
            for key in (key for key in arrays if columns.fields[key].kind in ("int", "float")):
                record[key] = decode_value(record.get(key), schema[key], row, key)
            name = text(record.get(columns.name or "") or b"")
            items.append(Item(part.rows[row], name, picture, files, labels, record))
    return items


def value_of(stored: Any, field: Field, as_json: bool = False) -> Any:
    """Give Python's numbers and text. JSON takes bytes as Base64, and floats at their shortest."""
    if stored is None:
        return None
    if not field.is_list and not isinstance(stored, np.ndarray | list):
        return _converted([stored], field, as_json)[0]
    values = stored.ravel().tolist() if isinstance(stored, np.ndarray) else stored
    converted = _converted(values, field, as_json)
    return converted if field.is_list else next(iter(converted), None)


def _converted(values: list[Any], field: Field, as_json: bool) -> list[Any]:
    if field.kind == "text":
        return list(map(text, values))
    if field.kind == "bytes" and as_json:
        return [base64.b64encode(each).decode() for each in values]
    if field.kind == "float" and as_json:
        shortest = (float(str(np.float32(each))) for each in values)
        return [
            own if np.float32(own) == each else each
            for own, each in zip(shortest, values, strict=True)
        ]
    return list(map(int, values)) if field.kind == "int" else values


def _files(key: str, record: dict[str, Any], columns: Columns, row: int) -> list[bytes]:
    if (value := record.get(key)) is None:
        return []
    if columns.pictures[key].encoded:
        return value if isinstance(value, list) else [value]
    try:
        if frames := frames_in(key, record, columns.schema[key]):
            return [encode_png(np.ascontiguousarray(frame)) for frame in frames]
    except (BadValueError, Error):
        pass
    raise BadValueError(row, key, "its numbers are no picture, as those of other records are")
