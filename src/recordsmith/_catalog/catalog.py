"""The one table that every source is read into: a row for each picture, in splits."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.classes import ClassNames
from recordsmith._catalog.doubts import Check
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._sample.keys import FILENAME
from recordsmith._sample.origin import Origin
from recordsmith._storage.files import Files
from recordsmith._tfrecord.decode import Kind

Label = bytes | tuple[bytes, ...]
"""A row's class name, or several of them."""

_PARSERS = {"int64": int, "float": float, "bytes": bytes}
_FILLERS = {"int64": -1, "float": float("nan"), "bytes": b""}


class Fault(NamedTuple):
    """An input that is known to be bad without reading it."""

    name: bytes
    reason: str
    label: Label | None = None
    """The input was to be of this class, if its source says so."""


def label_text(label: Label) -> bytes:
    return label if isinstance(label, bytes) else b" + ".join(label)


@dataclass(frozen=True)
class KeptColumn:
    """A further column that is stored in the records."""

    kind: Kind | None
    """The kind of all cells, or None until those of all splits have been seen."""
    cells: Spans
    filled: bool = False
    """An empty cell is stored as -1, NaN or empty text, and not left out."""
    optional: bool = False

    def values(self) -> list[object]:
        parse = _PARSERS[self.kind or "bytes"]
        empty = _FILLERS[self.kind or "bytes"] if self.filled else None
        return [parse(cell) if cell else empty for cell in self.cells.tolist()]


