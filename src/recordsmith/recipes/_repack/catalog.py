"""Records as a catalog of pictures, so that `repack` groups and deals them as any recipe does."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.catalog import TARGET, KeptColumn, Pictures
from recordsmith._catalog.groups import is_group_title
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.selection import groups_in
from recordsmith._errors import Error
from recordsmith._imaging import probe
from recordsmith._sample import keys
from recordsmith._sample.known import MULTIMNIST
from recordsmith._sample.schema import Feature, Schema
from recordsmith._storage.files import ABSENT, Files
from recordsmith._text import printable, some
from recordsmith._tfrecord.encode import Flat
from recordsmith._threads import ordered_map
from recordsmith.recipes._repack.labels import columns_of
from recordsmith.recipes._repack.uniting import SourceSplit

_BLOCK_BYTES = 1 << 20


class _StoredPictures:
    """One key's pictures as a `Column`. Each thread keeps the last block that it has read."""

    def __init__(self, source: SourceSplit, key: str | None) -> None:
        self._source, self._key, self._last = source, key, threading.local()

    def paths(self) -> list[bytes]:
        return [os.fsencode(f"{file.path}:{self._key}") for file in self._source.files]

    def member(self, row: int) -> bytes:
        if not self._key:
            return b""
        step = _records_in_block(self._source)
        start = row - row % step
        if getattr(self._last, "start", None) != start:
            self._last.start, self._last.cells = start, _cells(self._source, [self._key], start)[0]
        picture: bytes = self._last.cells[row - start]
        return picture

    def place(self, row: int) -> str:
        return f"record {row}"

    def only(self, rows: Ints) -> Self:
        return self


def group_key(schema: Schema, option: str | None) -> str | None:
    """Find the key whose values are the groups, as `--group-column` asks."""
    if option is None:
        plain = (key for key, one in schema.items() if not one.shape and not one.encoding)
        return next(filter(is_group_title, plain), None)
    return option if option in schema and option != "none" else None


def as_pictures(source: SourceSplit, grouped_by: str | None, workers: int) -> Pictures:
    """Return a row for each record, with no labels. `record_numbers` leads back to the records."""
    schema = source.schema or {}
    roles = keys.roles(schema)
    wanted = {"name": keys.name_key(schema), "group": grouped_by, "target": roles.get(TARGET)}
    read = {what: key for what, key in wanted.items() if key}
    starts = range(0, source.count if read else 0, _records_in_block(source))
    blocks = list(
        ordered_map(lambda start: _cells(source, [*read.values()], start), starts, workers)
    )
    cells = {what: [c for block in blocks for c in block[at]] for at, what in enumerate(read)}
    if "name" in cells:
        names = Spans.of_strings([name or b"record %d" % n for n, name in enumerate(cells["name"])])
    else:
        numbered = np.strings.add(b"record ", np.arange(source.count).astype("S10"))
        at = np.arange(source.count) * numbered.itemsize
        names = Spans(numbered.view(np.uint8), at, at + np.strings.str_len(numbered))
    first, *second = picture_keys(source) or [None]
    targets = Spans.of_strings(cells.get("target", []))
    return Pictures(
        _files(source, first, names),
        kept={TARGET: KeptColumn("float", targets, filled=True)} if "target" in cells else {},
        groups=Spans.of_strings(cells["group"]) if "group" in cells else None,
        group_numbers=_with_namesakes(stored_groups(source), names),
        partners=_files(source, second[0], names) if second else None,
    )


def with_labels(pictures: Pictures, rows: Ints, labels: Ints, names: Sequence[str]) -> Pictures:
    """Give the record `rows[i]`, in rising order, the label `labels[i]` unless that is negative."""
    rows, labels = rows[labels >= 0], labels[labels >= 0]
    classes = {
        label: (names[label] if label < len(names) and names[label] else str(label)).encode()
        for label in np.unique(labels).tolist()
    }
    if not len(rows):
        return pictures
    if np.array_equal(rows, np.arange(len(pictures))):
        return replace(pictures, labels=labels, classes=classes)
    codes: dict[tuple[int, ...], int] = {}
    lists = np.split(labels, np.searchsorted(rows, np.arange(1, len(pictures))))
    sets = [codes.setdefault(tuple(sorted(set(each.tolist()))), len(codes)) for each in lists]
    return replace(pictures, labels=np.array(sets), classes=classes, label_sets=list(codes))


