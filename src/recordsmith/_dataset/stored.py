"""The records of one split's files."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.ahead import read_ahead
from recordsmith._dataset.file import RecordFile, RecordSource, share_seek_points
from recordsmith._dataset.fileset import FileSet
from recordsmith._dataset.joining import (
    Adjustment,
    adjustments,
    require_one_numbering,
    require_one_point_order,
)
from recordsmith._dataset.locate import Paths, locate
from recordsmith._dataset.records import Records, View, take_across
from recordsmith._dataset.selection import (
    SplitSlice,
    groups_in,
    knows_groups,
    one_after_another,
    require_fair_share,
)
from recordsmith._errors import Error
from recordsmith._sample.known import infer_schema
from recordsmith._sample.schema import Schema
from recordsmith._storage.system import reuse_freed_memory
from recordsmith._tfrecord.frames import FRAME_OVERHEAD, DamageError
from recordsmith._tfrecord.reader import sniff

_WINDOW_BYTES = 64 << 20
_BLOCK_BYTES = 48 << 10
_SAMPLED_FILES = 4
_QUICK_BYTES, _QUICK_FILES = 1 << 20, 16
"""What can be scanned in an instant, even if it is compressed or in an object store."""


def locate_for_reading(path: Paths, parts: Sequence[SplitSlice]) -> FileSet:
    """Find the record files, and raise unless they can give these parts."""
    found = locate(path)
    for text in found.warnings:
        warnings.warn(text, stacklevel=3)
    found.require_records()
    check_parts(found, parts)
    return found


def check_parts(found: FileSet, parts: Sequence[SplitSlice]) -> None:
    """Raise if a part would not be what the user takes it for."""
    for part in parts:
        if part.name:
            found.require_in_all(part.name, "Open only those that have it.")
        if part.in_percent:
            split = StoredRecords(found.select(part.name))
            manifests = [file.listed.manifest for file in split.files if file.listed]
            require_fair_share(part, split, [each.options for each in manifests], manifests)


def whole_splits(found: FileSet, parts: Sequence[SplitSlice]) -> "StoredRecords":
    """Open the splits that the parts name, for a reader that takes the files as they are."""
    records = _open_together(found, parts)
    if records.adjusted:
        raise Error(
            f"the data sets in {found.shown} have the same image ids, or their keypoints in "
            "different orders. Join them with recordsmith build repack first."
        )
    return records


def _open_together(found: FileSet, parts: Sequence[SplitSlice]) -> "StoredRecords":
    """Open the splits that the parts name, each once, as if they were one split."""
    chosen = [found.select(name) for name in dict.fromkeys(part.name for part in parts)]
    files = [file for split in chosen for file in split.files]
    title = "+".join(name for split in chosen for name in split.splits)
    records = StoredRecords(found.only(title, files) if files else chosen[0])
    require_one_numbering(files, thorough=False)
    require_one_point_order(found, foreign=found.picked or len(chosen) > 1)
    records.adjusted = {f: how for each in chosen for f, how in adjustments(each.files).items()}
    return records


def select_records(found: FileSet, parts: Sequence[SplitSlice]) -> Records:
    """Open the parts. Whole splits need no view, and so no count of their records."""
    whole = _open_together(found, parts)
    names = dict.fromkeys(part.name for part in parts)
    if len(names) == len(parts) and all(part.whole for part in parts):
        return whole
    splits, stop = {}, 0
    for name in names:
        count = sum(file.count for file in found.select(name).files)
        splits[name] = View(whole, range(stop, stop := stop + count))
    return one_after_another(
        [View(splits[part.name], part.rows(len(splits[part.name]))) for part in parts]
    )


class StoredRecords:
    """The `Records` of one split's files."""

    def __init__(self, found: FileSet) -> None:
        self.found, self.files = found, found.files
        (self.split,) = found.splits
        self.class_names = found.class_names()
        self.declared, self._declared_schema = found.declared_schema()
        self._size = sum(file.size for file in self.files)
        self.adjusted: Mapping[RecordFile, Adjustment] = {}
        """How the records of some files are changed as they are read, to fit the others."""
        self._sources: list[RecordSource | None] = []
        found.require_whole()
        share_seek_points(self.files)
        reuse_freed_memory()
        if self.files and not self.files[0].listed:
            sniff(self.files[0].path, self.files[0].size)  # This refuses another kind of file.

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
        """The numbers of each file's first record, and then the total."""
        return np.cumsum([0] + [file.count for file in self.files])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def quick_to_count(self) -> bool:
        sizes = [file.size for file in self.files if not file.counted]
        return len(sizes) <= _QUICK_FILES and sum(sizes) <= _QUICK_BYTES

    def take(self, rows: Ints) -> Spans:
        """Read all rows in one call to the kernel if that can, and otherwise file by file."""
        pace = self.files[0].path.pace
        if not pace.slow:
            self._sources = self._sources or [self._source(file) for file in self.files]
            read, slow = _native.read_records(self._sources, self._firsts, rows, pace.patience())
            pace.note_in_a_row(slow)
            if read:
                return Spans(*read)
        if len(self.files) == 1:
            return self._take(0, rows)
        return take_across(self._take, self._firsts, rows, pace)

    def _take(self, number: int, rows: Ints) -> Spans:
        file = self.files[number]
        payloads = file.take(rows)
        if self._sources:  # The file may have been scanned, or found to be merely touched.
            self._sources[number] = self._source(file)
        return self._adjust(file, payloads)

    def _source(self, file: RecordFile) -> RecordSource | None:
        return None if file in self.adjusted else file.source()

    def _adjust(self, file: RecordFile, payloads: Spans) -> Spans:
        return self.adjusted[file].apply(payloads) if file in self.adjusted else payloads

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
                yield self._adjust(file, payloads[: int(min(left, len(payloads)))])
                if (left := left - len(payloads)) <= 0:
                    return
            first = 0

    def granularity(self) -> tuple[int, int]:
        record_bytes = max(self._size, 1) / max(len(self), 1)
        block, window = _BLOCK_BYTES, _WINDOW_BYTES
        if self.files and self.files[0].compression != "none":
            # Inflating starts at a seek point, and the window must fit in memory once inflated.
            head = next(self.stream(0, None), None)
            record_bytes = float(head.lengths.mean()) + FRAME_OVERHEAD if head else 1
            block, window = 16 * block, 2 * window
        neighbours = 1 << max(int(block / record_bytes).bit_length() - 1, 0)
        # A record also takes about 100 bytes of numbers while it is shuffled.
        return neighbours, max(int(window / max(record_bytes, 100)), 1)

    def maker(self) -> None:
        return None

    def widens_schema(self) -> bool:
        return False

    def describe(self, row: int) -> str:
        for file in self.files:
            if row < file.count:
                break
            row -= file.count
        return f"{file.path}: record {row}"

    def groups(self) -> Ints | None:
        if True not in knows_groups(self.files):
            return None
        return groups_in(self.files, [file.count for file in self.files])
