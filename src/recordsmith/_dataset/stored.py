"""The records of one split's files, and `recordsmith.open`."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.ahead import read_ahead
from recordsmith._dataset.dataset import Dataset
from recordsmith._dataset.file import ArrayFile, share_seek_points
from recordsmith._dataset.fileset import FileSet
from recordsmith._dataset.known import infer_schema
from recordsmith._dataset.locate import Paths, locate
from recordsmith._dataset.schema import Schema
from recordsmith._errors import Error, UsageError
from recordsmith._storage.system import reuse_freed_memory
from recordsmith._text import brief, printable, some
from recordsmith._tfrecord.frames import DamageError
from recordsmith._tfrecord.sniff import sniff

_WINDOW_BYTES = 64 << 20
_BLOCK_BYTES = 48 << 10
_SAMPLED_FILES = 4


def open_dataset(path: Paths, split: str | None = None) -> Dataset:
    """Open a data set's folder, or any TFRecord file, glob or list of files.

    `split` is needed where there are several. It may carry a slice, as in "train[:50000]".
    """
    name, rows = parse_split(split)
    found = locate(path)
    for shard, gap in found.gaps:
        warnings.warn(f"{printable(shard)}: {gap}", stacklevel=2)
    for text in found.warnings:
        warnings.warn(text, stacklevel=2)
    if name in found.splits and name and (lacking := found.lacking(name)):
        warnings.warn(f"nothing is read from {some(lacking)}, which has no {name}", stacklevel=2)
    found.require_records()
    data = Dataset(StoredRecords(found.select(name)))
    mixed = {file.listed.split_name for file in found.files if file.listed}
    if name is None and len(mixed) > 1 and not all(each.startswith("fold") for each in mixed):
        text = f"this reads the splits {some(sorted(mixed))} as one; to choose one, give split="
        warnings.warn(text, stacklevel=2)
    return data if rows is None else data[rows]


def parse_split(split: str | None) -> tuple[str | None, slice | None]:
    if split is not None and not isinstance(split, str):
        raise UsageError(f'expected a split such as "train" or "train[:50000]", got {brief(split)}')
    if split is None or "[" not in split:
        return split, None
    number = r"\s*(-?\d+(?:_\d+)*)?\s*"
    if not (match := re.fullmatch(rf"(.*)\[{number}:{number}\]", split)):
        raise UsageError(f'expected a split such as "train" or "train[:50000]", got {split!r}')
    return match[1] or None, slice(*(int(bound) if bound else None for bound in match.group(2, 3)))


class StoredRecords:
    """The `Records` of one split's files."""

    def __init__(self, found: FileSet) -> None:
        self.found, self.files = found, found.files
        (self.split,) = found.splits
        self.class_names = found.class_names()
        self.declared, self._declared_schema = found.declared_schema()
        self._size = sum(file.size for file in self.files)
        for file in self.files:
            if mismatch := file.mismatch():
                for _ in () if file.missing or isinstance(file, ArrayFile) else file.blocks():
                    pass  # a cut inside a record has a better message
                raise Error(f"{file.path}: {mismatch}")
        share_seek_points(self.files)
        reuse_freed_memory()
        if self.files and not self.files[0].listed:
            sniff(self.files[0].path, self.files[0].size)

    @cached_property
    def schema(self) -> Schema | None:
        if self.declared:
            return self._declared_schema
        sample: list[Spans] = []
        for group in np.array_split(np.arange(len(self.files)), _SAMPLED_FILES):
            parts = (part for number in group for part in self.files[number].stream())
            with suppress(DamageError, StopIteration):  # damage is for whoever reads that far
                sample.append(next(parts))
        return infer_schema(Spans.join(sample)) if sample else {}

    @cached_property
    def _firsts(self) -> Ints:
        """These are the numbers of each file's first record, and then the total."""
        return np.cumsum([0] + [file.count for file in self.files])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def take(self, rows: Ints) -> Spans:
        if len(self.files) == 1:
            return self.files[0].take(rows)
        owners = np.searchsorted(self._firsts, rows, side="right") - 1
        order = np.argsort(owners, kind="stable")
        parts = [
            self.files[owner].take(rows[group] - self._firsts[owner])
            for group in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
            for owner in [owners[group[0]]]
        ]
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return Spans.join(parts)[back]

    def stream(self, first: int, stop: int | None, bulk: bool = False) -> Iterator[Spans]:
        start = partial(self._stream, stop=stop, bulk=bulk)
        return read_ahead(start, first) if bulk else start(first)

    def _stream(self, first: int, stop: int | None, bulk: bool) -> Iterator[Spans]:
        left = float("inf") if stop is None else stop - first
        for file in self.files:
            if left <= 0:
                return
            if first and first >= file.count:
                first -= file.count
                continue
            for payloads in file.stream(first, bulk):
                yield payloads[: int(min(left, len(payloads)))]
                if (left := left - len(payloads)) <= 0:
                    return
            first = 0

    def granularity(self) -> tuple[int, int]:
        record_bytes = max(self._size, 1) / max(len(self), 1)
        block, window = _BLOCK_BYTES, _WINDOW_BYTES
        if self.files and self.files[0].compression != "none":
            # Inflating starts at a seek point, and the window must fit in memory once inflated.
            head = next(self.stream(0, None), None)
            record_bytes = float(head.lengths.mean()) + 16 if head else 1
            block, window = 16 * block, 2 * window
        neighbours = 1 << max(int(block / record_bytes).bit_length() - 1, 0)
        # A record also takes about 100 bytes of numbers while it is shuffled.
        return neighbours, max(int(window / max(record_bytes, 100)), 1)

    def describe(self, row: int) -> str:
        for file in self.files:
            if row < file.count:
                break
            row -= file.count
        return f"{file.path}: record {row}"
