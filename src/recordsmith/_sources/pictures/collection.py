"""What any source of pictures comes down to: splits of files, perhaps with classes."""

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
    """A further column of a list."""

    kind: Literal["bytes", "float", "int64"]
    optional: bool
    cells: Spans

    def values(self) -> list[object]:
        parse = _PARSERS[self.kind]
        return [parse(cell) if cell else None for cell in self.cells.tolist()]


@dataclass(frozen=True)
class Pictures:
    """Files, each with all that goes into its record besides its content."""

    files: Files
    labels: Ints | None = None
    classes: Mapping[int, bytes] = field(default_factory=dict)
    """The name that each label stands for."""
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
        """For each picture."""
        return [] if self.labels is None else [self.classes[each] for each in self.labels.tolist()]

    def present(self) -> list[bytes]:
        """The classes that have pictures here."""
        labels = [] if self.labels is None else np.unique(self.labels).tolist()
        return [self.classes[label] for label in labels]

    def fingerprint(self) -> str:
        """The same wherever the source lies, and whether or not it is packed."""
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
        """Changes with anything that these rows are made from."""
        part = self[rows.start : rows.stop]
        return xxhash.xxh3_128_hexdigest(part.fingerprint().encode() + part.files.mtimes.tobytes())


@dataclass(frozen=True)
class Collection:
    """A source, understood. Until `classes.number` has run, each split has labels of its own."""

    splits: Mapping[str, Pictures]
    """None is empty. Each is in path order."""
    faults: Mapping[str, Sequence[Fault]]
    """By split."""
    ignored: Mapping[str, int] = field(default_factory=dict)
    class_folders: frozenset[bytes] = frozenset()
    """Also those that hold no pictures. Empty for a list."""
    class_names: Sequence[str] = ()


def labelled(files: Files, classes: Sequence[bytes]) -> Pictures:
    """From the class of each file."""
    codes: dict[bytes, int] = {}
    labels = np.fromiter((codes.setdefault(each, len(codes)) for each in classes), np.int64)
    return Pictures(files, labels, dict(enumerate(codes)))
