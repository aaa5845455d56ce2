"""Parquet files as the Hugging Face Hub keeps them, with the picture in the column `image`."""

import json
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from recordsmith._errors import Error, import_extra
from recordsmith._formats.export import Export, RecordBlock
from recordsmith._formats.export.notes import ExportNote
from recordsmith._formats.export.output import Output
from recordsmith._text import caseless, some
from recordsmith._tools.export import rebuilding
from recordsmith._tools.export.columns import Columns, find_columns
from recordsmith._tools.export.items import Item, items_of, value_of

_GROUP_BYTES = 8 << 20
"""A reader holds a whole row group to get one of its pictures."""


def write(export: Export) -> None:
    import_extra("pyarrow.parquet", "tables", "Parquet")
    for split in export.splits:
        stem = caseless(_file_stem(split))
        if len(alike := [each for each in export.splits if caseless(_file_stem(each)) == stem]) > 1:
            raise Error(
                f"the splits {some(alike)} would share their files, since Hugging Face allows no "
                '"-" in the name of a split. Export each into a folder of its own, with --split.'
            )
    _write(export, find_columns(export), export.open_output())


def _file_stem(split: str) -> str:
    return split.replace("-", "_")


def _write(export: Export, columns: Columns, output: Output) -> None:
    def name(split: str, number: int, count: int) -> str:
        return f"data/{_file_stem(split)}-{number:05}-of-{count:05}.parquet"

    export.write_shards(output, name, partial(_write_file, columns))
    output.save_note(
        msgspec.convert(
            {
                "keep_columns": rebuilding.kept_columns(columns, with_name=False),
                "path_column": "image",
                "picture_column": rebuilding.second_picture(columns),
                **msgspec.to_builtins(export.note),
                **rebuilding.column_options(columns, []),
            },
            ExportNote,
        )
    )


def _write_file(columns: Columns, path: Path, parts: Iterator[RecordBlock]) -> None:
    pa, pq = import_module("pyarrow"), import_module("pyarrow.parquet")

    schema, group, size = _schema(columns), [], 0
    plain = ["label", *(field.column for field in columns.fields.values())]
    options = {"use_dictionary": plain, "write_statistics": plain}
    with pq.ParquetWriter(
        path, schema, compression=dict.fromkeys(plain, "snappy"), **options
    ) as writer:
        for part in parts:
            group += [_row(item, columns) for item in items_of(part, columns)]
            if (size := size + int(part.payloads.lengths.sum())) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_pylist(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_pylist(group, schema))


def _other_pictures(columns: Columns) -> dict[str, str]:
    """Map the keys of the further pictures to their columns."""
    main = next(iter(columns.pictures))
    others = [key for key, each in columns.pictures.items() if each.several or key != main]
    return {key: f"{key}_" if key in ("image", "label") else key for key in others}


def _row(item: Item, columns: Columns) -> dict[str, Any]:
    row: dict[str, Any] = {"image": {"bytes": item.picture, "path": item.name or None}}
    if item.labels is not None:
        row["label"] = item.labels if columns.several_labels else next(iter(item.labels), None)
    for key, column in _other_pictures(columns).items() if item.others else ():
        pictures = [{"bytes": picture} for picture in item.others[key]]
        row[column] = pictures if columns.pictures[key].several else next(iter(pictures), None)
    for key, field in columns.fields.items():
        row[field.column] = value_of(item.record.get(key), field)
    return row


def _schema(columns: Columns) -> Any:
    """The library `datasets` finds which columns are pictures and classes in the metadata."""
    pa = import_module("pyarrow")
    types, features = {}, {}

    def add(column: str, type: Any, feature: dict[str, Any] | None, *, is_list: bool) -> None:
        types[column] = pa.list_(type) if is_list else type
        if feature:
            features[column] = {"_type": "Sequence", "feature": feature} if is_list else feature

    picture = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    add("image", picture, {"_type": "Image"}, is_list=False)
    if columns.label:
        classes = {"_type": "ClassLabel", "names": list(columns.class_names)}
        feature = classes if columns.class_names else None
        add("label", pa.int64(), feature, is_list=columns.several_labels)
    for key, column in _other_pictures(columns).items():
        add(column, picture, {"_type": "Image"}, is_list=columns.pictures[key].several)
    kinds = {"int": pa.int64(), "float": pa.float32(), "text": pa.string(), "bytes": pa.binary()}
    wider = {"float64": pa.float64(), "uint64": pa.uint64()}
    for key, field in columns.fields.items():
        type = wider.get(str(columns.schema[key].dtype), kinds[field.kind])
        add(field.column, type, None, is_list=field.is_list)
    return pa.schema(types, {"huggingface": json.dumps({"info": {"features": features}})})
