"""A folder for each split and class, and a `metadata.csv`, as Hugging Face's imagefolder has it."""

import csv
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from recordsmith._formats.export import Export
from recordsmith._formats.export.names import FileNames, safe, stem_and_suffix, suffix_for
from recordsmith._formats.export.notes import ExportNote
from recordsmith._formats.export.output import Output
from recordsmith._sample import keys
from recordsmith._text import as_cell
from recordsmith._threads import ordered_map
from recordsmith._tools.export import rebuilding
from recordsmith._tools.export.columns import Columns, find_columns
from recordsmith._tools.export.items import Item, items_of, value_of
from recordsmith.recipes._exported import METADATA

_CLASSES = "class_names.txt"
Files = dict[str, bytes]


def write(export: Export) -> None:
    _write(export, find_columns(export), export.open_output())


def _write(export: Export, columns: Columns, output: Output) -> None:
    output.claim([f"{split}/{METADATA}" for split in export.splits])
    folders: dict[str, str] = {}
    for split in export.splits:
        _write_split(export, table := _Table(columns), split, output)
        folders |= table.class_folders
        if columns.class_names and keys.CLASS_MAP in keys.roles(columns.schema):
            lines = "".join(f"{name}\n" for name in columns.class_names)
            output.write_at_once({f"{split}/{_CLASSES}": lines.encode()})
    output.save_note(
        msgspec.convert(
            {
                "splits": True,
                "guarded": True,
                "keep_columns": rebuilding.kept_columns(columns, with_name=True),
                "picture_column": rebuilding.second_picture(columns),
                "path_column": "file_name",
                "class_folders": {
                    folder: cell for folder, cell in folders.items() if folder != cell
                },
                "label_separator": _separator(columns) if columns.several_labels else None,
                **msgspec.to_builtins(export.note),
                **rebuilding.column_options(columns, list(map(as_cell, columns.class_names))),
            },
            ExportNote,
        )
    )


def _write_split(export: Export, table: "_Table", split: str, output: Output) -> None:
    def named(writer: Any) -> Iterator[tuple[int, Files]]:
        """Names are given in the order of the records, so that every run gives the same."""
        read = partial(items_of, columns=table.columns)
        for items in ordered_map(read, export.blocks(split), export.workers):
            files: Files = {}
            rows = [table.row(item, files) for item in items]
            if writer:
                writer.writerows(rows)
            files = {f"{split}/{name}": data for name, data in files.items()}
            output.claim(list(files))
            yield len(items), files

    def write(part: tuple[int, Files]) -> None:
        for name, data in part[1].items():
            output.write(name, data)
        export.advance(part[0], reused=False)

    if output.has(f"{split}/{METADATA}"):
        list(ordered_map(write, named(None), export.workers))
        return
    with (
        output.draft(f"{split}/{METADATA}") as path,
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        # Quoted, since a spreadsheet that splits at ";" could otherwise start a cell inside a text.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(as_cell, table.header))
        list(ordered_map(write, named(writer), export.workers))


def _separator(columns: Columns) -> str:
    return next((each for each in "|;+/~" if each not in "".join(columns.class_names)), "|")


class _Table:
    """Names one split's files, and lists them."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self._names = columns, FileNames(METADATA, _CLASSES)
        self._separator = _separator(columns)
        self.class_folders: dict[str, str] = {}
        """Each folder holds the class that has this cell."""
        for name in filter(None, () if columns.several_labels else columns.class_names):
            self._folder(name)  # So a class has the same folder in all splits.
        main, *others = columns.pictures
        self._others = [main, *others] if columns.pictures[main].several else others
        standard, tags = keys.roles(columns.schema), FileNames()
        short = {
            standard.get(keys.CLASS_MAP): "mask",
            standard.get(keys.MASK): "object",
        }
        self._tags = {
            key: tags.free(short.get(key) or safe(key)[:60], [""]) for key in self._others
        }
        self.header = [
            "file_name",
            *(["label"] if columns.label else []),
            *([keys.FILENAME] if columns.name else []),
            *self._others,
            *(field.column for field in columns.fields.values()),
        ]

    def row(self, item: Item, files: Files) -> list[Any]:
        """Return the item's cells, and add its pictures to `files`."""
        columns, folder = self.columns, ""
        classes = [columns.class_name(label) for label in item.labels or ()]
        if classes and not columns.several_labels:
            folder = self._folder(classes[0]) + "/"
        stem, suffix = stem_and_suffix(item.name or f"{item.number:08}", item.picture)
        endings = {key: self._endings(key, item.others[key]) for key in self._others}
        stem = self._names.free(
            folder + stem, [suffix, *(e for own in endings.values() for e in own)]
        )
        files[stem + suffix] = item.picture
        cells: list[Any] = [stem + suffix]
        cells += [self._separator.join(map(as_cell, classes))] if columns.label else []
        cells += [as_cell(item.name)] if columns.name else []
        for key, own in endings.items():
            paths = [stem + ending for ending in own]
            files.update(zip(paths, item.others[key], strict=True))
            cells.append(json.dumps(paths) if columns.pictures[key].several else "".join(paths))
        for key, field in columns.fields.items():
            value = value_of(item.record.get(key), field, as_json=True)
            if isinstance(value, list):
                value = json.dumps(value, ensure_ascii=False)
            cells.append(as_cell(value) if isinstance(value, str) else value)
        return cells

    def _folder(self, class_name: str) -> str:
        self.class_folders[folder := self._names.folder(class_name)] = as_cell(class_name)
        return folder

    def _endings(self, key: str, pictures: list[bytes]) -> list[str]:
        numbered = self.columns.pictures[key].several or len(pictures) > 1
        return [
            f"_{self._tags[key]}{f'_{at:02}' if numbered else ''}{suffix_for(picture)}"
            for at, picture in enumerate(pictures)
        ]
