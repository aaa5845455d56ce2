"""`recordsmith.json`: what a finished data set holds. Nothing in it depends on time or place."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, Self

from recordsmith._dataset.upgrade import upgraded
from recordsmith._errors import Error
from recordsmith._sample.schema import Schema, schema_from_json, schema_to_json, typed
from recordsmith._storage import StoragePath
from recordsmith._storage.system import is_file_name
from recordsmith._text import printable
from recordsmith._tfrecord.compression import Compression, checked_compression

MANIFEST = "recordsmith.json"
PRIVATE = ".recordsmith"
"""This folder lies beside the manifest, and holds what only saves time."""
FORMAT = 3


class DamagedManifestError(Error):
    pass


@dataclass(frozen=True)
class Skipped:
    """An input that gave no record."""

    path: str
    reason: str
    bad: bool = True
    """It is false for a sound picture that was left out because a held-out split has it too."""


@dataclass(frozen=True)
class FileEntry:
    name: str
    records: int
    size: int
    hash: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9a-f]{32}", self.hash):
            raise ValueError(f"{typed(self.name, str)} has no valid hash")
        if not 0 < typed(self.records, int) < 2**62 or not 0 < typed(self.size, int) < 2**62:
            raise ValueError(f"{self.name} cannot hold {self.records} records in {self.size} bytes")


@dataclass(frozen=True)
class SplitEntry:
    fingerprint: str | None
    versions: Mapping[str, str]
    """These versions of recordsmith and of the codecs made the bytes."""
    schema: Schema | None
    files: Sequence[FileEntry]
    skipped: Sequence[Skipped]
    groups: str | None = None
    """`unpack_groups` gives each record's group from this. None means that none was sought."""

    @property
    def records(self) -> int:
        return sum(file.records for file in self.files)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        split = cls(
            typed(data["fingerprint"], str, NoneType),
            {name: typed(version, str) for name, version in data["versions"].items()},
            schema_from_json(data["schema"]),
            tuple(FileEntry(**file) for file in typed(data["files"], list)),
            tuple(
                Skipped(
                    typed(each["path"], str), typed(each["reason"], str), typed(each["bad"], bool)
                )
                for each in typed(data["skipped"], list)
            ),
            typed(data["groups"], str, NoneType),
        )
        if (claimed := typed(data["records"], int)) != split.records:
            raise ValueError(f"a split has {claimed:,} records, but its files {split.records:,}")
        return split


@dataclass(frozen=True)
class Manifest:
    recipe: str
    options: Mapping[str, Any]
    compression: Compression
    tfrecord: bool
    """If this is false, the files are bare arrays whose rows count as their records."""
    class_names: Sequence[str]
    splits: Mapping[str, SplitEntry]
    extras: Sequence[str] = ()
    """These side files also belong to the data set."""
    implied: Sequence[str] = ()
    """Nobody chose these options. A rerun that does not give them takes the values from here."""

    @property
    def names(self) -> set[str]:
        return {*self.extras, *(f.name for split in self.splits.values() for f in split.files)}

    def to_bytes(self) -> bytes:
        splits = {
            name: {
                "records": split.records,
                "fingerprint": split.fingerprint,
                "versions": dict(sorted(split.versions.items())),
                "schema": schema_to_json(split.schema),
                "files": [vars(file) for file in split.files],
                "skipped": [vars(each) for each in split.skipped],
                "groups": split.groups,
            }
            for name, split in sorted(self.splits.items())
        }
        return json.dumps({"format": FORMAT, **vars(self), "splits": splits}, indent=1).encode()

    @classmethod
    def load(cls, folder: StoragePath) -> Self | None:
        path = folder / MANIFEST
        if (stored := path.load()) is None:
            return None
        try:
            data = json.loads(stored)
            if typed(data["format"], int) > FORMAT:
                raise Error(
                    f"{path} has format version {data['format']}, and this recordsmith reads up "
                    f"to version {FORMAT}. Upgrade recordsmith."
                )
            return cls._from_json(data if data["format"] == FORMAT else upgraded(data))
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise DamagedManifestError(
                f"{path} is damaged ({type(error).__name__}: {printable(str(error)):.200}). Build "
                f"again with --overwrite, or remove it and {PRIVATE} to read the files as they are."
            ) from None

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> Self:
        manifest = cls(
            typed(data["recipe"], str),
            typed(data["options"], dict),
            checked_compression(typed(data["compression"], str)),
            typed(data["tfrecord"], bool),
            _strings(data["class_names"]),
            {name: SplitEntry.from_json(split) for name, split in data["splits"].items()},
            _strings(data["extras"]),
            _strings(data["implied"]),
        )
        names = [
            *manifest.extras,
            *(f.name for each in manifest.splits.values() for f in each.files),
        ]
        if not manifest.splits or len(set(names)) < len(names):
            raise ValueError("it lists a file twice" if manifest.splits else "it has no split")
        for name in names:
            if not is_safe_name(name):
                raise ValueError(f"{name!r} lies outside the data set")
        return manifest


def _strings(values: Any) -> tuple[str, ...]:
    return tuple(typed(value, str) for value in typed(values, list))


def is_safe_name(name: str) -> bool:
    """Tell whether a file of this name lies inside the data set, which may one day delete it."""
    return all(
        part not in ("", ".", "..", PRIVATE, MANIFEST) and is_file_name(part)
        for part in name.split("/")
    )