@dataclass(frozen=True)
class Pictures:
    """A table of picture files with their labels and other columns."""

    files: Files
    labels: Ints | None = None
    classes: Mapping[int, bytes] = field(default_factory=dict)
    label_sets: Sequence[tuple[int, ...]] | None = None
    """If pictures can have several labels, `labels` holds positions in this list."""
    kept: Mapping[str, KeptColumn] = field(default_factory=dict)
    groups: Spans | None = None
    """Pictures with the same text here must stay together, unless it is empty."""
    group_numbers: Ints | None = None
    """The groups that are stored with the records, from whatever sign. 0 is no group."""
    partners: Files | None = None
    """The second file of each picture, such as its mask."""
    annotations: NDArray[np.object_] | None = None
    """What else is known of each picture, such as its boxes, as JSON."""
    rules: str = ""
    """What was decided for the source as a whole, and shapes every record."""
    origin: Origin = field(default_factory=Origin)
    """The ids that the source gives all its classes of objects."""
    copied_from: Ints | None = None
    """In an update, the earlier record that has each picture as it is to be stored, or -1."""
    checked: NDArray[np.bool_] | None = None
    """The rows whose files the search for copies has read in full and found sound."""

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(
            self,
            files=self.files[rows],
            labels=None if self.labels is None else self.labels[rows],
            kept={key: replace(kept, cells=kept.cells[rows]) for key, kept in self.kept.items()},
            groups=None if self.groups is None else self.groups[rows],
            group_numbers=None if self.group_numbers is None else self.group_numbers[rows],
            partners=None if self.partners is None else self.partners[rows],
            annotations=None if self.annotations is None else self.annotations[rows],
            copied_from=None if self.copied_from is None else self.copied_from[rows],
            checked=None if self.checked is None else self.checked[rows],
        )

    def compact(self) -> Self:
        """Copy these rows out of the larger table, with only what their records are made from."""
        labels, sets = self.labels, self.label_sets
        if labels is not None and sets is not None:
            used, labels = np.unique(labels, return_inverse=True)
            sets = [sets[code] for code in used.tolist()]
        return replace(
            self,
            files=self.files.compact(),
            labels=labels,
            classes={n: self.classes[n] for each in self.label_lists() for n in each},
            label_sets=sets,
            kept={key: replace(one, cells=one.cells.compact()) for key, one in self.kept.items()},
            groups=None,
            group_numbers=None,
            origin=Origin(),
            partners=None if self.partners is None else self.partners.compact(),
        )

    def fetching(self) -> Self:
        """Start reading the files that the records need, if their storage is slow."""
        rows: slice | Ints = slice(None)
        if self.copied_from is not None and self.annotations is None:
            rows = np.flatnonzero(self.copied_from < 0)
        partners = None if self.partners is None else self.partners.fetching(rows)
        return replace(self, files=self.files.fetching(rows), partners=partners)

    def is_checked(self, row: int) -> bool:
        return self.checked is not None and bool(self.checked[row])

    def all_files(self) -> list[Files]:
        return [self.files] if self.partners is None else [self.files, self.partners]

    def picture_files(self) -> list[Files]:
        """Return the tables of first and second pictures, but not of masks."""
        return self.all_files() if self.annotations is None else [self.files]

    @property
    def stored_names(self) -> Spans:
        """The names for the records: the paths, or those that an export remembers."""
        return self.kept[FILENAME].cells if FILENAME in self.kept else self.files.names

    def partner(self, row: int) -> bytes:
        """Read a picture's second file."""
        assert self.partners is not None
        return self.partners.content(row)

    def with_labels(self, names: Iterable[Label] | None, *, several: bool = False) -> Self:
        """Give each row these class names. With `several`, a single name counts as a list."""
        if names is None:
            return replace(self, labels=None, classes={}, label_sets=None)
        codes: dict[Label, int] = {}
        labels = np.fromiter((codes.setdefault(each, len(codes)) for each in names), np.int64)
        single = {code: name for name, code in codes.items() if isinstance(name, bytes)}
        if len(single) == len(codes) and not several:
            return replace(self, labels=labels, classes=single, label_sets=None)
        numbers: dict[bytes, int] = {}
        lists = ((each,) if isinstance(each, bytes) else each for each in codes)
        sets = [tuple(numbers.setdefault(n, len(numbers)) for n in each if n) for each in lists]
        return replace(self, labels=labels, classes=dict(enumerate(numbers)), label_sets=sets)

    def label_lists(self) -> list[tuple[int, ...]]:
        codes = [] if self.labels is None else self.labels.tolist()
        return [(code,) if self.label_sets is None else self.label_sets[code] for code in codes]

    def class_ranks(self) -> Ints:
        """Number each row's class from 0, with no gaps. Without single labels, all rows get 0."""
        if self.labels is None or self.label_sets is not None:
            return np.zeros(len(self), np.int64)
        return np.unique(self.labels, return_inverse=True)[1]

    def class_texts(self) -> list[Label]:
        if self.label_sets is not None:
            return [tuple(self.classes[label] for label in each) for each in self.label_lists()]
        return [] if self.labels is None else [self.classes[each] for each in self.labels.tolist()]

    def present(self) -> list[bytes]:
        """Return the names of the classes that have pictures here."""
        labels = [] if self.labels is None else np.unique(self.labels).tolist()
        if self.label_sets is not None:
            labels = sorted({label for code in labels for label in self.label_sets[code]})
        return [self.classes[label] for label in labels]

    def fingerprint(self) -> str:
        """Hash the table. Where the source lies, and whether it is packed, make no difference."""
        digest = xxhash.xxh3_128()
        kinds = {key: f"{one.kind}{'!' if one.filled else ''}" for key, one in self.kept.items()}
        digest.update(ascii((len(self), self.present(), sorted(kinds.items()))).encode())
        numbers = [each.sizes for each in self.all_files()]
        if self.label_sets is not None:
            digest.update(ascii(self.label_lists()).encode())
        elif self.labels is not None:
            numbers.append(self.labels)
        names = [each.names for each in self.all_files()]
        for strings in (*names, *(self.kept[key].cells for key in sorted(kinds))):
            digest.update(strings.concatenated().data)
            numbers.append(strings.lengths)
        digest.update(self.rules.encode())
        for annotation in () if self.annotations is None else self.annotations:
            digest.update(xxhash.xxh3_128_digest(annotation))
        for column in numbers:
            digest.update(column.astype("<i8").data)
        return digest.hexdigest()

    def file_stamps(self) -> Ints:
        """Hash what tells whether each row's pictures have changed."""
        first, *second = (files.stamps() for files in self.picture_files())
        return first + 3 * second[0] if second else first

    def annotation_stamps(self) -> Ints:
        """Hash what tells whether each row's boxes or mask have changed, if it has any."""
        if self.annotations is None:
            return np.empty(0, np.int64)
        own = np.fromiter(map(xxhash.xxh3_64_intdigest, self.annotations), np.uint64, len(self))
        mask = self.files.names.hashes() if self.partners is None else self.partners.stamps()
        return own.view(np.int64) + 3 * mask

    def input_stamps(self) -> Ints:
        """Hash all that tells a later update which rows have changed."""
        return np.concatenate([self.file_stamps(), self.annotation_stamps()])

    def stamp(self, rows: range) -> str:
        """Hash these rows with their files' modification times."""
        part = self[rows.start : rows.stop]
        times = b"".join(each.mtimes.tobytes() for each in part.all_files())
        return xxhash.xxh3_128_hexdigest(part.fingerprint().encode() + times)


