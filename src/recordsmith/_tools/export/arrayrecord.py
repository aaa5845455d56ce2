"""ArrayRecord files with the same payloads in the same order, for Grain and TensorFlow Datasets."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from recordsmith._errors import Error, import_extra
from recordsmith._tools.export.job import Job, Part, Shard, Writer
from recordsmith._tools.export.output import Output
from recordsmith._tools.subject import files_of
from recordsmith.recipes._tfds import TFDS_FILES

_INFO = "dataset_info.json"
_OPTIONS = "group_size:1,uncompressed"
"""Grain reads single records at random, which is quick only if each is a group of its own."""


def prepare(job: Job) -> Writer:
    library = import_extra("array_record.python.array_record_module", "arrayrecord", "ArrayRecord")
    return partial(_write, job, library)


def _write(job: Job, library: Any, output: Output) -> None:
    shards = job.shards(lambda split, number, of: f"{split}-{number:05}-of-{of:05}.array_record")
    job.write_shards(output, shards, partial(_write_file, library))
    if files := _tfds_files(job):
        output.write_at_once(files | {_INFO: _described(files[_INFO], shards)})


def _write_file(library: Any, path: Path, parts: Iterator[Part]) -> None:
    try:
        writer = library.ArrayRecordWriter(str(path), _OPTIONS)
        for part in parts:
            for payload in part.payloads.tolist():
                writer.write(payload)
        writer.close()
    except RuntimeError as error:
        raise Error(f"cannot write an ArrayRecord file: {error}") from None


def _tfds_files(job: Job) -> dict[str, bytes]:
    """Take those that lie beside the records. Only compression keeps a build from writing them."""
    if not (found := files_of(next(iter(job.splits.values())))):
        return {}
    files = {name: (found.files[0].path.parent / name).load() for name in TFDS_FILES}
    if found.manifest and found.manifest.recipe in ("images", "detection", "segmentation"):
        plain = replace(found.manifest, compression="none")
        files = {name: make(plain) for name, make in TFDS_FILES.items()}
    return {name: data for name, data in files.items() if data} if all(files.values()) else {}


def _described(stored: bytes, shards: Sequence[Shard]) -> bytes:
    splits = [
        {
            "name": split,
            "shardLengths": [len(shard.rows) for shard in shards if shard.split == split],
            "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
        }
        for split in dict.fromkeys(shard.split for shard in shards)
    ]
    try:
        info = json.loads(stored) | {"fileFormat": "array_record", "splits": splits}
    except (TypeError, ValueError):
        raise Error(f"the source's {_INFO} is damaged") from None
    return json.dumps(info, indent=1).encode()
