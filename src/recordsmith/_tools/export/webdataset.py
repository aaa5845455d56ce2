"""WebDataset: numbered tars, in which the files of one sample differ only in their suffixes."""

import json
import re
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from recordsmith._formats.export import Export, RecordBlock
from recordsmith._formats.export.names import FileNames, suffix_for
from recordsmith._formats.export.notes import ExportNote
from recordsmith._formats.export.output import Output
from recordsmith._sample import keys
from recordsmith._tools.export import rebuilding
from recordsmith._tools.export.columns import Columns, find_columns
from recordsmith._tools.export.items import Item, items_of, value_of


def write(export: Export) -> None:
    _write(export, find_columns(export), export.open_output())


def _write(export: Export, columns: Columns, output: Output) -> None:
    shards = lambda split, number, _: f"{split}/{split}-{number:06}.tar"
    names = FileNames()
    tags = {
        key: names.free(re.sub(r"\W", "_", key, flags=re.ASCII)[:60], [""])
        for key in columns.pictures
    }
    export.write_shards(output, shards, partial(_write_tar, columns, tags))
    kept = rebuilding.kept_columns(columns, with_name=True)
    output.save_note(
        msgspec.convert(
            {
                "splits": True,
                "keep_columns": [name for name in kept if not name.startswith(keys.CAPTION)],
                "picture_column": tags.get(rebuilding.second_picture(columns) or ""),
                **msgspec.to_builtins(export.note),
                **rebuilding.column_options(columns, list(columns.class_names)),
            },
            ExportNote,
        )
    )


def _write_tar(
    columns: Columns, tags: dict[str, str], path: Path, parts: Iterator[RecordBlock]
) -> None:
    with path.open("wb", buffering=1 << 20) as file:
        for part in parts:
            for item in items_of(part, columns):
                for suffix, data in _members(item, columns, tags):
                    member = tarfile.TarInfo(f"{item.number:09}{suffix}")
                    member.size = len(data)
                    file.writelines([member.tobuf(tarfile.USTAR_FORMAT), data])
                    file.write(bytes(-len(data) % tarfile.BLOCKSIZE))
        file.write(bytes(2 * tarfile.BLOCKSIZE))


def _members(item: Item, columns: Columns, tags: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    yield suffix_for(item.picture), item.picture
    for key, pictures in item.others.items():
        for at, picture in enumerate(pictures):
            number = f".{at:02}" if columns.pictures[key].several or at else ""
            yield f".{tags[key]}{number}{suffix_for(picture)}", picture
    fields: dict[str, Any] = {keys.FILENAME: item.name} if columns.name else {}
    if item.labels is not None:
        names = list(map(columns.class_name, item.labels))
        fields["label"] = names if columns.several_labels else "".join(names)
        if item.labels and not columns.several_labels:
            yield ".cls", b"%d" % item.labels[0]
    for key, field in columns.fields.items():
        if (value := value_of(item.record.get(key), field, as_json=True)) is None:
            continue
        if key == keys.CAPTION and isinstance(value, str):
            yield ".txt", value.encode()
        else:
            fields[field.column] = value
    if fields:
        yield ".json", json.dumps(fields, ensure_ascii=False).encode()