def record_numbers(pictures: Pictures) -> Ints:
    return pictures.files.locations[:, 3]


def require_stored_groups(source: SourceSplit, grouped_by: str | None, option: str | None) -> None:
    """Raise if a source was built with groups that nothing tells any more."""
    for listing in (file.listed for file in source.files if file.listed):
        column = listing.manifest.options.get("group_column")
        known = grouped_by or listing.split.groups is not None or "none" in (column, option)
        if column and not known:
            raise Error(
                f"{listing.folder} was built with --group-column {printable(str(column))}, but "
                "does not hold its groups, so a holdout would cut them. Build it from the pictures "
                "with --holdout, or name the key that has them with --group-column. The keys are "
                f"{some(list(source.schema or ()), 20)}."
            )


def picture_keys(source: SourceSplit) -> list[str | None]:
    """List the key of the picture files, and that of a second picture that is no annotation."""
    schema, roles = source.schema or {}, keys.roles(source.schema or {})
    if not source.count or schema == MULTIMNIST:  # Its pictures are alike by design.
        return []
    single = [
        key
        for key, one in schema.items()
        if one.undecoded == Feature("bytes", optional=one.optional, role=one.role)
        if key != roles.get(keys.CLASS_MAP)
    ]
    firsts = zip(single, _cells(source, single, 0) if single else (), strict=True)
    found = [key for key, cells in firsts if any(map(probe, cells[:8]))]
    return [*sorted(found, key=lambda key: key != roles.get(keys.PICTURE))]


def _files(source: SourceSplit, key: str | None, names: Spans) -> Files:
    locations = np.full((source.count, 6), ABSENT)
    locations[:, 0] = source.sizes(None)
    locations[:, 1] = Spans.of_string(f"{source.fingerprint} {key}".encode()).hashes()[0]
    locations[:, 2], locations[:, 3] = 0, np.arange(source.count)
    return Files(b"/", [_StoredPictures(source, key)], names, locations)


def knows_groups(files: Sequence[RecordFile]) -> set[bool]:
    """Tell of each file whether its build has looked for groups."""
    return {bool(file.listed and file.listed.split.groups is not None) for file in files}


def stored_groups(source: SourceSplit) -> Ints | None:
    """Return each record's group, if the source's manifests know any."""
    if True not in knows_groups(source.files):
        return None
    return groups_in(source.files, np.diff(source.first_records()).tolist())


def _with_namesakes(groups: Ints | None, names: Spans) -> Ints | None:
    """Make a group of other records with one file name, unless all have the same."""
    hashes = names.hashes()
    distinct, kinds, uses = np.unique(hashes, return_inverse=True, return_counts=True)
    if not 1 < len(distinct) < len(hashes):
        return groups
    namesakes = np.where(uses[kinds] > 1, hashes, 0)
    return namesakes if groups is None else np.where(groups, groups, namesakes)


def _records_in_block(source: SourceSplit) -> int:
    return _BLOCK_BYTES // max(source.record_bytes, 1) + 1


def _cells(source: SourceSplit, wanted: list[str], start: int) -> list[list[bytes]]:
    """Read each key's first value, as bytes or text, from the block of records at `start`."""
    numbers = np.arange(start, min(start + _records_in_block(source), source.count))
    columns = columns_of(source.take(numbers), wanted)
    return [_first_values(columns.get(key), len(numbers)) for key in wanted]


def _first_values(column: Flat | None, count: int) -> list[bytes]:
    cells = [b""] * count
    if column is not None and column.values is not None:
        pairs = zip(column.rows.tolist(), column.values.tolist(), strict=True)
        for row, value in reversed(list(pairs)):
            cells[row] = value if isinstance(value, bytes) else repr(value).encode()
    return cells
