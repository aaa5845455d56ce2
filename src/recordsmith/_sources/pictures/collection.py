"""The form that every source of pictures is read into: splits of files, with any labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import xxhash

from recordsmith._arrays import Ints, Spans
from recordsmith._sources.pictures.survey import Fault
from recordsmith._storage.files import Files

_PARSERS = {"int64": int, "float": float, "bytes": bytes}


@dataclass(frozen=True)
class KeptColumn:
    """A column of a list that `--keep-columns` stores in the records."""

    kind: Literal["bytes", "float", "int64"]
    optional: bool
    cells: Spans

    def values(self) -> list[object]:
        parse = _PARSERS[self.kind]
        return [parse(cell) if cell else None for cell in self.cells.tolist()]


@dataclass(frozen=True)
class Pictures:
    """A table of picture files with their labels and other columns."""

    files: Files
    labels: Ints | None = None
    classes: Mapping[int, bytes] = field(default_factory=dict)
    kept: Mapping[str, KeptColumn] = field(default_factory=dict)
    groups: Ints | None = None
    """Pictures with the same number must stay together."""

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(
            self,
            files=self.files[rows],
            labels=None if self.labels is None else self.labels[rows],
            kept={key: replace(kept, cells=kept.cells[rows]) for key, kept in self.kept.items()},
            groups=None if self.groups is None else self.groups[rows],
        )

    def class_texts(self) -> list[bytes]:
        return [] if self.labels is None else [self.classes[each] for each in self.labels.tolist()]

    def present(self) -> list[bytes]:
        """Return the names of the classes that have pictures here."""
        labels = [] if self.labels is None else np.unique(self.labels).tolist()
        return [self.classes[label] for label in labels]

    def fingerprint(self) -> str:
        """Hash the table. Where the source lies, and whether it is packed, make no difference."""
        digest = xxhash.xxh3_128()
        kinds = {key: kept.kind for key, kept in self.kept.items()}
        digest.update(ascii((len(self), self.present(), sorted(kinds.items()))).encode())
        numbers = [self.files.sizes] if self.labels is None else [self.files.sizes, self.labels]
        for strings in (self.files.names, *(self.kept[key].cells for key in sorted(kinds))):
            digest.update(strings.concatenated().data)
            numbers.append(strings.stops - strings.starts)
        for column in numbers:
            digest.update(column.astype("<i8").data)
        return digest.hexdigest()

    def stamp(self, rows: range) -> str:
        """Hash these rows with their files' modification times."""
        part = self[rows.start : rows.stop]
        return xxhash.xxh3_128_hexdigest(part.fingerprint().encode() + part.files.mtimes.tobytes())


@dataclass(frozen=True)
class Collection:
    """The splits of a source. Each has its own labels until `number_classes` has run."""

    splits: Mapping[str, Pictures]
    """No split is empty, and each is in path order."""
    faults: Mapping[str, Sequence[Fault]]
    ignored: Mapping[str, int] = field(default_factory=dict)
    class_folders: frozenset[bytes] = frozenset()
    """This includes folders without pictures. A list has none."""
    class_names: Sequence[str] = ()


def labelled(files: Files, classes: Sequence[bytes]) -> Pictures:
    codes: dict[bytes, int] = {}
    labels = np.fromiter((codes.setdefault(each, len(codes)) for each in classes), np.int64)
    return Pictures(files, labels, dict(enumerate(codes)))