@dataclass(frozen=True)
class Catalog:
    """The splits of a source. Each has its own labels until `number_classes` has run."""

    splits: Mapping[str, Pictures]
    """No split is empty. Each is in path order, but for Parquet's and a list's held-out ones."""
    faults: Mapping[str, Sequence[Fault]]
    layout: str = ""
    """How the source was understood, in words for the user."""
    ignored: Mapping[str, int] = field(default_factory=dict)
    """The number of files that were not read, by suffix."""
    declared_classes: frozenset[bytes] = frozenset()
    """The classes that folders or columns stand for, whether or not they have pictures."""
    class_names: Sequence[str] = ()
    """The name of each label. Before the numbering, the names that the source itself gives."""
    listed_classes: ClassNames | None = None
    """All classes in their order, if the source fixes that as `--class-names` does."""
    one_hot: bool = False
    """The lists of labels become single ones if no picture has several."""
    group_column: str | None = None
    """The column of the pictures' groups, which the user named or a reader found."""
    subfolders_seen: bool = False
    """The `group_numbers` are those of an earlier build, which has judged the subfolders too."""
    left_out: Mapping[str, Sequence[Fault]] = field(default_factory=dict)
    """The sound pictures that each split has lost, because another split has them too."""
    first_rows: Mapping[str, int] = field(default_factory=dict)
    """The row at which each reordered split has the source's first picture."""
    annotation_files: Collection[bytes] = ()
    """The files that annotations or their splits were read from."""
    checks: Sequence[Check] = ()
    """What the reader leaves to be judged, in order, before the catalog may be used."""

    def with_rule(self, rule: str) -> Self:
        """Add a decision that shapes every record to the `rules` of each split."""
        splits = {name: replace(one, rules=one.rules + rule) for name, one in self.splits.items()}
        return replace(self, splits=splits)

    def with_check(self, check: Check) -> Self:
        return replace(self, checks=[*self.checks, check])

    def reordered(self, orders: Mapping[str, Ints]) -> Self:
        """Put the rows of some splits in another order."""
        splits = {name: self.splits[name][order] for name, order in orders.items()}
        firsts = {name: int(order.argmin()) for name, order in orders.items() if len(order)}
        return replace(self, splits={**self.splits, **splits}, first_rows=firsts)

    def with_faults(self, more: Iterable[Fault], split_of: Callable[[bytes], bytes]) -> Self:
        """Add each fault to the split of its name, or to the first if there is no such split."""
        faults = {split: list(each) for split, each in self.faults.items()}
        first = next(iter(faults.values()))
        for fault in more:
            faults.get(split_of(fault.name).decode(), first).append(fault)
        return replace(self, faults=faults)


def labels_by_name(
    listed: Iterable[tuple[bytes, bytes]], names: Iterable[bytes], file: str, what: str = "labels"
) -> dict[bytes, bytes]:
    """Look up the `names` that a file lists with a label. Raise if it gives one of them two."""
    wanted = set(names)
    labels: dict[bytes, bytes] = {}
    for name, label in listed:
        if name in wanted and labels.setdefault(name, label) != label:
            raise Error(
                f"{file} gives {shown(name)} two {what}, {shown(labels[name])} and "
                f"{shown(label)}. Remove the wrong one."
            )
    return labels
