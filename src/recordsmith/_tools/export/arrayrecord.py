"""ArrayRecord files with the same payloads in the same order, for Grain and TensorFlow Datasets."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from recordsmith._errors import Error, import_extra
from recordsmith._formats.export import Export, Part
from recordsmith._formats.export.output import Output
from recordsmith._tools.subject import files_of
from recordsmith.recipes._tfds import TFDS_FILES

_INFO = "dataset_info.json"
_OPTIONS = "group_size:1,uncompressed"
"""Grain reads single records at random, which is quick only if each is a group of its own."""


def write(export: Export) -> None:
    library = import_extra("array_record.python.array_record_module", "arrayrecord", "ArrayRecord")
    _write(export, library, export.open_output())


def _write(export: Export, library: Any, output: Output) -> None:
    template = "{split}-{shard:05}-of-{shards:05}.array_record"
    export.write_shards(output, template, partial(_write_file, library))
    if files := _tfds_files(export):
        output.write_at_once(files | {_INFO: _described(files[_INFO], export.shards)})


def _write_file(library: Any, path: Path, parts: Iterator[Part]) -> None:
    try:
        writer = library.ArrayRecordWriter(str(path), _OPTIONS)
        for part in parts:
            for payload in part.payloads.tolist():
                writer.write(payload)
        writer.close()
    except RuntimeError as error:
        raise Error(f"cannot write an ArrayRecord file: {error}") from None


def _tfds_files(export: Export) -> dict[str, bytes]:
    """Take those that lie beside the records. Only compression keeps a build from writing them."""
    if not (found := files_of(next(iter(export.splits.values())))):
        return {}
    files = {name: (found.files[0].path.parent / name).load() for name in TFDS_FILES}
    if found.manifest and found.manifest.recipe in ("images", "detection", "segmentation"):
        plain = replace(found.manifest, compression="none")
        files = {name: make(plain) for name, make in TFDS_FILES.items()}
    return {name: data for name, data in files.items() if data} if all(files.values()) else {}


def _described(stored: bytes, shards: Mapping[str, Sequence[range]]) -> bytes:
    splits = [
        {
            "name": split,
            "shardLengths": list(map(len, runs)),
            "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
        }
        for split, runs in shards.items()
    ]
    try:
        info = json.loads(stored) | {"fileFormat": "array_record", "splits": splits}
    except (TypeError, ValueError):
        raise Error(f"the source's {_INFO} is damaged") from None
    return json.dumps(info, indent=1).encode()
